// Types for wasmstep's scripts: `ctx`, and the globals beside those of JavaScript itself.
// In tsconfig.json, set "lib": ["esnext"] and "types": [], since neither a browser's globals nor Node's exist here.

/** What a step is called with: `export default async function (ctx: Ctx<Order>) { … }`. */
interface Ctx<Input = any, Config = any, Answer = any> {
  /** What this step was handed. Integers beyond 2^53 arrive as `bigint`. */
  input: Input;
  /** The input that the workflow was started with. */
  inputData: any;
  /** The node's `config`, or `{}`. */
  config: Config;
  /** The answer to a suspension, for the one step that it is meant for. */
  resumeData: Answer | undefined;
  /** For a step that runs again with its answer: what it suspended with. */
  suspendPayload: any;
  runId: string;
  workflowId: string;
  /** The step's path in the run, such as `each[2]/check`. */
  stepId: string;
  /** 1 at first, one more after each failed try. */
  attempt: number;
  /** The same on every try of this step in this run, and different everywhere else. */
  idempotencyKey: string;
  /** The output of an earlier step, if that step has finished. */
  getStepResult<Output = any>(id: string): Output | undefined;
  /** Parks the run until someone answers. The step must declare `suspend`. No `catch` or `finally` runs. */
  suspend(payload?: unknown): never;
  /** Should this try fail, the next one starts no sooner than this. */
  retryAfter(milliseconds: number): void;
}

interface Error {
  /** Set on a thrown error when another try cannot help. */
  permanent?: boolean;
}

type BufferSource = ArrayBuffer | ArrayBufferView;

/** Prints to the step's log. */
declare const console: Record<
  "log" | "info" | "debug" | "warn" | "error" | "trace" | "table" | "group" | "groupCollapsed" | "groupEnd",
  (...values: unknown[]) => void
> &
  Record<"count" | "countReset" | "time" | "timeLog" | "timeEnd", (label?: string) => void> & {
    assert(holds: unknown, ...values: unknown[]): void;
    dir(value: unknown, options?: { depth?: number | null }): void;
  };

/** Waits inside this execution, within its time limit. For a long wait, use a `sleep` node. */
declare function setTimeout<Args extends unknown[]>(run: (...args: Args) => void, delay?: number, ...args: Args): number;
declare function setTimeout(run: (value: void) => void, delay?: number): number;
declare function setInterval<Args extends unknown[]>(run: (...args: Args) => void, delay?: number, ...args: Args): number;
declare function clearTimeout(id: number | undefined): void;
declare function clearInterval(id: number | undefined): void;
declare function queueMicrotask(run: () => void): void;
declare const performance: { now(): number };

declare function structuredClone<T>(value: T): T;
declare function atob(base64: string): string;
declare function btoa(latin1: string): string;

declare class DOMException extends Error {
  constructor(message?: string, name?: string);
}

declare class TextEncoder {
  readonly encoding: "utf-8";
  encode(text?: string): Uint8Array<ArrayBuffer>;
  encodeInto(text: string, target: Uint8Array): { read: number; written: number };
}

declare class TextDecoder {
  /** UTF-8, UTF-16 or a single-byte encoding. */
  constructor(label?: string, options?: { fatal?: boolean; ignoreBOM?: boolean });
  readonly encoding: string;
  decode(bytes?: BufferSource, options?: { stream?: boolean }): string;
}

declare class URL {
  constructor(url: string | URL, base?: string | URL);
  static canParse(url: string | URL, base?: string | URL): boolean;
  static parse(url: string | URL, base?: string | URL): URL | null;
  href: string;
  protocol: string;
  username: string;
  password: string;
  host: string;
  hostname: string;
  port: string;
  pathname: string;
  search: string;
  hash: string;
  readonly origin: string;
  readonly searchParams: URLSearchParams;
  toJSON(): string;
}

/** What `URLSearchParams` and `Headers` share. */
interface NamedValues extends Iterable<[string, string]> {
  append(name: string, value: string): void;
  set(name: string, value: string): void;
  get(name: string): string | null;
  has(name: string): boolean;
  delete(name: string): void;
  entries(): IterableIterator<[string, string]>;
  keys(): IterableIterator<string>;
  values(): IterableIterator<string>;
  forEach(visit: (value: string, name: string) => void): void;
}

