/** Signatures, and RSA's encryption. */
import type { TransformOptions } from "node:stream";
import { nodeError, unavailable } from "../../node/errors.ts";
import { modulusLength } from "../asymmetric.ts";
import { digest, NO_BYTES } from "../bytes.ts";
import {
  type Callback,
  callBack,
  type Encoding,
  failingAs,
  type Input,
  type Output,
  toBuffer,
  toBytes,
  toChoice,
  toHash,
  toInteger,
  toOutput,
} from "./arguments.ts";
import { constants } from "./constants.ts";
import { optionsOf, toPrivateKey, toPublicKey } from "./key-formats.ts";
import { type Done, report } from "./lazy-transform.ts";

const { RSA_PKCS1_PADDING: PKCS1, RSA_PKCS1_OAEP_PADDING: OAEP, RSA_PKCS1_PSS_PADDING: PSS } = constants;
const WRONG_KEY = "ERR_OSSL_EVP_OPERATION_NOT_SUPPORTED_FOR_THIS_KEYTYPE";

/** What is signed: a digest with the name of its hash or, for Ed25519, the data itself. */
interface Message {
  hash: string | undefined;
  bytes: Bytes;
}

/** The first of the paddings is the default. */
function paddingOf(given: unknown, operation: string, ...paddings: number[]): number {
  const { padding = paddings[0] } = optionsOf(given);
  if (paddings.includes(padding)) return padding;
  const name = Object.entries(constants).find(([, value]) => value === padding)?.[0];
  throw unavailable(`crypto.${operation} with ${name ?? `the padding ${padding}`}`);
}

/** Unless it is given, a PSS salt is as long as fits when signing, and of any length when verifying. */
function rsaPadding(key: AsymmetricKey, given: unknown, { hash, bytes }: Message, operation: string): RsaPadding {
  if (paddingOf(given, operation, PKCS1, PSS) === PKCS1) return { hash };
  const length = toInteger(optionsOf(given).saltLength ?? constants.RSA_PSS_SALTLEN_AUTO, "options.saltLength", -3);
  if (length === constants.RSA_PSS_SALTLEN_DIGEST) return { hash, saltLength: bytes.length };
  const longest = Math.ceil((modulusLength(key) - 1) / 8) - bytes.length - 2;
  return { hash, saltLength: length < 0 && operation === "sign" ? longest : length };
}

function isDer(key: AsymmetricKey, given: unknown, { hash }: Message): boolean {
  if (key.kind === "Ed25519" && hash) {
    const message = "Ed25519 takes no hash; use crypto.sign or crypto.verify with null for the algorithm";
    throw nodeError(Error, "ERR_CRYPTO_UNSUPPORTED_OPERATION", message);
  }
  const encoding = toChoice(optionsOf(given).dsaEncoding ?? "der", "options.dsaEncoding", ["der", "ieee-p1363"]);
  return key.kind.startsWith("P-") && encoding === "der";
}

function signMessage(key: AsymmetricKey, given: unknown, message: Message): Bytes {
  if (key.kind === "RSA") {
    return failingAs("ERR_OSSL_RSA_LIB", () =>
      host.rsaSign(key, rsaPadding(key, given, message, "sign"), message.bytes),
    );
  }
  const signature = failingAs(WRONG_KEY, () => host.curveSign(key, message.bytes));
  return isDer(key, given, message) ? host.signatureToDer(signature) : signature;
}

function verifyMessage(key: AsymmetricKey, given: unknown, message: Message, signature: Bytes): boolean {
  if (key.kind === "RSA")
    return host.rsaVerify(key, rsaPadding(key, given, message, "verify"), message.bytes, signature);
  const halves = isDer(key, given, message) ? host.signatureFromDer(key, signature) : signature;
  return failingAs(WRONG_KEY, () => host.curveVerify(key, message.bytes, halves ?? NO_BYTES));
}

function messageOf(algorithm: string | null | undefined, data: Input, key: AsymmetricKey): Message {
  const bytes = toBytes(data, "data");
  if (!algorithm && key.kind === "Ed25519") return { hash: undefined, bytes };
  const hash = toHash(algorithm ?? "sha256");
  return { hash, bytes: digest(hash, bytes) };
}

