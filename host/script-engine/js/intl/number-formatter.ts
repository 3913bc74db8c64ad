/** Writes numbers by CLDR's patterns. */
import { digitsOf, fill, find, get, lacks, type Numbers, type Plurals, SHARED } from "./data.ts";
import { type Decimal, type Digits, type Rounded, round, shift, toDecimal } from "./decimal.ts";
import { Resolved, subtags } from "./locales.ts";
import { type NumberOptions, readNumberOptions } from "./number-options.ts";
import type { Options } from "./options.ts";
import { fillParts, literal, type Part } from "./parts.ts";
import { PluralSelector } from "./plurals.ts";

/** What stands before a pattern's digits, the digits, and what stands after them. */
const PATTERN = /^((?:'[^']*'|[^#0])*)([#0,.]*)(.*)$/s;
const AFFIX_PIECES = /[-+%¤]|(?:'[^']*'|[^-+%¤'])+/g;

type Sign = "" | "-" | "+";

interface Affixes {
  before: Part[];
  after: Part[];
  /** A compact pattern may be a word alone, such as "mille". */
  hasDigits: boolean;
}

function numbersOf(locale: string, system: string): [system: string, numbers: Numbers] {
  const own = find(locale, "numbers", system);
  if (own) return [system, own];
  // Only the Arabic systems have symbols that do not come from the locale.
  return system.startsWith("arab") ? lacks(`the numbering system ${system} in ${locale}`) : numbersOf(locale, "latn");
}

/** In ICU, the pattern and separators of a region's own currency hold for the others too. */
function currencyOf(locale: string, code: string) {
  const local = find(SHARED, "regionCurrency", subtags(locale).region ?? "");
  const { pattern, decimal, group } = find(locale, "currency", local ?? "") ?? {};
  return { pattern, decimal, group, ...find(locale, "currency", code) };
}

function unitPatterns(locale: string, width: string, unit: string): Plurals {
  const [above, below] = unit.split("-per-");
  const own = below ? find(locale, "unit", `${width}/${unit}`) : get(locale, "unit", `${width}/${unit}`);
  if (own) return own;
  const { per, one, other } = unitPatterns(locale, width, below);
  const pattern = per ?? fill(get(locale, "per", width), "{0}", fill(one ?? other, "").trim());
  const forms = Object.entries(unitPatterns(locale, width, above));
  return Object.fromEntries(forms.map(([count, form]) => [count, fill(pattern, form as string)])) as Plurals;
}

export class NumberFormatter {
  readonly locale: Resolved;
  readonly system: string;
  readonly options: NumberOptions["resolved"];
  readonly numbers: Numbers;
  #digits: Digits;
  #localDigits: (text: string) => string;
  #pattern: string;
  #currency = "";
  #decimal: Part;
  #group: Part;
  /** The sizes of the last group and of the others, and the fewest digits that are grouped. */
  #grouping: [number, number, number];
  #compact: (Plurals | null)[] = [];
  /** Puts the name of a unit or a currency around the number. */
  #name?: (parts: Part[], count: string) => Part[];
  #plurals?: PluralSelector;
  #affixes = new Map<string, Affixes>();

