/** What src/web offers. */
interface Host {
  encode(text: string): Bytes;
  decode(bytes: Bytes): string;
  parseUrl(url: string, base: string | undefined): UrlParts | undefined;
  changeUrl(href: string, part: keyof UrlParts, value: string): UrlParts | undefined;
  parseQuery(query: string): [string, string][];
  formatQuery(pairs: [string, string][]): string;
}

type UrlParts = Omit<URL, "searchParams" | "toJSON" | "toString">;

interface Libraries {
  abort: typeof import("../libraries/abort.ts");
  clone: typeof import("../libraries/clone.ts");
  encodings: typeof import("../libraries/encodings.ts");
  inspect: typeof import("../libraries/inspect.ts");
  url: typeof import("../libraries/url.ts");
}
