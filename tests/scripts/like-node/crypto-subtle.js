// These keys, in PKCS #8, were made for this test.
const RSA = "MIICdwIBADANBgkqhkiG9w0BAQEFAASCAmEwggJdAgEAAoGBAL4r02ZGLtO8bBzBtf6q2xa5wJlPVEA70O6te02lSZ+9v3sKd+Bymf+a3d0r7x9i6WtRBs6rmKCMIYeHDmdjUyzZvZ/ejjBSkr9cTvEYI0o8idHZx3ztLbTqUHLC9GyCs4xnNvWrYyo+CQyWX+tLKE+myxT12WkDr74829uyATgZAgMBAAECgYEAhUMm18OUqvGd/STNiRFnh+xRB93sVzrTdX4CKu4JwrPwC6PRT2pfehunH4bbAW6JzZcxIwBiaxbnpBZDRLX4oP2qfCR88q5ZRHCvLBb0TqBhsix9lHEnw1AQWPqp6r/1AzrR5JlyLPxggVRsGTjIcVWn2gSJrjiuGKuNyBDWWHUCQQDywZJa+rJyFpiMmNrG/y7Bpp/QojlTmqb1Y9p8Ro6BrW/sP8Hzqkylm3pGRtXVL7pbR8VhEoiZrbtdTmMhMszDAkEAyIvU+VPIMozZC2RXW3T1nCRZtP9JZKDncHJ3lS1X/Lukn17o3pwYHfJWHzbp9xXAvChP6GpZnT1R5BfZgrIJ8wJAUdp3UPoLRXDdCztXOZY928olRSIOFmSlO0TqHNFlp9AlVxHAgjrAEW81cZDc9T9cpP60TSEEslzkOnf98OnCJQJAIvFSU3sIp94otzZtji7r2J/wzXupsxHiIZKgSWrUKOIdBfPIiXkTLqyZ2uh7jaTJpz8y5SEaqi4UBbUuHfqdhwJBANN7hTcJ13VFEcV4CnR5mKcoTiYgCBzBAOEOCGV3Pj4juTckq77zbZ6cRauXCQlXv2lM8P6VqFpz3kCku6YHKqs=";
const EC = "MIGHAgEAMBMGByqGSM49AgEGCCqGSM49AwEHBG0wawIBAQQg1o16AzrVsVwMVzRhIzArRqrZZKwOlYCNC/Wiy0KeTlWhRANCAAQp0tIDGPKuBdvjq9KwblQd31ih925sLNc6zuEJWbfVKvmY8HiXOOOlMmYTqfHiq4stQmCKfbWB+NOa5OymsnLZ";
const ED = "MC4CAQAwBQYDK2VwBCIEIBQTKYmO9kiyemPIpaCITof8dEIx6UtOxKosYt/Vm6e+";
const X = "MC4CAQAwBQYDK2VuBCIEILBgEMKzFFk9Rp77309JXQx5N0pPsjZE+D0ms1g163JY";

const { subtle } = crypto;
const TEA = new TextEncoder().encode("tea");
const counting = (size) => Uint8Array.from({ length: size }, (_, at) => at);
const text = (buffer) => btoa(String.fromCharCode(...new Uint8Array(buffer)));
const secretKey = (algorithm, usages) => subtle.importKey("raw", counting(32), algorithm, false, usages);

async function pair(pkcs8, algorithm, privateUsages, publicUsages) {
  const der = Uint8Array.from(atob(pkcs8), (letter) => letter.charCodeAt(0));
  const privateKey = await subtle.importKey("pkcs8", der, algorithm, true, privateUsages);
  const { d, key_ops, ...jwk } = await subtle.exportKey("jwk", privateKey);
  return { privateKey, publicKey: await subtle.importKey("jwk", jwk, algorithm, true, publicUsages) };
}

async function signed(pkcs8, algorithm) {
  const { privateKey, publicKey } = await pair(pkcs8, algorithm, ["sign"], ["verify"]);
  const signature = await subtle.sign(algorithm, privateKey, TEA);
  return {
    algorithm: { ...publicKey.algorithm, publicExponent: publicKey.algorithm.publicExponent?.join() },
    spki: text(await subtle.exportKey("spki", publicKey)),
    samePkcs8: text(await subtle.exportKey("pkcs8", privateKey)) === pkcs8,
    signature: algorithm.name === "ECDSA" ? signature.byteLength : text(signature),
    verdicts: await Promise.all([TEA, counting(3)].map((data) => subtle.verify(algorithm, publicKey, signature, data))),
  };
}

