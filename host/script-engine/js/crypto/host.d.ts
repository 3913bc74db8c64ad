/** What src/crypto offers. */
interface Host {
  digest(bits: number, data: Bytes, hmacKey?: Bytes): Bytes;
}

interface Libraries {
  crypto: typeof import("../libraries/crypto.ts");
}
