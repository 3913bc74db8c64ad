/** `TextEncoder` and `TextDecoder`. Whole UTF-8 texts are Rust's job, and the rest a library's. */
import { bytesOf } from "../bytes.ts";

export class TextEncoder {
  get encoding(): string {
    return "utf-8";
  }

  encode(text: unknown = ""): Bytes {
    return host.encode(String(text).toWellFormed());
  }

  encodeInto(text: string, target: Uint8Array): { read: number; written: number } {
    return new (host.library("encodings").TextEncoder)().encodeInto(text, target);
  }
}

type FullDecoder = InstanceType<Libraries["encodings"]["TextDecoder"]>;

export class TextDecoder {
  readonly encoding: string = "utf-8";
  readonly fatal: boolean;
  readonly ignoreBOM: boolean;
  #full: FullDecoder | undefined;

  constructor(label = "utf-8", options?: { fatal?: boolean; ignoreBOM?: boolean }) {
    this.fatal = Boolean(options?.fatal);
    this.ignoreBOM = Boolean(options?.ignoreBOM);
    if (this.fatal || !/^utf-?8$/i.test(label)) this.encoding = this.#load(label).encoding;
  }

  decode(data: Binary = new Uint8Array(), options?: { stream?: boolean }): string {
    const bytes = bytesOf(data);
    if (this.#full || options?.stream) return this.#load(this.encoding).decode(bytes, options);
    const hasBom = !this.ignoreBOM && bytes[0] === 0xef && bytes[1] === 0xbb && bytes[2] === 0xbf;
    return host.decode(hasBom ? bytes.subarray(3) : bytes);
  }

  #load(label: string): FullDecoder {
    this.#full ??= new (host.library("encodings").TextDecoder)(label, this);
    return this.#full;
  }
}
