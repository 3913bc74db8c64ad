/** `FormData`, and its form on the wire. */
import { concat } from "../../bytes.ts";
import { defineIteration, type Pair, withOnly } from "../../pairs.ts";
import { defineInterface, INSPECT, toText } from "../idl.ts";
import { blobBytes, File, holdsBytes } from "./blob.ts";

type Value = string | File;

function toEntry(name: unknown, value: unknown, filename: unknown): Pair<Value> {
  if (!holdsBytes(value)) {
    if (["Blob", "File"].includes(Object(value)[Symbol.toStringTag])) {
      throw new TypeError("FormData cannot read a package's own Blob; pass `new Blob([await blob.arrayBuffer()])`");
    }
    if (filename !== undefined) throw new TypeError("a field of a FormData that has a file name must be a Blob");
    return [toText(name), toText(value)];
  }
  if (value instanceof File && filename === undefined) return [toText(name), value];
  const options = { type: value.type, lastModified: value instanceof File ? value.lastModified : undefined };
  return [toText(name), new File([value], filename === undefined ? "blob" : filename, options)];
}

export class FormData {
  declare [Symbol.iterator]: () => Iterator<Pair<Value>>;
  #pairs: Pair<Value>[] = [];

  static {
    defineIteration("FormData", FormData, (self) => self.#pairs);
  }

  constructor(form: unknown = undefined) {
    if (form !== undefined) throw new TypeError("FormData takes no argument; add fields with `append`");
  }

  append(name: unknown, value: unknown, filename: unknown = undefined): void {
    this.#pairs.push(toEntry(name, value, filename));
  }

  set(name: unknown, value: unknown, filename: unknown = undefined): void {
    this.#pairs = withOnly(this.#pairs, toEntry(name, value, filename));
  }

  delete(name: unknown): void {
    const unwanted = toText(name);
    this.#pairs = this.#pairs.filter((pair) => pair[0] !== unwanted);
  }

  getAll(name: unknown): Value[] {
    const wanted = toText(name);
    return this.#pairs.filter((pair) => pair[0] === wanted).map((pair) => pair[1]);
  }

  get(name: unknown): Value | null {
    return this.getAll(name)[0] ?? null;
  }

  has(name: unknown): boolean {
    return this.getAll(name).length > 0;
  }

  [INSPECT](_depth: number, options: object): string {
    const fields = Map.groupBy(this.#pairs, ([name]) => name).entries();
    const shown = fields.map(([name, pairs]) => [name, pairs.length > 1 ? this.getAll(name) : pairs[0][1]]);
    return `FormData ${host.library("inspect").inspect(Object.fromEntries(shown), options)}`;
  }
}
defineInterface({ FormData });

const withCrLf = (text: string): string => text.replace(/\r\n?|\n/g, "\r\n");
const quote = (name: string): string => `"${name.replace(/["\r\n]/g, encodeURIComponent)}"`;

/** As `multipart/form-data`. */
export function encodeFormData(form: Iterable<Pair<unknown>>): { bytes: Bytes; type: string } {
  const boundary = `----formdata-${host.randomBytes(16).toHex()}`;
  const pieces = [...(form as FormData)].flatMap(([name, value]) => {
    const head = `--${boundary}\r\nContent-Disposition: form-data; name=${quote(withCrLf(name))}`;
    if (typeof value === "string") return [host.encode(`${head}\r\n\r\n${withCrLf(value)}\r\n`)];
    const file = `; filename=${quote(value.name)}\r\nContent-Type: ${value.type || "application/octet-stream"}`;
    return [host.encode(`${head}${file}\r\n\r\n`), blobBytes(value), host.encode("\r\n")];
  });
  const bytes = concat([...pieces, host.encode(`--${boundary}--\r\n`)]);
  return { bytes, type: `multipart/form-data; boundary=${boundary}` };
}

export function decodeFormData(bytes: Bytes, contentType: string | null): FormData {
  const form = new FormData();
  const type = contentType?.split(";")[0].trim().toLowerCase();
  if (type === "application/x-www-form-urlencoded") {
    for (const [name, value] of host.parseQuery(host.decode(bytes))) form.append(name, value);
  } else if (type === "multipart/form-data") {
    for (const [name, value] of host.library("multipart").parse(bytes, contentType as string)) form.append(name, value);
  } else {
    const found = contentType ? `"${contentType}"` : "missing";
    throw new TypeError(`the body is not a form: its Content-Type is ${found}`);
  }
  return form;
}