type HeadersInit = Record<string, string> | Iterable<readonly [string, string]>;

interface URLSearchParams extends NamedValues {
  readonly size: number;
  getAll(name: string): string[];
  sort(): void;
}
declare const URLSearchParams: new (init?: string | HeadersInit) => URLSearchParams;

interface Headers extends NamedValues {
  getSetCookie(): string[];
}
declare const Headers: new (init?: HeadersInit) => Headers;

type BodyInit = string | BufferSource | URLSearchParams;

interface RequestInit {
  method?: string;
  headers?: HeadersInit;
  body?: BodyInit | null;
  redirect?: "follow" | "manual" | "error";
  signal?: AbortSignal | null;
}

interface ResponseInit {
  status?: number;
  statusText?: string;
  headers?: HeadersInit;
}

/** A body is held in memory, and can be read once. */
interface Body {
  readonly headers: Headers;
  readonly bodyUsed: boolean;
  json(): Promise<any>;
  text(): Promise<string>;
  bytes(): Promise<Uint8Array<ArrayBuffer>>;
  arrayBuffer(): Promise<ArrayBuffer>;
  clone(): this;
}

interface Request extends Body {
  readonly url: string;
  readonly method: string;
}
declare const Request: new (url: string | URL | Request, init?: RequestInit) => Request;

interface Response extends Body {
  readonly ok: boolean;
  readonly status: number;
  /** Empty in what `fetch` gives, as with HTTP/2. */
  readonly statusText: string;
  readonly url: string;
  readonly redirected: boolean;
}
declare const Response: {
  new (body?: BodyInit | null, init?: ResponseInit): Response;
  json(value: unknown, init?: ResponseInit): Response;
};

/** Reaches only what the node lists under `allow.http`. */
declare function fetch(url: string | URL | Request, init?: RequestInit): Promise<Response>;

declare class AbortSignal {
  private constructor();
  static abort(reason?: unknown): AbortSignal;
  static timeout(milliseconds: number): AbortSignal;
  static any(signals: Iterable<AbortSignal>): AbortSignal;
  readonly aborted: boolean;
  readonly reason: any;
  onabort: (() => void) | null;
  throwIfAborted(): void;
  addEventListener(type: "abort", listener: () => void): void;
  removeEventListener(type: "abort", listener: () => void): void;
}

declare class AbortController {
  readonly signal: AbortSignal;
  abort(reason?: unknown): void;
}

type HashName = "SHA-1" | "SHA-256" | "SHA-384" | "SHA-512";
type HashAlgorithm = HashName | { name: HashName };
type HmacAlgorithm = "HMAC" | { name: "HMAC" };
type HmacOptions = { name: "HMAC"; hash: HashAlgorithm; length?: number };
type KeyUsage = "sign" | "verify";

declare class CryptoKey {
  private constructor();
  readonly algorithm: { name: "HMAC"; hash: { name: HashName }; length: number };
  readonly extractable: boolean;
  readonly usages: KeyUsage[];
}

declare const crypto: {
  getRandomValues<Integers extends ArrayBufferView>(array: Integers): Integers;
  randomUUID(): string;
  readonly subtle: {
    digest(algorithm: HashAlgorithm, data: BufferSource): Promise<ArrayBuffer>;
    importKey(format: "raw", secret: BufferSource, options: HmacOptions, extractable: boolean, usages: KeyUsage[]): Promise<CryptoKey>;
    generateKey(options: HmacOptions, extractable: boolean, usages: KeyUsage[]): Promise<CryptoKey>;
    exportKey(format: "raw", key: CryptoKey): Promise<ArrayBuffer>;
    sign(algorithm: HmacAlgorithm, key: CryptoKey, data: BufferSource): Promise<ArrayBuffer>;
    verify(algorithm: HmacAlgorithm, key: CryptoKey, signature: BufferSource, data: BufferSource): Promise<boolean>;
  };
};
