/** The asymmetric keys of `node:crypto`: making them, and agreeing on a secret. */

import { concat } from "../../bytes.ts";
import { modulusLength, publicHalf } from "../../crypto/asymmetric.ts";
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
  toInteger,
  toOutput,
} from "../../crypto/node/arguments.ts";
import { type ExportOptions, toPrivateKey, toPublicKey, writeKey } from "../../crypto/node/key-formats.ts";
import type { KeyObject } from "../../crypto/node/key-object.ts";
import { nodeError, unavailable } from "../../node/errors.ts";

export * from "../../crypto/node/sign.ts";
export { writeKey };

const { newKeyObject } = host.library("node/crypto");

/** OpenSSL's name for each curve, and the bytes in its numbers. */
const CURVES: Record<string, { name: string; size: number }> = {
  "P-256": { name: "prime256v1", size: 32 },
  "P-384": { name: "secp384r1", size: 48 },
  "P-521": { name: "secp521r1", size: 66 },
};

export const getCurves = (): string[] => Object.values(CURVES).map(({ name }) => name);

function toCurve(given: unknown): string {
  const kind = Object.keys(CURVES).find((kind) => given === kind || given === CURVES[kind].name);
  if (kind) return kind;
  const message = `Invalid EC curve name: ${given}. The curves that are supported are ${getCurves().join(", ")}`;
  throw nodeError(TypeError, "ERR_CRYPTO_INVALID_CURVE", message);
}

export function detailsOf(key: AsymmetricKey): object {
  if (key.kind !== "RSA") return key.kind in CURVES ? { namedCurve: CURVES[key.kind].name } : {};
  return { modulusLength: modulusLength(key), publicExponent: BigInt(`0x${key.public[1].toHex()}`) };
}

export const createPrivateKey = (key: unknown): KeyObject => newKeyObject(toPrivateKey(key));
export const createPublicKey = (key: unknown): KeyObject => newKeyObject(toPublicKey(key));

interface PairOptions {
  modulusLength?: number;
  publicExponent?: number;
  namedCurve?: string;
  paramEncoding?: string;
  publicKeyEncoding?: ExportOptions;
  privateKeyEncoding?: ExportOptions;
}

function generate(type: string, options: PairOptions): AsymmetricKey {
  if (type === "ed25519" || type === "x25519") return host.generateCurveKey(type[0].toUpperCase() + type.slice(1));
  if (type === "ec") {
    toChoice(options.paramEncoding ?? "named", "options.paramEncoding", ["named"]);
    return host.generateCurveKey(toCurve(options.namedCurve));
  }
  if (type !== "rsa") throw unavailable(`A key pair of the type ${type}`);
  const exponent = Buffer.alloc(4);
  exponent.writeUInt32BE(toInteger(options.publicExponent ?? 0x10001, "options.publicExponent", 0, 2 ** 32 - 1));
  return host.generateRsaKey(toInteger(options.modulusLength, "options.modulusLength"), exponent);
}

export function generateKeyPairSync(
  type: string,
  options: PairOptions = {},
): { publicKey: unknown; privateKey: unknown } {
  const key = generate(type, options);
  const give = (key: AsymmetricKey, how?: ExportOptions): unknown => (how ? writeKey(key, how) : newKeyObject(key));
  return {
    publicKey: give(publicHalf(key), options.publicKeyEncoding),
    privateKey: give(key, options.privateKeyEncoding),
  };
}

export function generateKeyPair(type: string, options?: PairOptions | Callback, callback?: Callback): undefined {
  if (typeof options === "function") return generateKeyPair(type, {}, options);
  return callBack(callback, () => Object.values(generateKeyPairSync(type, options)));
}
Object.defineProperty(generateKeyPair, Symbol.for("nodejs.util.promisify.custom"), {
  value: async (type: string, options?: PairOptions): Promise<object> => generateKeyPairSync(type, options),
});

export function diffieHellman({ privateKey, publicKey }: { privateKey: unknown; publicKey: unknown }): Buffer {
  const [mine, theirs] = [toPrivateKey(privateKey), toPublicKey(publicKey)];
  if (mine.kind === theirs.kind && mine.kind !== "RSA") return toBuffer(host.curveAgree(mine, theirs));
  const message = `Incompatible key types for Diffie-Hellman: ${mine.kind} and ${theirs.kind}`;
  throw nodeError(Error, "ERR_CRYPTO_INCOMPATIBLE_KEY", message);
}

function toPoint(kind: string, point: Input, encoding: Encoding): AsymmetricKey {
  const key = { kind, public: [toBytes(point, "key", encoding)], secret: [] };
  return failingAs("ERR_CRYPTO_ECDH_INVALID_PUBLIC_KEY", () => host.checkKey(key));
}

function writePoint({ kind, public: [point] }: AsymmetricKey, encoding: Encoding, format = "uncompressed"): Output {
  if (toChoice(format, "format", ["uncompressed", "compressed"]) === "uncompressed")
    return toOutput(point.slice(), encoding);
  // Of y, the compressed form has only whether it is odd.
  return toOutput(concat([[2 + (point[point.length - 1] & 1)], point.subarray(1, 1 + CURVES[kind].size)]), encoding);
}

export class ECDH {
  readonly #kind: string;
  #key: AsymmetricKey | undefined;

  constructor(curve: string) {
    this.#kind = toCurve(curve);
  }

  static convertKey(
    point: Input,
    curve: string,
    inputEncoding?: Encoding,
    encoding?: Encoding,
    format?: string,
  ): Output {
    return writePoint(toPoint(toCurve(curve), point, inputEncoding), encoding, format);
  }

  get #own(): AsymmetricKey {
    if (this.#key) return this.#key;
    throw nodeError(Error, "ERR_CRYPTO_OPERATION_FAILED", "there is no key yet; call generateKeys or setPrivateKey");
  }

  generateKeys(encoding?: Encoding, format?: string): Output {
    this.#key = host.generateCurveKey(this.#kind);
    return this.getPublicKey(encoding, format);
  }

  setPrivateKey(key: Input, encoding?: Encoding): this {
    const given = toBytes(key, "key", encoding);
    const secret = [concat([new Uint8Array(Math.max(0, CURVES[this.#kind].size - given.length)), given])];
    const check = (): AsymmetricKey => host.checkKey({ kind: this.#kind, public: [], secret });
    this.#key = failingAs("ERR_CRYPTO_INVALID_KEYTYPE", check, RangeError);
    return this;
  }

  /** As in Node, it has no leading zeros. */
  getPrivateKey(encoding?: Encoding): Output {
    const [secret] = this.#own.secret;
    return toOutput(secret.slice(secret.findIndex(Boolean)), encoding);
  }

  getPublicKey(encoding?: Encoding, format?: string): Output {
    return writePoint(this.#own, encoding, format);
  }

  computeSecret(point: Input, inputEncoding?: Encoding, encoding?: Encoding): Output {
    return toOutput(host.curveAgree(this.#own, toPoint(this.#kind, point, inputEncoding)), encoding);
  }
}

export const createECDH = (curve: string): ECDH => new ECDH(curve);
