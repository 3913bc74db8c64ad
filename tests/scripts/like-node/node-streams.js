import Stream, { Duplex, PassThrough, Readable, Transform, Writable } from "node:stream";
import { buffer, json, text } from "node:stream/consumers";
import { finished, pipeline } from "node:stream/promises";
import web from "node:stream/web";
import { promisify } from "node:util";
import zlib from "node:zlib";

const LONG = Buffer.from(Array.from({ length: 20_000 }, (_, row) => `row ${row % 97}`).join());
/** "tea", as Node compresses it. */
const TEA = Buffer.from("1f8b08000000000000032b494d0400b2d7868e03000000", "hex");

async function attempt(work) {
  try {
    return String(await work());
  } catch (error) {
    return `${error.name} ${error.code} ${error.errno}: ${error.message}`;
  }
}

const pieces = (bytes, size) => Array.from({ length: Math.ceil(bytes.length / size) }, (_, at) => bytes.subarray(at * size, (at + 1) * size));
const through = (chunks, ...streams) => buffer(streams.reduce((from, to) => from.pipe(to), Readable.from(chunks)));
const throughWeb = (chunks, stream) => buffer(Readable.toWeb(Readable.from(chunks)).pipeThrough(stream));

async function piped() {
  const seen = [];
  const shout = new Transform({ transform: (chunk, _, done) => done(null, `${chunk}`.toUpperCase()) });
  const sink = new Writable({ highWaterMark: 1, write: (chunk, _, done) => setImmediate(done, null, seen.push(`${chunk}`)) });
  await pipeline(Readable.from(["a", "b"]), shout, async function* (source) { for await (const chunk of source) yield `${chunk}`; }, sink);
  return seen.join("");
}

async function webAdapters() {
  const seen = [];
  await pipeline(Readable.from(["a", "b"]), Writable.fromWeb(new WritableStream({ write: (chunk) => seen.push(`${chunk}`) })));
  const sink = new Writable({ highWaterMark: 1, write: (chunk, _, done) => setImmediate(done, null, seen.push(`${chunk}`)) });
  await new Blob(["c"]).stream().pipeTo(Writable.toWeb(sink));
  seen.push(await text(Duplex.fromWeb(new TransformStream()).end("d")));
  seen.push(await text(new Blob(["e"]).stream().pipeThrough(Duplex.toWeb(new PassThrough()))));
  seen.push(await attempt(() => text(Readable.fromWeb(new ReadableStream({ pull: (out) => out.error(new Error("web")) })))));
  seen.push(await attempt(() => text(Readable.toWeb(new Readable({ read() { this.destroy(new Error("node")); } })))));
  await pipeline(new Blob(["f"]).stream(), new TextDecoderStream(), new WritableStream({ write: (chunk) => seen.push(chunk) }));
  return seen;
}

async function flushed() {
  const gzip = zlib.createGzip();
  gzip.write("so far");
  await new Promise((resolve) => gzip.flush(resolve));
  return `${zlib.gunzipSync(gzip.read(), { finishFlush: zlib.constants.Z_SYNC_FLUSH })}`;
}

async function heldBack() {
  const gunzip = zlib.createGunzip().end(zlib.gzipSync(Buffer.alloc(1 << 20)));
  await new Promise((resolve) => setTimeout(resolve, 20));
  return [gunzip.readableLength < 1 << 17, (await buffer(gunzip)).length];
}

export default async function () {
  const pairs = [["gzip", "gunzip"], ["deflate", "inflate"], ["deflateRaw", "inflateRaw"], ["gzip", "unzip"], ["deflate", "unzip"]];
  const create = (verb) => zlib[`create${verb[0].toUpperCase()}${verb.slice(1)}`]();
  const dictionary = Buffer.from("row ");
  const each = async (values, work) => Promise.all(values.map(work));
  return {
    identity: [Stream.Readable === Readable, new PassThrough() instanceof Stream, web.ReadableStream === ReadableStream, Stream.promises.finished === finished],
    piped: await piped(),
    operators: await Readable.from([1, 2, 3]).map((n) => n * 2).filter((n) => n > 2).toArray(),
    encoding: await Readable.from(pieces(Buffer.from("é€"), 1), { objectMode: false }).setEncoding("utf8").toArray().then((parts) => parts.join("")),
    consumers: await json(Readable.from(['{"a"', Buffer.from(":1}")])),
    premature: await attempt(() => finished(new PassThrough().destroy())),
    webAdapters: await webAdapters(),
    sync: pairs.map(([pack, unpack]) => zlib[`${unpack}Sync`](zlib[`${pack}Sync`](LONG)).equals(LONG)),
    streamed: await each(pairs, async ([pack, unpack]) => (await through(pieces(LONG, 5000), create(pack), create(unpack))).equals(LONG)),
    callback: `${await promisify(zlib.gunzip)(await promisify(zlib.gzip)("tea", { level: 9 }))}`,
    bytes: [zlib.gzipSync("tea"), zlib.deflateSync(""), zlib.deflateRawSync("tea", { level: 0 })].map((bytes) => bytes.toString("hex")),
    dictionary: [["deflate", "inflate"], ["deflateRaw", "inflateRaw"]].map(
      ([pack, unpack]) => `${zlib[`${unpack}Sync`](zlib[`${pack}Sync`]("row row", { dictionary }), { dictionary })}`,
    ),
    crc32: [zlib.crc32("tea"), zlib.crc32("a", zlib.crc32("te"))],
    flushed: await flushed(),
    heldBack: await heldBack(),
    endings: await each(
      [[TEA, TEA], [TEA, Buffer.alloc(3)], [TEA, Buffer.from("junk")], [TEA.subarray(0, -2)], [Buffer.from("junk")], [Buffer.from(TEA).fill(0, 15, 16)], []],
      async (parts) => [await attempt(() => zlib.gunzipSync(Buffer.concat(parts))), await attempt(() => through(parts, zlib.createGunzip()))],
    ),
    errors: await each(
      [
        () => zlib.gzipSync(5),
        () => zlib.gzipSync("", { level: 10 }),
        () => zlib.gunzipSync(TEA, { maxOutputLength: 2 }),
        () => zlib.inflateSync(zlib.deflateSync("row", { dictionary })),
        () => zlib.inflateSync(TEA),
      ],
      attempt,
    ),
    compression: await each(["gzip", "deflate"], async (format) => {
      const packed = await throughWeb(pieces(LONG, 5000), new CompressionStream(format));
      return [zlib.unzipSync(packed).equals(LONG), (await throughWeb(pieces(packed, 100), new DecompressionStream(format))).equals(LONG)];
    }),
  };
}
