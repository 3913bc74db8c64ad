/** Node's deep equality. The package `assert` has that of Node 12, to which any two `URL`s are equal. */
import { bytesOf, isBinary } from "../bytes.ts";
import { types } from "./types.ts";

type Fields = Record<PropertyKey, unknown>;

const isObject = (value: unknown): value is object => typeof value === "object" && value !== null;
const tagOf = (value: object): string => Object.prototype.toString.call(value);

/** What an object holds beside its enumerable properties, in a form whose order counts. */
function innerOf(value: object): unknown {
  if (Array.isArray(value)) return value.length;
  if (types.isDate(value) || types.isBoxedPrimitive(value)) return value.valueOf();
  if (value instanceof RegExp) return [value.source, value.flags, value.lastIndex];
  if (value instanceof Error) return [value.name, value.message, value.cause, (value as AggregateError).errors];
  if (value instanceof URL) return value.href;
  if (types.isKeyObject(value)) return (value as { export: Callable }).export({ format: "jwk" });
  return undefined;
}

class Comparison {
  /** The pairs that are being compared, which a cycle comes back to. */
  #open: [object, object][] = [];

  constructor(readonly isStrict: boolean) {}

  equal(a: unknown, b: unknown): boolean {
    if (Object.is(a, b)) return true;
    // biome-ignore lint/suspicious/noDoubleEquals: this is what loose equality means
    if (!isObject(a) || !isObject(b)) return !this.isStrict && !isObject(a) && !isObject(b) && a == b;
    if (this.isStrict && Object.getPrototypeOf(a) !== Object.getPrototypeOf(b)) return false;
    if (tagOf(a) !== tagOf(b)) return false;
    if (this.#open.some((pair) => pair[0] === a && pair[1] === b)) return true;
    this.#open.push([a, b]);
    const isEqual = this.#equalContents(a, b);
    this.#open.pop();
    return isEqual;
  }

  #equalContents(a: object, b: object): boolean {
    const isLooseFloats = !this.isStrict && tagOf(a).includes("Float");
    if (isBinary(a) && !isLooseFloats) return isBinary(b) && host.compareBytes(bytesOf(a), bytesOf(b)) === 0;
    const isCollection = types.isMap(a) || types.isSet(a);
    if (isCollection && !this.#equalEntries(a as Set<unknown>, b as Set<unknown>)) return false;
    const keys = this.#keysOf(a);
    return (
      this.equal(innerOf(a), innerOf(b)) &&
      keys.length === this.#keysOf(b).length &&
      keys.every((key) => isEnumerable(b, key) && this.equal((a as Fields)[key], (b as Fields)[key]))
    );
  }

  #keysOf(value: object): PropertyKey[] {
    const symbols = this.isStrict ? Object.getOwnPropertySymbols(value) : [];
    return [...Object.keys(value), ...symbols.filter((key) => isEnumerable(value, key))];
  }

  /** Pairs off the entries of two maps or sets, first by their own keys. */
  #equalEntries(a: Set<unknown>, b: Set<unknown>): boolean {
    const unpaired = new Map(b.entries());
    if (a.size !== unpaired.size) return false;
    return a.entries().every(([key, value]) => {
      if (unpaired.has(key) && this.equal(value, unpaired.get(key))) return unpaired.delete(key);
      const match = unpaired.entries().find((other) => this.equal(key, other[0]) && this.equal(value, other[1]));
      return match !== undefined && unpaired.delete(match[0]);
    });
  }
}

const isEnumerable = (value: object, key: PropertyKey): boolean =>
  Object.prototype.propertyIsEnumerable.call(value, key);

export const isDeepStrictEqual = (a: unknown, b: unknown): boolean => new Comparison(true).equal(a, b);
export const isDeepEqual = (a: unknown, b: unknown): boolean => new Comparison(false).equal(a, b);
