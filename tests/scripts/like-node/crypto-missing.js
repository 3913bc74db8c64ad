// Unlike Node: what is missing throws an error that names it.
import crypto from "node:crypto";

/** Whether `work` fails, with `name` in its message. */
async function names(name, work) {
  try {
    await work();
    return "no error";
  } catch (error) {
    return error.message.includes(name) || error.message;
  }
}

export default async function () {
  const bytes = Buffer.alloc(32);
  const { privateKey: key } = crypto.generateKeyPairSync("rsa", { modulusLength: 512 });
  const ed448 = Buffer.concat([Buffer.from("3043300506032b6571033a00", "hex"), Buffer.alloc(57)]);
  return {
    hash: await names("shake128", () => crypto.createHash("shake128")),
    cipher: await names("chacha20-poly1305", () => crypto.createCipheriv("chacha20-poly1305", bytes, bytes)),
    curve: await names("secp256k1", () => crypto.createECDH("secp256k1")),
    keyType: await names("dsa", () => crypto.generateKeyPairSync("dsa", { modulusLength: 1024 })),
    key: await names("Ed448", () => crypto.createPublicKey({ key: ed448, format: "der", type: "spki" })),
    padding: await names("RSA_NO_PADDING", () => crypto.publicEncrypt({ key, padding: crypto.constants.RSA_NO_PADDING }, bytes)),
    pssHash: await names("md5", () => crypto.sign("md5", bytes, { key, padding: crypto.constants.RSA_PKCS1_PSS_PADDING })),
    function: await names("generatePrimeSync", () => crypto.generatePrimeSync(16)),
    web: await names("X448", () => crypto.subtle.generateKey("X448", true, ["deriveBits"])),
  };
}
