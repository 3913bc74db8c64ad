/** `Intl.NumberFormat`, and `toLocaleString` for numbers. */
import { lacks } from "../intl/data.ts";
import { callable, service } from "../intl/locales.ts";
import { NumberFormatter } from "../intl/number-formatter.ts";
import { cached, defined, Options } from "../intl/options.ts";
import { merged, type Part, textOf, trimmed } from "../intl/parts.ts";

class Format {
  #formatter: NumberFormatter;
  #format = (value: unknown): string => textOf(this.#formatter.parts(value));

  constructor(locales?: unknown, options?: unknown) {
    this.#formatter = new NumberFormatter(locales, new Options("Intl.NumberFormat", options));
  }

  resolvedOptions(): object {
    const { locale, system, options } = this.#formatter;
    return defined({ locale: locale.tag, numberingSystem: system, ...options });
  }

  get format(): (value: unknown) => string {
    return this.#format;
  }

  formatToParts(value: unknown): Part[] {
    return merged(this.#formatter.parts(value).flatMap(trimmed));
  }

  formatRange(): never {
    lacks("NumberFormat's formatRange; format each end");
  }

  formatRangeToParts(): never {
    lacks("NumberFormat's formatRangeToParts; format each end");
  }
}

export const NumberFormat = callable(service("NumberFormat", Format));
export { NumberFormatter };

const formatter = cached(
  (locales, options) => new NumberFormatter(locales, new Options("Number.prototype.toLocaleString", options)),
);

export const format = (value: number | bigint, locales: unknown, options: unknown): string =>
  textOf(formatter(locales, options).parts(value));
