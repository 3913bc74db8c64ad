/** `TextEncoder` and `TextDecoder`. Rust does the work. */
import { bytesOf } from "../bytes.ts";
import { defineInterface, toDictionary, toText } from "./idl.ts";

export class TextEncoder {
  get encoding(): string {
    return "utf-8";
  }

  encode(text: unknown = ""): Bytes {
    return host.encode(toText(text));
  }

  encodeInto(text: unknown, target: Uint8Array): { read: number; written: number } {
    if (!(target instanceof Uint8Array)) throw new TypeError("encodeInto writes to a Uint8Array");
    // No more characters than bytes can fit.
    const start = toText(`${text}`.slice(0, target.length));
    const bytes = host.encode(start);
    let written = Math.min(bytes.length, target.length);
    while ((bytes[written] & 0xc0) === 0x80) written--;
    const fitting = bytes.subarray(0, written);
    if (written > 0) target.set(fitting);
    return { read: written === bytes.length ? start.length : host.decode(fitting).length, written };
  }
}
defineInterface({ TextEncoder }, ["encoding"]);

export class TextDecoder {
  #encoding: string;
  #fatal: boolean;
  #ignoreBOM: boolean;
  /** Present in the middle of a stream. */
  #decoder: Decoder | undefined;

  constructor(label: unknown = "utf-8", options: TextDecoderOptions | undefined = undefined) {
    const encoding = label === "utf-8" ? label : host.encodingOf(toText(label));
    if (!encoding) {
      const error = new RangeError(`The "${label}" encoding is not supported`);
      throw Object.assign(error, { code: "ERR_ENCODING_NOT_SUPPORTED" });
    }
    const { fatal, ignoreBOM } = toDictionary(options);
    this.#encoding = encoding;
    this.#fatal = !!fatal;
    this.#ignoreBOM = !!ignoreBOM;
  }

  get encoding(): string {
    return this.#encoding;
  }

  get fatal(): boolean {
    return this.#fatal;
  }

  get ignoreBOM(): boolean {
    return this.#ignoreBOM;
  }

  decode(data: Binary = new Uint8Array(), options: TextDecodeOptions | undefined = undefined): string {
    const last = !toDictionary(options).stream;
    const bytes = bytesOf(data);
    if (last && !this.#decoder && !this.#fatal && this.#encoding === "utf-8") {
      const hasBom = !this.#ignoreBOM && bytes[0] === 0xef && bytes[1] === 0xbb && bytes[2] === 0xbf;
      return host.decode(hasBom ? bytes.subarray(3) : bytes);
    }
    const decoder = this.#decoder ?? host.decoder(this.#encoding, this.#fatal, this.#ignoreBOM);
    this.#decoder = last ? undefined : decoder;
    const text = decoder(bytes, last);
    if (text !== undefined) return text;
    const error = new TypeError(`The encoded data was not valid for encoding ${this.#encoding}`);
    throw Object.assign(error, { code: "ERR_ENCODING_INVALID_ENCODED_DATA" });
  }
}
defineInterface({ TextDecoder }, ["encoding", "fatal", "ignoreBOM"]);
