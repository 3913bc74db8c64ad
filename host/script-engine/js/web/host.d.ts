/** What src/web offers. */
interface Host {
  encode(text: string): Bytes;
  decode(bytes: Bytes): string;
  encodingOf(label: string): string | undefined;
  decoder(encoding: string, fatal: boolean, ignoreBOM: boolean): Decoder;
  parseUrl(url: string, base: string | undefined): UrlParts | undefined;
  changeUrl(href: string, part: keyof UrlParts, value: string): UrlParts | undefined;
  parseQuery(query: string): [string, string][];
  formatQuery(pairs: [string, string][]): string;
  watchRejections(): void;
  /** Throws an error that nothing caught, unless the script's `onerror` deals with it. Added by js/web/globals.ts. */
  uncaught(error: unknown): void;
}

/** Decodes the next piece of a stream. Gives nothing for malformed bytes, if they are fatal. */
type Decoder = (bytes: Bytes, last: boolean) => string | undefined;

type UrlParts = Omit<URL, "searchParams" | "toJSON" | "toString">;

interface Libraries {
  blob: typeof import("../libraries/blob.ts");
  channel: typeof import("../libraries/channel.ts");
  clone: typeof import("../libraries/clone.ts");
  events: typeof import("../libraries/events.ts");
  inspect: typeof import("../libraries/inspect.ts");
  multipart: typeof import("../libraries/multipart.ts");
  streams: typeof import("../libraries/streams.ts");
  table: typeof import("../libraries/table.ts");
  timeline: typeof import("../libraries/timeline.ts");
  url: typeof import("../libraries/url.ts");
  "url-pattern": typeof import("../libraries/url-pattern.ts");
}
