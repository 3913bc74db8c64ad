import { abortError } from "../../node/errors.ts";

interface Options {
  signal?: AbortSignal;
}

const timers = { setTimeout, setInterval, setImmediate, clearTimeout, clearInterval, clearImmediate };

function wait<Value>(start: (done: () => void) => Disposable, value: Value, { signal }: Options = {}): Promise<Value> {
  return new Promise((resolve, reject) => {
    if (signal?.aborted) throw abortError(signal);
    const abort = (): void => {
      timer[Symbol.dispose]();
      reject(abortError(signal as AbortSignal));
    };
    const timer = start(() => {
      signal?.removeEventListener("abort", abort);
      resolve(value);
    });
    signal?.addEventListener("abort", abort, { once: true });
  });
}

const promises = {
  setTimeout: (delay?: number, value?: unknown, options?: Options): Promise<unknown> =>
    wait((done) => timers.setTimeout(done, delay), value, options),
  setImmediate: (value?: unknown, options?: Options): Promise<unknown> => wait(timers.setImmediate, value, options),
  async *setInterval(delay = 1, value?: unknown, options?: Options): AsyncGenerator<unknown> {
    for (let due = host.now() + delay; ; due += delay) yield promises.setTimeout(due - host.now(), value, options);
  },
  scheduler: {
    wait: (delay: number, options?: Options): Promise<unknown> => promises.setTimeout(delay, undefined, options),
    yield: (): Promise<unknown> => promises.setImmediate(),
  },
};

export default { ...timers, promises };