  constructor(locales: unknown, options: Options) {
    this.locale = new Resolved(locales);
    this.system = this.locale.numberingSystem(options);
    ({ digits: this.#digits, resolved: this.options } = readNumberOptions(options));
    const { name: locale } = this.locale;
    const { style, currency, currencyDisplay, unitDisplay = "short", compactDisplay, useGrouping } = this.options;
    const [system, numbers] = numbersOf(locale, this.system);
    const unit = style === "percent" ? "percent" : this.options.unit;
    let { decimal, group } = numbers.symbols;
    this.numbers = numbers;
    this.#localDigits = digitsOf(this.system);
    this.#pattern = numbers.decimal;
    if (currency) {
      const own = currencyOf(locale, currency);
      const accounting = this.options.currencySign === "accounting" && this.options.signDisplay !== "never";
      decimal = own.decimal ?? numbers.symbols.currencyDecimal ?? decimal;
      group = own.group ?? numbers.symbols.currencyGroup ?? group;
      if (currencyDisplay === "name" && own.pattern) lacks(`the currencyDisplay "name" for ${currency} in ${locale}`);
      if (currencyDisplay === "name") this.#nameCurrency(currency);
      else {
        const symbol = currencyDisplay === "narrowSymbol" ? (own.narrow ?? own.symbol) : own.symbol;
        this.#currency = (currencyDisplay !== "code" && symbol) || currency;
        // ICU keeps a currency's own separators with a pattern, which has no form for accounting.
        this.#pattern = own.pattern ?? (accounting && !own.decimal ? numbers.accounting : numbers.currency);
      }
    } else if (unit === "percent" && unitDisplay !== "long" && !compactDisplay) this.#pattern = numbers.percent;
    else if (unit) {
      const forms = unitPatterns(locale, unitDisplay, unit);
      this.#name = (parts, count) => fillParts(forms[count] ?? forms.other, "unit", parts);
    }
    if (compactDisplay)
      this.#compact = get(locale, "compact", `${system}/${this.#currency ? "currency" : compactDisplay}`);
    this.#decimal = { type: "decimal", value: decimal };
    this.#group = { type: "group", value: group };
    const [, others, last] = /(?:,([#0]+))?,([#0]+)(?![#0,])/.exec(this.#pattern) ?? [];
    const size = last?.length ?? (useGrouping === "always" ? 3 : Infinity);
    const least = useGrouping ? { auto: numbers.minimumGrouping, always: 1, min2: 2 }[useGrouping] : Infinity;
    this.#grouping = [size, others?.length ?? size, size + least];
  }

  #nameCurrency(code: string): void {
    const names = find(this.locale.name, "currencyName", code) ?? {};
    const patterns: Plurals = this.numbers.currencyName ?? { other: "{0} {1}" };
    this.#name = (parts, count) => {
      const name = names[count] ?? names.other ?? names.name ?? code;
      return fillParts(fill(patterns[count] ?? patterns.other, "{0}", name), "currency", parts);
    };
  }

  #compactForms(magnitude: number): Plurals | undefined {
    const forms = this.#compact[Math.min(magnitude, this.#compact.length - 1)];
    return forms && forms.other !== "0" ? forms : undefined;
  }

  /** The power of ten that the notation takes out of a number. */
  #exponent(magnitude: number): number {
    const { notation } = this.options;
    if (notation === "scientific") return magnitude;
    if (notation === "engineering") return Math.floor(magnitude / 3) * 3;
    const zeros = this.#compactForms(magnitude)?.other.match(/0+/)?.[0].length;
    return zeros ? Math.min(magnitude, this.#compact.length - 1) - zeros + 1 : 0;
  }

  #scale(value: Decimal): [Rounded, exponent: number] {
    if (this.options.notation === "standard" || !value.digits) return [round(value, this.#digits), 0];
    const exponent = this.#exponent(value.point - 1);
    const rounded = round(shift(value, -exponent), this.#digits);
    // Rounding up may reach the next power: 999,999 is 1M.
    const next = rounded.digits && rounded.point + exponent > value.point ? this.#exponent(value.point) : exponent;
    return [next === exponent ? rounded : round(shift(rounded, exponent - next), this.#digits), next];
  }

  #sign(value: Rounded | number): Sign {
    const negative = typeof value === "number" ? value < 0 : value.negative;
    const zero = typeof value === "number" ? Number.isNaN(value) : !value.digits;
    const display = this.options.signDisplay;
    if (display === "never" || (zero && (display === "exceptZero" || display === "negative"))) return "";
    return negative ? "-" : display === "always" || display === "exceptZero" ? "+" : "";
  }

  #parse(pattern: string, sign: Sign, textType: string): Affixes {
    const [positive, negative] = pattern.split(";");
    const signed = !sign ? positive : negative && (sign === "-" || negative.includes("-")) ? negative : `-${positive}`;
    const [, before, digits, after] = PATTERN.exec(signed) as string[];
    const { minusSign, plusSign, percentSign } = this.numbers.symbols;
    const part = (piece: string): Part => {
      if (piece === "-" && sign !== "+") return { type: "minusSign", value: minusSign };
      if (piece === "-" || piece === "+") return { type: "plusSign", value: plusSign };
      if (piece === "%") return { type: this.options.unit ? "unit" : "percentSign", value: percentSign };
      if (piece === "¤") return { type: "currency", value: this.#currency };
      return { type: textType, value: piece.replace(/'([^']*)'/g, (_, text) => text || "'") };
    };
    const parts = (affix: string): Part[] => affix.match(AFFIX_PIECES)?.map(part) ?? [];
    return { before: parts(before), after: parts(after), hasDigits: digits !== "" };
  }

  /** A currency's letters are kept apart from the digits. */
  #spaced(affixes: Affixes): Affixes {
    const { before, after } = affixes;
    if (before.at(-1)?.type === "currency" && /[^\p{S}\p{Z}]$/u.test(this.#currency)) before.push(literal("\xa0"));
    if (after[0]?.type === "currency" && /^[^\p{S}\p{Z}]/u.test(this.#currency)) after.unshift(literal("\xa0"));
    return affixes;
  }

  #affixesOf(value: Rounded | number, exponent: number): Affixes {
    const sign = this.#sign(value);
    if (typeof value === "number") return this.#parse(this.#pattern, sign, "literal");
    const forms = this.#compact.length && value.digits ? this.#compactForms(value.point - 1 + exponent) : undefined;
    const exact = forms && !value.fraction && !value.negative ? forms[value.integer] : undefined;
    const form = forms && (exact ?? forms[this.#count(value)] ?? forms.other);
    const compact = form === "0" ? undefined : form;
    const key = sign + (compact ?? "");
    let affixes = this.#affixes.get(key);
    if (!affixes) {
      affixes = this.#spaced(this.#parse(compact ?? this.#pattern, sign, compact ? "compact" : "literal"));
      this.#affixes.set(key, affixes);
    }
    return affixes;
  }

  #addDigits(parts: Part[], { integer, fraction }: Rounded, exponent: number): void {
    const [last, others, least] = this.#grouping;
    let start = 0;
    if (integer.length >= least) {
      const grouped = integer.length - last;
      for (let end = grouped % others || others; end <= grouped; start = end, end += others) {
        parts.push({ type: "integer", value: this.#localDigits(integer.slice(start, end)) }, this.#group);
      }
    }
    parts.push({ type: "integer", value: this.#localDigits(integer.slice(start)) });
    if (fraction) parts.push(this.#decimal, { type: "fraction", value: this.#localDigits(fraction) });
    if (this.options.notation === "scientific" || this.options.notation === "engineering") {
      parts.push({ type: "exponentSeparator", value: this.numbers.symbols.exponential });
      if (exponent < 0) parts.push({ type: "exponentMinusSign", value: this.numbers.symbols.minusSign });
      parts.push({ type: "exponentInteger", value: this.#localDigits(`${Math.abs(exponent)}`) });
    }
  }

  /** The plural category of a number as it is shown. */
  count(input: number): string {
    return this.#count(...this.#shown(input));
  }

  #count(value: Rounded | number, exponent = 0): string {
    this.#plurals ??= new PluralSelector(this.locale.name, "cardinal");
    return this.#plurals.select(value, exponent);
  }

  #shown(input: unknown): [Rounded | number, exponent: number] {
    const exact = toDecimal(input);
    return typeof exact === "number" ? [exact, 0] : this.#scale(shift(exact, this.options.style === "percent" ? 2 : 0));
  }

  parts(input: unknown): Part[] {
    const [value, exponent] = this.#shown(input);
    const { before, after, hasDigits } = this.#affixesOf(value, exponent);
    const parts = before.slice();
    if (typeof value === "number") {
      const type = Number.isNaN(value) ? "nan" : "infinity";
      parts.push({ type, value: this.numbers.symbols[type] });
    } else if (hasDigits) this.#addDigits(parts, value, exponent);
    if (after.length) parts.push(...after);
    return this.#name ? this.#name(parts, this.#count(value, exponent)) : parts;
  }
}
