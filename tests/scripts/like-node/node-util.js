import assert from "node:assert";
import strict from "node:assert/strict";
import { createRequire, isBuiltin } from "node:module";
import path from "node:path";
import posix from "node:path/posix";
import querystring from "node:querystring";
import url from "node:url";
import util, { callbackify, format, inspect, isDeepStrictEqual, promisify } from "node:util";
import types from "node:util/types";

function attempt(work) {
  try {
    return work() ?? "passes";
  } catch (error) {
    return `${error.name} ${error.code}: ${error.message}`;
  }
}

const cycle = (value) => Object.assign(value, { self: value });

const SAMPLES = [
  ...[1, null, {}, [], new Date(), /a/, new Map(), new Set(), new WeakMap(), new Error(), Object.create(Error.prototype)],
  ...[Promise.resolve(), new Proxy({}, {}), new ArrayBuffer(1), new DataView(new ArrayBuffer(1)), Buffer.alloc(1)],
  ...[new Float64Array(), Object(1), Object("a"), Object(1n), new Map().keys(), async () => {}, function* () {}],
  ...[(function* () {})(), (function () { return arguments; })(), { [Symbol.toStringTag]: "Map" }],
];

const PAIRS = [
  [{ a: [1, { b: 2 }] }, { a: [1, { b: 2 }] }],
  [{ a: 1 }, { a: "1" }],
  [NaN, NaN],
  [0, -0],
  [{ a: undefined }, {}],
  [Object.create(null), {}],
  [new Date(1), new Date(2)],
  [new Set([{ a: 1 }, 2]), new Set([2, { a: 1 }])],
  [new Map([[{}, 1]]), new Map([[{}, 2]])],
  [Buffer.of(1), Uint8Array.of(1)],
  [new Error("a"), new Error("b")],
  [new Error("a", { cause: 1 }), new Error("a", { cause: 2 })],
  [new URL("http://a/"), new URL("http://b/")],
  [new URL("http://a/"), new URL("http://a/")],
  [[1, undefined], Object.assign([1], { length: 2 })],
  [new Set([1]), new Set(["1"])],
  [Float32Array.of(0), Float32Array.of(-0)],
  [{ [Symbol.iterator]: 1 }, {}],
  [cycle({}), cycle({})],
];

function environment() {
  Object.assign(process.env, { TEA_CUPS: 2, TEA_POT: "full" });
  delete process.env.TEA_POT;
  const listed = Object.entries({ ...process.env }).filter(([name]) => name.startsWith("TEA_"));
  return [process.env.TEA_CUPS, "TEA_POT" in process.env, Object.hasOwn(process.env, "TEA_CUPS"), listed];
}

export default async function () {
  const tests = Object.keys(types).filter((name) => !/Float16|EventTarget/.test(name)).sort();
  const half = (value, done) => (value % 2 ? done(new Error("odd")) : done(null, value / 2));
  const custom = { [inspect.custom]: (depth) => `custom ${depth}` };
  return {
    types: SAMPLES.map((value) => tests.filter((name) => types[name](value)).join()),
    equal: PAIRS.map(([a, b]) => [isDeepStrictEqual(a, b), attempt(() => assert.deepEqual(a, b)) === "passes"]),
    format: [format("%s is %d%%", "tea", 5, { a: [1n] }), format("%j %o", { a: 1 }, "b")],
    inspect: [{ a: { b: { c: {} } } }, Buffer.from("tea"), { bytes: Buffer.alloc(52) }, [custom], new Map([[1, new Set()]])].map(
      (value) => inspect(value, { breakLength: 200 }),
    ),
    inspectLong: [new Uint8Array(1 << 24), Object.assign([1, 2], { a: 3 })].map((value) => inspect(value, { maxArrayLength: 2 })),
    inspectPromise: [Promise.resolve(1), new Promise(() => {})].map((value) => inspect(value).match(/1\b|<pending>/)[0]),
    promisify: [await promisify(half)(4), await promisify(half)(3).catch(String), promisify(half).name],
    callbackify: await new Promise((resolve) => callbackify(async (value) => value + 1)(1, (...args) => resolve(args))),
    others: [util.TextEncoder === TextEncoder, util.stripVTControlCharacters("\x1b[31ma\x1b[0m"), util.debuglog("x").enabled],
    assert: [
      () => assert(0, "no"),
      () => assert.strictEqual(1, 2),
      () => assert.equal(1, "1"),
      () => strict.equal(1, "1"),
      () => assert.deepStrictEqual({ a: 1, b: 2 }, { a: 1, b: 3 }),
      () => assert.throws(() => {}),
      () => assert.throws(() => JSON.parse("{"), SyntaxError),
      () => assert.throws(() => assert.fail("tea"), { message: /te/, code: "ERR_ASSERTION" }),
      () => assert.match("a", /b/),
      () => assert.ifError(null),
    ].map(attempt),
    rejects: await assert.rejects(Promise.resolve()).catch((error) => [error instanceof assert.AssertionError, error.message]),
    path: [
      [path.join("/a//b", "../c", "./d/"), path.resolve("/a", "b", "../c"), path.relative("/a/b", "/a/c/d"), posix === path],
      [path.normalize("a\\b/../.."), path.basename("/a/b.txt", ".txt"), path.dirname("/a"), path.extname(".env")],
      [path.parse("/a/b.tar.gz"), path.format({ dir: "a", name: "b", ext: "c" }), path.win32.sep],
    ],
    querystring: [querystring.parse("a=1&a=2&b=x+y%21&c&%zz=%e2"), querystring.stringify({ a: [1, "é"], b: null }, ";", ":")],
    urlParse: ["http://u:p@EXAMPLE.com:80/a b?x=1&x=2#h", "/a/b?c", "mailto:a@b.c", "//host/path"].map((text) => ({ ...url.parse(text, true) })),
    url: [
      url.format({ protocol: "https", hostname: "a.b", pathname: "c", query: { d: "e f" } }),
      url.format(new URL("http://u:p@a.b/?c#d"), { auth: false, fragment: false }),
      url.resolve("http://a.b/c/d", "../e"),
      url.fileURLToPath("file:///a%20b"),
      url.pathToFileURL("/a b#c").href,
      [url.domainToASCII("Bücher.example"), url.domainToUnicode("xn--bcher-kva.example"), url.URL === URL],
    ],
    environment: environment(),
    ofLaterNodes: [typeof util.getCallSites, typeof assert.partialDeepStrictEqual],
    module: [createRequire(import.meta.url)("node:path") === path, isBuiltin("node:fs"), isBuiltin("tea")],
  };
}
