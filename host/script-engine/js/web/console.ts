/** `console`. Each line goes out at once, since a step may be stopped at any moment. */

let indent = "";
const counts = new Map<string, number>();
const started = new Map<string, number>();

const isSimple = (value: unknown): boolean =>
  typeof value === "string" || typeof value === "boolean" || (typeof value === "number" && !Object.is(value, -0));

/** Node's formatter takes a moment to load, and most lines do not need it. */
function format(values: unknown[]): string {
  const simple = values.every(isSimple) && !(values.length > 1 && `${values[0]}`.includes("%"));
  return simple ? values.join(" ") : host.library("inspect").format(...values);
}

function print(isError: boolean, values: unknown[]): void {
  const text = format(values).toWellFormed();
  host.print(isError, `${indent ? indent + text.replaceAll("\n", `\n${indent}`) : text}\n`);
}

const log = (...values: unknown[]): void => print(false, values);
const error = (...values: unknown[]): void => print(true, values);

function group(...label: unknown[]): void {
  if (label.length > 0) log(...label);
  indent += "  ";
}

function timeLog(name = "default", ...values: unknown[]): void {
  const label = `${name}`;
  const since = started.get(label);
  if (since !== undefined) log(`${label}: ${(host.now() - since).toFixed(3)}ms`, ...values);
}

export const console = {
  log,
  info: log,
  debug: log,
  dirxml: log,
  table(data: unknown, columns?: string[]): void {
    log(typeof data === "object" && data !== null ? host.library("table").table(data, columns) : data);
  },
  dir: (value: unknown, options?: object): void => log(host.library("inspect").inspect(value, options)),
  error,
  warn: error,
  trace: (...values: unknown[]): void => error(Object.assign(new Error(format(values)), { name: "Trace" }).stack),
  assert(holds: unknown, ...values: unknown[]): void {
    if (!holds) error(values.length > 0 ? `Assertion failed: ${format(values)}` : "Assertion failed");
  },
  count(name = "default"): void {
    const label = `${name}`;
    counts.set(label, (counts.get(label) ?? 0) + 1);
    log(`${label}: ${counts.get(label)}`);
  },
  countReset: (label = "default"): void => void counts.delete(`${label}`),
  group,
  groupCollapsed: group,
  groupEnd(): void {
    indent = indent.slice(2);
  },
  time: (label = "default"): void => void started.set(`${label}`, host.now()),
  timeLog,
  timeEnd(label = "default"): void {
    timeLog(label);
    started.delete(`${label}`);
  },
  // As in Node, these do nothing without a terminal or an inspector.
  clear(): void {},
  profile(): void {},
  profileEnd(): void {},
  timeStamp(): void {},
};
Object.defineProperty(console, Symbol.toStringTag, { value: "console", configurable: true });
