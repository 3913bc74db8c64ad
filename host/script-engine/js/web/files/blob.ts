/** `Blob` and `File`. Their bytes never change, so slices share them. */
import { bytesOf, concat, isBinary } from "../../bytes.ts";
import { checkCount, defineInterface, toDictionary, toSequence, toText } from "../idl.ts";

/** A blob's own bytes, which must not be changed. */
export let blobBytes: (blob: object) => Bytes;

function toType(type: unknown = ""): string {
  const text = `${type}`;
  return /^[ -~]*$/.test(text) ? text.toLowerCase() : "";
}

/** Web IDL's `[Clamp]`, which rounds a half to the even side. */
function toIndex(index: unknown): number {
  const number = +(index as number) || 0;
  return Math.abs(number % 1) === 0.5 ? 2 * Math.round(number / 2) : Math.round(number);
}

export class Blob {
  #bytes: Bytes;
  #type: string;

  static {
    blobBytes = (blob) => (blob as Blob).#bytes;
  }

  constructor(parts: Iterable<unknown> = [], options: BlobPropertyBag | undefined = undefined) {
    const sources = Array.from(toSequence(parts, "the parts of a Blob or a File"), (part) =>
      part instanceof Blob || isBinary(part) ? part : toText(part),
    );
    const { endings = "transparent" } = toDictionary(options);
    const lineEnds = `${endings}`;
    if (lineEnds !== "transparent" && lineEnds !== "native") {
      throw new TypeError(`a Blob's \`endings\` are "transparent" or "native", not "${lineEnds}"`);
    }
    this.#type = toType(options?.type);
    const pieces = sources.map((part) => {
      if (typeof part === "string") return host.encode(lineEnds === "native" ? part.replace(/\r\n?/g, "\n") : part);
      return part instanceof Blob ? part.#bytes : bytesOf(part);
    });
    this.#bytes = pieces.length === 1 && !isBinary(sources[0]) ? pieces[0] : concat(pieces);
  }

  get size(): number {
    return this.#bytes.length;
  }

  get type(): string {
    return this.#type;
  }

  slice(start: unknown = 0, end: unknown = this.#bytes.length, type: unknown = ""): Blob {
    const blob = new Blob();
    blob.#bytes = this.#bytes.subarray(toIndex(start), toIndex(end));
    blob.#type = toType(type);
    return blob;
  }

  async text(): Promise<string> {
    return new TextDecoder().decode(this.#bytes);
  }

  async bytes(): Promise<Bytes> {
    return this.#bytes.slice();
  }

  async arrayBuffer(): Promise<ArrayBuffer> {
    return this.#bytes.slice().buffer;
  }

  stream(): ReadableStream<Bytes> {
    return host.library("streams").streamOf(this.#bytes);
  }
}
defineInterface({ Blob }, ["size", "type"]);

/** Some packages have blobs of their own, or subclasses that keep their bytes elsewhere. Only `stream` reads those. */
export const holdsBytes = (blob: unknown): blob is Blob => blob instanceof Blob && blob.size === blobBytes(blob).length;

export class File extends Blob {
  #name: string;
  #lastModified: number;

  constructor(...args: [parts: Iterable<unknown>, name: unknown, options?: FilePropertyBag]) {
    checkCount(args.length, 2, "File");
    const [parts, name, options] = args;
    super(toSequence(parts, "the parts of a File"), options);
    this.#name = toText(name);
    const lastModified = options?.lastModified;
    this.#lastModified = lastModified === undefined ? Date.now() : Math.trunc(+lastModified) || 0;
  }

  get name(): string {
    return this.#name;
  }

  get lastModified(): number {
    return this.#lastModified;
  }
}
defineInterface({ File }, ["size", "type", "name", "lastModified"]);
