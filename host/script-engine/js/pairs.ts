import { defineInterface, INSPECT } from "./web/idl.ts";

export type Pair<Value = string> = [name: string, value: Value];

/** Gives `Headers`, `FormData` or `URLSearchParams` its ways to go through a list. Each sees a change made meanwhile. */
export function defineIteration<Self>(
  name: string,
  { prototype }: { prototype: Self & object },
  listOf: (self: Self) => Pair<unknown>[],
): void {
  // A generator would end with the first loop that leaves early.
  class Cursor extends Iterator<unknown> {
    #self: Self;
    #pick: (pair: Pair<unknown>) => unknown;
    #index = 0;

    constructor(self: Self, pick: (pair: Pair<unknown>) => unknown) {
      super();
      this.#self = self;
      this.#pick = pick;
    }

    next(): IteratorResult<unknown> {
      const pair = listOf(this.#self)[this.#index];
      if (!pair) return { value: undefined, done: true };
      this.#index++;
      return { value: this.#pick(pair), done: false };
    }

    [INSPECT](_depth: number, options: object): string {
      const rest = host.library("inspect").inspect(listOf(this.#self).slice(this.#index).map(this.#pick), options);
      return `${name} Iterator {${rest.slice(1, -1)}}`;
    }
  }
  defineInterface({ [`${name} Iterator`]: Cursor });

  const { entries } = Object.assign(prototype, {
    entries(this: Self): Cursor {
      return new Cursor(this, (pair) => [pair[0], pair[1]]);
    },
    keys(this: Self): Cursor {
      return new Cursor(this, (pair) => pair[0]);
    },
    values(this: Self): Cursor {
      return new Cursor(this, (pair) => pair[1]);
    },
    forEach(this: Self, callback: unknown, self: unknown = undefined): void {
      if (typeof callback !== "function") throw new TypeError("forEach takes a function");
      for (const pair of new Cursor(this, (pair) => pair) as Iterable<Pair>)
        callback.call(self, pair[1], pair[0], this);
    },
  });
  Object.defineProperty(prototype, Symbol.iterator, { value: entries, writable: true, configurable: true });
}

/** The list with `pair` as the only one of its name, in the place of the first such. */
export function withOnly<Value>(pairs: Pair<Value>[], pair: Pair<Value>): Pair<Value>[] {
  const first = pairs.findIndex(([name]) => name === pair[0]);
  if (first < 0) return [...pairs, pair];
  return pairs.with(first, pair).filter(([name], index) => name !== pair[0] || index === first);
}
