/** JSON by the rules of scripts: an integer of 2^53 or more is a `bigint`, and such a Number has an exponent. */

import { randomUUID } from "node:crypto";
import type { Json } from "./route.js";

/** Numbers that `JSON` would round or refuse pass through it as text with this prefix, which no data can know. */
const MARK = randomUUID();
const MARKED = new RegExp(`"${MARK}([^"]+)"`, "g");

export function parse(text: string): Json {
  if (!/(^|[:,[\s])-?\d{16}/.test(text)) return JSON.parse(text);
  let isInString = false;
  const marked = text.replace(/\\.|"|-?\d[\d.e+-]*/gi, (token) => {
    if (token === '"') isInString = !isInString;
    const isLarge = !isInString && /^-?\d{16,}$/.test(token) && !Number.isSafeInteger(Number(token));
    return isLarge ? `"${MARK}${token}"` : token;
  });
  return JSON.parse(marked, (_, value) =>
    typeof value === "string" && value.startsWith(MARK) ? BigInt(value.slice(MARK.length)) : value,
  );
}

export function stringify(whole: unknown): string {
  const text = JSON.stringify(whole, (key, value) => {
    if (value instanceof Map || value instanceof Set || (typeof value === "number" && !Number.isFinite(value))) {
      throw new TypeError(`${key ? `\`${key}\`` : "the value"} is ${value}, which JSON cannot hold`);
    }
    if (typeof value === "bigint") return MARK + value;
    return typeof value === "number" && Math.abs(value) >= 2 ** 53 ? MARK + value.toExponential() : value;
  });
  return text?.replace(MARKED, "$1") ?? "null";
}
