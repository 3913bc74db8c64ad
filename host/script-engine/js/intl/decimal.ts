/** Exact decimals, and ECMA-402's options for rounding them. */
import { type Options, outOfRange } from "./options.ts";

/** `0.digits × 10^point`. The digits neither begin nor end with a zero, so zero has none. */
export interface Decimal {
  negative: boolean;
  digits: string;
  point: number;
}

/** A decimal as it is shown. */
export interface Rounded extends Decimal {
  integer: string;
  fraction: string;
  /** How long the options want the fraction to be. */
  leastPlaces: number;
}

const DECIMAL = /^([+-]?)(\d*)\.?(\d*)(?:e([+-]?\d+))?$/i;
const INCREMENTS = [1, 2, 5, 10, 20, 25, 50, 100, 200, 250, 500, 1000, 2000, 2500, 5000];
const MODES = [
  "halfExpand",
  "ceil",
  "floor",
  "expand",
  "trunc",
  "halfCeil",
  "halfFloor",
  "halfTrunc",
  "halfEven",
] as const;

function decimal(negative: boolean, digits: string, point: number): Decimal {
  let [start, end] = [0, digits.length];
  while (digits[start] === "0") start++;
  while (end > start && digits[end - 1] === "0") end--;
  return { negative, digits: digits.slice(start, end), point: start === end ? 1 : point - start };
}

/** A BigInt or a string keeps all of its digits. What is not finite stays a number. */
export function toDecimal(value: unknown): Decimal | number {
  const primitive = typeof value === "object" && value !== null ? value.valueOf() : value;
  let text = typeof primitive === "bigint" || typeof primitive === "string" ? `${primitive}`.trim() : "";
  if (typeof primitive !== "bigint") {
    const number = +(primitive as number);
    if (!Number.isFinite(number)) return number;
    if (number === 0) return decimal(Object.is(number, -0), "", 1);
    if (!text || !DECIMAL.test(text)) text = `${number}`;
  }
  const match = DECIMAL.exec(text) as string[];
  return decimal(match[1] === "-", match[2] + match[3], match[2].length + Number(match[4] ?? 0));
}

export const shift = (value: Decimal, places: number): Decimal =>
  places && value.digits ? { negative: value.negative, digits: value.digits, point: value.point + places } : value;

/** The digits before and after the point. */
export const sidesOf = (digits: string, point: number): [string, string] =>
  point < 0 ? ["", "0".repeat(-point) + digits] : [digits.slice(0, point).padEnd(point, "0"), digits.slice(point)];

export type Digits = ReturnType<typeof readDigits>;

/** The fields are those of `resolvedOptions`. */
export function readDigits(options: Options, fewest: number, most: number, compact: boolean) {
  const minimumIntegerDigits = options.integer("minimumIntegerDigits", 1, 21) ?? 1;
  const roundingIncrement = options.integer("roundingIncrement", 1, 5000) ?? 1;
  if (!INCREMENTS.includes(roundingIncrement)) outOfRange("roundingIncrement");
  let roundingPriority = options.oneOf("roundingPriority", ["auto", "morePrecision", "lessPrecision"]);
  let minSignificant = options.integer("minimumSignificantDigits", 1, 21);
  let maxSignificant = options.integer("maximumSignificantDigits", minSignificant ?? 1, 21);
  let [minFraction, maxFraction]: (number | undefined)[] = [];
  const significant = roundingPriority !== "auto" || (minSignificant ?? maxSignificant) !== undefined;
  if (significant) [minSignificant, maxSignificant] = [minSignificant ?? 1, maxSignificant ?? 21];
  if (!significant || roundingPriority !== "auto") {
    minFraction = options.integer("minimumFractionDigits", 0, 20);
    maxFraction = options.integer("maximumFractionDigits", 0, 20);
    if (compact && !significant && (minFraction ?? maxFraction) === undefined) {
      [minFraction, maxFraction, minSignificant, maxSignificant, roundingPriority] = [0, 0, 1, 2, "morePrecision"];
    }
    minFraction ??= Math.min(fewest, maxFraction ?? fewest);
    maxFraction ??= Math.max(roundingIncrement === 1 ? most : fewest, minFraction);
    if (minFraction > maxFraction) outOfRange("maximumFractionDigits");
  }
  if (roundingIncrement !== 1 && maxSignificant) throw new TypeError("RoundingType is not fractionDigits");
  if (roundingIncrement !== 1 && minFraction !== maxFraction) outOfRange("maximumFractionDigits");
  return {
    shown: {
      minimumIntegerDigits,
      minimumSignificantDigits: minSignificant,
      maximumSignificantDigits: maxSignificant,
      minimumFractionDigits: minFraction,
      maximumFractionDigits: maxFraction,
    },
    rounding: {
      roundingMode: options.oneOf("roundingMode", MODES),
      roundingIncrement,
      trailingZeroDisplay: options.oneOf("trailingZeroDisplay", ["auto", "stripIfInteger"]),
      roundingPriority,
    },
  };
}

/** Rounds to a multiple of the increment, counted in units of the last of `places` decimal places. */
function roundTo(
  value: Decimal,
  places: number,
  { roundingMode: mode, roundingIncrement }: Digits["rounding"],
): Decimal {
  const { negative, digits } = value;
  const count = value.point + places;
  if (!digits || (count >= digits.length && roundingIncrement === 1)) return value;
  const units = BigInt(count > 0 ? digits.slice(0, count).padEnd(count, "0") : 0);
  const rest = count < 0 ? "0" : digits.slice(count);
  const step = BigInt(roundingIncrement);
  const over = units % step;
  if (!over && !rest) return value;
  const halves = Number(over) * 2 + (rest >= "5" ? 1 : 0) - roundingIncrement;
  let away: boolean;
  if (mode.startsWith("half") && (halves !== 0 || (rest !== "" && rest !== "5"))) away = halves >= 0;
  else if (mode === "halfEven") away = (units / step) % 2n === 1n;
  else away = mode.endsWith("xpand") || mode.endsWith(negative ? "loor" : "eil");
  const rounded = `${units - over + (away ? step : 0n)}`;
  return decimal(negative, rounded, rounded.length - places);
}

export function round(value: Decimal, { shown, rounding }: Digits): Rounded {
  const { maximumSignificantDigits: significant, maximumFractionDigits: fixed } = shown;
  const bySignificant = (point: number): boolean =>
    significant !== undefined &&
    (fixed === undefined || significant - point >= fixed === (rounding.roundingPriority === "morePrecision"));
  const places = bySignificant(value.point) ? (significant as number) - value.point : (fixed as number);
  const { negative, digits, point } = roundTo(value, places, rounding);
  const [integer, fraction] = sidesOf(digits, point);
  const wanted = bySignificant(Math.max(point, value.point))
    ? (shown.minimumSignificantDigits as number) - point
    : (shown.minimumFractionDigits as number);
  const leastPlaces = fraction || rounding.trailingZeroDisplay === "auto" ? wanted : 0;
  return {
    negative,
    digits,
    point,
    integer: integer.padStart(shown.minimumIntegerDigits, "0"),
    fraction: fraction.padEnd(leastPlaces, "0"),
    leastPlaces,
  };
}
