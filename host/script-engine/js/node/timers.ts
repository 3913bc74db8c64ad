/** The global timers, which give objects as Node's do. One serves as its id wherever a number is wanted. */
import { timers as loop } from "../core/event-loop.ts";
import { checkFunction } from "./errors.ts";
import { runTicks } from "./ticks.ts";

/** The delay of an immediate, which comes before a timeout of 0. */
const IMMEDIATE = -1;

/** The timers that a script has turned into numbers, and so may clear by number. */
const numbered = new Map<number, Timeout>();
let lastNumber = 0;

class Timeout {
  #run: () => void;
  #delay: number;
  /** The event loop's id, which changes with each round. Cleared timers have none. */
  #id: number | undefined;
  #number = 0;
  #hasRef = true;

  constructor(callback: unknown, delay: number, args: unknown[], repeats: boolean) {
    checkFunction("callback", callback);
    const bound = host.bindContext(callback);
    this.#delay = delay;
    this.#run = () => {
      if (repeats) this.refresh();
      else numbered.delete(this.#number);
      try {
        bound.apply(this, args);
        runTicks();
      } catch (error) {
        host.uncaught(error);
      }
    };
    this.#id = loop.setTimeout(this.#run, delay);
  }

  refresh(): this {
    if (this.#id === undefined) return this;
    loop.clearTimeout(this.#id);
    this.#id = loop.setTimeout(this.#run, this.#delay);
    return this;
  }

  close(): this {
    if (this.#id !== undefined) loop.clearTimeout(this.#id);
    this.#id = undefined;
    numbered.delete(this.#number);
    return this;
  }

  // No timer keeps a step from ending, so these three change nothing.
  ref(): this {
    this.#hasRef = true;
    return this;
  }

  unref(): this {
    this.#hasRef = false;
    return this;
  }

  hasRef(): boolean {
    return this.#hasRef;
  }

  [Symbol.toPrimitive](): number {
    this.#number ||= ++lastNumber;
    numbered.set(this.#number, this);
    return this.#number;
  }

  [Symbol.dispose](): void {
    this.close();
  }
}

function clear(timer: unknown): void {
  (timer instanceof Timeout ? timer : numbered.get(Number(timer)))?.close();
}

const delayOf = (delay: unknown): number => Math.max(Number(delay) || 0, 0);

export const timers = {
  setTimeout: (callback: unknown, delay?: unknown, ...args: unknown[]): Timeout =>
    new Timeout(callback, delayOf(delay), args, false),
  setInterval: (callback: unknown, delay?: unknown, ...args: unknown[]): Timeout =>
    new Timeout(callback, delayOf(delay), args, true),
  setImmediate: (callback: unknown, ...args: unknown[]): Timeout => new Timeout(callback, IMMEDIATE, args, false),
  clearTimeout: clear,
  clearInterval: clear,
  clearImmediate: clear,
};

for (const name of ["setTimeout", "setImmediate"] as const) {
  Object.defineProperty(timers[name], Symbol.for("nodejs.util.promisify.custom"), {
    get: () => host.builtin("timers/promises")[name],
  });
}
