/** `Intl.PluralRules`, `Intl.RelativeTimeFormat` and `Intl.ListFormat`. */
import { get, lacks } from "./data.ts";
import { type Digits, readDigits, round, toDecimal } from "./decimal.ts";
import { choose, Resolved, subtags } from "./locales.ts";
import type { NumberFormatter } from "./number-formatter.ts";
import { defined, Options } from "./options.ts";
import { fillParts, literal, merged, type Part, textOf } from "./parts.ts";
import { PluralSelector } from "./plurals.ts";

const WIDTHS = ["long", "short", "narrow"];
const widthSuffix = (style: string): string => (style === "long" ? "" : `-${style}`);

export class PluralRules {
  #selector: PluralSelector;
  #digits: Digits;
  #resolved: object;

  constructor(locales?: unknown, values?: unknown) {
    const [{ locale }, options] = [choose(locales), new Options("Intl.PluralRules", values)];
    const type = options.oneOf("type", ["cardinal", "ordinal"]);
    this.#selector = new PluralSelector(locale, type);
    this.#digits = readDigits(options, 0, 3, false);
    this.#resolved = { locale: locales === undefined ? locale : this.#selector.locale, type, ...this.#digits.shown };
  }

  resolvedOptions(): object {
    return defined({ ...this.#resolved, pluralCategories: this.#selector.categories });
  }

  select(number: unknown): string {
    const value = toDecimal(+(number as number));
    return this.#selector.select(typeof value === "number" ? value : round(value, this.#digits));
  }

  selectRange(): never {
    lacks("PluralRules' selectRange");
  }
}

export class RelativeTimeFormat {
  #numbers: NumberFormatter;
  #style: string;
  #numeric: string;

  constructor(locales?: unknown, values?: unknown) {
    const options = new Options("Intl.RelativeTimeFormat", values);
    const ofNumbers = { numberingSystem: options.raw("numberingSystem"), roundingMode: "halfEven" };
    this.#numbers = new (host.library("intl-number").NumberFormatter)(locales, new Options(options.owner, ofNumbers));
    this.#style = options.oneOf("style", WIDTHS);
    this.#numeric = options.oneOf("numeric", ["always", "auto"]);
  }

  resolvedOptions(): object {
    const { locale, system } = this.#numbers;
    return { locale: locale.tag, style: this.#style, numeric: this.#numeric, numberingSystem: system };
  }

  #parts(method: string, value: number, name: string): Part[] {
    const owner = `Intl.RelativeTimeFormat.prototype.${method}()`;
    if (!Number.isFinite(value)) throw new RangeError(`Value need to be finite number for ${owner}`);
    const unit = /^(year|quarter|month|week|day|hour|minute|second)s?$/.exec(name)?.[1];
    if (!unit) throw new RangeError(`Invalid unit argument for ${owner} '${name}'`);
    const phrases = get(this.#numbers.locale.name, "relative", unit + widthSuffix(this.#style));
    // ICU takes a value within half a hundredth of a whole one for it.
    const word = this.#numeric === "auto" && Math.abs(value) < 2.1 && phrases[Math.round(value * 100) / 100];
    if (word) return [literal(word)];
    const [forms, size] = [value < 0 || Object.is(value, -0) ? phrases.past : phrases.future, Math.abs(value)];
    const number = this.#numbers.parts(size).map((part) => ({ ...part, unit }));
    return fillParts(forms[this.#numbers.count(size)] ?? forms.other, "literal", number);
  }

  format(value: unknown, unit: unknown): string {
    return textOf(this.#parts("format", +(value as number), `${unit}`));
  }

  formatToParts(value: unknown, unit: unknown): Part[] {
    return merged(this.#parts("formatToParts", +(value as number), `${unit}`));
  }
}

/** Spanish and Hebrew change their conjunctions before some words. */
function beforeLast(language: string, pattern: string, last: string): string {
  if (language === "es" && /^(i|hi(?![ae]))/i.test(last)) return pattern.replace(" y ", " e ");
  if (language === "es" && /^(h?o|8|11( |$))/i.test(last)) return pattern.replace(" o ", " u ");
  return language === "he" && /^\P{Script=Hebrew}/u.test(last) ? pattern.replace("ו{1}", "ו-{1}") : pattern;
}

export class ListFormat {
  #resolved: { locale: string; type: string; style: string };
  #patterns: Record<"start" | "middle" | "end" | "2", string>;

  constructor(locales?: unknown, values?: unknown) {
    const [{ name: locale }, options] = [new Resolved(locales), new Options("Intl.ListFormat", values)];
    const [type, style] = [
      options.oneOf("type", ["conjunction", "disjunction", "unit"]),
      options.oneOf("style", WIDTHS),
    ];
    this.#resolved = { locale, type, style };
    this.#patterns = get(
      locale,
      "list",
      { conjunction: "standard", disjunction: "or", unit: "unit" }[type] + widthSuffix(style),
    );
  }

  resolvedOptions(): object {
    return { ...this.#resolved };
  }

  #parts(list: Iterable<unknown> = []): Part[] {
    const items = [...list].map((value): Part => {
      if (typeof value !== "string") throw new TypeError(`Iterable yielded ${String(value)} which is not a string`);
      return { type: "element", value };
    });
    const { start, middle, end, 2: pair } = this.#patterns;
    const { language } = subtags(this.#resolved.locale);
    const [starts, rest]: Part[][] = [[], items.slice(0, 1)];
    for (let i = 1; i < items.length; i++) {
      const last = i === items.length - 1;
      const pattern = last ? beforeLast(language, i === 1 ? pair : end, items[i].value) : i === 1 ? start : middle;
      const [before, between, after] = pattern.split(/\{\d\}/).map(literal);
      starts.push(before);
      rest.push(between, items[i], after);
    }
    return starts.reverse().concat(rest);
  }

  format(list?: Iterable<unknown>): string {
    return textOf(this.#parts(list));
  }

  formatToParts(list?: Iterable<unknown>): Part[] {
    return merged(this.#parts(list));
  }
}
