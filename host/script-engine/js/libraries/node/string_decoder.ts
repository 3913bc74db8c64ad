import { bytesOf } from "../../bytes.ts";
import { encodingOf } from "../../node/encodings.ts";
import { invalidType } from "../../node/errors.ts";

/** For each encoding that has characters of several bytes: how many at the end must wait for more. */
const UNFINISHED: Record<string, (bytes: Uint8Array) => number> = {
  utf8(bytes) {
    for (let count = 1; count <= Math.min(3, bytes.length); count++) {
      const leadingOnes = Math.clz32(~bytes[bytes.length - count] << 24);
      if (leadingOnes !== 1) return leadingOnes > count && leadingOnes <= 4 ? count : 0;
    }
    return 0;
  },
  utf16le(bytes) {
    const odd = bytes.length % 2;
    return (bytes[bytes.length - odd - 1] & 0xfc) === 0xd8 ? odd + 2 : odd;
  },
  base64: (bytes) => bytes.length % 3,
  base64url: (bytes) => bytes.length % 3,
};

interface Decoder {
  encoding: BufferEncoding;
  pending: Buffer;
  write(data: unknown): string;
}

/** Not a class, as packages extend it with `StringDecoder.call(this)`. */
function StringDecoder(this: Decoder, encoding?: string): void {
  const { name } = encodingOf(encoding || undefined);
  this.encoding = name === "ucs2" ? "utf16le" : name;
  this.pending = Buffer.alloc(0);
}

StringDecoder.prototype.write = function (this: Decoder, data: unknown): string {
  if (typeof data === "string") return data;
  if (!ArrayBuffer.isView(data)) {
    throw invalidType("buf", "of type string or an instance of Buffer, TypedArray, or DataView", data);
  }
  const bytes = Buffer.concat([this.pending, bytesOf(data)]);
  const end = bytes.length - (UNFINISHED[this.encoding]?.(bytes) ?? 0);
  this.pending = Buffer.from(bytes.subarray(end));
  return bytes.toString(this.encoding, 0, end);
};

StringDecoder.prototype.end = function (this: Decoder, data?: unknown): string {
  const text = (data === undefined ? "" : this.write(data)) + this.pending.toString(this.encoding);
  this.pending = Buffer.alloc(0);
  return text;
};

export default { StringDecoder };
