import type { Transform, TransformOptions } from "node:stream";

export type Done = (error?: Error | null, data?: unknown) => void;

const transform = (): typeof Transform => (host.builtin("stream") as typeof import("node:stream")).Transform;

/** A `Transform` that loads `node:stream` only when it is used as one, which few hashes and ciphers are. */
export class LazyTransform {
  readonly #options: TransformOptions | undefined;

  constructor(options?: TransformOptions) {
    this.#options = options;
  }

  static {
    const { prototype } = LazyTransform;
    for (const state of ["_readableState", "_writableState"]) {
      Object.defineProperty(prototype, state, {
        get(this: LazyTransform): unknown {
          if (!(#options in this)) return undefined;
          // The strings that are written keep their encoding, as in Node.
          Reflect.apply(transform(), this, [{ ...this.#options, decodeStrings: false }]);
          return Reflect.get(this, state);
        },
        set(value: unknown): void {
          Object.defineProperty(this, state, { value, enumerable: true, writable: true, configurable: true });
        },
      });
    }
    const inherited = new Proxy(
      {},
      {
        get: (_, name, receiver) => Reflect.get(transform().prototype, name, receiver),
        set: (_, name, value, receiver) => Reflect.set(transform().prototype, name, value, receiver),
        has: (_, name) => name in transform().prototype,
        getPrototypeOf: () => transform().prototype,
      },
    );
    Object.setPrototypeOf(prototype, inherited);
  }
}

/** Tells a stream what `work` gives, or throws. */
export function report(done: Done, work: () => unknown): void {
  let data: unknown;
  try {
    data = work();
  } catch (error) {
    done(error as Error);
    return;
  }
  done(null, data);
}
