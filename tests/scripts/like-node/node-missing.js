// Unlike Node: what a script lacks can be imported, tested for and extended, and throws by name when it is used.
import { execSync } from "node:child_process";
import { EventEmitter } from "node:events";
import { constants, readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import http from "node:http";
import https from "node:https";
import { builtinModules } from "node:module";
import path from "node:path";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";
import zlib from "node:zlib";

class KeepAlive extends http.Agent {}
class Quiet extends http.Server {}

async function attempt(work) {
  try {
    return await work();
  } catch (error) {
    return `${error.name}: ${error.message}`;
  }
}

const unpack = (bytes) => text(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));

export default async function () {
  const packed = zlib.gzipSync("tea");
  return {
    unloadable: builtinModules.filter((name) => !process.getBuiltinModule(name)),
    data: [typeof readFileSync, constants.O_RDWR, http.STATUS_CODES[404]],
    file: await attempt(() => readFileSync("a")),
    promisedFile: await attempt(() => readFile("a")),
    subclass: await attempt(() => new Quiet()),
    agent: [new KeepAlive({ keepAlive: true }).options.keepAlive, new https.Agent() instanceof EventEmitter],
    request: await attempt(() => https.request({ agent: https.globalAgent })),
    socket: await attempt(() => new WebSocket("ws://localhost")),
    wrapped: await attempt(promisify(execSync)),
    brotli: await attempt(() => zlib.brotliCompressSync("a")),
    windows: await attempt(() => path.win32.join("a")),
    exit: await attempt(process.exit),
    passesForNode: ["node" in process.versions, `${process}` === "[object process]"],
    cutShort: await attempt(() => unpack(packed.subarray(0, -1))),
    trailing: await attempt(() => unpack(Buffer.concat([packed, Buffer.of(0)]))),
  };
}
