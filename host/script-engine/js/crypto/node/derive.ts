/** Secret keys: derived from others, or random. */
import { nodeError } from "../../node/errors.ts";
import { failingAs, type Input, toBuffer, toBytes, toChoice, toHash, toInteger } from "./arguments.ts";
import { type KeyObject, newKeyObject, toSecret } from "./key-object.ts";

type ScryptOptions = Partial<Record<"N" | "r" | "p" | "cost" | "blockSize" | "parallelization" | "maxmem", number>>;

export function pbkdf2Sync(password: Input, salt: Input, iterations: number, size: number, digest: string): Buffer {
  const [secret, seed] = [toBytes(password, "password"), toBytes(salt, "salt")];
  return toBuffer(
    host.pbkdf2(toHash(digest), secret, seed, toInteger(iterations, "iterations", 1), toInteger(size, "keylen")),
  );
}

export function hkdfSync(digest: string, key: unknown, salt: Input, info: Input, size: number): ArrayBuffer {
  const derive = (): Bytes =>
    host.hkdf(toHash(digest), toSecret(key), toBytes(salt, "salt"), toBytes(info, "info"), toInteger(size, "length"));
  return failingAs("ERR_CRYPTO_INVALID_KEYLEN", derive, RangeError).buffer;
}

export function scryptSync(password: Input, salt: Input, size: number, options: ScryptOptions = {}): Buffer {
  const n = toInteger(options.N || options.cost || 16384, "N");
  const r = toInteger(options.r || options.blockSize || 8, "r");
  const p = toInteger(options.p || options.parallelization || 1, "p");
  const [code, logN, memory] = ["ERR_CRYPTO_INVALID_SCRYPT_PARAMS", 31 - Math.clz32(n), 128 * r * (n + p + 2)];
  if (n < 2 || n !== 2 ** logN) throw nodeError(RangeError, code, "Invalid scrypt params: N must be a power of 2");
  if (memory > (options.maxmem || 32 << 20)) {
    throw nodeError(RangeError, code, `Invalid scrypt params: memory limit exceeded; raise maxmem to ${memory}`);
  }
  const derive = (): Bytes =>
    host.scrypt(toBytes(password, "password"), toBytes(salt, "salt"), logN, r, p, toInteger(size, "keylen"));
  return toBuffer(failingAs(code, derive, RangeError));
}

export function generateKeySync(type: string, options?: { length?: number }): KeyObject {
  const isAes = toChoice(type, "type", ["hmac", "aes"]) === "aes";
  const bits = isAes
    ? toChoice(options?.length, "options.length", [128, 192, 256])
    : toInteger(options?.length, "options.length", 8);
  return newKeyObject(host.randomBytes(bits >> 3));
}