export function sign(algorithm: string | null, data: Input, given: unknown, callback?: Callback): Buffer | undefined {
  const key = toPrivateKey(given);
  const work = (): Buffer => toBuffer(signMessage(key, given, messageOf(algorithm, data, key)));
  return callback === undefined ? work() : callBack(callback, () => [work()]);
}

export function verify(
  algorithm: string | null,
  data: Input,
  given: unknown,
  signature: Input,
  callback?: Callback,
): boolean | undefined {
  const key = toPublicKey(given);
  const work = (): boolean =>
    verifyMessage(key, given, messageOf(algorithm, data, key), toBytes(signature, "signature"));
  return callback === undefined ? work() : callBack(callback, () => [work()]);
}

/** Hashes a message that is written in parts. */
class Signing extends host.library("node/crypto").LazyTransform {
  readonly #hash: string;
  readonly #state: HashState;

  constructor(algorithm: string, options?: TransformOptions) {
    super(options);
    this.#hash = toHash(algorithm);
    this.#state = host.startHash(this.#hash, undefined);
  }

  static messageOf(signing: Signing): Message {
    return { hash: signing.#hash, bytes: host.finishHash(signing.#state) };
  }

  update(data: Input, encoding?: Encoding): this {
    host.updateHash(this.#state, toBytes(data, "data", encoding));
    return this;
  }

  _transform(chunk: Input, encoding: Encoding, done: Done): void {
    report(done, () => void this.update(chunk, encoding));
  }
}

export class Sign extends Signing {
  sign(key: unknown, encoding?: Encoding): Output {
    return toOutput(signMessage(toPrivateKey(key), key, Signing.messageOf(this)), encoding);
  }
}

export class Verify extends Signing {
  verify(key: unknown, signature: Input, encoding?: Encoding): boolean {
    return verifyMessage(toPublicKey(key), key, Signing.messageOf(this), toBytes(signature, "signature", encoding));
  }
}

export const createSign = (algorithm: string, options?: TransformOptions): Sign => new Sign(algorithm, options);
export const createVerify = (algorithm: string, options?: TransformOptions): Verify => new Verify(algorithm, options);

type RsaWork = (key: AsymmetricKey, padding: RsaPadding, data: Bytes) => Bytes;

function rsaOperation(
  name: string,
  paddings: number[],
  code: string,
  work: RsaWork,
): (key: unknown, data: Input) => Buffer {
  return (given, data) => {
    const key = name.startsWith("private") ? toPrivateKey(given) : toPublicKey(given);
    if (key.kind !== "RSA") throw nodeError(Error, WRONG_KEY, `${name} needs an RSA key, not one for ${key.kind}`);
    const { oaepHash = "sha1", oaepLabel = NO_BYTES, encoding } = optionsOf(given);
    const isOaep = paddingOf(given, name, ...paddings) === OAEP;
    const padding = isOaep ? { hash: toHash(oaepHash), label: toBytes(oaepLabel, "key.oaepLabel", encoding) } : {};
    return toBuffer(failingAs(code, () => work(key, padding, toBytes(data, "buffer", encoding))));
  };
}

const TOO_LARGE = "ERR_OSSL_RSA_DATA_TOO_LARGE_FOR_KEY_SIZE";

export const publicEncrypt = rsaOperation("publicEncrypt", [OAEP, PKCS1], TOO_LARGE, host.rsaEncrypt);
export const privateDecrypt = rsaOperation(
  "privateDecrypt",
  [OAEP],
  "ERR_OSSL_RSA_OAEP_DECODING_ERROR",
  host.rsaDecrypt,
);
export const privateEncrypt = rsaOperation("privateEncrypt", [PKCS1], TOO_LARGE, host.rsaSign);
export const publicDecrypt = rsaOperation("publicDecrypt", [PKCS1], "ERR_OSSL_RSA_INVALID_PADDING", (key, _, data) =>
  host.rsaRecover(key, data),
);
