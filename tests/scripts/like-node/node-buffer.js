import buffer, { Buffer as Imported, isAscii, isUtf8 } from "node:buffer";
import { StringDecoder } from "node:string_decoder";

const ENCODINGS = ["utf8", "UTF-8", "utf16le", "ucs2", "latin1", "binary", "ascii", "base64", "base64url", "hex"];
const hex = (bytes) => bytes.toString("hex");

function attempt(work) {
  try {
    return work();
  } catch (error) {
    return `${error.name} ${error.code}: ${error.message}`;
  }
}

function change(size, work) {
  const bytes = Buffer.alloc(size);
  const result = work(bytes);
  return [typeof result === "number" ? result : result === bytes, hex(bytes)];
}

function inPieces(encoding, bytes, size) {
  const decoder = new StringDecoder(encoding);
  const pieces = [];
  for (let at = 0; at < bytes.length; at += size) pieces.push(decoder.write(bytes.subarray(at, at + size)));
  return [...pieces, decoder.end()].map(escape);
}

export default function () {
  const text = Buffer.from("tea and more tea");
  const numbers = Buffer.from("f1e2d3c4b5a69788ff", "hex");
  const names = Object.keys(Buffer.prototype).filter((name) => /^read/.test(name)).sort();
  return {
    identity: [Imported === Buffer, Buffer.name, text.constructor === Buffer, text instanceof Uint8Array, global === globalThis],
    derived: [text.subarray(1), text.slice(-3), text.map((byte) => byte), text.filter(Boolean)].map(Buffer.isBuffer),
    encode: ENCODINGS.map((encoding) => hex(Buffer.from("6aé€😀\ud800", encoding))),
    decode: ENCODINGS.map((encoding) => escape(Buffer.from("efbbbf61c3a9fffb00d8e2", "hex").toString(encoding))),
    base64: ["YQ", "YQ=", "YQ==YQ==", "Y Q\n", "Y", "-_+/", "=YQ", "YW=I", "YR=="].map((text) => hex(Buffer.from(text, "base64"))),
    hex: ["abc", "ABcd", "abxx12", "a", ""].map((text) => hex(Buffer.from(text, "hex"))),
    lengths: [...ENCODINGS.map((encoding) => Buffer.byteLength("YWé€YQ==", encoding)), Buffer.byteLength("YWI=", "base64")],
    from: [[1, 257, -1], new Uint16Array([1, 258]), new String("a"), { length: 2, 0: 7 }, text.toJSON(), { [Symbol.toPrimitive]: () => "b" }].map(
      (value) => hex(Buffer.from(value)),
    ),
    shares: change(4, (bytes) => Buffer.from(bytes.buffer, bytes.byteOffset + 1, 2).fill(9).slice(1).fill(7).length),
    copiesBytes: hex(Buffer.copyBytesFrom(new Uint16Array([1, 2, 3]), 1, 1)),
    ranges: [text.toString("utf8", 4), text.toString(undefined, -5, 3), text.toString("utf8", 9, 2), text.toString("utf8", 13, 99)],
    concat: [undefined, 3, 7].map((length) => hex(Buffer.concat([Buffer.of(1, 2), Uint8Array.of(3, 4)], length))),
    fill: [["ab"], ["€", 1], ["ff00", 1, 4, "hex"], [257], [Uint8Array.of(1, 2, 3)], [""], ["YQ==", "base64"]].map((args) =>
      change(7, (bytes) => bytes.fill(...args)),
    ),
    write: [["a€€"], ["abc", 3], ["abc", 1, 1], ["abc", "utf16le"], ["ffee", 2, "hex"], ["é", 0, 5, "latin1"]].map((args) =>
      change(5, (bytes) => bytes.write(...args)),
    ),
    copy: [[], [2], [1, 13], [0, 4, 6], [9]].map((args) => change(4, (bytes) => text.copy(bytes, ...args))),
    search: [["tea"], ["tea", 1], ["tea", -3], ["tea", -99], [97], [353, 3], [""], ["", 99], ["x"], ["6561", "hex"], [Buffer.from("more")]].map(
      (args) => [text.indexOf(...args), text.lastIndexOf(...args), text.includes(...args)],
    ),
    order: [text.equals(Buffer.from(text)), text.compare(numbers), text.compare(text, 13, 16, 0, 3), Buffer.compare(text, text.slice(0, 3))],
    reads: names.map((name) => `${name} ${numbers[name](1, 5)}`),
    writes: names.map((name) => change(9, (bytes) => bytes[name.replace("read", "write")](numbers[name](1, 5), 1, 5))),
    swaps: ["swap16", "swap32", "swap64"].map((name) => hex(Buffer.from(numbers.subarray(0, 8))[name]())),
    json: JSON.stringify({ bytes: Buffer.of(1, 2) }),
    returned: Buffer.of(1, 2),
    kinds: [isUtf8(text), isUtf8(numbers), isAscii(text), isAscii(numbers), buffer.Blob === Blob, Buffer.isEncoding("nope")],
    errors: [
      () => Buffer.from(),
      () => Buffer.from(5),
      () => Buffer.from("a", "nope"),
      () => Buffer.from(new ArrayBuffer(1), 2),
      () => Buffer.alloc("1"),
      () => Buffer.concat(["a"]),
      () => text.equals("tea"),
      () => text.readUInt32LE(14),
      () => text.readUInt8(1.5),
      () => Buffer.alloc(1).readUInt16BE(),
      () => text.writeUInt8(256),
      () => text.writeInt16LE(-32769),
      () => numbers.swap16(),
    ].map(attempt),
    decoder: ["utf8", "utf16le", "base64", "base64url", "hex"].map((encoding) =>
      [1, 3].map((size) => inPieces(encoding, Buffer.from("a€😀é", encoding === "utf16le" ? encoding : "utf8"), size).join("")),
    ),
    decoderPieces: [inPieces("utf8", Buffer.from("€😀"), 2), inPieces("utf8", Buffer.from("e28261f09f", "hex"), 1)],
  };
}
