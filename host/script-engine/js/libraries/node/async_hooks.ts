/** `AsyncLocalStorage` and `AsyncResource`. src/node/context.rs carries their context to each callback. */
import { checkFunction } from "../../node/errors.ts";

type Context = ReadonlyMap<object, unknown>;

/** The first call starts the tracking. */
function current(): Context {
  const context = host.context() ?? new Map();
  host.setContext(context);
  return context;
}

function within(context: Context, callback: Callable, self: unknown, args: unknown[]): unknown {
  const outer = current();
  host.setContext(context);
  try {
    return callback.apply(self, args);
  } finally {
    host.setContext(outer);
  }
}

class AsyncResource {
  #context = current();

  static bind(callback: Callable, _type?: string, self?: unknown): Callable {
    return new AsyncResource().bind(callback, self);
  }

  runInAsyncScope(callback: Callable, self?: unknown, ...args: unknown[]): unknown {
    return within(this.#context, callback, self, args);
  }

  bind(callback: Callable, self?: unknown): Callable {
    checkFunction("fn", callback);
    const context = this.#context;
    function bound(this: unknown, ...args: unknown[]): unknown {
      return within(context, callback, self ?? this, args);
    }
    return Object.defineProperty(bound, "length", { value: callback.length });
  }

  emitDestroy(): this {
    return this;
  }
}

class AsyncLocalStorage {
  /** What a context knows this storage by. A new key hides every store so far. */
  #key = {};

  constructor() {
    current();
  }

  static bind(callback: Callable): Callable {
    return AsyncResource.bind(callback);
  }

  static snapshot(): Callable {
    return AsyncResource.bind((callback, ...args) => (callback as Callable)(...args));
  }

  getStore(): unknown {
    return host.context()?.get(this.#key);
  }

  run(store: unknown, callback: Callable, ...args: unknown[]): unknown {
    const outer = this.getStore();
    this.enterWith(store);
    try {
      return callback(...args);
    } finally {
      this.enterWith(outer);
    }
  }

  exit(callback: Callable, ...args: unknown[]): unknown {
    return this.run(undefined, callback, ...args);
  }

  enterWith(store: unknown): void {
    host.setContext(new Map(current()).set(this.#key, store));
  }

  disable(): void {
    this.#key = {};
  }
}

export default { AsyncLocalStorage, AsyncResource };
