/** `performance`. Marks and measures are a library's job. */
import { checkInternal, defineInterface, INTERNAL } from "./idl.ts";

const TIMELINE = [
  "mark",
  "measure",
  "clearMarks",
  "clearMeasures",
  "getEntries",
  "getEntriesByName",
  "getEntriesByType",
] as const;

let timeOrigin: number | undefined;

export class Performance extends host.library("events").EventTarget {
  constructor(key: unknown = undefined) {
    checkInternal(key);
    super();
  }

  now(): number {
    return host.now();
  }

  get timeOrigin(): number {
    timeOrigin ??= -host.now() + Date.now();
    return timeOrigin;
  }

  toJSON(): { timeOrigin: number } {
    return { timeOrigin: this.timeOrigin };
  }
}

for (const name of TIMELINE) {
  const method = (...args: unknown[]): unknown => Reflect.apply(host.library("timeline")[name], undefined, args);
  Object.assign(Performance.prototype, { [name]: method });
}
defineInterface({ Performance }, ["timeOrigin"]);

export const performance = new Performance(INTERNAL);
