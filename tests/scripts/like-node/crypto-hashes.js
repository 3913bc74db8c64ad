import crypto, { createHash, createHmac } from "node:crypto";
import { Readable, Transform } from "node:stream";
import { pipeline } from "node:stream/promises";
import { promisify } from "node:util";

/** The name and code of what `work` throws. */
function failure(work) {
  try {
    work();
  } catch (error) {
    return [error.name, error.code ?? error.message];
  }
}

const HASHES = ["md5", "ripemd160", "sha1", "sha224", "sha256", "sha384", "sha512", "sha512-256", "sha3-256", "sha3-512"];
const hex = (bytes) => Buffer.from(bytes).toString("hex");

export default async function () {
  const half = createHash("sha256").update("te");
  const done = createHash("sha1");
  done.digest();
  const piped = createHash("sha256");
  await pipeline(Readable.from(["t", Buffer.from("ea")]), piped);
  const written = createHmac("sha256", "key").setEncoding("hex");
  written.end("746561", "hex");
  const secret = crypto.createSecretKey("a2V5", "base64");
  const filled = crypto.randomFillSync(new Uint32Array(8), 2, 4);
  return {
    hashes: HASHES.map((name) => createHash(name).update("tea").digest("base64")),
    hmacs: HASHES.map((name) => createHmac(name, "key".repeat(60)).update("tea").digest("base64url")),
    aliases: ["SHA256", "SHA-256", "RSA-SHA256", "sha256WithRSAEncryption", "RSA-SHA512/256"].map((name) => crypto.hash(name, "tea")),
    listed: HASHES.every((name) => crypto.getHashes().includes(name)),
    inputs: [["thé"], ["thé", "latin1"], ["dGVh", "base64"], [new DataView(new ArrayBuffer(4), 1)], [new Uint16Array([1, 2])]].map(
      (input) => createHash("md5").update(...input).digest("hex"),
    ),
    buffer: Buffer.isBuffer(createHash("md5").digest()),
    copy: [half.copy().update("a").digest("hex"), half.digest("hex")],
    stream: [piped instanceof Transform, piped.read().toString("hex"), written.read()],
    secretKey: [secret.type, secret.symmetricKeySize, secret.export({ format: "jwk" }), createHmac("md5", secret).digest("hex")],
    sameKey: ["key", "kez", "keys"].map((other) => secret.equals(crypto.createSecretKey(other))),
    pbkdf2: [hex(crypto.pbkdf2Sync("tea", "salt", 3, 45, "sha1")), hex(await promisify(crypto.pbkdf2)("tea", "", 1, 8, "sha512"))],
    hkdf: hex(crypto.hkdfSync("sha256", secret, "", "info", 70)),
    scrypt: hex(await promisify(crypto.scrypt)("tea", "salt", 20, { N: 16, p: 2 })),
    timingSafeEqual: ["ab", "ac"].map((other) => crypto.timingSafeEqual(Buffer.from("ab"), Buffer.from(other))),
    randomBytes: [crypto.randomBytes(70000).length, (await promisify(crypto.randomBytes)(3)).length],
    randomFill: [filled[1], filled.some(Boolean), filled[6]],
    randomInt: [...new Set(Array.from({ length: 200 }, () => crypto.randomInt(-1, 2)))].sort(),
    web: [crypto.webcrypto === globalThis.crypto, crypto.subtle === globalThis.crypto.subtle, crypto.randomUUID().length],
    failures: [
      () => done.update("more"),
      () => createHash("md5").update(1),
      () => createHmac("sha256", undefined),
      () => createHmac("sha0", "key"),
      () => crypto.pbkdf2Sync("tea", "salt", 0, 8, "sha1"),
      () => crypto.hkdfSync("sha1", "tea", "", "", 5101),
      () => crypto.timingSafeEqual(Buffer.alloc(1), Buffer.alloc(2)),
      () => crypto.randomBytes(-1),
      () => crypto.randomInt(3, 3),
      () => crypto.scryptSync("tea", "salt", 8, { N: 3 }),
    ].map(failure),
  };
}
