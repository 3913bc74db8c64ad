/** The options of `Intl.NumberFormat`. */
import { find, get, SHARED } from "./data.ts";
import { readDigits } from "./decimal.ts";
import type { Options } from "./options.ts";

function isUnit(unit: string): boolean {
  const [known, parts] = [get(SHARED, "values", "unit"), unit.split("-per-")];
  return parts.length <= 2 && parts.every((part) => known.includes(part));
}

function readStyle(options: Options) {
  const style = options.oneOf("style", ["decimal", "percent", "currency", "unit"]);
  const [currency, unit] = [options.text("currency"), options.text("unit")];
  if (currency === undefined && style === "currency")
    throw new TypeError("Currency code is required with currency style.");
  if (currency !== undefined && !/^[a-z]{3}$/i.test(currency))
    throw new RangeError(`Invalid currency code : ${currency}`);
  if (unit === undefined ? style === "unit" : !isUnit(unit)) {
    throw new (unit === undefined ? TypeError : RangeError)(
      `Invalid unit argument for ${options.owner}() '${unit ?? ""}'`,
    );
  }
  const ofCurrency = {
    currency: currency?.toUpperCase(),
    currencyDisplay: options.oneOf("currencyDisplay", ["symbol", "narrowSymbol", "code", "name"]),
    currencySign: options.oneOf("currencySign", ["standard", "accounting"]),
  };
  const ofUnit = { unit, unitDisplay: options.oneOf("unitDisplay", ["short", "narrow", "long"]) };
  return { style, ...(style === "currency" && ofCurrency), ...(style === "unit" && ofUnit) };
}

function readGrouping(options: Options, usual: "auto" | "min2"): "auto" | "always" | "min2" | false {
  const value = options.raw("useGrouping");
  if (value === undefined || value === "true" || value === "false") return usual;
  return value === true ? "always" : Boolean(value) && options.oneOf("useGrouping", ["auto", "always", "min2"]);
}

export type NumberOptions = ReturnType<typeof readNumberOptions>;

export function readNumberOptions(options: Options) {
  const style = readStyle(options);
  const notation = options.oneOf("notation", ["standard", "scientific", "engineering", "compact"]);
  const compact = notation === "compact";
  const cents = style.currency ? (find(SHARED, "fractionDigits", style.currency) ?? 2) : undefined;
  const digits = readDigits(options, cents ?? 0, cents ?? (style.style === "percent" ? 0 : 3), compact);
  const compactDisplay = options.oneOf("compactDisplay", ["short", "long"]);
  const resolved = {
    ...style,
    ...digits.shown,
    useGrouping: readGrouping(options, compact ? "min2" : "auto"),
    notation,
    compactDisplay: compact ? compactDisplay : undefined,
    signDisplay: options.oneOf("signDisplay", ["auto", "never", "always", "exceptZero", "negative"]),
    ...digits.rounding,
  };
  return { digits, resolved };
}
