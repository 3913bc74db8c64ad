/** What an algorithm of Web Crypto must offer, and the checks that all of them share. */

export type Material = Bytes | AsymmetricKey;

/** What a `CryptoKey` hides. */
export interface Key<M extends Material = Material> {
  type: KeyType;
  extractable: boolean;
  algorithm: Description;
  usages: string[];
  material: M;
}

/** A key's `algorithm`. */
export interface Description {
  name: string;
  hash?: { name: string };
  length?: number;
  namedCurve?: string;
  modulusLength?: number;
  publicExponent?: Bytes;
}

/** An `algorithm` argument, once it is checked. It has the members that its scheme lists for the operation. */
export interface Params {
  name: string;
  additionalData?: Bytes;
  counter: Bytes;
  hash: { name: string };
  info: Bytes;
  iterations: number;
  iv: Bytes;
  label?: Bytes;
  length: number;
  modulusLength: number;
  namedCurve: string;
  public: Key<AsymmetricKey>;
  publicExponent: Bytes;
  salt: Bytes;
  saltLength: number;
  tagLength?: number;
}

/** `encrypt` stands for `decrypt` too, `sign` for `verify`, and `wrapKey` for `unwrapKey`. */
export type Operation = "generateKey" | "importKey" | "keyLength" | "encrypt" | "sign" | "wrapKey" | "deriveBits";

/** A plain `Error` from one of these becomes a `DataError` or an `OperationError`. */
export interface Scheme<M extends Material = Material> {
  /** The operations that it has, each with the members of its `algorithm`. One that may be left out ends in `?`. */
  members: Partial<Record<Operation, string[]>>;
  /** What each type of key may be used for. */
  usages: Partial<Record<KeyType, string[]>>;
  formats: string[];
  describe(params: Params, material: M): Description;
  /** Gives a secret or a private key. */
  generate?(params: Params): M;
  import(params: Params, format: string, data: Bytes | JsonWebKey): M;
  export?(key: Key<M>, format: string): Bytes | JsonWebKey;
  /** The `alg` of such a key as a JWK, where there is only one. */
  jwkAlgorithm?(algorithm: Description): string;
  /** How many bits `deriveKey` needs for such a key. Without it, all that there are. */
  keyLength?(params: Params): number;
  encrypt?(params: Params, key: Key<M>, data: Bytes): Bytes;
  decrypt?(params: Params, key: Key<M>, data: Bytes): Bytes;
  sign?(params: Params, key: Key<M>, data: Bytes): Bytes;
  verify?(params: Params, key: Key<M>, data: Bytes, signature: Bytes): boolean;
  deriveBits?(params: Params, key: Key<M>, length: number | null): Bytes;
}

export const HASHES = ["SHA-1", "SHA-256", "SHA-384", "SHA-512"];

/** The native name of the hash in some parameters, or in a key's algorithm. */
export const hashOf = ({ hash }: Pick<Description, "hash">): string => `sha${hash?.name.slice(4)}`;

export function fail(name: string, message: string): never {
  throw new DOMException(message, name);
}

export function oneOf(given: string, supported: string[]): string {
  if (supported.includes(given)) return given;
  return fail("NotSupportedError", `${given} is not supported; use ${supported.join(" or ")}`);
}

/** The first `length` bits, with zeros after them in the last byte. */
export function firstBits(bytes: Bytes, length: number): Bytes {
  const first = bytes.slice(0, Math.ceil(length / 8));
  if (length % 8 > 0) first[first.length - 1] &= 0xff00 >> (length % 8);
  return first;
}

/** Gives what fails in `work` the standard's name for it, unless it has one. */
export function failingAs<T>(name: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw error instanceof DOMException ? error : new DOMException((error as Error).message, name);
  }
}
