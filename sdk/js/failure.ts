/** The `data` of a failure: the thrown error's own plain fields, such as `code` and `status`. */

/** Under the host's 16 KiB, whatever the characters. */
const MAX_LENGTH = 5000;
const MAX_DEPTH = 8;
const SHOWN_ELSEWHERE = ["message", "stack", "permanent"];

/** An instance of a class, such as a client or a request, is no data, and may hold credentials. */
function isPlain(value: unknown, depth: number, budget: { values: number }): boolean {
  if (typeof value === "function" || depth > MAX_DEPTH || --budget.values < 0) return false;
  if (typeof value !== "object" || value === null || value instanceof Date) return true;
  if (!Array.isArray(value) && ![Object.prototype, null].includes(Object.getPrototypeOf(value))) return false;
  return Object.values(value).every((inner) => isPlain(inner, depth + 1, budget));
}

/** Gives JSON text by `write`, or nothing. A field that is not plain, or finds no room, is left out. */
export function failureData(thrown: unknown, write: (value: unknown) => string): string | undefined {
  if (typeof thrown !== "object" || thrown === null) return undefined;
  const fields: string[] = [];
  for (const key of Object.keys(thrown).slice(0, MAX_LENGTH)) {
    try {
      const value: unknown = Reflect.get(thrown, key);
      if (value === undefined || SHOWN_ELSEWHERE.includes(key)) continue;
      if (isPlain(value, 0, { values: MAX_LENGTH })) fields.push(`${write(key)}:${write(value)}`);
    } catch {
      // A getter threw, or JSON cannot hold the value.
    }
  }
  // The shortest get room first, and then keep their order.
  let room = MAX_LENGTH;
  const shortest = [...fields].sort((a, b) => a.length - b.length);
  const kept = new Set(
    shortest.filter((field) => {
      room -= field.length + 1;
      return room >= 0;
    }),
  );
  return kept.size > 0 ? `{${fields.filter((field) => kept.has(field)).join(",")}}` : undefined;
}
