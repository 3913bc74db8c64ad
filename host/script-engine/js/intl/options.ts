/** Reads options as ECMA-402 prescribes, with V8's messages. */

export class Options {
  #values: Record<string, unknown>;
  /** What the messages say is being made. */
  readonly owner: string;

  constructor(owner: string, values: unknown) {
    if (values === null) throw new TypeError(`${owner} called on null or undefined`);
    this.owner = owner;
    this.#values = values === undefined ? Object.create(null) : Object(values);
    this.choice("localeMatcher", ["lookup", "best fit"]);
  }

  raw(name: string): unknown {
    return this.#values[name];
  }

  flag(name: string): boolean | undefined {
    const value = this.#values[name];
    return value === undefined ? undefined : Boolean(value);
  }

  text(name: string): string | undefined {
    const value = this.#values[name];
    return value === undefined ? undefined : `${value}`;
  }

  choice<const T extends string>(name: string, allowed: readonly T[]): T | undefined {
    const value = this.text(name) as T | undefined;
    if (value === undefined || allowed.includes(value)) return value;
    throw new RangeError(`Value ${value} out of range for ${this.owner} options property ${name}`);
  }

  /** The first that is allowed is the default. */
  oneOf<const T extends string>(name: string, allowed: readonly T[]): T {
    return this.choice(name, allowed) ?? allowed[0];
  }

  integer(name: string, least: number, most: number): number | undefined {
    const value = this.#values[name];
    if (value === undefined) return undefined;
    const number = +(value as number);
    return number >= least && number <= most ? Math.floor(number) : outOfRange(name);
  }

  /** The value of a keyword of a language tag, such as a calendar. */
  keyword(name: string): string | undefined {
    const value = this.text(name);
    if (value === undefined || /^[a-z\d]{3,8}(-[a-z\d]{3,8})*$/i.test(value)) return value?.toLowerCase();
    throw new RangeError(`Invalid ${name} : ${value}`);
  }
}

export function outOfRange(name: string): never {
  throw new RangeError(`${name} value is out of range.`);
}

/** A copy without the fields that are undefined. */
export const defined = <T extends object>(object: T): T =>
  Object.fromEntries(Object.entries(object).filter(([, value]) => value !== undefined)) as T;

const CACHE_SIZE = 64;

/** Keeps the formatters that `toLocaleString` and its kin make, as these are called again and again. */
export function cached<T>(make: (locales: unknown, options: unknown) => T): (locales: unknown, options: unknown) => T {
  const all = new Map<unknown, T>();
  return (locales, options) => {
    const simple = locales === undefined || typeof locales === "string";
    const plain = options === undefined || (options && Object.getPrototypeOf(options) === Object.prototype);
    if (!plain || !(simple || Array.isArray(locales))) return make(locales, options);
    const key = simple && !options ? locales : ` ${locales} ${JSON.stringify(options)}`;
    let value = all.get(key);
    if (value === undefined) {
      if (all.size === CACHE_SIZE) all.clear();
      value = make(locales, options);
      all.set(key, value);
    }
    return value;
  };
}
