import { isBinary } from "../../bytes.ts";
import { invalidType, nodeError } from "../../node/errors.ts";
import { toBase64url } from "../bytes.ts";
import type { Material } from "../web/scheme.ts";
import { type Encoding, toBytes, toChoice } from "./arguments.ts";
import type { ExportOptions } from "./key-formats.ts";

const asymmetric = (): Libraries["crypto/node-asymmetric"] => host.library("crypto/node-asymmetric");

const materials = new WeakMap<object, Material>();

export class KeyObject {
  constructor(token: unknown, material: Material) {
    if (token !== materials)
      throw new TypeError("make a key with createSecretKey, createPrivateKey or createPublicKey");
    materials.set(this, material);
  }

  static from(key: unknown): KeyObject {
    const material = materialOf(key);
    if (material && !(key instanceof KeyObject)) return newKeyObject(material);
    throw invalidType("key", "a CryptoKey", key);
  }

  get #asymmetric(): AsymmetricKey | undefined {
    const material = materials.get(this);
    return material instanceof Uint8Array ? undefined : material;
  }

  get type(): KeyType {
    return typeOf(materials.get(this) as Material);
  }

  get symmetricKeySize(): number | undefined {
    return this.#asymmetric ? undefined : toSecret(this).length;
  }

  get asymmetricKeyType(): string | undefined {
    return this.#asymmetric?.kind.replace(/^P-.*/, "ec").toLowerCase();
  }

  get asymmetricKeyDetails(): object | undefined {
    return this.#asymmetric && asymmetric().detailsOf(this.#asymmetric);
  }

  get [Symbol.toStringTag](): string {
    return "KeyObject";
  }

  export(options?: ExportOptions): Buffer | string | JsonWebKey {
    if (this.#asymmetric) return asymmetric().writeKey(this.#asymmetric, options);
    const format = toChoice(options?.format ?? "buffer", "options.format", ["buffer", "jwk"]);
    return format === "jwk" ? { kty: "oct", k: toBase64url(toSecret(this)) } : Buffer.from(toSecret(this));
  }

  equals(other: KeyObject): boolean {
    if (!(other instanceof KeyObject)) throw invalidType("otherKeyObject", "a KeyObject", other);
    // A private key follows from its public key.
    const [mine, theirs] = [this, other].map((key) => key.#asymmetric?.public ?? [toSecret(key)]);
    const isAlike = this.type === other.type && this.#asymmetric?.kind === other.#asymmetric?.kind;
    return isAlike && mine.every((part, at) => host.sameBytes(part, theirs[at]));
  }
}

export const newKeyObject = (material: Material): KeyObject => new KeyObject(materials, material);

const typeOf = (material: Material): KeyType =>
  material instanceof Uint8Array ? "secret" : material.secret.length > 0 ? "private" : "public";

/** What a `KeyObject` or a `CryptoKey` holds, which must be of one of these types if any are given. */
export function materialOf(key: unknown, ...types: KeyType[]): Material | undefined {
  const isWeb = Object(key)[Symbol.toStringTag] === "CryptoKey";
  const material = isWeb ? host.library("crypto/subtle").keyOf(key).material : materials.get(key as object);
  if (!material || types.length === 0 || types.includes(typeOf(material))) return material;
  const message = `Invalid key object type ${typeOf(material)}, expected ${types.join(" or ")}.`;
  throw nodeError(TypeError, "ERR_CRYPTO_INVALID_KEY_OBJECT_TYPE", message);
}

export function toSecret(key: unknown, encoding?: Encoding): Bytes {
  const held = typeof key === "string" || isBinary(key) ? undefined : (materialOf(key, "secret") as Bytes | undefined);
  return held ?? toBytes(key, "key", encoding);
}
