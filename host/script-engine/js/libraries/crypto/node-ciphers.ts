/** The ciphers of `node:crypto`. */
import type { TransformOptions } from "node:stream";
import type { StringDecoder } from "node:string_decoder";
import { NO_BYTES } from "../../crypto/bytes.ts";
import { type Encoding, type Input, type Output, toBuffer, toBytes, toOutput } from "../../crypto/node/arguments.ts";
import { type Done, report } from "../../crypto/node/lazy-transform.ts";
import { invalidType, nodeError } from "../../node/errors.ts";

const { LazyTransform, toSecret } = host.library("node/crypto");

type Options = TransformOptions & { authTagLength?: number };
type Arguments = [algorithm: string, key: unknown, iv: Input | null, options?: Options];

const TAG_SIZES = [4, 8, 12, 13, 14, 15, 16];

export const getCiphers = (): string[] =>
  [128, 192, 256].flatMap((bits) => ["cbc", "ctr", "ecb", "gcm"].map((mode) => `aes-${bits}-${mode}`));

function parse(algorithm: unknown): { keySize: number; mode: CipherMode } {
  if (typeof algorithm !== "string") throw invalidType("cipher", "a string", algorithm);
  const found = /^(?:id-)?aes-?(128|192|256)(?:-(cbc|ctr|ecb|gcm))?$/.exec(algorithm.toLowerCase());
  if (found) return { keySize: Number(found[1]) / 8, mode: (found[2] ?? "cbc") as CipherMode };
  const message = `Unknown cipher: ${algorithm}. The ciphers that are supported are ${getCiphers().join(", ")}`;
  throw nodeError(Error, "ERR_CRYPTO_UNKNOWN_CIPHER", message);
}

const invalidState = (operation: string): Error =>
  nodeError(Error, "ERR_CRYPTO_INVALID_STATE", `Invalid state for operation ${operation}`);

function checkTagSize(size: number, sizes: number[]): void {
  if (sizes.includes(size)) return;
  throw nodeError(TypeError, "ERR_CRYPTO_INVALID_AUTH_TAG", `Invalid authentication tag length: ${size}`);
}

class Cipher extends LazyTransform {
  readonly #state: CipherState;
  readonly #decrypts: boolean;
  readonly #isGcm: boolean;
  readonly #tagSize: number | undefined;
  #stage: "new" | "started" | "finished" = "new";
  #padded = true;
  #tag: Bytes | undefined;
  /** Holds back the bytes that are not yet a whole character, or a whole group of base64. */
  #decoder: StringDecoder | undefined;

  constructor(decrypts: boolean, ...[algorithm, key, iv, options]: Arguments) {
    super(options);
    const { keySize, mode } = parse(algorithm);
    const [secret, vector] = [toSecret(key, options?.encoding), iv === null ? NO_BYTES : toBytes(iv, "iv")];
    if (mode === "gcm" ? vector.length === 0 : vector.length !== (mode === "ecb" ? 0 : 16)) {
      throw nodeError(TypeError, "ERR_CRYPTO_INVALID_IV", "Invalid initialization vector");
    }
    if (secret.length !== keySize) throw nodeError(RangeError, "ERR_CRYPTO_INVALID_KEYLEN", "Invalid key length");
    this.#state = host.startCipher(mode, secret, vector, decrypts, 128);
    this.#decrypts = decrypts;
    this.#isGcm = mode === "gcm";
    this.#tagSize = options?.authTagLength;
    if (this.#isGcm) checkTagSize(this.#tagSize ?? 16, TAG_SIZES);
  }

  update(data: Input, inputEncoding?: Encoding, encoding?: Encoding): Output {
    if (this.#stage === "finished") throw new Error("Trying to add data in unsupported state");
    const output = host.updateCipher(this.#state, toBytes(data, "data", inputEncoding), this.#padded);
    this.#stage = "started";
    return this.#decoderFor(encoding)?.write(toBuffer(output)) ?? toOutput(output, encoding);
  }

  final(encoding?: Encoding): Output {
    if (this.#stage === "finished") throw invalidState("final");
    this.#stage = "finished";
    const output = this.#isGcm ? this.#finishGcm() : this.#finish();
    return this.#decoderFor(encoding)?.end(toBuffer(output)) ?? toOutput(output, encoding);
  }

  setAutoPadding(padded?: boolean): this {
    if (this.#stage === "finished") throw invalidState("setAutoPadding");
    this.#padded = Boolean(padded);
    return this;
  }

  setAAD(data: Input, options?: { encoding?: Encoding }): this {
    if (!this.#isGcm || this.#stage !== "new") throw invalidState("setAAD");
    host.authenticate(this.#state, toBytes(data, "aadbuf", options?.encoding));
    return this;
  }

  getAuthTag(): Buffer {
    if (this.#decrypts || !this.#tag) throw invalidState("getAuthTag");
    return Buffer.from(this.#tag);
  }

  setAuthTag(tag: Input, encoding?: Encoding): this {
    if (!this.#isGcm || !this.#decrypts || this.#tag || this.#stage === "finished") throw invalidState("setAuthTag");
    const bytes = new Uint8Array(toBytes(tag, "buffer", encoding));
    checkTagSize(bytes.length, this.#tagSize ? [this.#tagSize] : TAG_SIZES);
    this.#tag = bytes;
    return this;
  }

  _transform(chunk: Input, encoding: Encoding, done: Done): void {
    report(done, () => this.update(chunk, encoding));
  }

  _flush(done: Done): void {
    report(done, () => this.final());
  }

  #finish(): Bytes {
    try {
      return host.finishCipher(this.#state, this.#padded);
    } catch (error) {
      // The native messages are OpenSSL's reasons, of which Node makes its codes.
      const { message } = error as Error;
      throw nodeError(Error, `ERR_OSSL_${message.toUpperCase().replaceAll(" ", "_")}`, message);
    }
  }

  #finishGcm(): Bytes {
    const tag = this.#finish();
    if (!this.#decrypts) this.#tag = tag.subarray(0, this.#tagSize);
    else if (!this.#tag || !host.sameBytes(this.#tag, tag.subarray(0, this.#tag.length))) {
      throw new Error("Unsupported state or unable to authenticate data");
    }
    return NO_BYTES;
  }

  #decoderFor(encoding: Encoding): StringDecoder | undefined {
    if (!encoding || encoding === "buffer" || encoding === "hex") return undefined;
    this.#decoder ??= new (host.builtin("string_decoder") as typeof import("node:string_decoder")).StringDecoder(
      encoding,
    );
    return this.#decoder;
  }
}

export class Cipheriv extends Cipher {
  constructor(...given: Arguments) {
    super(false, ...given);
  }
}

export class Decipheriv extends Cipher {
  constructor(...given: Arguments) {
    super(true, ...given);
  }
}

export const createCipheriv = (...given: Arguments): Cipheriv => new Cipheriv(...given);
export const createDecipheriv = (...given: Arguments): Decipheriv => new Decipheriv(...given);
