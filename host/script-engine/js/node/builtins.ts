/** Node's modules. Those in js/libraries/node work. Every other function of Node's throws an error that names it. */
import { implemented, outlines } from "node-exports";
import { missing } from "./errors.ts";
import { process } from "./process.ts";

type Exports = Record<string, unknown>;

export const builtinNames: string[] = Object.keys(outlines);

/** The modules that are a part of something else. */
const parts: Record<string, () => unknown> = {
  "assert/strict": () => partOf("assert", "strict"),
  console: () => console,
  "dns/promises": () => partOf("dns", "promises"),
  "fs/promises": () => partOf("fs", "promises"),
  "path/posix": () => builtin("path"),
  "path/win32": () => partOf("path", "win32"),
  process: () => process,
  "stream/promises": () => partOf("stream", "promises"),
  sys: () => builtin("util"),
  "timers/promises": () => partOf("timers", "promises"),
  "util/types": () => partOf("util", "types"),
};

const partOf = (name: string, part: string): unknown => (builtin(name) as Exports)[part];

function remedyFor(name: string): string | undefined {
  if (/^(http|net|tls)/.test(name)) return "use `fetch`, or have the package use it";
  return name === "fs" ? "import the file, or pass its contents as input" : undefined;
}

/** Adds what the outline has and the module lacks. In an outline, `"()"` is a function. */
function complete(module: Exports, outline: Exports, path: string, remedy: string | undefined): Exports {
  for (const [key, value] of Object.entries(outline)) {
    if (key in module) continue;
    const isObject = typeof value === "object" && value !== null && !Array.isArray(value);
    if (isObject) module[key] = complete({}, value as Exports, `${path}.${key}`, remedy);
    else module[key] = value === "()" ? missing(`${path}.${key}`, remedy) : value;
  }
  return module;
}

function load(name: string): Exports {
  if (name in parts) return parts[name]() as Exports;
  const library = implemented.includes(name) ? host.library(`node/${name}` as keyof Libraries) : { default: {} };
  return complete((library as { default: Exports }).default, JSON.parse(outlines[name]), name, remedyFor(name));
}

const loaded = new Map<string, object>();

/** What `require` gives for a name without `node:`, if Node has such a module. */
export function builtin(name: string): object | undefined {
  if (!loaded.has(name) && Object.hasOwn(outlines, name)) loaded.set(name, load(name));
  return loaded.get(name);
}

Object.assign(host, { builtin, builtinNames });
