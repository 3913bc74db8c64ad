import { Transform, type TransformCallback, type TransformOptions } from "node:stream";
import { bytesOf, isBinary } from "../../bytes.ts";
import { Codec, type CodecOptions, FINISH, type Format, FULL_FLUSH, NO_FLUSH } from "../../node/codec.ts";
import { checkFunction, checkInteger, invalidType, missing, nodeError, unavailable } from "../../node/errors.ts";

interface Options extends CodecOptions, Omit<TransformOptions, "flush"> {
  flush?: number;
  finishFlush?: number;
  info?: boolean;
  maxOutputLength?: number;
}

function inputOf(data: unknown): Uint8Array {
  if (typeof data === "string") return Buffer.from(data);
  if (isBinary(data)) return bytesOf(data);
  throw invalidType("buffer", "of type string or an instance of Buffer, TypedArray, DataView, or ArrayBuffer", data);
}

function convert(codec: Codec, input: Uint8Array, options: Options = {}): Buffer {
  if (options.info) throw unavailable("zlib's option `info`");
  const pieces: Bytes[] = [];
  let size = 0;
  for (const piece of codec.run(input, options.finishFlush ?? FINISH)) {
    size += piece.length;
    if (size > (options.maxOutputLength ?? size)) {
      const message = `Cannot create a Buffer larger than ${options.maxOutputLength} bytes`;
      throw nodeError(RangeError, "ERR_BUFFER_TOO_LARGE", message);
    }
    pieces.push(piece);
  }
  return Buffer.concat(pieces);
}

/** The empty chunks that stand for a call of `flush`, and the kind of each. */
const flushes = new WeakMap<Buffer, number>();

class Zlib extends Transform {
  #codec: Codec;
  #options: Options;
  /** Goes on with a chunk whose output has filled the stream's buffer. */
  #resume: (() => void) | undefined;

  constructor(codec: Codec, options: Options = {}) {
    super({ ...options, flush: undefined, encoding: undefined, objectMode: false });
    this.#codec = codec;
    this.#options = options;
  }

  get bytesWritten(): number {
    return this.#codec.bytesRead;
  }

  flush(kind?: number | (() => void), done?: () => void): void {
    if (typeof kind === "function") [kind, done] = [undefined, kind];
    if (this.writableFinished) process.nextTick(() => done?.());
    else if (this.writableEnded) this.once("end", () => done?.());
    else {
      const marker = Buffer.alloc(0);
      flushes.set(marker, kind ?? FULL_FLUSH);
      this.write(marker, done);
    }
  }

  reset(): void {
    this.#codec.reset();
  }

  close(done?: () => void): void {
    if (done) host.builtin("stream").finished(this, done);
    this.destroy();
  }

  override _transform(chunk: Buffer, _encoding: string, done: TransformCallback): void {
    this.#pump(this.#codec.run(chunk, flushes.get(chunk) ?? this.#options.flush ?? NO_FLUSH), done);
  }

  override _flush(done: TransformCallback): void {
    this.#pump(this.#codec.run(new Uint8Array(), this.#options.finishFlush ?? FINISH), done);
  }

  override _read(size: number): void {
    const resume = this.#resume;
    this.#resume = undefined;
    if (resume) resume();
    else super._read(size);
  }

  /** As in Node, output never comes before `write` has returned. */
  #pump(pieces: Iterator<Bytes, void>, done: TransformCallback): void {
    process.nextTick(() => {
      while (!this.destroyed) {
        let piece: Bytes | undefined;
        try {
          piece = pieces.next().value as Bytes | undefined;
        } catch (error) {
          return done(error as Error);
        }
        if (!piece) break;
        if (!this.push(piece) && this.readableLength > this.readableHighWaterMark) {
          this.#resume = () => this.#pump(pieces, done);
          return;
        }
      }
      done();
    });
  }
}

Object.assign(Zlib.prototype, { params: missing("zlib's params") });

const KINDS: [name: string, compresses: boolean, format: Format][] = [
  ["Deflate", true, "zlib"],
  ["DeflateRaw", true, "raw"],
  ["Gzip", true, "gzip"],
  ["Inflate", false, "zlib"],
  ["InflateRaw", false, "raw"],
  ["Gunzip", false, "gzip"],
  ["Unzip", false, "any"],
];

const zlib: Record<string, unknown> = {
  crc32: (data: unknown, start = 0): number => host.crc32(inputOf(data), checkInteger("value", start, 0, 2 ** 32 - 1)),
};

for (const [name, compresses, format] of KINDS) {
  const codec = (options?: Options): Codec => new Codec(compresses, format, options ?? undefined);
  class Stream extends Zlib {
    constructor(options?: Options) {
      super(codec(options), options ?? undefined);
    }
  }
  const verb = name[0].toLowerCase() + name.slice(1);
  zlib[name] = Object.defineProperty(Stream, "name", { value: name });
  zlib[`create${name}`] = (options?: Options): Zlib => new Stream(options);
  zlib[`${verb}Sync`] = (data: unknown, options?: Options): Buffer =>
    convert(codec(options), inputOf(data), options ?? undefined);
  zlib[verb] = (data: unknown, ...rest: unknown[]): void => {
    const [options, done] = typeof rest[0] === "function" ? [{}, rest[0]] : [(rest[0] ?? {}) as Options, rest[1]];
    checkFunction("callback", done);
    const work = [codec(options), inputOf(data), options] as const;
    Promise.try(convert, ...work).then(
      (output) => process.nextTick(done, null, output),
      (error) => process.nextTick(done, error),
    );
  };
}

export default zlib;
