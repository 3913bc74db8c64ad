/** `CompressionStream` and `DecompressionStream`. */
import { bytesOf } from "../bytes.ts";
import { Codec, FINISH, type Format, NO_FLUSH } from "../node/codec.ts";
import { defineInterface, includeParent } from "../web/idl.ts";

const FORMATS = new Map<string, Format>([
  ["gzip", "gzip"],
  ["deflate", "zlib"],
  ["deflate-raw", "raw"],
]);

function transformer(compresses: boolean, name: unknown): Transformer<Binary, Bytes> {
  const format = FORMATS.get(`${name}`);
  if (!format) throw new TypeError(`the format "${name}" is not supported; use gzip, deflate or deflate-raw`);
  const codec = new Codec(compresses, format, { chunkSize: 64 << 10 });
  function run(input: Bytes, flush: number, controller: TransformStreamDefaultController<Bytes>): void {
    try {
      for (const output of codec.run(input, flush)) controller.enqueue(output);
    } catch (error) {
      const { message, code } = error as Error & { code?: string };
      throw code ? Object.assign(new TypeError(message), { code }) : error;
    }
    if (codec.hasTrailingData) throw new TypeError("there is more input after the end of the compressed data");
  }
  return {
    // The standard takes only bytes, but Node takes text too.
    transform: (chunk, controller) =>
      run(typeof chunk === "string" ? Buffer.from(chunk) : bytesOf(chunk), NO_FLUSH, controller),
    flush: (controller) => run(new Uint8Array(), FINISH, controller),
  };
}

class CodecStream {
  #pair: TransformStream<Binary, Bytes>;

  constructor(compresses: boolean, format: unknown) {
    this.#pair = new TransformStream(transformer(compresses, format));
  }

  get readable(): ReadableStream<Bytes> {
    return this.#pair.readable;
  }

  get writable(): WritableStream<Binary> {
    return this.#pair.writable;
  }
}

export class CompressionStream extends CodecStream {
  constructor(format: unknown) {
    super(true, format);
  }
}
includeParent(CompressionStream);
defineInterface({ CompressionStream }, ["readable", "writable"]);

export class DecompressionStream extends CodecStream {
  constructor(format: unknown) {
    super(false, format);
  }
}
includeParent(DecompressionStream);
defineInterface({ DecompressionStream }, ["readable", "writable"]);
