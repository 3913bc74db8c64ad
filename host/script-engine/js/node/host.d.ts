/** What src/node offers. */
interface Host {
  /** What `require` gives for one of Node's modules. Added by builtins.ts. */
  builtin<Name extends string>(name: Name): Name extends keyof Builtins ? Builtins[Name] : object | undefined;
  builtinNames: string[];

  /** QuickJS's name for the kind of an object, such as `Map` or `AsyncFunction`. Empty for a primitive. */
  classOf(value: unknown): string;
  hasJobs(): boolean;
  /** The state is 0 for pending, 1 for fulfilled and 2 for rejected. */
  promiseDetails(promise: unknown): [state: number, result: unknown];

  toCodeUnits(text: string, width: 1 | 2): Bytes;
  fromLatin1(bytes: Uint8Array, mask: number): string;
  fromUtf16(bytes: Uint8Array): string;
  compareBytes(a: Uint8Array, b: Uint8Array): -1 | 0 | 1;
  findBytes(haystack: Uint8Array, needle: Uint8Array, backwards: boolean): number | undefined;

  /** The store of each `AsyncLocalStorage`. Until it is first set, promises do no work for it. */
  context(): ReadonlyMap<object, unknown> | undefined;
  setContext(context: ReadonlyMap<object, unknown>): void;
  bindContext<Callback>(callback: Callback): Callback;

  deflater(windowBits: number, level: number, memLevel: number, strategy: number): ZlibStream;
  inflater(windowBits: number): ZlibStream;
  zlibDictionary(stream: ZlibStream, dictionary: Uint8Array): boolean;
  zlibStep(stream: ZlibStream, input: Uint8Array, flush: number, size: number): [Bytes, read: number, status: number];
  crc32(data: Uint8Array, start: number): number;
}

type ZlibStream = { readonly native: unique symbol };
type Callable = (this: unknown, ...args: unknown[]) => unknown;

interface Builtins {
  async_hooks: typeof import("node:async_hooks");
  events: typeof import("node:events");
  http: typeof import("node:http");
  stream: typeof import("node:stream");
  string_decoder: typeof import("node:string_decoder");
  "timers/promises": typeof import("node:timers/promises");
  util: typeof import("node:util");
}

interface Libraries {
  buffer: typeof import("../libraries/buffer.ts");
  compression: typeof import("../libraries/compression.ts");
}

/** Made by tools/node-exports.ts. */
declare module "node-exports" {
  export const implemented: string[];
  export const outlines: Record<string, string>;
}

// Packages that have no types, or that a path keeps apart from the module of the same name.
declare module "events/events.js" {
  export { EventEmitter as default } from "node:events";
}
declare module "assert/build/assert.js" {
  export { default } from "node:assert";
}
declare module "readable-stream/lib/stream.js" {
  export { default } from "node:stream";
}
declare module "path-browserify" {
  export { posix as default } from "node:path";
}
declare module "unenv/node/punycode" {
  export { default } from "node:punycode";
}
declare module "unenv/node/querystring" {
  export { default } from "node:querystring";
}
declare module "unenv/node/url" {
  export { default } from "node:url";
}
