/** The encodings of `Buffer`. */
import { nodeError } from "./errors.ts";

export interface Encoding {
  name: BufferEncoding;
  encode(text: string): Bytes;
  decode(bytes: Uint8Array): string;
}

/** Node takes both alphabets, skips what is in neither, and stops at the first `=`. */
function fromBase64(text: string): Bytes {
  try {
    return Uint8Array.fromBase64(text, { alphabet: text.includes("-") || text.includes("_") ? "base64url" : "base64" });
  } catch {
    const [digits] = text.replaceAll("-", "+").replaceAll("_", "/").split("=", 1);
    const clean = digits.replace(/[^\da-zA-Z+/]+/g, "");
    return Uint8Array.fromBase64(clean.length % 4 === 1 ? clean.slice(0, -1) : clean);
  }
}

/** Node stops at the first pair that is not hexadecimal. */
function fromHex(text: string): Bytes {
  try {
    return Uint8Array.fromHex(text);
  } catch {
    return Uint8Array.fromHex(text.slice(0, text.search(/[^\da-fA-F]|$/) & ~1));
  }
}

const lowBytes = (text: string): Bytes => host.toCodeUnits(text, 1);

export const ENCODINGS: Encoding[] = [
  { name: "utf8", encode: (text) => host.encode(text.toWellFormed()), decode: (bytes) => host.decode(bytes as Bytes) },
  { name: "ucs2", encode: (text) => host.toCodeUnits(text, 2), decode: host.fromUtf16 },
  { name: "latin1", encode: lowBytes, decode: (bytes) => host.fromLatin1(bytes, 0xff) },
  { name: "ascii", encode: lowBytes, decode: (bytes) => host.fromLatin1(bytes, 0x7f) },
  { name: "base64", encode: fromBase64, decode: (bytes) => bytes.toBase64() },
  {
    name: "base64url",
    encode: fromBase64,
    decode: (bytes) => bytes.toBase64({ alphabet: "base64url", omitPadding: true }),
  },
  { name: "hex", encode: fromHex, decode: (bytes) => bytes.toHex() },
];

export const [UTF8, UTF16, LATIN1] = ENCODINGS;

const byName = new Map<unknown, Encoding>([
  ...ENCODINGS.map((encoding) => [encoding.name, encoding] as const),
  ...["ucs-2", "utf16le", "utf-16le"].map((name) => [name, UTF16] as const),
  ["utf-8", UTF8],
  ["binary", LATIN1],
]);

export const findEncoding = (name: unknown): Encoding | undefined =>
  byName.get(name) ?? byName.get(`${name}`.toLowerCase());

export function encodingOf(name: unknown): Encoding {
  const encoding = name === undefined ? UTF8 : findEncoding(name);
  if (!encoding) throw nodeError(TypeError, "ERR_UNKNOWN_ENCODING", `Unknown encoding: ${name}`);
  return encoding;
}
