/** The package `events`, which follows Node 11, with what Node has added since. */
import EventEmitter from "events/events.js";
import { abortError, invalidType, missing, nodeError, unavailable } from "../../node/errors.ts";

type Source = EventEmitter | EventTarget;
type Listener = (...args: never[]) => void;
interface Options {
  signal?: AbortSignal;
  close?: string[];
}

const errorMonitor = Symbol("events.errorMonitor");
const captureRejectionSymbol = Symbol.for("nodejs.rejection");
const { prototype } = EventEmitter;
const { emit, listenerCount } = prototype;
const init: Callable = Reflect.get(EventEmitter, "init");

prototype.emit = function (name: string | symbol, ...args: unknown[]) {
  if (name === "error") {
    emit.call(this, errorMonitor, ...args);
    if (!(args[0] instanceof Error) && this.listenerCount(name) === 0) {
      const message = `Unhandled error. (${host.library("inspect").inspect(args[0])})`;
      throw Object.assign(nodeError(Error, "ERR_UNHANDLED_ERROR", message), { context: args[0] });
    }
  }
  return emit.call(this, name, ...args);
};

prototype.listenerCount = function (name, listener) {
  return listener ? this.listeners(name).filter((each) => each === listener).length : listenerCount.call(this, name);
};

/** The package's constructor does not pass its options on. */
function Emitter(this: EventEmitter, options?: { captureRejections?: boolean }): void {
  init.call(this);
  if (options?.captureRejections) Object.defineProperty(this, "emit", { value: emitCapturing, writable: true });
}

function emitCapturing(this: EventEmitter, name: string | symbol, ...args: unknown[]): boolean {
  const listeners = this.rawListeners(name);
  if (name === "error") return prototype.emit.call(this, name, ...args);
  for (const listener of listeners) {
    listener.apply(this, args)?.then?.(undefined, (error: Error) =>
      process.nextTick(() => {
        const handler = Reflect.get(this, captureRejectionSymbol);
        if (handler) handler.call(this, error, name, ...args);
        else this.emit("error", error);
      }),
    );
  }
  return listeners.length > 0;
}

/** Gives a function that stops listening. */
function listen(source: Source, name: string, listener: Listener): () => void {
  if ("on" in source) {
    source.on(name, listener as Callable);
    return () => source.removeListener(name, listener as Callable);
  }
  if (!source.addEventListener) throw invalidType("emitter", "an instance of EventEmitter", source);
  source.addEventListener(name, listener as Callable);
  return () => source.removeEventListener(name, listener as Callable);
}

/** Listens for an event, and for the error or the abort that ends the wait for it. */
function watch(source: Source, name: string, { signal }: Options, onEvent: Listener, onError: (error: Error) => void) {
  if (signal?.aborted) throw abortError(signal);
  const stops = [listen(source, name, onEvent)];
  if (name !== "error" && "on" in source) stops.push(listen(source, "error", onError));
  if (signal) stops.push(listen(signal, "abort", () => onError(abortError(signal))));
  return stops;
}

function once(source: Source, name: string, options: Options = {}): Promise<unknown[]> {
  return new Promise((resolve, reject) => {
    const settle = (how: (outcome: never) => void, outcome: unknown): void => {
      for (const stop of stops) stop();
      how(outcome as never);
    };
    const stops = watch(
      source,
      name,
      options,
      (...args) => settle(resolve, args),
      (error) => settle(reject, error),
    );
  });
}

function on(source: Source, name: string, options: Options = {}): AsyncIterableIterator<unknown[]> {
  const events: unknown[][] = [];
  const waiting: ((result: Promise<IteratorResult<unknown[]>>) => void)[] = [];
  let isOpen = true;
  let failure: { error: Error } | undefined;

  async function next(): Promise<IteratorResult<unknown[]>> {
    const value = events.shift();
    if (value) return { value, done: false };
    if (isOpen) return new Promise((resolve) => waiting.push(resolve));
    const ending = failure;
    failure = undefined;
    if (ending) throw ending.error;
    return { value: undefined, done: true };
  }

  function close(ending?: { error: Error }): void {
    [isOpen, failure] = [false, ending];
    for (const stop of stops) stop();
    for (const wake of waiting.splice(0)) wake(next());
  }

  const onEvent = (...args: unknown[]): void => {
    events.push(args);
    waiting.shift()?.(next());
  };
  const stops = watch(source, name, options, onEvent, (error) => close({ error }));
  stops.push(...(options.close ?? []).map((last) => listen(source, last, () => close())));
  return {
    next,
    async return() {
      close();
      return { value: undefined, done: true };
    },
    [Symbol.asyncIterator]() {
      return this;
    },
  };
}

function addAbortListener(signal: AbortSignal, listener: () => void): Disposable {
  if (signal.aborted) queueMicrotask(listener);
  else signal.addEventListener("abort", listener, { once: true });
  return { [Symbol.dispose]: () => signal.removeEventListener("abort", listener) };
}

/** An `EventTarget` has no limit here. */
function setMaxListeners(count: number, ...sources: Source[]): void {
  if (sources.length === 0) EventEmitter.defaultMaxListeners = count;
  for (const source of sources) if ("on" in source) source.setMaxListeners(count);
}

function getEventListeners(source: Source, name: string): unknown[] {
  if ("on" in source) return source.listeners(name);
  throw unavailable("events.getEventListeners of an EventTarget");
}

Object.defineProperties(Emitter, Object.getOwnPropertyDescriptors(EventEmitter));
Object.defineProperty(Emitter, "captureRejections", {
  get: () => false,
  set: missing("events.captureRejections", "pass the option to each emitter"),
  enumerable: true,
});
prototype.constructor = Object.defineProperty(Emitter, "name", { value: "EventEmitter" });

export default Object.assign(Emitter, {
  EventEmitter: Emitter,
  addAbortListener,
  captureRejectionSymbol,
  errorMonitor,
  getEventListeners,
  getMaxListeners: (source: Source): number =>
    "on" in source ? source.getMaxListeners() : EventEmitter.defaultMaxListeners,
  on,
  once,
  setMaxListeners,
});
