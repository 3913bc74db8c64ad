/** Formatted text as a list of typed pieces. */

export interface Part {
  type: string;
  value: string;
}

/** Spaces and marks of direction, at the edges of a field, are not part of it. */
const EDGES = /^([\p{Zs}\t\p{Bidi_Control}]*)(.*?)([\p{Zs}\t\p{Bidi_Control}]*)$/su;

export const literal = (value: string): Part => ({ type: "literal", value });

export function textOf(parts: Part[]): string {
  let text = "";
  for (let i = 0; i < parts.length; i++) text += parts[i].value;
  return text;
}

/** Copies without empty parts, and with neighbouring literals joined. */
export function merged<T extends Part>(parts: T[]): T[] {
  const all: T[] = [];
  for (const part of parts) {
    const last = all.at(-1);
    if (part.type === "literal" && last?.type === "literal") last.value += part.value;
    else if (part.value) all.push({ ...part });
  }
  return all;
}

export function trimmed(part: Part): Part[] {
  if (part.type === "group") return [part];
  const [, before, value, after] = EDGES.exec(part.value) as string[];
  return [literal(before), { ...part, value }, literal(after)];
}

/** Puts lists of parts in the place of `{0}` and `{1}`. The pattern's own text has the given type. */
export const fillParts = (pattern: string, type: string, ...values: Part[][]): Part[] =>
  pattern.split(/\{(\d)\}/).flatMap((value, index) => (index % 2 ? values[Number(value)] : [{ type, value }]));
