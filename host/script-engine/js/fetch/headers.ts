/** `Headers`. The list itself is one string, which is quick to copy, to search and to hand to the host. */
import { defineIteration, type Pair } from "../pairs.ts";
import { defineInterface, INSPECT } from "../web/idl.ts";

/** What has headers: a message, or a `Headers` of its own. */
interface Owner {
  headers: HeaderLines;
}

/** How the lines of a header begin. */
const keyOf = (name: unknown): string => host.headerLine(`${name}`, "");

function valuesOf(lines: HeaderLines, key: string): string[] {
  const values = [];
  for (let start = lines.indexOf(key); start >= 0; start = lines.indexOf(key, start + 1)) {
    const end = lines.indexOf("\n", start + 1);
    values.push(lines.slice(start + key.length, end < 0 ? undefined : end));
  }
  return values;
}

export function getHeader(lines: HeaderLines, name: unknown): string | null {
  const key = keyOf(name);
  const values = valuesOf(lines, key);
  return values.length === 0 ? null : values.join(key === "\ncookie:" ? "; " : ", ");
}

export function withoutHeader(lines: HeaderLines, name: unknown): HeaderLines {
  const key = keyOf(name);
  if (!lines.includes(key)) return lines;
  return lines.replace(/\n[^\n]*/g, (line) => (line.startsWith(key) ? "" : line));
}

function sortedPairs(lines: HeaderLines): Pair[] {
  const names = new Set(lines.split("\n").map((line) => line.slice(0, line.indexOf(":"))));
  names.delete("");
  return [...names].sort().flatMap((name) => {
    const values = name === "set-cookie" ? valuesOf(lines, keyOf(name)) : [getHeader(lines, name) as string];
    return values.map((value): Pair => [name, value]);
  });
}

/** The lines of anything that `new Headers` takes. */
export let linesOf: (init: unknown) => HeaderLines;
/** A view of a message's headers. */
export let headersOf: (owner: Owner, isImmutable: boolean) => Headers;

export class Headers {
  declare [Symbol.iterator]: () => Iterator<Pair>;
  #owner: Owner;
  #isImmutable = false;
  /** The pairs in order, and the lines that they were made of. */
  #sorted: [HeaderLines, Pair[]] | undefined;

  static {
    defineIteration("Headers", Headers, (self) => {
      const lines = self.#owner.headers;
      if (self.#sorted?.[0] !== lines) self.#sorted = [lines, sortedPairs(lines)];
      return self.#sorted[1];
    });
    const ownIterate = Headers.prototype[Symbol.iterator];
    linesOf = (init) => {
      if (init === undefined) return "";
      if (Object(init) !== init) throw new TypeError("headers must be an object, or a list of names and values");
      const iterate = (init as Iterable<unknown>)[Symbol.iterator];
      if (iterate === ownIterate && #owner in (init as object)) return (init as Headers).#owner.headers;
      let lines = "";
      if (iterate === undefined) {
        const record = init as Record<string, unknown>;
        for (const name of Object.keys(record)) lines += host.headerLine(name, `${record[name]}`);
        return lines;
      }
      for (const entry of init as Iterable<Iterable<unknown>>) {
        const pair = Object(entry) === entry ? [...entry] : [];
        if (pair.length !== 2) throw new TypeError("each entry of headers is a name and a value");
        lines += host.headerLine(`${pair[0]}`, `${pair[1]}`);
      }
      return lines;
    };
    headersOf = (owner, isImmutable) => {
      const headers = new Headers();
      headers.#owner = owner;
      headers.#isImmutable = isImmutable;
      return headers;
    };
  }

  constructor(init: unknown = undefined) {
    this.#owner = { headers: linesOf(init) };
  }

  #change(lines: HeaderLines): void {
    if (this.#isImmutable) throw new TypeError("these headers are immutable; change a copy, `new Headers(headers)`");
    this.#owner.headers = lines;
  }

  append(name: unknown, value: unknown): void {
    const line = host.headerLine(`${name}`, `${value}`);
    this.#change(this.#owner.headers + line);
  }

  set(name: unknown, value: unknown): void {
    const line = host.headerLine(`${name}`, `${value}`);
    this.#change(withoutHeader(this.#owner.headers, name) + line);
  }

  delete(name: unknown): void {
    this.#change(withoutHeader(this.#owner.headers, name));
  }

  get(name: unknown): string | null {
    return getHeader(this.#owner.headers, name);
  }

  getSetCookie(): string[] {
    return valuesOf(this.#owner.headers, "\nset-cookie:");
  }

  has(name: unknown): boolean {
    return this.#owner.headers.includes(keyOf(name));
  }

  [INSPECT](_depth: number, options: object): string {
    return `Headers ${host.library("inspect").inspect(Object.fromEntries(this), options)}`;
  }
}
defineInterface({ Headers });
