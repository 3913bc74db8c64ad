import { asInterface } from "./interface.ts";
import { type Description, fail, type Key, type Scheme } from "./scheme.ts";

const keys = new WeakMap<object, Key>();

export class CryptoKey {
  // A script gets copies, so that it changes nothing by changing them.
  readonly #algorithm: Description;
  readonly #usages: string[];

  constructor(token: unknown, key: Key) {
    if (token !== keys) throw new TypeError("Illegal constructor");
    const { hash, publicExponent } = key.algorithm;
    this.#algorithm = {
      ...key.algorithm,
      ...(hash && { hash: { ...hash } }),
      ...(publicExponent && { publicExponent: publicExponent.slice() }),
    };
    this.#usages = [...key.usages];
    keys.set(this, key);
  }

  get type(): KeyType {
    return keyOf(this).type;
  }

  get extractable(): boolean {
    return keyOf(this).extractable;
  }

  get algorithm(): Description {
    return this.#algorithm;
  }

  get usages(): string[] {
    return this.#usages;
  }

  [Symbol.for("nodejs.util.inspect.custom")](
    _: number,
    options: object,
    inspect: (...all: unknown[]) => string,
  ): string {
    const { type, extractable, algorithm, usages } = this;
    return `CryptoKey ${inspect({ type, extractable, algorithm, usages }, options)}`;
  }
}
asInterface(CryptoKey);

export function keyOf(value: unknown): Key {
  const key = keys.get(value as object);
  if (!key) throw new TypeError("expected a CryptoKey, such as crypto.subtle.importKey gives");
  return key;
}

export function newKey(key: Key): CryptoKey {
  if (key.type !== "public" && key.usages.length === 0) fail("SyntaxError", `a ${key.type} key needs a usage`);
  return new CryptoKey(keys, key);
}

const USAGES = ["encrypt", "decrypt", "sign", "verify", "deriveKey", "deriveBits", "wrapKey", "unwrapKey"];

export function toUsages(given: Iterable<unknown>): string[] {
  if (typeof given !== "object" || !given?.[Symbol.iterator]) throw new TypeError("expected an array of key usages");
  const usages = [...new Set(Array.from(given, String))];
  const unknown = usages.find((usage) => !USAGES.includes(usage));
  if (unknown !== undefined) throw new TypeError(`${unknown} is not a key usage; use ${USAGES.join(" or ")}`);
  return usages;
}

/** Without a type, a usage may suit either key of a pair. */
export function checkUsages(scheme: Scheme, name: string, usages: string[], type?: KeyType): void {
  const allowed = type ? scheme.usages[type] : Object.values(scheme.usages).flat();
  const wrong = usages.find((usage) => !allowed?.includes(usage));
  if (wrong) fail("SyntaxError", `${type ? `a ${type}` : "a"} key for ${name} cannot have the usage ${wrong}`);
}

export function usableKey(value: unknown, name: string, usage: string): Key {
  const key = keyOf(value);
  if (key.algorithm.name !== name) fail("InvalidAccessError", `this key is for ${key.algorithm.name}, not ${name}`);
  if (!key.usages.includes(usage)) fail("InvalidAccessError", `this key may not be used to ${usage}`);
  return key;
}