async function sealed(algorithm) {
  const key = await secretKey(algorithm, ["encrypt", "decrypt"]);
  const data = await subtle.encrypt(algorithm, key, counting(40));
  return [text(data), text(await subtle.decrypt(algorithm, key, data))];
}

async function agreed(pkcs8, algorithm) {
  const { privateKey, publicKey } = await pair(pkcs8, algorithm, ["deriveBits"], []);
  const bits = await subtle.deriveBits({ ...algorithm, public: publicKey }, privateKey, 128);
  return [text(await subtle.exportKey("raw", publicKey)), text(bits)];
}

async function derived(algorithm) {
  const base = await secretKey(algorithm.name, ["deriveKey"]);
  return subtle.exportKey("jwk", await subtle.deriveKey(algorithm, base, { name: "HMAC", hash: "SHA-384" }, true, ["sign"]));
}

export default async function () {
  const gcm = { name: "AES-GCM", iv: counting(12) };
  const aes = await subtle.importKey("raw", counting(16), gcm, true, ["decrypt"]);
  const wrapper = await secretKey("AES-KW", ["wrapKey", "unwrapKey"]);
  const wrapped = await subtle.wrapKey("raw", aes, wrapper, "AES-KW");
  const oaep = { name: "RSA-OAEP", hash: "SHA-256", label: TEA };
  const rsa = await pair(RSA, oaep, ["decrypt"], ["encrypt"]);
  const made = await subtle.generateKey({ name: "ECDSA", namedCurve: "P-384" }, false, ["sign", "verify"]);
  const failures = [
    subtle.digest("MD5", TEA),
    subtle.digest("SHA-1", "tea"),
    subtle.encrypt(gcm, aes, TEA),
    subtle.decrypt(gcm, aes, counting(20)),
    subtle.importKey("raw", TEA, "AES-CBC", true, ["encrypt"]),
    subtle.importKey("spki", TEA, oaep, true, ["encrypt"]),
    subtle.generateKey("Ed25519", true, ["encrypt"]),
    pair(EC, { name: "ECDH", namedCurve: "P-384" }, ["deriveBits"], []),
  ].map((promise) => promise.catch((error) => error.name));
  return {
    classes: [crypto instanceof Crypto, subtle instanceof SubtleCrypto, aes instanceof CryptoKey, String(aes)],
    pkcs1: await signed(RSA, { name: "RSASSA-PKCS1-v1_5", hash: "SHA-256" }),
    pss: await signed(RSA, { name: "RSA-PSS", hash: "SHA-512", saltLength: 0 }),
    ecdsa: await signed(EC, { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" }),
    ed25519: await signed(ED, { name: "Ed25519" }),
    ed25519Names: await Promise.all(
      ["Ed25519", "EdDSA", "ES256"].map((alg) =>
        subtle
          .importKey("jwk", { kty: "OKP", crv: "Ed25519", x: "11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo", alg }, "Ed25519", true, [])
          .then((key) => subtle.exportKey("jwk", key))
          .then((jwk) => jwk.alg, (error) => error.name),
      ),
    ),
    oaep: text(await subtle.decrypt(oaep, rsa.privateKey, await subtle.encrypt(oaep, rsa.publicKey, TEA))),
    gcm: await sealed({ ...gcm, additionalData: TEA, tagLength: 96 }),
    cbc: await sealed({ name: "AES-CBC", iv: counting(16) }),
    ctrThatWraps: await sealed({ name: "AES-CTR", counter: counting(16), length: 4 }),
    wrapped: [text(wrapped), await subtle.exportKey("jwk", await subtle.unwrapKey("raw", wrapped, wrapper, "AES-KW", gcm, true, ["encrypt"]))],
    ecdh: await agreed(EC, { name: "ECDH", namedCurve: "P-256" }),
    x25519: await agreed(X, { name: "X25519" }),
    hkdf: await derived({ name: "HKDF", hash: "SHA-256", salt: TEA, info: TEA }),
    pbkdf2: await derived({ name: "PBKDF2", hash: "SHA-512", salt: TEA, iterations: 10 }),
    generated: [made.publicKey, made.privateKey].map(({ type, extractable, algorithm, usages }) => [type, extractable, algorithm, usages]),
    failures: await Promise.all(failures),
  };
}
