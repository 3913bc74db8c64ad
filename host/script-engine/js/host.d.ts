/** What src/host.rs offers. Each library is handed it as `host`; scripts never see it. */
declare const host: {
  /** Runs a file of js/libraries, and gives its exports. */
  runLibrary(name: string, host: unknown): unknown;
  /** The same, but only once. Added by the core library. */
  library<Name extends keyof Libraries>(name: Name): Libraries[Name];
  /** For a body or an expression: its first line, its indent, and the length of the wrapper before it. */
  origin(): [line: number, indent: number, wrapper: number] | undefined;

  info(): { runId: string; workflowId: string; stepId: string; attempt: number; idempotencyKey: string };
  data(name: "inputData" | "config" | "resumeData" | "suspendPayload"): unknown;
  data(name: "stepResult", id: string): unknown;
  suspend(payload: unknown): never;
  retryAfter(milliseconds: number): void;

  /** Like every string that goes to Rust, the text must be well-formed. */
  print(isError: boolean, text: string): void;
  /** The monotonic clock, in milliseconds. */
  now(): number;
  random(): number;
  randomBytes(count: number): Bytes;
  encode(text: string): Bytes;
  decode(bytes: Bytes): string;
  digest(bits: number, data: Bytes, hmacKey?: Bytes): Bytes;
  parseUrl(url: string, base: string | undefined): UrlParts | undefined;
  changeUrl(href: string, part: keyof UrlParts, value: string): UrlParts | undefined;
  parseQuery(query: string): [string, string][];
  formatQuery(pairs: [string, string][]): string;

  /** Sends a request through the event loop, and gives a function that abandons it. Added by the core library. */
  exchange(request: WireRequest, onReply: (reply: WireReply) => void): () => void;
  send(id: number, request: WireRequest): void;
  cancel(id: number): void;
  /** Blocks until a request has ended, or until the clock reads `until`. */
  wait(until: number | undefined): WireReply | undefined;
};

type Bytes = Uint8Array<ArrayBuffer>;
type Binary = ArrayBufferLike | ArrayBufferView;

type UrlParts = Omit<URL, "searchParams" | "toJSON" | "toString">;

interface WireRequest {
  method: string;
  secure: boolean;
  authority: string;
  path: string;
  headers: [string, string][];
  body: Bytes | undefined;
}

type WireReply = { id: number } & ({ error: string } | { status: number; headers: [string, string][]; body: Bytes });

interface Libraries {
  abort: typeof import("./libraries/abort.ts");
  clone: typeof import("./libraries/clone.ts");
  crypto: typeof import("./libraries/crypto.ts");
  encodings: typeof import("./libraries/encodings.ts");
  fetch: typeof import("./libraries/fetch.ts");
  inspect: typeof import("./libraries/inspect.ts");
  typescript: typeof import("./libraries/typescript.ts");
  url: typeof import("./libraries/url.ts");
}
