/** What a script's `onerror`, `onunhandledrejection` and `onrejectionhandled` are told. */
import { problem } from "../core/errors.ts";

const enqueue = globalThis.queueMicrotask;
const handlers: Record<string, unknown> = { unhandledrejection: null, rejectionhandled: null };
const announced = new WeakSet<object>();

for (const type in handlers) {
  Object.defineProperty(globalThis, `on${type}`, {
    get: () => handlers[type],
    set(handler: unknown): void {
      handlers[type] = handler;
      host.watchRejections();
    },
    configurable: true,
  });
}

/** Throws the error on, which fails the step, unless `onerror` returns `true` for it. */
export function uncaught(error: unknown): void {
  const handler: unknown = globalThis.onerror;
  if (typeof handler !== "function") throw error;
  const { message, place } = problem(error);
  if (handler.call(globalThis, message, place?.file ?? "", place?.line ?? 0, place?.column ?? 0, error) !== true) {
    throw error;
  }
}

export function reportError(error: unknown): void {
  try {
    uncaught(error);
  } catch (unhandled) {
    // A job that throws fails the step, and the caller goes on until then.
    enqueue(() => {
      throw unhandled;
    });
  }
}

export function queueMicrotask(callback: unknown): void {
  if (typeof callback !== "function") throw new TypeError("queueMicrotask takes a function");
  enqueue(() => {
    try {
      callback();
    } catch (error) {
      uncaught(error);
    }
  });
}

/** Says whether the handler canceled the event. */
function tell(type: string, promise: object, reason: unknown): boolean {
  const handler = handlers[type];
  if (typeof handler !== "function") return false;
  const cancelable = type === "unhandledrejection";
  const event = new (host.library("events").PromiseRejectionEvent)(type, { promise, reason, cancelable });
  return handler.call(globalThis, event) === false || event.defaultPrevented;
}

/** Says whether the step may succeed all the same. */
export function unhandledRejection(promise: object, reason: unknown): boolean {
  announced.add(promise);
  return tell("unhandledrejection", promise, reason);
}

export function rejectionHandled(promise: object, reason: unknown): void {
  if (announced.delete(promise)) tell("rejectionhandled", promise, reason);
}
