/** `crypto.subtle`. Each operation is done at once, so its arguments need no copying. */
import { bytesOf } from "../../bytes.ts";
import { digest } from "../../crypto/bytes.ts";
import { normalize, toCount, toHash } from "../../crypto/web/algorithm.ts";
import { asInterface } from "../../crypto/web/interface.ts";
import { CryptoKey, checkUsages, keyOf, newKey, toUsages, usableKey } from "../../crypto/web/key.ts";
import { failingAs, hashOf, type Material, type Params, type Scheme } from "../../crypto/web/scheme.ts";
import { exportKey, importKey } from "../../crypto/web/transfer.ts";

type Normalized = [Scheme, Params];
type Method = "encrypt" | "decrypt" | "sign" | "verify" | "deriveBits";

/** Calls a method that `normalize` has found the scheme to have, once the key is seen to allow `usage`. */
function perform<T = Bytes>(
  method: Method,
  usage: string,
  [scheme, params]: Normalized,
  key: unknown,
  ...rest: unknown[]
): T {
  const usable = usableKey(key, params.name, usage);
  return failingAs("OperationError", () => (scheme[method] as (...all: unknown[]) => T)(params, usable, ...rest));
}

function generateKey(
  [scheme, params]: Normalized,
  extractable: boolean,
  usages: string[],
): CryptoKey | { publicKey: CryptoKey; privateKey: CryptoKey } {
  checkUsages(scheme, params.name, usages);
  const material = failingAs("OperationError", () => scheme.generate?.(params) as Material);
  const algorithm = scheme.describe(params, material);
  if (material instanceof Uint8Array) return newKey({ type: "secret", extractable, algorithm, usages, material });
  const half = (type: KeyType, extractable: boolean, secret: Bytes[]): CryptoKey => {
    const own = scheme.usages[type]?.filter((usage) => usages.includes(usage)) ?? [];
    return newKey({ type, extractable, algorithm, usages: own, material: { ...material, secret } });
  };
  return { publicKey: half("public", true, []), privateKey: half("private", extractable, material.secret) };
}

export class SubtleCrypto {
  constructor() {
    throw new TypeError("Illegal constructor");
  }

  async digest(algorithm: unknown, data: Binary): Promise<ArrayBuffer> {
    return digest(hashOf({ hash: toHash(algorithm) }), bytesOf(data)).buffer;
  }

  async encrypt(algorithm: unknown, key: CryptoKey, data: Binary): Promise<ArrayBuffer> {
    return perform("encrypt", "encrypt", normalize(algorithm, "encrypt"), key, bytesOf(data)).buffer;
  }

  async decrypt(algorithm: unknown, key: CryptoKey, data: Binary): Promise<ArrayBuffer> {
    return perform("decrypt", "decrypt", normalize(algorithm, "encrypt"), key, bytesOf(data)).buffer;
  }

  async sign(algorithm: unknown, key: CryptoKey, data: Binary): Promise<ArrayBuffer> {
    return perform("sign", "sign", normalize(algorithm, "sign"), key, bytesOf(data)).buffer;
  }

  async verify(algorithm: unknown, key: CryptoKey, signature: Binary, data: Binary): Promise<boolean> {
    return perform<boolean>("verify", "verify", normalize(algorithm, "sign"), key, bytesOf(data), bytesOf(signature));
  }

  async generateKey(
    algorithm: unknown,
    extractable: boolean,
    usages: string[],
  ): Promise<ReturnType<typeof generateKey>> {
    return generateKey(normalize(algorithm, "generateKey"), Boolean(extractable), toUsages(usages));
  }

  async importKey(
    format: string,
    data: unknown,
    algorithm: unknown,
    extractable: boolean,
    usages: string[],
  ): Promise<CryptoKey> {
    return importKey(format, data, normalize(algorithm, "importKey"), Boolean(extractable), toUsages(usages));
  }

  async exportKey(format: string, key: CryptoKey): Promise<ArrayBuffer | JsonWebKey> {
    const data = exportKey(format, key);
    return data instanceof Uint8Array ? data.buffer : data;
  }

  async deriveBits(algorithm: unknown, key: CryptoKey, length: number | null = null): Promise<ArrayBuffer> {
    const bits = length === null ? null : toCount(length, "length");
    return perform("deriveBits", "deriveBits", normalize(algorithm, "deriveBits"), key, bits).buffer;
  }

  async deriveKey(
    algorithm: unknown,
    key: CryptoKey,
    derived: unknown,
    extractable: boolean,
    usages: string[],
  ): Promise<CryptoKey> {
    const [deriving, importing] = [normalize(algorithm, "deriveBits"), normalize(derived, "importKey")];
    const [scheme, params] = normalize(derived, "keyLength");
    const bits = perform("deriveBits", "deriveKey", deriving, key, scheme.keyLength?.(params) ?? null);
    return importKey("raw", bits, importing, Boolean(extractable), toUsages(usages));
  }

  async wrapKey(format: string, key: CryptoKey, wrappingKey: CryptoKey, algorithm: unknown): Promise<ArrayBuffer> {
    const wrapping = normalize(algorithm, "wrapKey", "encrypt");
    let data = exportKey(format, key);
    if (format === "jwk") {
      const text = JSON.stringify(data);
      // AES-KW takes only multiples of 8 bytes, and JSON may end in spaces.
      data = new TextEncoder().encode(
        wrapping[1].name === "AES-KW" ? text.padEnd(Math.ceil(text.length / 8) * 8) : text,
      );
    }
    return perform("encrypt", "wrapKey", wrapping, wrappingKey, data).buffer;
  }

  async unwrapKey(
    format: string,
    wrapped: Binary,
    wrappingKey: CryptoKey,
    algorithm: unknown,
    keyAlgorithm: unknown,
    extractable: boolean,
    usages: string[],
  ): Promise<CryptoKey> {
    const [wrapping, importing] = [normalize(algorithm, "wrapKey", "encrypt"), normalize(keyAlgorithm, "importKey")];
    const bytes = perform("decrypt", "unwrapKey", wrapping, wrappingKey, bytesOf(wrapped));
    const data = format === "jwk" ? failingAs("DataError", () => JSON.parse(new TextDecoder().decode(bytes))) : bytes;
    return importKey(format, data, importing, Boolean(extractable), toUsages(usages));
  }
}
asInterface(SubtleCrypto);

export const subtle: SubtleCrypto = Object.create(SubtleCrypto.prototype);

export { CryptoKey, keyOf };
