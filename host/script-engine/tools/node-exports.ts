/** The names and constants of Node's modules, for js/node/builtins.ts. unenv has them, and so any Node builds the same. */
import { existsSync } from "node:fs";

export const BUILTINS: string[] = (
  "assert assert/strict async_hooks buffer child_process cluster console constants crypto dgram diagnostics_channel " +
  "dns dns/promises domain events fs fs/promises http http2 https inspector inspector/promises module net os path " +
  "path/posix path/win32 perf_hooks process punycode querystring readline readline/promises repl stream " +
  "stream/consumers stream/promises stream/web string_decoder sys timers timers/promises tls trace_events tty url " +
  "util util/types v8 vm wasi worker_threads zlib"
).split(" ");

/** Node has these since a later version. Packages test for them, and do without. */
const LATER: string[] = (
  "CloseEvent MessageEvent WebSocket enableCompileCache findPackageJSON flushCompileCache getCallSite getCallSites " +
  "getCompileCacheDir getSourceMapsSupport getSystemErrorMessage glob globSync isInternalThread " +
  "isMarkedAsUntransferable markAsUncloneable partialDeepStrictEqual setSourceMapsSupport stripTypeScriptTypes"
).split(" ");

/** A value's data, with `"()"` for each function. An instance of a class, or what encloses the value, is empty. */
function outline(value: unknown, outer: unknown[]): unknown {
  if (typeof value === "function" && outer.length > 0) return "()";
  if (Object(value) !== value || Array.isArray(value)) return value;
  const isPlain = outer.length === 0 || [Object.prototype, null].includes(Object.getPrototypeOf(value));
  const entries = isPlain && !outer.includes(value) ? Object.entries(value as object) : [];
  const published = entries.filter(([key]) => !key.startsWith("_") && !LATER.includes(key));
  return Object.fromEntries(published.map(([key, part]) => [key, outline(part, [...outer, value])]));
}

/** These are made of the globals of the Node that runs this, and the engine has its own. */
const GLOBAL = ["console", "process"];

/** The source of the module `node-exports`. */
export async function nodeExports(): Promise<string> {
  const outlines: Record<string, string> = {};
  for (const name of BUILTINS) {
    const module = GLOBAL.includes(name) ? {} : (await import(`unenv/node/${name}`)).default;
    outlines[name] = JSON.stringify(outline(module, []));
  }
  const implemented = BUILTINS.filter((name) => existsSync(`js/libraries/node/${name}.ts`));
  return `export const implemented = ${JSON.stringify(implemented)}, outlines = ${JSON.stringify(outlines)};`;
}
