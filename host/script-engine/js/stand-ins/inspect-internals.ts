/** What Node's formatter asks of V8, where the package's own substitutes fall short. */

/** Listing every index of a longer array would take more memory than a step has. */
const MAX_SEARCHED = 10_000;

export const constants = { kPending: 0, kRejected: 2, ALL_PROPERTIES: 0, ONLY_ENUMERABLE: 2 };

export const getPromiseDetails = host.promiseDetails;

export function getOwnNonIndexProperties(list: ArrayLike<unknown>, filter: number): PropertyKey[] {
  const keys = list.length > MAX_SEARCHED ? [] : Reflect.ownKeys(list);
  const isIndex = (key: PropertyKey): boolean => typeof key === "string" && `${Number(key) >>> 0}` === key;
  const isShown = (key: PropertyKey): boolean =>
    filter === constants.ALL_PROPERTIES || Object.prototype.propertyIsEnumerable.call(list, key);
  return keys.slice(keys.findLastIndex(isIndex) + 1).filter(isShown);
}
