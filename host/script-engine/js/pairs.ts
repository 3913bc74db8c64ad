export type Pair = [name: string, value: string];

/** The ways to go through `Headers` and `URLSearchParams`, which all follow from `entries`. */
export abstract class Pairs {
  abstract entries(): Generator<Pair>;

  keys(): Iterable<string> {
    return this.entries().map(([name]) => name);
  }

  values(): Iterable<string> {
    return this.entries().map(([, value]) => value);
  }

  forEach(callback: (value: string, name: string, pairs: this) => void, self?: unknown): void {
    for (const [name, value] of this) callback.call(self, value, name, this);
  }

  [Symbol.iterator](): Generator<Pair> {
    return this.entries();
  }
}
