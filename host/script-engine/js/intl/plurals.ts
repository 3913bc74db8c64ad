/** CLDR's plural rules, as UTS #35 describes under "Language Plural Rules". */
import { find, type Relation, SHARED } from "./data.ts";
import { type Rounded, sidesOf } from "./decimal.ts";
import { subtags } from "./locales.ts";

/** No rule looks at more digits than this, beyond whether there are any. */
const DIGITS = 9;

function lastDigits(digits: string): number {
  return Number(digits.slice(-DIGITS)) + (/[1-9]/.test(digits.slice(0, -DIGITS)) ? 10 ** DIGITS : 0);
}

/** `exponent` is the power of ten that the notation has taken out of the value. */
function operandsOf({ digits, point, leastPlaces }: Rounded, exponent: number): Record<string, number> {
  const [integer, fraction] = sidesOf(digits, point + exponent);
  const [i, shown] = [lastDigits(integer), fraction.padEnd(leastPlaces, "0")];
  return {
    n: fraction ? Number.NaN : i,
    i,
    v: shown.length,
    f: lastDigits(shown),
    t: lastDigits(fraction),
    e: exponent,
  };
}

export class PluralSelector {
  readonly locale: string;
  #rules: [category: string, alternatives: Relation[][]][];

  constructor(locale: string, type: "cardinal" | "ordinal") {
    const rules = (name: string) => find(SHARED, "plurals", `${type}/${name}`);
    this.locale = find(SHARED, "plurals", `cardinal/${locale}`) ? locale : subtags(locale).language;
    this.#rules = Object.entries(rules(locale) ?? rules(subtags(locale).language) ?? {});
  }

  get categories(): string[] {
    return [...this.#rules.map(([category]) => category).sort(), "other"];
  }

  select(value: Rounded | number, exponent = 0): string {
    if (typeof value === "number") return "other";
    const operands = operandsOf(value, exponent);
    const holds = ([operand, modulus, equal, ranges]: Relation): boolean => {
      const number = modulus ? operands[operand] % modulus : operands[operand];
      return ranges.some(([from, to = from]) => from <= number && number <= to) === equal;
    };
    return this.#rules.find(([, alternatives]) => alternatives.some((all) => all.every(holds)))?.[0] ?? "other";
  }
}
