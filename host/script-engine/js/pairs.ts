export type Pair<Value = string> = [name: string, value: Value];

/** The ways to go through `Headers`, `FormData` and `URLSearchParams`, which all follow from `entries`. */
export abstract class Pairs<Value = string> {
  abstract entries(): Generator<Pair<Value>>;

  keys(): Iterable<string> {
    return this.entries().map(([name]) => name);
  }

  values(): Iterable<Value> {
    return this.entries().map(([, value]) => value);
  }

  forEach(callback: (value: Value, name: string, pairs: this) => void, self?: unknown): void {
    if (typeof callback !== "function") throw new TypeError("forEach takes a function");
    for (const [name, value] of this) callback.call(self, value, name, this);
  }

  [Symbol.iterator](): Generator<Pair<Value>> {
    return this.entries();
  }
}

/** The list with `pair` as the only one of its name, in the place of the first such. */
export function withOnly<Value>(pairs: Pair<Value>[], pair: Pair<Value>): Pair<Value>[] {
  const first = pairs.findIndex(([name]) => name === pair[0]);
  if (first < 0) return [...pairs, pair];
  return pairs.with(first, pair).filter(([name], index) => name !== pair[0] || index === first);
}
