/** Asymmetric keys in all the forms that `node:crypto` takes and gives. */
import { isBinary } from "../../bytes.ts";
import { invalidType, nodeError, unavailable } from "../../node/errors.ts";
import { fromJwk, isPrivate, publicHalf, toJwk } from "../asymmetric.ts";
import { type Encoding, failingAs, type Input, toBuffer, toBytes, toChoice } from "./arguments.ts";

export interface ExportOptions {
  format?: string;
  type?: string;
  cipher?: string;
  passphrase?: Input;
}

/** A key, with the options of the operation that it is for. */
export interface KeyOptions extends ExportOptions {
  key: unknown;
  encoding?: Encoding;
  padding?: number;
  saltLength?: number;
  dsaEncoding?: string;
  oaepHash?: string;
  oaepLabel?: Input;
}

const ENCRYPTED = "ENCRYPTED PRIVATE KEY";
const PRIVATE_LABELS = { pkcs1: "RSA PRIVATE KEY", pkcs8: "PRIVATE KEY", sec1: "EC PRIVATE KEY" };
const PUBLIC_LABELS = { pkcs1: "RSA PUBLIC KEY", spki: "PUBLIC KEY" };

/** `key` is either the key itself, or has it among its options. */
export const optionsOf = (key: unknown): KeyOptions =>
  typeof key === "object" && key !== null && !isBinary(key) && "key" in key ? key : { key };

function decrypt(der: Bytes, { passphrase, encoding }: KeyOptions): Bytes {
  if (passphrase === undefined)
    throw nodeError(TypeError, "ERR_MISSING_PASSPHRASE", "Passphrase required for encrypted key");
  return failingAs("ERR_OSSL_BAD_DECRYPT", () => host.decryptKey(der, toBytes(passphrase, "key.passphrase", encoding)));
}

/** The first key of the wanted kind. A public key may also be taken from a certificate or a private key. */
function readPem(text: string, options: KeyOptions, needsSecret: boolean): AsymmetricKey {
  const publicLabels = needsSecret ? [] : Object.entries({ ...PUBLIC_LABELS, certificate: "CERTIFICATE" });
  for (const [format, label] of [...publicLabels, ...Object.entries(PRIVATE_LABELS), ["pkcs8", ENCRYPTED]]) {
    const body = text.split(`-----BEGIN ${label}-----`, 2)[1]?.split("-----END", 1)[0];
    if (body === undefined) continue;
    if (body.includes("Proc-Type:")) throw unavailable("A key that is encrypted other than as PKCS #8");
    const der = Uint8Array.fromBase64(body);
    return host.readKey(format as DerFormat, label === ENCRYPTED ? decrypt(der, options) : der);
  }
  throw new Error(`the text holds no ${needsSecret ? "private key" : "key or certificate"} in PEM`);
}

function readKey(options: KeyOptions, needsSecret: boolean): AsymmetricKey {
  const format = toChoice(options.format ?? "pem", "key.format", ["pem", "der", "jwk"]);
  if (format === "jwk") {
    const jwk = Object(options.key);
    return failingAs("ERR_CRYPTO_INVALID_JWK", () => fromJwk(needsSecret ? jwk : { ...jwk, d: undefined }), TypeError);
  }
  const bytes = toBytes(options.key, "key", options.encoding);
  if (format === "pem") return readPem(toBuffer(bytes).toString("latin1"), options, needsSecret);
  const type = toChoice<DerFormat>(options.type, "key.type", ["pkcs1", "pkcs8", "sec1", "spki"]);
  try {
    return host.readKey(type, bytes);
  } catch (error) {
    if (type !== "pkcs8" || options.passphrase === undefined) throw error;
    return host.readKey(type, decrypt(bytes, options));
  }
}

function toKey(given: unknown, ...types: KeyType[]): AsymmetricKey {
  const options = optionsOf(given);
  const held = host.library("node/crypto").materialOf(options.key, ...types) as AsymmetricKey | undefined;
  return held ?? failingAs("ERR_OSSL_UNSUPPORTED", () => readKey(options, !types.includes("public")));
}

export const toPublicKey = (given: unknown): AsymmetricKey => publicHalf(toKey(given, "private", "public"));

export function toPrivateKey(given: unknown): AsymmetricKey {
  const key = toKey(given, "private");
  if (isPrivate(key)) return key;
  throw nodeError(TypeError, "ERR_INVALID_ARG_TYPE", "expected a private key, and this is a public one");
}

const incompatible = (message: string): Error => nodeError(Error, "ERR_CRYPTO_INCOMPATIBLE_KEY_OPTIONS", message);

function encrypt(der: Bytes, { type, cipher, passphrase }: ExportOptions): Bytes {
  if (type !== "pkcs8") throw unavailable(`Encrypting a key as ${type} rather than pkcs8`);
  const name = toChoice(cipher?.toLowerCase(), "options.cipher", ["aes-128-cbc", "aes-192-cbc", "aes-256-cbc"]);
  return host.encryptKey(der, toBytes(passphrase, "options.passphrase"), Number(name.slice(4, 7)) / 8);
}

export function writeKey(key: AsymmetricKey, options?: ExportOptions): Buffer | string | JsonWebKey {
  if (typeof options !== "object" || options === null) throw invalidType("options", "an object", options);
  const format = toChoice(options.format, "options.format", ["pem", "der", "jwk"]);
  const encrypts = isPrivate(key) && (options.cipher ?? options.passphrase) !== undefined;
  if (format === "jwk" && encrypts) throw incompatible("A JWK cannot be encrypted");
  if (format === "jwk") return toJwk(key);
  const labels: Record<string, string> = isPrivate(key) ? PRIVATE_LABELS : PUBLIC_LABELS;
  const type = toChoice(options.type, "options.type", Object.keys(labels)) as DerFormat;
  if (type === "pkcs1" && key.kind !== "RSA") throw incompatible("pkcs1 can only be used for RSA keys");
  if (type === "sec1" && !key.kind.startsWith("P-")) throw incompatible("sec1 can only be used for EC keys");
  const plain = host.writeKey(type, key);
  const [der, label] = encrypts ? [encrypt(plain, options), ENCRYPTED] : [plain, labels[type]];
  if (format === "der") return toBuffer(der);
  return `-----BEGIN ${label}-----\n${der.toBase64().replace(/.{1,64}/g, "$&\n")}-----END ${label}-----\n`;
}
