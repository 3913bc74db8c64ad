/** How `node:crypto` reads its arguments and hands back its results. */
import { bytesOf, isBinary } from "../../bytes.ts";
import { checkFunction, checkInteger, invalidType, nodeError } from "../../node/errors.ts";

export type Input = string | Binary;
export type Encoding = BufferEncoding | "buffer" | null | undefined;
export type Output = Buffer | string;
export type Callback = (error: Error | null, ...results: unknown[]) => void;

export function toBytes(value: unknown, name: string, encoding?: Encoding): Bytes {
  if (isBinary(value)) return bytesOf(value);
  if (typeof value !== "string") throw invalidType(name, "a string, Buffer, typed array or DataView", value);
  return Buffer.from(value, encoding && Buffer.isEncoding(encoding) ? encoding : "utf8");
}

/** Takes over the memory of `bytes`. */
export const toBuffer = (bytes: Bytes): Buffer => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);

export const toOutput = (bytes: Bytes, encoding?: Encoding): Output =>
  encoding && Buffer.isEncoding(encoding) ? toBuffer(bytes).toString(encoding) : toBuffer(bytes);

export const toInteger = (value: unknown, name: string, least = 0, most = 2 ** 31 - 1): number =>
  checkInteger(name, value, least, most);

export function toChoice<T>(value: unknown, name: string, choices: readonly T[]): T {
  if (choices.includes(value as T)) return value as T;
  throw nodeError(
    TypeError,
    "ERR_INVALID_ARG_VALUE",
    `'${name}' must be ${choices.join(" or ")}, not ${String(value)}`,
  );
}

export const hashes = host.hashes();

/** The native name for any of OpenSSL's, such as `SHA-256`, `RSA-SHA256` or `sha256WithRSAEncryption`. */
export function toHash(given: unknown): string {
  if (typeof given !== "string") throw invalidType("algorithm", "a string", given);
  if (hashes.includes(given)) return given;
  const name = given
    .toLowerCase()
    .replace(/^(rsa-|ssl3-|id-rsassa-pkcs1-v1_5-with-)|withrsa(encryption)?$/, "")
    .replace(/^sha2?-/, "sha")
    .replace(/^(rmd160|ripemd(-160)?)$/, "ripemd160")
    .replace("/", "-");
  if (hashes.includes(name)) return name;
  const message = `Invalid digest: ${given}. The hashes that are supported are ${hashes.join(", ")}`;
  throw nodeError(TypeError, "ERR_CRYPTO_INVALID_DIGEST", message);
}

/** Gives what fails in `work` Node's code for it, unless it has one. */
export function failingAs<T>(code: string, work: () => T, Type: ErrorConstructor = Error): T {
  try {
    return work();
  } catch (error) {
    throw Object(error).code ? error : nodeError(Type, code, (error as Error).message);
  }
}

/** Works at once and calls back later. As in Node, a wrong argument throws, and any other failure is passed on. */
export function callBack(callback: unknown, work: () => unknown[]): undefined {
  checkFunction("callback", callback);
  try {
    setImmediate(callback as Callback, null, ...work());
  } catch (error) {
    if (error instanceof TypeError || error instanceof RangeError) throw error;
    setImmediate(callback as Callback, error as Error);
  }
}

/** Makes a function whose last argument is a callback out of one that returns its result. */
export const withCallback =
  (work: (...given: never[]) => unknown) =>
  (...given: unknown[]): undefined =>
    callBack(given.pop(), () => [work(...(given as never[]))]);
