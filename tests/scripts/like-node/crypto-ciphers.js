import { createCipheriv, createDecipheriv, createHash } from "node:crypto";
import { Readable } from "node:stream";

/** The name and code of what `work` throws. */
function failure(work) {
  try {
    work();
  } catch (error) {
    return [error.name, error.code ?? error.message];
  }
}

const TEXT = "Thé, 茶 and 🍵: three names, and more than three blocks.";
const counting = (size) => Buffer.from(Array.from({ length: size }, (_, at) => at));
const [key, iv] = [counting(16), counting(16)];

/** The output of each call, when the input comes in parts that end anywhere. */
function inParts(cipher, bytes, encoding) {
  const parts = [[0, 6], [6, 6], [6, 32], [32]].map((range) => cipher.update(bytes.subarray(...range), undefined, encoding));
  return [...parts, cipher.final(encoding)];
}

function roundTrip(bits, mode, vector) {
  const given = [`aes-${bits}-${mode}`, counting(bits / 8), vector];
  const [cipher, decipher] = [createCipheriv(...given), createDecipheriv(...given)];
  if (mode === "gcm") for (const each of [cipher, decipher]) each.setAAD(counting(5)).setAAD(counting(20));
  const sealed = inParts(cipher, Buffer.from(TEXT), "base64");
  const tag = mode === "gcm" && cipher.getAuthTag();
  if (tag) decipher.setAuthTag(tag);
  return [sealed, tag && tag.toString("hex"), inParts(decipher, Buffer.from(sealed.join(""), "base64"), "utf8")];
}

export default async function () {
  const piped = Readable.from([TEXT, TEXT])
    .pipe(createCipheriv("aes-128-cbc", key, iv))
    .pipe(createDecipheriv("aes-128-cbc", key, iv));
  const long = createCipheriv("aes-128-gcm", key, iv, { authTagLength: 12 });
  const longOutput = Buffer.concat(inParts(long, counting(5000)));
  const opened = (decipher, data) => [decipher.update(data), decipher.final()];
  return {
    cbc: [128, 192, 256].map((bits) => roundTrip(bits, "cbc", iv)),
    ecb: roundTrip(128, "ecb", null),
    ctr: [iv, Buffer.alloc(16, 0xff)].map((vector) => roundTrip(256, "ctr", vector)),
    gcm: [1, 12, 16, 40].map((size) => roundTrip(256, "gcm", counting(size))),
    long: [createHash("md5").update(longOutput).digest("hex"), long.getAuthTag().toString("hex")],
    unpadded: [createCipheriv, createDecipheriv].map((create) => inParts(create("aes128", key, iv).setAutoPadding(false), counting(48), "hex")),
    piped: Buffer.concat(await piped.toArray()).toString(),
    failures: [
      () => opened(createDecipheriv("aes-128-gcm", key, iv), key),
      () => opened(createDecipheriv("aes-128-gcm", key, iv).setAuthTag(key), key),
      () => opened(createDecipheriv("aes-128-cbc", key, iv), key),
      () => opened(createDecipheriv("aes-128-cbc", key, iv), "short"),
      () => opened(createCipheriv("aes-128-cbc", key, iv).setAutoPadding(false), "short"),
      () => createDecipheriv("aes-128-gcm", key, iv).setAuthTag(counting(3)),
      () => createCipheriv("aes-128-gcm", key, iv).getAuthTag(),
      () => createCipheriv("aes-256-cbc", key, iv),
      () => createCipheriv("aes-128-cbc", key, counting(12)),
      () => createCipheriv("rot13", key, iv),
    ].map(failure),
  };
}
