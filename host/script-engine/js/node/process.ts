/**
 * `process`. Packages are resolved as for a worker, so it must not pass for Node's: one that finds `versions.node`,
 * `release.name` or the tag `process` goes on to use `node:http` or `node:fs`, where it would otherwise use `fetch`.
 */
import { nativeStack } from "../core/errors.ts";
import { env } from "./env.ts";
import { missing } from "./errors.ts";
import { withLazy } from "./lazy.ts";
import { nextTick } from "./ticks.ts";

const EMITTER_METHODS =
  "addListener emit eventNames getMaxListeners listenerCount listeners off on once prependListener " +
  "prependOnceListener rawListeners removeAllListeners removeListener setMaxListeners";
const MISSING = "abort binding chdir cpuUsage dlopen exit kill loadEnvFile memoryUsage resourceUsage";
/** The Node whose modules these follow. Packages choose features by it. */
const VERSION = "20.20.2";
/** These need nothing that a script lacks, but fail or give no `Buffer` unless they find `versions.node`. */
const CALLED_BY_NODE_PACKAGE = /^(?:.*\(<.*\n)*.*node_modules\/(?:exceljs|pino|xlsx)\//;

const noVersions = {};
const versions = (): object =>
  CALLED_BY_NODE_PACKAGE.test(`${nativeStack(new Error())}`) ? { node: VERSION } : noVersions;

/** Stands for `EventEmitter.prototype`, and loads it on first use. */
const emitter: Record<string, Callable> = {};
for (const name of EMITTER_METHODS.split(" ")) {
  emitter[name] = function (...args) {
    return Reflect.get(host.builtin("events").prototype, name).apply(this, args);
  };
}

function log(fd: 1 | 2): object {
  const write = (chunk: string | Uint8Array, ...rest: unknown[]): boolean => {
    host.print(fd === 2, typeof chunk === "string" ? chunk.toWellFormed() : Buffer.from(chunk).toString());
    if (typeof rest.at(-1) === "function") nextTick(rest.at(-1));
    return true;
  };
  return { __proto__: emitter, fd, writable: true, write };
}

function hrtime([seconds, nanoseconds] = [0, 0]): [number, number] {
  const elapsed = hrtime.bigint() - BigInt(seconds) * 1_000_000_000n - BigInt(nanoseconds);
  return [Number(elapsed / 1_000_000_000n), Number(elapsed % 1_000_000_000n)];
}
hrtime.bigint = (): bigint => BigInt(Math.round(host.now() * 1e6));

function emitWarning(text: string | Error, type?: string | { type?: string; code?: string }, code?: unknown): void {
  const options = typeof type === "object" ? type : { type, code: typeof code === "string" ? code : undefined };
  const name = typeof options.type === "string" ? options.type : "Warning";
  const warning: Error & { code?: string } =
    typeof text === "string" ? Object.assign(new Error(text), { name }, options.code && { code: options.code }) : text;
  nextTick(() => {
    console.error(`${warning.code ? `[${warning.code}] ` : ""}${warning.name}: ${warning.message}`);
    emitter.emit.call(process, "warning", warning);
  });
}

export const process: object = {
  ...emitter,
  ...Object.fromEntries(MISSING.split(" ").map((name) => [name, missing(`process.${name}`)])),
  title: "wasmstep",
  version: `v${VERSION}`,
  release: { name: "wasmstep" },
  features: {},
  platform: "linux",
  arch: "wasm32",
  pid: 1,
  ppid: 0,
  argv: [],
  argv0: "wasmstep",
  execArgv: [],
  execPath: "",
  exitCode: undefined,
  stdout: log(1),
  stderr: log(2),
  cwd: (): string => "/",
  umask: (): number => 0o22,
  uptime: (): number => performance.now() / 1000,
  getBuiltinModule: (name: string): object | undefined => host.builtin(name.replace(/^node:/, "")),
  emitWarning,
  hrtime,
  nextTick,
};

// Behind a getter, the variables are not listed by what walks the globals before the snapshot.
withLazy(process, { env: () => env, versions });
