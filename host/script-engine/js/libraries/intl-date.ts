/** `Intl.DateTimeFormat`, and `toLocaleString` and its kin for dates. */
import { lacks } from "../intl/data.ts";
import { DateFormatter, type Fields } from "../intl/date-formatter.ts";
import { callable, service } from "../intl/locales.ts";
import { cached, Options } from "../intl/options.ts";
import type { Part } from "../intl/parts.ts";

const timeOf = (date: unknown): number => (date === undefined ? Date.now() : +(date as number));

class Format {
  #formatter: DateFormatter;
  #format = (date?: unknown): string => this.#formatter.text(timeOf(date));

  constructor(locales?: unknown, options?: unknown) {
    this.#formatter = new DateFormatter(locales, new Options("Intl.DateTimeFormat", options), "any", "date");
  }

  resolvedOptions(): object {
    return this.#formatter.resolvedOptions();
  }

  get format(): (date?: unknown) => string {
    return this.#format;
  }

  formatToParts(date?: unknown): Part[] {
    return this.#formatter.parts(timeOf(date));
  }

  formatRange(): never {
    lacks("DateTimeFormat's formatRange; format each end");
  }

  formatRangeToParts(): never {
    lacks("DateTimeFormat's formatRangeToParts; format each end");
  }
}

export const DateTimeFormat = callable(service("DateTimeFormat", Format));

const formatters = (method: string, fields: Fields) =>
  cached(
    (locales, options) => new DateFormatter(locales, new Options(`Date.prototype.${method}`, options), fields, fields),
  );

const FORMATTERS = {
  any: formatters("toLocaleString", "any"),
  date: formatters("toLocaleDateString", "date"),
  time: formatters("toLocaleTimeString", "time"),
};

export const format = (fields: Fields, time: number, locales: unknown, options: unknown): string =>
  Number.isNaN(time) ? "Invalid Date" : FORMATTERS[fields](locales, options).text(time);
