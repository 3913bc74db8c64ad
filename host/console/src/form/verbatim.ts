/**
 * The form library copies its data and knows only doubles. So an exact number, or a field typed as JSON, travels
 * through it as a marked string that holds its JSON text.
 */
import type { RJSFSchema } from "@rjsf/utils";
import { isObject, type Json, parse } from "../json.ts";

/** Random, so that no text can pass for it. */
const MARK = `${crypto.getRandomValues(new Uint32Array(4)).join("-")}:`;

export const verbatim = (json: string): string => MARK + json;

const isVerbatim = (value: unknown): value is string => typeof value === "string" && value.startsWith(MARK);

/** The JSON text that the form's data stands for. */
export function toJson(data: unknown, indent?: number): string {
  return JSON.stringify(data, (_key, value) => (isVerbatim(value) ? parse(value.slice(MARK.length)) : value), indent);
}

/** Text as itself, and any other value as JSON. */
export const toWords = (data: unknown): string => (typeof data === "string" && !isVerbatim(data) ? data : toJson(data));

export function toFormData<T>(value: Json): T {
  return JSON.parse(
    JSON.stringify(value, (_key, member) => (JSON.isRawJSON(member) ? verbatim(member.rawJSON) : member)),
  );
}

/** Schemas that the host has joined by `allOf` each refer into themselves, which the library does not follow. */
export function toFormSchema(schema: Json): RJSFSchema {
  if (!isObject(schema)) return {};
  const rebased = (part: Json, index: number): Json => {
    if (!isObject(part) || !part.$id) return part;
    const { $id: _, ...rest } = part;
    const rebase = (key: string, value: unknown): unknown =>
      key === "$ref" && typeof value === "string" ? value.replace(/^#(?=\/|$)/, `#/allOf/${index}`) : value;
    return parse(JSON.stringify(rest, rebase));
  };
  return toFormData(Array.isArray(schema.allOf) ? { ...schema, allOf: schema.allOf.map(rebased) } : schema);
}
