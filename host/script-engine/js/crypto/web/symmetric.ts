/** HMAC, AES, HKDF and PBKDF2. */
import { concat } from "../../bytes.ts";
import { digest, jwkMember, NO_BYTES, toBase64url } from "../bytes.ts";
import { fail, firstBits, hashOf, type Key, type Params, type Scheme } from "./scheme.ts";

const AES_BITS = [128, 192, 256];
const TAG_BITS = [32, 64, 96, 104, 112, 120, 128];

function importSecret(_: Params, format: string, data: Bytes | JsonWebKey): Bytes {
  if (format === "raw") return (data as Bytes).slice();
  const jwk = data as JsonWebKey;
  return jwk.kty === "oct" ? jwkMember(jwk, "k") : fail("DataError", `the JWK's "kty" is ${jwk.kty}, not oct`);
}

const secretKey = {
  formats: ["raw", "jwk"],
  import: importSecret,
  export: ({ material }: Key<Bytes>, format: string): Bytes | JsonWebKey =>
    format === "raw" ? material.slice() : { kty: "oct", k: toBase64url(material) },
};

function hmacLength({ hash, length }: Params): number {
  if (length === 0) fail("OperationError", "an HMAC key cannot have a length of 0");
  return length ?? (Number(hash.name.slice(4)) > 256 ? 1024 : 512);
}

const hmac: Scheme<Bytes> = {
  ...secretKey,
  members: {
    generateKey: ["hash", "length?"],
    importKey: ["hash", "length?"],
    keyLength: ["hash", "length?"],
    sign: [],
  },
  usages: { secret: ["sign", "verify"] },
  describe({ name, hash, length: given }, secret) {
    // An empty key is most often a secret that was never set.
    if (secret.length === 0) fail("DataError", "the key is empty");
    const length = given ?? secret.length * 8;
    if (Math.ceil(length / 8) !== secret.length) fail("DataError", `the key does not have ${length} bits`);
    return { name, hash, length };
  },
  generate: (params) => firstBits(host.randomBytes(Math.ceil(hmacLength(params) / 8)), hmacLength(params)),
  jwkAlgorithm: ({ hash }) => `HS${hash?.name.slice(4)}`,
  keyLength: hmacLength,
  sign: (_, key, data) => digest(hashOf(key.algorithm), data, key.material),
  verify: (_, key, data, signature) => host.sameBytes(digest(hashOf(key.algorithm), data, key.material), signature),
};

function aesLength(length: number, error = "OperationError"): number {
  return AES_BITS.includes(length) ? length : fail(error, `an AES key has 128, 192 or 256 bits, not ${length}`);
}

/** Without members for `encrypt`, it only wraps keys. */
function aes(
  run: (params: Params, key: Bytes, data: Bytes, decrypts: boolean) => Bytes,
  encrypt?: string[],
): Scheme<Bytes> {
  return {
    ...secretKey,
    members: { generateKey: ["length"], importKey: [], keyLength: ["length"], encrypt, wrapKey: encrypt ?? [] },
    usages: { secret: [...(encrypt ? ["encrypt", "decrypt"] : []), "wrapKey", "unwrapKey"] },
    describe: ({ name }, secret) => ({ name, length: aesLength(secret.length * 8, "DataError") }),
    generate: ({ length }) => host.randomBytes(aesLength(length) / 8),
    jwkAlgorithm: ({ name, length }) => `A${length}${name.slice(4)}`,
    keyLength: ({ length }) => aesLength(length),
    encrypt: (params, key, data) => run(params, key.material, data, false),
    decrypt: (params, key, data) => run(params, key.material, data, true),
  };
}

function cbc({ iv }: Params, key: Bytes, data: Bytes, decrypts: boolean): Bytes {
  const state = host.startCipher("cbc", key, iv, decrypts, 0);
  return concat([host.updateCipher(state, data, true), host.finishCipher(state, true)]);
}

function ctr({ counter, length }: Params, key: Bytes, data: Bytes, decrypts: boolean): Bytes {
  if (length < 1 || length > 128) fail("OperationError", "the counter's length is 1 to 128 bits");
  if (data.length > 16 * 2 ** length) fail("OperationError", `a counter of ${length} bits would repeat for this data`);
  return host.updateCipher(host.startCipher("ctr", key, counter, decrypts, length), data, false);
}

function gcm({ iv, additionalData, tagLength = 128 }: Params, key: Bytes, data: Bytes, decrypts: boolean): Bytes {
  if (!TAG_BITS.includes(tagLength)) fail("OperationError", `tagLength must be one of ${TAG_BITS.join(", ")}`);
  const end = data.length - (decrypts ? tagLength / 8 : 0);
  if (end < 0) fail("OperationError", "the data is shorter than its tag");
  const state = host.startCipher("gcm", key, iv, decrypts, 0);
  host.authenticate(state, additionalData ?? NO_BYTES);
  const output = host.updateCipher(state, data.subarray(0, end), false);
  const tag = host.finishCipher(state, false).subarray(0, tagLength / 8);
  if (!decrypts) return concat([output, tag]);
  if (host.sameBytes(tag, data.subarray(end))) return output;
  return fail("OperationError", "the data was changed, or encrypted with another key, iv or additionalData");
}

function derivation(members: string[], derive: (params: Params, secret: Bytes, size: number) => Bytes): Scheme<Bytes> {
  return {
    members: { importKey: [], keyLength: [], deriveBits: members },
    usages: { secret: ["deriveKey", "deriveBits"] },
    formats: ["raw"],
    describe: ({ name }) => ({ name }),
    import: importSecret,
    deriveBits(params, key, length) {
      if (length === null || length % 8 > 0) fail("OperationError", "the length must be a multiple of 8 bits");
      return derive(params, key.material, length / 8);
    },
  };
}

export const schemes: Record<string, Scheme<Bytes>> = {
  HMAC: hmac,
  "AES-CBC": aes(cbc, ["iv"]),
  "AES-CTR": aes(ctr, ["counter", "length"]),
  "AES-GCM": aes(gcm, ["additionalData?", "iv", "tagLength?"]),
  "AES-KW": aes((_, key, data, unwraps) => host.wrapKey(key, data, unwraps)),
  HKDF: derivation(["hash", "info", "salt"], (params, secret, size) =>
    host.hkdf(hashOf(params), secret, params.salt, params.info, size),
  ),
  PBKDF2: derivation(["hash", "iterations", "salt"], (params, secret, size) => {
    if (params.iterations === 0) fail("OperationError", "iterations cannot be 0");
    return host.pbkdf2(hashOf(params), secret, params.salt, params.iterations, size);
  }),
};
