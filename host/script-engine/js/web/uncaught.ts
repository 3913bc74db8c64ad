/** What a script's `onerror`, `onunhandledrejection` and `onrejectionhandled` are told. */
import { problem } from "../core/errors.ts";

const nativeQueueMicrotask = queueMicrotask;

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
    nativeQueueMicrotask(() => {
      throw unhandled;
    });
  }
}
