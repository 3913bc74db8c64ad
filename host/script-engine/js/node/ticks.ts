/** `process.nextTick`. Ticks run once no promise job is left, or right after the timer that queued them. */
import { checkFunction } from "./errors.ts";

const { queueMicrotask } = globalThis;
let ticks: [Callable, unknown[]][] = [];
let isWaiting = false;

export function runTicks(): void {
  while (ticks.length > 0) {
    const due = ticks;
    ticks = [];
    for (const [callback, args] of due) callback(...args);
  }
}

function awaitLastJob(): void {
  if (ticks.length > 0 && host.hasJobs()) {
    queueMicrotask(awaitLastJob);
  } else {
    runTicks();
    isWaiting = false;
  }
}

export function nextTick(callback: unknown, ...args: unknown[]): void {
  checkFunction("callback", callback);
  ticks.push([host.bindContext(callback), args]);
  if (!isWaiting) queueMicrotask(awaitLastJob);
  isWaiting = true;
}
