/** JSON as scripts have it: integers keep every digit, and nothing is silently turned into something else. */
import { opaqueKind, withArticle } from "./opaque.ts";

/** Any integer beyond 2^53 has this many digits. A reviver is slow, so text without them is spared one. */
const MANY_DIGITS = /\d{16}/;

export function read(text: string | undefined): unknown {
  return text === undefined ? undefined : JSON.parse(text, MANY_DIGITS.test(text) ? exactInteger : undefined);
}

function exactInteger(_key: string, value: unknown, context?: { source?: string }): unknown {
  const digits = typeof value === "number" && !Number.isSafeInteger(value) ? context?.source : undefined;
  return digits && /^-?\d+$/.test(digits) ? BigInt(digits) : value;
}

export function write(value: unknown): string {
  return JSON.stringify(value, plain) ?? "null";
}

function plain(key: string, value: unknown): unknown {
  if (typeof value === "bigint") return JSON.rawJSON(String(value));
  // With an exponent it is read back as a Number.
  if (Number.isInteger(value) && !Number.isSafeInteger(value)) return JSON.rawJSON((value as number).toExponential());
  if (typeof value === "string") return value.length > PIECE ? JSON.rawJSON(quoteInPieces(value)) : value;
  const what = unfit(value);
  if (what === undefined) return value;
  const message = `${key ? `\`${key}\`` : "the value"} is ${what}, which JSON cannot hold`;
  throw Object.assign(new TypeError(message), { permanent: true });
}

const PIECE = 1 << 15;

/** To quote a string the engine reserves many times its size, which for 2 MB is past the default memory limit. */
function quoteInPieces(text: string): string {
  let quoted = '"';
  for (let at = 0; at < text.length; at += PIECE) quoted += JSON.stringify(text.slice(at, at + PIECE)).slice(1, -1);
  return `${quoted}"`;
}

function unfit(value: unknown): string | undefined {
  if (typeof value === "number") return Number.isFinite(value) ? undefined : String(value);
  if (typeof value === "function" || typeof value === "symbol") return `a ${typeof value}`;
  if (typeof value !== "object" || value === null || Array.isArray(value)) return undefined;
  if ([Number, String, Boolean].some((type) => value instanceof type)) return undefined;
  const kind = opaqueKind(value);
  return kind === undefined ? undefined : withArticle(kind);
}
