/** One compression or decompression, for `node:zlib` and the web's streams. */
import { bytesOf } from "../bytes.ts";
import { checkInteger } from "./errors.ts";

/** `any` is gzip or zlib, whichever the data is. */
export type Format = "gzip" | "zlib" | "raw" | "any";

export interface CodecOptions {
  chunkSize?: number;
  dictionary?: Binary;
  level?: number;
  memLevel?: number;
  strategy?: number;
  windowBits?: number;
}

export const [NO_FLUSH, FULL_FLUSH, FINISH] = [0, 3, 4];
const [STREAM_END, NEED_DICTIONARY, BUFFER_ERROR] = [1, 2, -5];
const ERROR_CODES: Record<number, string> = {
  2: "Z_NEED_DICT",
  [-2]: "Z_STREAM_ERROR",
  [-3]: "Z_DATA_ERROR",
  [-4]: "Z_MEM_ERROR",
  [-5]: "Z_BUF_ERROR",
};
const GZIP_MAGIC = 0x1f;

const zlibError = (message: string, errno: number): Error =>
  Object.assign(new Error(message), { errno, code: ERROR_CODES[errno] });

/** Gives a function that makes streams, so that bad options throw at once. */
function opener(compresses: boolean, format: Format, options: CodecOptions): () => ZlibStream {
  const option = (name: keyof CodecOptions, least: number, most: number, usual: number): number =>
    options[name] === undefined || Number.isNaN(options[name])
      ? usual
      : checkInteger(`options.${name}`, options[name], least, most);
  const followsHeader = !compresses && format !== "raw" && !options.windowBits;
  const bits = followsHeader
    ? 15
    : Math.max(option("windowBits", compresses && format === "gzip" ? 9 : 8, 15, 15), compresses ? 9 : 8);
  const windowBits = { zlib: bits, raw: -bits, gzip: bits + 16, any: bits + 32 }[format];
  const tuning = [option("level", -1, 9, -1), option("memLevel", 1, 9, 8), option("strategy", 0, 4, 0)] as const;
  return () => (compresses ? host.deflater(windowBits, ...tuning) : host.inflater(windowBits));
}

export class Codec {
  /** How much of the input has been used. */
  bytesRead = 0;
  /** Whether there was more input after the end of the compressed data. */
  hasTrailingData = false;
  #open: () => ZlibStream;
  #stream!: ZlibStream;
  #hasEnded = false;
  #isGzip = false;
  #dictionary: Bytes | undefined;
  #chunkSize: number;

  constructor(
    readonly compresses: boolean,
    readonly format: Format,
    options: CodecOptions = {},
  ) {
    this.#open = opener(compresses, format, options);
    this.#dictionary = options.dictionary && bytesOf(options.dictionary);
    this.#chunkSize = checkInteger("options.chunkSize", options.chunkSize ?? 16 << 10, 64, 2 ** 31);
    this.reset();
  }

  reset(): void {
    this.#stream = this.#open();
    this.#hasEnded = false;
    if (this.#dictionary && (this.compresses || this.format === "raw"))
      host.zlibDictionary(this.#stream, this.#dictionary);
  }

  /** Gives the output piece by piece, as a little input may stand for more than fits in memory. */
  *run(input: Uint8Array, flush: number): Generator<Bytes, void> {
    if (this.bytesRead === 0) this.#isGzip = this.format !== "raw" && input[0] === GZIP_MAGIC;
    for (let rest = input, isFull = true; isFull || rest.length > 0; ) {
      if (this.#hasEnded) {
        if (rest.length === 0) return;
        // A gzip file may hold several members, and be padded with zeros.
        this.hasTrailingData ||= this.compresses || !this.#isGzip || rest[0] === 0;
        if (this.hasTrailingData) return;
        this.reset();
      }
      const [output, read, status] = this.#step(rest, flush);
      rest = rest.subarray(read);
      this.bytesRead += read;
      this.#hasEnded = status === STREAM_END;
      isFull = output.length === this.#chunkSize;
      if (status === NEED_DICTIONARY) this.#supplyDictionary();
      if (output.length > 0) yield output;
    }
    if (flush === FINISH && !this.#hasEnded) throw zlibError("unexpected end of file", BUFFER_ERROR);
  }

  #step(input: Uint8Array, flush: number): [Bytes, number, number] {
    try {
      return host.zlibStep(this.#stream, input, flush, this.#chunkSize);
    } catch (error) {
      const { message, errno } = error as Error & { errno?: number };
      throw errno ? zlibError(message, errno) : error;
    }
  }

  #supplyDictionary(): void {
    if (!this.#dictionary) throw zlibError("Missing dictionary", NEED_DICTIONARY);
    if (!host.zlibDictionary(this.#stream, this.#dictionary)) throw zlibError("Bad dictionary", NEED_DICTIONARY);
  }
}
