/** The global `crypto`. Random values need no other library; `subtle` is loaded when it is read. */
import { bytesOf } from "../bytes.ts";
import { asInterface } from "../crypto/web/interface.ts";

const MAX_RANDOM_BYTES = 65536;

export class Crypto {
  constructor() {
    throw new TypeError("Illegal constructor");
  }

  get subtle(): Libraries["crypto/subtle"]["subtle"] {
    return host.library("crypto/subtle").subtle;
  }

  getRandomValues<T extends ArrayBufferView>(array: T): T {
    if (!ArrayBuffer.isView(array) || !/Int|Uint/.test(Object(array)[Symbol.toStringTag])) {
      throw new DOMException("expected a typed array of integers", "TypeMismatchError");
    }
    if (array.byteLength > MAX_RANDOM_BYTES) {
      throw new DOMException(`at most ${MAX_RANDOM_BYTES} bytes can be filled at once`, "QuotaExceededError");
    }
    bytesOf(array).set(host.randomBytes(array.byteLength));
    return array;
  }

  randomUUID(): string {
    const bytes = host.randomBytes(16);
    bytes[6] = (bytes[6] & 0x0f) | 0x40;
    bytes[8] = (bytes[8] & 0x3f) | 0x80;
    const hex = bytes.toHex();
    return [hex.slice(0, 8), hex.slice(8, 12), hex.slice(12, 16), hex.slice(16, 20), hex.slice(20)].join("-");
  }
}
asInterface(Crypto);

export const crypto: Crypto = Object.create(Crypto.prototype);
