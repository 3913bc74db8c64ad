/** `AbortController` and `AbortSignal`. */
import { checkInternal, defineInterface, INTERNAL, toSequence } from "../idl.ts";
import { defineHandler, EventTarget, fire } from "./target.ts";

let abort: (signal: AbortSignal, reason: unknown) => void;
/** Runs `callback` when the signal aborts, before its listeners. Gives a function that withdraws it. */
export let onAbort: (signal: globalThis.AbortSignal, callback: () => void) => () => void;

export class AbortSignal extends EventTarget {
  #reason: unknown;
  #callbacks: Set<() => void> | undefined;
  /** For a signal of `any`: those that it follows, none of which follows others. */
  #sources: Set<AbortSignal> | undefined;
  #followers: Set<AbortSignal> | undefined;

  static {
    abort = (source, reason) => {
      if (source.#reason !== undefined) return;
      const signals = [source, ...(source.#followers ?? [])];
      const cause = reason === undefined ? new DOMException("This operation was aborted", "AbortError") : reason;
      for (const signal of signals) {
        signal.#reason = cause;
        for (const other of signal.#sources ?? []) other.#followers?.delete(signal);
      }
      for (const signal of signals) {
        for (const callback of signal.#callbacks ?? []) callback();
        signal.#callbacks = undefined;
        fire(signal, "abort");
      }
    };
    onAbort = (signal, callback) => {
      // Some packages bring signals of their own.
      if (!(#callbacks in signal)) {
        signal.addEventListener("abort", callback);
        return () => signal.removeEventListener("abort", callback);
      }
      signal.#callbacks ??= new Set();
      signal.#callbacks.add(callback);
      return () => void signal.#callbacks?.delete(callback);
    };
  }

  constructor(key: unknown = undefined) {
    checkInternal(key);
    super();
  }

  static abort(reason: unknown = undefined): AbortSignal {
    const signal = new AbortSignal(INTERNAL);
    abort(signal, reason);
    return signal;
  }

  static timeout(milliseconds: number): AbortSignal {
    if (typeof milliseconds !== "number" || !(milliseconds >= 0)) {
      const Kind = typeof milliseconds === "number" ? RangeError : TypeError;
      throw new Kind(`AbortSignal.timeout takes a number of milliseconds, not ${String(milliseconds)}`);
    }
    const signal = new AbortSignal(INTERNAL);
    // Made now, so that its stack has the caller.
    const reason = new DOMException("The operation was aborted due to timeout", "TimeoutError");
    setTimeout(abort, milliseconds, signal, reason);
    return signal;
  }

  static any(signals: Iterable<AbortSignal>): AbortSignal {
    const given = [...toSequence(signals, "the argument of AbortSignal.any")];
    if (!given.every((one) => one instanceof AbortSignal)) throw new TypeError("AbortSignal.any takes AbortSignals");
    const signal = new AbortSignal(INTERNAL);
    signal.#reason = given.find((one) => one.aborted)?.reason;
    if (signal.aborted) return signal;
    signal.#sources = new Set(given.flatMap((one) => [...(one.#sources ?? [one])]));
    for (const source of signal.#sources) {
      source.#followers ??= new Set();
      source.#followers.add(signal);
    }
    return signal;
  }

  get aborted(): boolean {
    return this.#reason !== undefined;
  }

  get reason(): unknown {
    return this.#reason;
  }

  throwIfAborted(): void {
    if (this.#reason !== undefined) throw this.#reason;
  }
}
defineInterface({ AbortSignal }, ["aborted"]);
defineHandler(AbortSignal, "abort");

export class AbortController {
  #signal = new AbortSignal(INTERNAL);

  get signal(): AbortSignal {
    return this.#signal;
  }

  abort(reason: unknown = undefined): void {
    abort(this.#signal, reason);
  }
}
defineInterface({ AbortController }, ["signal"]);
