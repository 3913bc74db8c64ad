/** Of Web Crypto: random values, UUIDs, digests and HMAC. */
import { bytesOf } from "../bytes.ts";

type Named = string | { name: string };
type HmacOptions = { name: string; hash: Named; length?: number };

const HASH_BITS: Record<string, number> = { "SHA-1": 160, "SHA-256": 256, "SHA-384": 384, "SHA-512": 512 };
const MAX_RANDOM_BYTES = 65536;

const nameOf = (algorithm: Named): string =>
  String(typeof algorithm === "object" ? algorithm.name : algorithm).toUpperCase();

function expect(given: string, supported: string[]): string {
  if (supported.includes(given)) return given;
  throw new DOMException(`${given} is not supported; use ${supported.join(" or ")}`, "NotSupportedError");
}

const hashName = (algorithm: Named): string => expect(nameOf(algorithm), Object.keys(HASH_BITS));

const secrets = new WeakMap<CryptoKey, Bytes>();

export class CryptoKey {
  readonly type = "secret";
  readonly algorithm: { name: "HMAC"; hash: { name: string }; length: number };
  readonly extractable: boolean;
  readonly usages: string[];

  constructor(secret: Bytes, options: HmacOptions, extractable: boolean, usages: string[]) {
    expect(nameOf(options), ["HMAC"]);
    // An empty key is most often a secret that was never set.
    if (secret.length === 0) throw new DOMException("the key is empty", "DataError");
    this.algorithm = { name: "HMAC", hash: { name: hashName(options.hash) }, length: secret.length * 8 };
    this.extractable = extractable;
    this.usages = [...usages];
    secrets.set(this, secret);
  }
}

function secretOf(key: CryptoKey, allowed: (key: CryptoKey) => boolean, action: string): Bytes {
  const secret = secrets.get(key);
  if (!secret) throw new TypeError("expected a key from crypto.subtle.importKey");
  if (!allowed(key)) throw new DOMException(`this key may not be used to ${action}`, "InvalidAccessError");
  return secret;
}

function hmac(usage: string, algorithm: Named, key: CryptoKey, data: Binary): Bytes {
  expect(nameOf(algorithm), ["HMAC"]);
  const secret = secretOf(key, () => key.usages.includes(usage), usage);
  return host.digest(HASH_BITS[key.algorithm.hash.name], bytesOf(data), secret);
}

const subtle = {
  async digest(algorithm: Named, data: Binary): Promise<ArrayBuffer> {
    return host.digest(HASH_BITS[hashName(algorithm)], bytesOf(data)).buffer;
  },
  async importKey(
    format: string,
    data: Binary,
    options: HmacOptions,
    extractable: boolean,
    usages: string[],
  ): Promise<CryptoKey> {
    expect(format, ["raw"]);
    return new CryptoKey(bytesOf(data).slice(), options, extractable, usages);
  },
  async generateKey(options: HmacOptions, extractable: boolean, usages: string[]): Promise<CryptoKey> {
    expect(nameOf(options), ["HMAC"]);
    const blockBits = HASH_BITS[hashName(options.hash)] > 256 ? 1024 : 512;
    return new CryptoKey(host.randomBytes(Math.ceil((options.length ?? blockBits) / 8)), options, extractable, usages);
  },
  async exportKey(format: string, key: CryptoKey): Promise<ArrayBuffer> {
    expect(format, ["raw"]);
    return secretOf(key, () => key.extractable, "export").slice().buffer;
  },
  async sign(algorithm: Named, key: CryptoKey, data: Binary): Promise<ArrayBuffer> {
    return hmac("sign", algorithm, key, data).buffer;
  },
  async verify(algorithm: Named, key: CryptoKey, signature: Binary, data: Binary): Promise<boolean> {
    const [expected, given] = [hmac("verify", algorithm, key, data), bytesOf(signature)];
    // Every byte is compared, so that the time taken does not tell where they differ.
    return (
      expected.reduce((difference, byte, at) => difference | (byte ^ given[at]), expected.length ^ given.length) === 0
    );
  },
};

export const crypto = {
  subtle,
  getRandomValues<T extends ArrayBufferView>(array: T): T {
    if (!/Int|Uint/.test(Object(array)[Symbol.toStringTag])) {
      throw new DOMException("expected a typed array of integers", "TypeMismatchError");
    }
    if (array.byteLength > MAX_RANDOM_BYTES) {
      throw new DOMException(`at most ${MAX_RANDOM_BYTES} bytes can be filled at once`, "QuotaExceededError");
    }
    bytesOf(array).set(host.randomBytes(array.byteLength));
    return array;
  },
  randomUUID(): string {
    const bytes = host.randomBytes(16);
    bytes[6] = (bytes[6] & 0x0f) | 0x40;
    bytes[8] = (bytes[8] & 0x3f) | 0x80;
    const hex = bytes.toHex();
    return [hex.slice(0, 8), hex.slice(8, 12), hex.slice(12, 16), hex.slice(16, 20), hex.slice(20)].join("-");
  },
};
