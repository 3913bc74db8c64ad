import type { TransformOptions } from "node:stream";
import { nodeError } from "../../node/errors.ts";
import { NO_BYTES } from "../bytes.ts";
import { type Encoding, type Input, type Output, toBuffer, toBytes, toHash, toOutput } from "./arguments.ts";
import { toSecret } from "./key-object.ts";
import { type Done, LazyTransform, report } from "./lazy-transform.ts";

type Options = TransformOptions & { encoding?: BufferEncoding; outputLength?: number };

/** A hash or an HMAC that is under way. */
class Digest extends LazyTransform {
  readonly #state: HashState;
  #finished = false;

  constructor(state: HashState, options?: Options) {
    super(options);
    this.#state = state;
  }

  static stateOf(digest: Digest): HashState {
    if (digest.#finished) throw nodeError(Error, "ERR_CRYPTO_HASH_FINALIZED", "Digest already called");
    return digest.#state;
  }

  update(data: Input, encoding?: Encoding): this {
    host.updateHash(Digest.stateOf(this), toBytes(data, "data", encoding));
    return this;
  }

  digest(encoding?: Encoding): Output {
    // Node's HMAC gives nothing the second time, where its hash throws.
    const digest = this.#finished && this instanceof Hmac ? NO_BYTES : host.finishHash(Digest.stateOf(this));
    this.#finished = true;
    return toOutput(digest, encoding);
  }

  _transform(chunk: Input, encoding: Encoding, done: Done): void {
    report(done, () => void this.update(chunk, encoding));
  }

  _flush(done: Done): void {
    done(null, toBuffer(host.finishHash(this.#state)));
  }
}

export class Hash extends Digest {
  constructor(algorithm: string | Hash, options?: Options) {
    const isCopy = algorithm instanceof Hash;
    const state = isCopy ? host.copyHash(Digest.stateOf(algorithm)) : host.startHash(toHash(algorithm), undefined);
    if (options?.outputLength !== undefined && options.outputLength !== host.finishHash(state).length) {
      throw nodeError(Error, "ERR_OSSL_EVP_NOT_XOF_OR_INVALID_LENGTH", "outputLength is not this hash's length");
    }
    super(state, options);
  }

  copy(options?: Options): Hash {
    return new Hash(this, options);
  }
}

export class Hmac extends Digest {
  constructor(algorithm: string, key: unknown, options?: Options) {
    super(host.startHash(toHash(algorithm), toSecret(key, options?.encoding)), options);
  }
}
