/** The globals that QuickJS lacks. The large ones are loaded on first use. */
import { console } from "./console.ts";
import { exchange, timers } from "./event-loop.ts";
import { TextDecoder, TextEncoder } from "./text.ts";

host.exchange = exchange;

const loaded = new Map<string, unknown>();
host.library = <Name extends keyof Libraries>(name: Name): Libraries[Name] => {
  if (!loaded.has(name)) loaded.set(name, host.runLibrary(name, host));
  return loaded.get(name) as Libraries[Name];
};

function define(target: object, name: string, value: unknown): void {
  Object.defineProperty(target, name, { value, writable: true, configurable: true });
}

function defineLazily<Name extends keyof Libraries>(library: Name, names: (keyof Libraries[Name] & string)[]): void {
  for (const name of names) {
    Object.defineProperty(globalThis, name, {
      get: () => host.library(library)[name],
      set: (value) => define(globalThis, name, value),
      configurable: true,
    });
  }
}

const performance = { now: (): number => host.now() };
for (const [name, value] of Object.entries({
  console,
  performance,
  self: globalThis,
  TextDecoder,
  TextEncoder,
  ...timers,
})) {
  define(globalThis, name, value);
}
define(Math, "random", host.random);

defineLazily("abort", ["AbortController", "AbortSignal"]);
defineLazily("clone", ["structuredClone"]);
defineLazily("crypto", ["crypto", "CryptoKey"]);
defineLazily("fetch", ["fetch", "Headers", "Request", "Response"]);
defineLazily("url", ["URL", "URLSearchParams"]);
