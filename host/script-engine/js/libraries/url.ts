/** `URL` and `URLSearchParams`. Rust does the parsing. */
import { defineIteration, type Pair, withOnly } from "../pairs.ts";
import { defineInterface, INSPECT, toText } from "../web/idl.ts";

const SETTABLE = [
  "protocol",
  "username",
  "password",
  "host",
  "hostname",
  "port",
  "pathname",
  "search",
  "hash",
] as const;

function parse(url: unknown, base: unknown): UrlParts | undefined {
  return host.parseUrl(toText(url), base === undefined ? undefined : toText(base));
}

function parseOrThrow(url: unknown, base?: unknown): UrlParts {
  const parts = parse(url, base);
  if (parts) return parts;
  throw Object.assign(new TypeError(`Invalid URL: ${toText(url)}`), { code: "ERR_INVALID_URL", input: toText(url) });
}

function toPair(pair: Iterable<unknown>): Pair {
  const parts = Object(pair) === pair ? Array.from(pair, toText) : [];
  if (parts.length !== 2) throw new TypeError("each entry of URLSearchParams is a name and a value");
  return parts as Pair;
}

/** Has the pairs stand for a URL's query: they are read from `search`, and `onChange` is told when they change. */
let follow: (params: URLSearchParams, search: string, onChange: () => void) => void;

export class URLSearchParams {
  declare [Symbol.iterator]: () => Iterator<Pair>;
  #pairs: Pair[];
  #onChange: (() => void) | undefined;

  static {
    defineIteration("URLSearchParams", URLSearchParams, (self) => self.#pairs);
    follow = (params, search, onChange) => {
      [params.#pairs, params.#onChange] = [host.parseQuery(search.slice(1)), onChange];
    };
  }

  constructor(init: unknown = "") {
    if (Object(init) !== init) this.#pairs = host.parseQuery(toText(init ?? "").replace(/^\?/, ""));
    else if (Symbol.iterator in (init as object)) this.#pairs = Array.from(init as Iterable<unknown[]>, toPair);
    else this.#pairs = Object.entries(init as object).map(toPair);
  }

  #update(pairs: Pair[]): void {
    this.#pairs = pairs;
    this.#onChange?.();
  }

  #matcher(name: unknown, value?: unknown): (pair: Pair) => boolean {
    const [wanted, only] = [toText(name), value === undefined ? undefined : toText(value)];
    return (pair) => pair[0] === wanted && (only === undefined || pair[1] === only);
  }

  get size(): number {
    return this.#pairs.length;
  }

  append(name: unknown, value: unknown): void {
    this.#pairs.push([toText(name), toText(value)]);
    this.#update(this.#pairs);
  }

  delete(name: unknown, value: unknown = undefined): void {
    const matches = this.#matcher(name, value);
    this.#update(this.#pairs.filter((pair) => !matches(pair)));
  }

  get(name: unknown): string | null {
    return this.#pairs.find(this.#matcher(name))?.[1] ?? null;
  }

  getAll(name: unknown): string[] {
    return this.#pairs.filter(this.#matcher(name)).map(([, value]) => value);
  }

  has(name: unknown, value: unknown = undefined): boolean {
    return this.#pairs.some(this.#matcher(name, value));
  }

  set(name: unknown, value: unknown): void {
    this.#update(withOnly(this.#pairs, [toText(name), toText(value)]));
  }

  sort(): void {
    this.#update(this.#pairs.toSorted(([one], [other]) => (one < other ? -1 : Number(one > other))));
  }

  toString(): string {
    return host.formatQuery(this.#pairs);
  }

  [INSPECT](): string {
    const { inspect } = host.library("inspect");
    const pairs = this.#pairs.map(([name, value]) => `${inspect(name)} => ${inspect(value)}`);
    return pairs.length > 0 ? `URLSearchParams { ${pairs.join(", ")} }` : "URLSearchParams {}";
  }
}
defineInterface({ URLSearchParams });

export class URL {
  #parsed: UrlParts;
  #params: URLSearchParams | undefined;
  /** Whether `#params` has changed since. Writing the query at each change would make a long one slow to build. */
  #isStale = false;

  static {
    for (const part of SETTABLE) {
      Object.defineProperty(URL.prototype, part, {
        get(this: URL): string {
          return this.#parts[part];
        },
        set(this: URL, value: unknown): void {
          this.#change(part, toText(value));
          if (part === "search") this.#readQuery();
        },
        enumerable: true,
        configurable: true,
      });
    }
  }

  constructor(url: unknown, base: unknown = undefined) {
    this.#parsed = parseOrThrow(url, base);
  }

  static canParse(url: unknown, base: unknown = undefined): boolean {
    return parse(url, base) !== undefined;
  }

  static parse(url: unknown, base: unknown = undefined): URL | null {
    return URL.canParse(url, base) ? new URL(url, base) : null;
  }

  static createObjectURL(): never {
    throw new TypeError("URL.createObjectURL is not supported; pass the Blob itself, or make a `data:` URL");
  }

  /** There is never one to revoke. */
  static revokeObjectURL(): void {}

  get #parts(): UrlParts {
    if (this.#isStale) {
      this.#isStale = false;
      this.#change("search", `${this.#params}`);
    }
    return this.#parsed;
  }

  #change(part: (typeof SETTABLE)[number], value: string): void {
    this.#parsed = host.changeUrl(this.#parts.href, part, value) ?? this.#parsed;
  }

  #readQuery(): void {
    if (!this.#params) return;
    follow(this.#params, this.#parts.search, () => {
      this.#isStale = true;
    });
  }

  get href(): string {
    return this.#parts.href;
  }

  set href(value: unknown) {
    [this.#parsed, this.#isStale] = [parseOrThrow(value), false];
    this.#readQuery();
  }

  get origin(): string {
    return this.#parts.origin;
  }

  get searchParams(): URLSearchParams {
    if (!this.#params) {
      this.#params = new URLSearchParams();
      this.#readQuery();
    }
    return this.#params;
  }

  toString(): string {
    return this.href;
  }

  toJSON(): string {
    return this.href;
  }

  [INSPECT](): string {
    return `URL ${host.library("inspect").inspect({ ...this.#parts, searchParams: this.searchParams })}`;
  }
}
defineInterface({ URL });
