/** The rare cases of src/json. */
import { opaqueKind, withArticle } from "../../../../sdk/js/opaque.ts";

export const toBigInt = BigInt;
export const toExponential = (number: number): string => number.toExponential();
export const isArray = Array.isArray;

const REMEDIES: Record<string, string> = {
  Map: "use Object.fromEntries(map)",
  Set: "use [...set]",
  Promise: "is an `await` missing?",
  Error: "use its `message`",
  Response: "use `await response.json()`",
};

const isBoxed = (value: object): boolean => [Number, String, Boolean, BigInt].some((type) => value instanceof type);

/** What to write in place of an object that is not a plain one, or why nothing will do. */
export function toPlain(object: { toJSON?: unknown }, key: unknown): { value: unknown } | { unfit: string } {
  const value = typeof object.toJSON === "function" ? object.toJSON(String(key ?? "")) : object;
  if (typeof value !== "object" || value === null) return { value };
  if (Array.isArray(value)) return { value };
  if (isBoxed(value)) return { value: value.valueOf() };
  const kind = opaqueKind(value);
  if (kind === undefined) return { value };
  return { unfit: `${withArticle(kind)}${kind in REMEDIES ? ` (${REMEDIES[kind]})` : ""}` };
}

/** Such as `.items[2].price`. */
export function showPath(keys: (string | number)[]): string {
  const parts = keys.map((key) => (/^[A-Za-z_$][\w$]*$/.test(`${key}`) ? `.${key}` : `[${JSON.stringify(key)}]`));
  return parts.length > 0 ? `\`${parts.join("")}\`` : "it";
}
