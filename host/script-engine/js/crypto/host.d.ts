/** What src/crypto offers. A hash has the name that `hashes` gives it. A failure is a plain `Error`. */
interface Host {
  /** Takes the same time wherever they differ. */
  sameBytes(a: Bytes, b: Bytes): boolean;

  hashes(): string[];
  startHash(hash: string, hmacKey: Bytes | undefined): HashState;
  updateHash(state: HashState, data: Bytes): void;
  copyHash(state: HashState): HashState;
  /** Leaves the state as it is. */
  finishHash(state: HashState): Bytes;

  pbkdf2(hash: string, password: Bytes, salt: Bytes, iterations: number, size: number): Bytes;
  hkdf(hash: string, secret: Bytes, salt: Bytes, info: Bytes, size: number): Bytes;
  scrypt(password: Bytes, salt: Bytes, logN: number, r: number, p: number, size: number): Bytes;

  /** Only CTR heeds `counterBits`, which is 1 to 128, and only CBC and ECB heed `padded`. */
  startCipher(mode: CipherMode, key: Bytes, iv: Bytes, decrypts: boolean, counterBits: number): CipherState;
  /** Adds to GCM's associated data, before any update. */
  authenticate(state: CipherState, data: Bytes): void;
  updateCipher(state: CipherState, data: Bytes, padded: boolean): Bytes;
  /** Gives the last of the output or, for GCM, the whole tag, which the caller must compare. */
  finishCipher(state: CipherState, padded: boolean): Bytes;
  wrapKey(key: Bytes, data: Bytes, unwraps: boolean): Bytes;

  /** Checks that the parts fit, and adds those that follow: a curve's point, and RSA's after `q`. */
  checkKey(key: AsymmetricKey): AsymmetricKey;
  readKey(format: DerFormat | "certificate", der: Bytes): AsymmetricKey;
  /** The format must suit the key. */
  writeKey(format: DerFormat, key: AsymmetricKey): Bytes;
  /** These two take and give PKCS #8. `keySize` is that of AES, in bytes. */
  encryptKey(der: Bytes, passphrase: Bytes, keySize: number): Bytes;
  decryptKey(der: Bytes, passphrase: Bytes): Bytes;

  generateCurveKey(curve: string): AsymmetricKey;
  /** For ECDSA, the message is a digest. */
  curveSign(key: AsymmetricKey, message: Bytes): Bytes;
  curveVerify(key: AsymmetricKey, message: Bytes, signature: Bytes): boolean;
  curveAgree(key: AsymmetricKey, other: AsymmetricKey): Bytes;
  signatureToDer(signature: Bytes): Bytes;
  signatureFromDer(key: AsymmetricKey, der: Bytes): Bytes | undefined;

  generateRsaKey(bits: number, exponent: Bytes): AsymmetricKey;
  rsaSign(key: AsymmetricKey, padding: RsaPadding, digest: Bytes): Bytes;
  rsaVerify(key: AsymmetricKey, padding: RsaPadding, digest: Bytes, signature: Bytes): boolean;
  /** The data that was signed without a hash. */
  rsaRecover(key: AsymmetricKey, signature: Bytes): Bytes;
  rsaEncrypt(key: AsymmetricKey, padding: RsaPadding, data: Bytes): Bytes;
  rsaDecrypt(key: AsymmetricKey, padding: RsaPadding, data: Bytes): Bytes;
}

type HashState = { readonly native: "hash" };
type CipherState = { readonly native: "cipher" };
type CipherMode = "cbc" | "ctr" | "ecb" | "gcm";
type DerFormat = "pkcs1" | "pkcs8" | "sec1" | "spki";

interface AsymmetricKey {
  /** `RSA`, `P-256`, `P-384`, `P-521`, `Ed25519` or `X25519`. */
  kind: string;
  /** For RSA `n` and `e`; for a curve the point, uncompressed. */
  public: Bytes[];
  /** For RSA `d`, `p`, `q`, `dp`, `dq` and `qi`; for a curve the secret; for a public key nothing. */
  secret: Bytes[];
}

/** PSS if it has a salt length, OAEP if it has a label, and otherwise that of PKCS #1 v1.5. */
interface RsaPadding {
  hash?: string;
  /** When it is negative, a signature may have any. */
  saltLength?: number;
  label?: Bytes;
}

interface Libraries {
  crypto: typeof import("../libraries/crypto.ts");
  "crypto/subtle": typeof import("../libraries/crypto/subtle.ts");
  "crypto/subtle-asymmetric": typeof import("../libraries/crypto/subtle-asymmetric.ts");
  "crypto/node-asymmetric": typeof import("../libraries/crypto/node-asymmetric.ts");
  "crypto/node-ciphers": typeof import("../libraries/crypto/node-ciphers.ts");
  "node/crypto": typeof import("../libraries/node/crypto.ts");
}
