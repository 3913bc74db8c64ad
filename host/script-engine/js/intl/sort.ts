/** Has arrays sorted in V8's order where a script gives the comparison. */
import { define } from "../core/define.ts";

type Compare = (a: unknown, b: unknown) => number;

const { findIndex, includes, sort: nativeSort, toSorted: nativeToSorted, toSpliced } = Array.prototype;

function sorted(array: unknown[], compare: Compare): unknown[] {
  let count = array.length;
  // Holes and undefined go last, and are not compared.
  if (includes.call(array, undefined))
    count = findIndex.call(
      nativeSort.call(array, () => 0),
      (item) => item === undefined,
    );
  host.sort(array, count, compare);
  return array;
}

define(Array.prototype, {
  sort(this: unknown[], compare?: Compare): unknown[] {
    return typeof compare === "function" && Array.isArray(this)
      ? sorted(this, compare)
      : nativeSort.call(this, compare);
  },
  toSorted(this: unknown[], compare?: Compare): unknown[] {
    return typeof compare === "function"
      ? sorted(toSpliced.call(this, 0, 0), compare)
      : nativeToSorted.call(this, compare);
  },
});
