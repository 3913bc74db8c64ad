import { type Pair, Pairs } from "../pairs.ts";

export type HeadersInit = Iterable<readonly string[]> | Record<string, unknown>;

function checkedName(name: unknown): string {
  if (!/^[\w!#$%&'*+.^`|~-]+$/.test(String(name))) throw new TypeError(`${JSON.stringify(name)} is not a header name`);
  return String(name).toLowerCase();
}

function checkedValue(name: string, value: unknown): string {
  const text = String(value).replace(/^[\t\n\r ]+|[\t\n\r ]+$/g, "");
  // The value may be a secret, so the message leaves it out.
  if (/[^\t -\xff]/.test(text))
    throw new TypeError(`the header ${name} holds a line break, or text that is not Latin-1`);
  return text;
}

export class Headers extends Pairs {
  #values = new Map<string, string[]>();

  constructor(init?: HeadersInit) {
    super();
    const pairs = init && Symbol.iterator in init ? (init as Iterable<string[]>) : Object.entries(init ?? {});
    for (const [name, value] of pairs) this.append(name, value);
  }

  append(name: string, value: unknown): void {
    const key = checkedName(name);
    this.#values.set(key, [...(this.#values.get(key) ?? []), checkedValue(name, value)]);
  }

  set(name: string, value: unknown): void {
    this.#values.set(checkedName(name), [checkedValue(name, value)]);
  }

  get(name: string): string | null {
    return this.#values.get(checkedName(name))?.join(", ") ?? null;
  }

  getSetCookie(): string[] {
    return [...(this.#values.get("set-cookie") ?? [])];
  }

  has(name: string): boolean {
    return this.#values.has(checkedName(name));
  }

  delete(name: string): void {
    this.#values.delete(checkedName(name));
  }

  *entries(): Generator<Pair> {
    for (const name of [...this.#values.keys()].sort()) {
      for (const value of name === "set-cookie" ? this.getSetCookie() : [this.get(name)]) {
        if (value !== null) yield [name, value];
      }
    }
  }

  get [Symbol.toStringTag](): string {
    return "Headers";
  }

  [Symbol.for("nodejs.util.inspect.custom")](): object {
    return Object.fromEntries(this);
  }
}
