/** `EventTarget`. There is no tree of targets, so listeners are called in the order in which they were added. */
import { defineInterface } from "../idl.ts";
import { Event, stateOf } from "./event.ts";

type Callback = ((event: Event) => unknown) | { handleEvent(event: Event): unknown };

interface Listener {
  callback: Callback;
  capture: boolean;
  once: boolean;
  passive: boolean;
  removed: boolean;
}

type Options = boolean | AddEventListenerOptions | undefined;

const captures = (options: Options): boolean => !!(typeof options === "object" ? options?.capture : options);

/** Dispatches an event of the engine's own, which is only made if something listens. */
export let fire: (target: EventTarget, type: string, make?: () => Event) => void;
/** Gives a class an attribute such as `onabort`. */
export let defineHandler: (type: { prototype: EventTarget }, event: string) => void;

export class EventTarget {
  /** A list is replaced and never changed, so that a dispatch goes through the one that it began with. */
  #listeners: Map<string, Listener[]> | undefined;
  #handlers: Record<string, { handler: unknown; listener: Callback } | undefined> | undefined;

  static {
    fire = (target, type, make = () => new Event(type)) => {
      if (target.#listeners?.get(type)?.length) target.#dispatch(make(), true);
    };
    defineHandler = (type, event) => {
      Object.defineProperty(type.prototype, `on${event}`, {
        get(this: EventTarget): unknown {
          return this.#handlers?.[event]?.handler ?? null;
        },
        set(this: EventTarget, handler: unknown): void {
          this.#setHandler(event, handler);
        },
        enumerable: true,
        configurable: true,
      });
    };
  }

  addEventListener(type: string, callback: Callback | null, options: Options = undefined): void {
    const capture = captures(options);
    const { once, passive, signal } = Object(options) as AddEventListenerOptions;
    if (signal !== undefined && typeof signal?.aborted !== "boolean") {
      throw new TypeError("a listener's `signal` must be an AbortSignal");
    }
    if (callback === null || callback === undefined || signal?.aborted) return;
    if (Object(callback) !== callback) throw new TypeError("a listener must be a function, or have `handleEvent`");
    const name = `${type}`;
    if (this.#find(name, callback, capture)) return;
    const listener = { callback, capture, once: !!once, passive: !!passive, removed: false };
    this.#listeners ??= new Map();
    this.#listeners.set(name, [...(this.#listeners.get(name) ?? []), listener]);
    if (signal) host.library("events").onAbort(signal, () => this.#remove(name, listener));
  }

  removeEventListener(type: string, callback: Callback | null, options: Options = undefined): void {
    const listener = this.#find(`${type}`, callback, captures(options));
    if (listener) this.#remove(`${type}`, listener);
  }

  dispatchEvent(event: Event): boolean {
    if (!(event instanceof Event)) throw new TypeError("dispatchEvent takes an Event");
    return this.#dispatch(event, false);
  }

  #find(type: string, callback: Callback | null, capture: boolean): Listener | undefined {
    return this.#listeners?.get(type)?.find((other) => other.callback === callback && other.capture === capture);
  }

  #remove(type: string, listener: Listener): void {
    listener.removed = true;
    const others = this.#listeners?.get(type)?.filter((other) => other !== listener) ?? [];
    if (others.length > 0) this.#listeners?.set(type, others);
    else this.#listeners?.delete(type);
  }

  #dispatch(event: Event, trusted: boolean): boolean {
    const state = stateOf(event);
    if (state.dispatching) {
      throw new DOMException(`the event "${event.type}" is already being dispatched`, "InvalidStateError");
    }
    [state.target, state.dispatching, state.trusted] = [this, true, trusted];
    for (const listener of this.#listeners?.get(event.type) ?? []) {
      if (state.stopped === "now") break;
      if (listener.removed) continue;
      if (listener.once) this.#remove(event.type, listener);
      state.passive = listener.passive;
      try {
        if (typeof listener.callback === "function") listener.callback.call(this, event);
        else listener.callback.handleEvent(event);
      } catch (error) {
        reportError(error);
      }
    }
    state.dispatching = state.passive = state.stopped = false;
    return !state.canceled;
  }

  /** A handler that replaces another keeps its place among the listeners. */
  #setHandler(type: string, handler: unknown): void {
    this.#handlers ??= {};
    const known = this.#handlers[type];
    if (Object(handler) !== handler) {
      if (known) this.removeEventListener(type, known.listener);
      this.#handlers[type] = undefined;
    } else if (known) {
      known.handler = handler;
    } else {
      const listener = (event: Event): void => {
        if (typeof entry.handler === "function" && entry.handler.call(this, event) === false) event.preventDefault();
      };
      const entry = { handler, listener };
      this.#handlers[type] = entry;
      this.addEventListener(type, listener);
    }
  }
}
defineInterface({ EventTarget });
