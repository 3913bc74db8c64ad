/** Objects that `JSON.stringify` would silently empty. The script engine refuses the same ones. */

/** The kind of an object whose keys do not show what it holds, such as `Map`. */
export function opaqueKind(value: object): string | undefined {
  const kind = Object.prototype.toString.call(value).slice("[object ".length, -1);
  if (kind === "Object") return undefined;
  // A class may name itself, and still show all that it holds.
  const hides = [Error, Map, Set].some((type) => value instanceof type) || ArrayBuffer.isView(value);
  return hides || Object.keys(value).length === 0 ? kind : undefined;
}

export const withArticle = (kind: string): string => `${/^[AEIO]/.test(kind) ? "an" : "a"} ${kind}`;
