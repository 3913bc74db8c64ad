/** `node:crypto`. Ciphers and asymmetric keys are libraries of their own, which a hash does not load. */
import { bytesOf, isBinary } from "../../bytes.ts";
import { digest } from "../../crypto/bytes.ts";
import {
  type Encoding,
  hashes,
  type Input,
  type Output,
  toBytes,
  toHash,
  toOutput,
  withCallback,
} from "../../crypto/node/arguments.ts";
import { constants } from "../../crypto/node/constants.ts";
import { generateKeySync, hkdfSync, pbkdf2Sync, scryptSync } from "../../crypto/node/derive.ts";
import { Hash, Hmac } from "../../crypto/node/hash.ts";
import { KeyObject, materialOf, newKeyObject, toSecret } from "../../crypto/node/key-object.ts";
import { LazyTransform } from "../../crypto/node/lazy-transform.ts";
import { randomBytes, randomFillSync, randomInt } from "../../crypto/node/random.ts";
import { invalidType, nodeError } from "../../node/errors.ts";
import { withLazy } from "../../node/lazy.ts";

/** What those libraries must share with this one. */
export { LazyTransform, materialOf, newKeyObject, toSecret };

function timingSafeEqual(...given: [Binary, Binary]): boolean {
  const [a, b] = [0, 1].map((at) => {
    if (isBinary(given[at])) return bytesOf(given[at]);
    throw invalidType(`buf${at + 1}`, "an ArrayBuffer or a view of one", given[at]);
  });
  if (a.length === b.length) return host.sameBytes(a, b);
  throw nodeError(RangeError, "ERR_CRYPTO_TIMING_SAFE_EQUAL_LENGTH", "Input buffers must have the same byte length");
}

const web = (): Libraries["crypto"]["crypto"] => host.library("crypto").crypto;

const crypto: Record<string, unknown> = {
  constants,
  Hash,
  Hmac,
  KeyObject,
  createHash: (...given: ConstructorParameters<typeof Hash>): Hash => new Hash(...given),
  createHmac: (...given: ConstructorParameters<typeof Hmac>): Hmac => new Hmac(...given),
  createSecretKey: (key: Input, encoding?: Encoding): KeyObject =>
    newKeyObject(new Uint8Array(toBytes(key, "key", encoding))),
  hash: (algorithm: string, data: Input, encoding: Encoding = "hex"): Output =>
    toOutput(digest(toHash(algorithm), toBytes(data, "data")), encoding),
  getHashes: (): string[] =>
    hashes.flatMap((name) => [name, `RSA-${name.toUpperCase().replace("512-", "512/")}`]).sort(),
  getFips: (): number => 0,
  timingSafeEqual,

  generateKey: withCallback(generateKeySync),
  generateKeySync,
  hkdf: withCallback(hkdfSync),
  hkdfSync,
  pbkdf2: withCallback(pbkdf2Sync),
  pbkdf2Sync,
  scrypt: withCallback(scryptSync),
  scryptSync,

  getRandomValues: <T extends ArrayBufferView>(array: T): T => web().getRandomValues(array),
  pseudoRandomBytes: randomBytes,
  randomBytes,
  randomFill: withCallback(randomFillSync),
  randomFillSync,
  randomInt,
  randomUUID: (): string => web().randomUUID(),
};

function defineFrom<Name extends keyof Libraries>(library: Name, names: (keyof Libraries[Name] & string)[]): void {
  for (const name of names) withLazy(crypto, { [name]: () => host.library(library)[name] });
}

withLazy(crypto, { webcrypto: web });
defineFrom("crypto/subtle", ["subtle"]);
defineFrom("crypto/node-ciphers", ["Cipheriv", "Decipheriv", "createCipheriv", "createDecipheriv", "getCiphers"]);
defineFrom("crypto/node-asymmetric", [
  "ECDH",
  "Sign",
  "Verify",
  "createECDH",
  "createPrivateKey",
  "createPublicKey",
  "createSign",
  "createVerify",
  "diffieHellman",
  "generateKeyPair",
  "generateKeyPairSync",
  "getCurves",
  "privateDecrypt",
  "privateEncrypt",
  "publicDecrypt",
  "publicEncrypt",
  "sign",
  "verify",
]);

export default crypto;
