/** The marks and measures of `performance`. */

interface Entry {
  name: string;
  entryType: "mark" | "measure";
  startTime: number;
  duration: number;
  detail: unknown;
}

let entries: Entry[] = [];

function add(name: string, entryType: Entry["entryType"], startTime: number, duration: number, detail: unknown): Entry {
  const entry = { name: `${name}`, entryType, startTime, duration, detail: structuredClone(detail ?? null) };
  entries.push(entry);
  return entry;
}

function timeOf(point: string | number | undefined): number | undefined {
  if (point === undefined || typeof point === "number") return point;
  const found = entries.findLast((entry) => entry.entryType === "mark" && entry.name === point);
  if (!found) throw new DOMException(`The "${point}" performance mark has not been set`, "SyntaxError");
  return found.startTime;
}

export const mark = (name: string, options?: PerformanceMarkOptions): Entry =>
  add(name, "mark", options?.startTime ?? host.now(), 0, options?.detail);

export function measure(name: string, from?: string | PerformanceMeasureOptions, to?: string): Entry {
  const options = typeof from === "object" ? { end: to, ...from } : { start: from, end: to };
  const [start, length] = [timeOf(options.start), options.duration];
  const end = timeOf(options.end) ?? (start === undefined || length === undefined ? host.now() : start + length);
  const startTime = start ?? (length === undefined ? 0 : end - length);
  return add(name, "measure", startTime, end - startTime, options.detail);
}

const matches = (entry: Entry, name?: string, type?: string): boolean =>
  (name === undefined || entry.name === name) && (type === undefined || entry.entryType === type);

export const getEntriesByName = (name?: string, type?: string): Entry[] =>
  entries.filter((entry) => matches(entry, name, type)).sort((one, other) => one.startTime - other.startTime);
export const getEntriesByType = (type: string): Entry[] => getEntriesByName(undefined, type);
export const getEntries = (): Entry[] => getEntriesByName();

function clear(type: string, name?: string): void {
  entries = entries.filter((entry) => !matches(entry, name, type));
}

export const clearMarks = (name?: string): void => clear("mark", name);
export const clearMeasures = (name?: string): void => clear("measure", name);
