import crypto, { constants, createPrivateKey, createPublicKey } from "node:crypto";
import { promisify } from "node:util";

// These keys were made for this test.
const RSA = `-----BEGIN RSA PRIVATE KEY-----
MIICXQIBAAKBgQC+K9NmRi7TvGwcwbX+qtsWucCZT1RAO9DurXtNpUmfvb97Cnfg
cpn/mt3dK+8fYulrUQbOq5igjCGHhw5nY1Ms2b2f3o4wUpK/XE7xGCNKPInR2cd8
7S206lBywvRsgrOMZzb1q2MqPgkMll/rSyhPpssU9dlpA6++PNvbsgE4GQIDAQAB
AoGBAIVDJtfDlKrxnf0kzYkRZ4fsUQfd7Fc603V+AiruCcKz8Auj0U9qX3obpx+G
2wFuic2XMSMAYmsW56QWQ0S1+KD9qnwkfPKuWURwrywW9E6gYbIsfZRxJ8NQEFj6
qeq/9QM60eSZciz8YIFUbBk4yHFVp9oEia44rhirjcgQ1lh1AkEA8sGSWvqychaY
jJjaxv8uwaaf0KI5U5qm9WPafEaOga1v7D/B86pMpZt6RkbV1S+6W0fFYRKIma27
XU5jITLMwwJBAMiL1PlTyDKM2QtkV1t09ZwkWbT/SWSg53Byd5UtV/y7pJ9e6N6c
GB3yVh826fcVwLwoT+hqWZ09UeQX2YKyCfMCQFHad1D6C0Vw3Qs7VzmWPdvKJUUi
DhZkpTtE6hzRZafQJVcRwII6wBFvNXGQ3PU/XKT+tE0hBLJc5Dp3/fDpwiUCQCLx
UlN7CKfeKLc2bY4u69if8M17qbMR4iGSoElq1CjiHQXzyIl5Ey6smdroe42kyac/
MuUhGqouFAW1Lh36nYcCQQDTe4U3Cdd1RRHFeAp0eZinKE4mIAgcwQDhDghldz4+
I7k3JKu+822enEWrlwkJV79pTPD+lahac95ApLumByqr
-----END RSA PRIVATE KEY-----
`;
const EC = `-----BEGIN EC PRIVATE KEY-----
MHcCAQEEINaNegM61bFcDFc0YSMwK0aq2WSsDpWAjQv1ostCnk5VoAoGCCqGSM49
AwEHoUQDQgAEKdLSAxjyrgXb46vSsG5UHd9YofdubCzXOs7hCVm31Sr5mPB4lzjj
pTJmE6nx4quLLUJgin21gfjTmuTsprJy2Q==
-----END EC PRIVATE KEY-----
`;
const ED = `-----BEGIN PRIVATE KEY-----
MC4CAQAwBQYDK2VwBCIEIBQTKYmO9kiyemPIpaCITof8dEIx6UtOxKosYt/Vm6e+
-----END PRIVATE KEY-----
`;
const X = `-----BEGIN PRIVATE KEY-----
MC4CAQAwBQYDK2VuBCIEILBgEMKzFFk9Rp77309JXQx5N0pPsjZE+D0ms1g163JY
-----END PRIVATE KEY-----
`;
const LOCKED = `-----BEGIN ENCRYPTED PRIVATE KEY-----
MIHsMFcGCSqGSIb3DQEFDTBKMCkGCSqGSIb3DQEFDDAcBAjegG6hnYUFyAICCAAw
DAYIKoZIhvcNAgkFADAdBglghkgBZQMEASoEEFdehfb22xg64iv+vieiDWgEgZAz
DqcNTfrF4F7B9eGxTjwRZ6fxq/JP9GSCO13VPw2vXewijp5Mva9j6F9aXbGEe+Ok
OefmcvPS+PI9hXLWwW85ewl8GDsILWerbmGNAssAkqy/iq1NR32igNcmDa9JtVt2
PPRJHxeYUiaSwwRrQsHBNdl1TB92uwvdWc/W6Ansq1LbD/DXmafC4gGgmnyliN0=
-----END ENCRYPTED PRIVATE KEY-----
`;
const CERTIFICATE = `-----BEGIN CERTIFICATE-----
MIIBeTCCAR+gAwIBAgIUUf4KomHZekDvy0CpmHwlQ3kju4swCgYIKoZIzj0EAwIw
EjEQMA4GA1UEAwwHZXhhbXBsZTAeFw0yNzAxMDIxOTEyMjBaFw0yNzAxMDMxOTEy
MjBaMBIxEDAOBgNVBAMMB2V4YW1wbGUwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNC
AAQp0tIDGPKuBdvjq9KwblQd31ih925sLNc6zuEJWbfVKvmY8HiXOOOlMmYTqfHi
q4stQmCKfbWB+NOa5OymsnLZo1MwUTAdBgNVHQ4EFgQUN0kfwjT+wDLGXJkx1kXi
JmoQQfAwHwYDVR0jBBgwFoAUN0kfwjT+wDLGXJkx1kXiJmoQQfAwDwYDVR0TAQH/
BAUwAwEB/zAKBggqhkjOPQQDAgNIADBFAiBRYnmHpsTy/t/A1a4ASmLK+pOewqVv
ZF7l6BZLN8tcHQIhAIzrZuH0PCudq9OxVp0lb9CLgIWSyG2IKrSJu/KebeZL
-----END CERTIFICATE-----
`;
/** What Node made of "tea" with those keys. */
const FROM_NODE = {
  pss: "NTKs3uwZoocFR4JbYYQSNlfdSSw+HXhgaQmZKTa89EzXPmqwREFytMTHyH7S7Qsnm1Z0G3f096id7E1Ituh8UZNqKwUGLqQ+WGh3AuWaDEvncAgIBsQazqM9C8Ii4/YVCadbbMo+L0eA1l6GvUmw+0bpL0aTPBWb+403GG+BR2s=",
  ecdsa: "MEUCIBf5Ni2EvIRG7Sr77U27Cj4QE0li0z3i/RzuKB+Z/OoZAiEAovav5eNxtKt9kqdSD3uFRphET7z1S1hVFzUf1sV0Rzw=",
  oaep: "HR8tnkepluLpLBaUUsjuDZfnNflR7G6zxMuli4vqnGa8ueha1iyUzIs+0JAW3RkBUhKGE7nuTmyd27mNeTyoFBElw6nMjrCJKn52dg0PAQXkF9/hoLxhFZEkXVhnXgkpMS9maxnkEtehBL5q4IhAodtmt8CMZvq2N7p7RsJRaaY=",
};

/** The name and code of what `work` throws. */
function failure(work) {
  try {
    work();
  } catch (error) {
    return [error.name, error.code ?? error.message];
  }
}

const TEA = Buffer.from("tea");
const fromNode = (name) => Buffer.from(FROM_NODE[name], "base64");
const short = (data) => crypto.hash("md5", data);

/** Writes a key in each format, and reads it back. */
function exported(key, types) {
  const create = key.type === "private" ? createPrivateKey : createPublicKey;
  const forms = [{ format: "jwk" }, ...types.flatMap((type) => ["pem", "der"].map((format) => ({ format, type })))];
  return forms.map((form) => {
    const data = key.export(form);
    return [short(form.format === "jwk" ? JSON.stringify(data) : data), create({ ...form, key: data }).equals(key)];
  });
}

function described(pem, privateTypes, publicTypes) {
  const key = createPrivateKey(pem);
  const details = Object.entries(key.asymmetricKeyDetails).map(String);
  return [key.asymmetricKeyType, details, exported(key, privateTypes), exported(createPublicKey(key), publicTypes)];
}

/** The verdicts on a fresh signature: for its data, for other data, and when it is cut short. */
function verdicts(hash, options) {
  const signature = crypto.sign(hash, TEA, options);
  const cases = [[TEA, signature], [Buffer.from("tee"), signature], [TEA, signature.subarray(1)]];
  return cases.map(([data, given]) => crypto.verify(hash, data, options, given));
}

export default async function () {
  const pss = { key: RSA, padding: constants.RSA_PKCS1_PSS_PADDING };
  const oaep = { key: RSA, oaepHash: "sha256", oaepLabel: TEA };
  const signer = crypto.createSign("RSA-SHA512");
  signer.write("te");
  signer.end("a");
  const pairs = await Promise.all(
    [["rsa", { modulusLength: 512 }], ["ec", { namedCurve: "secp384r1" }], ["ec", { namedCurve: "P-521" }]].map((given) =>
      promisify(crypto.generateKeyPair)(...given),
    ),
  );
  const ecdh = crypto.createECDH("prime256v1");
  ecdh.setPrivateKey(createPrivateKey(EC).export({ format: "jwk" }).d, "base64url");
  const relocked = createPrivateKey(ED).export({ format: "pem", type: "pkcs8", cipher: "aes-128-cbc", passphrase: "tea" });
  const webKey = await crypto.subtle.importKey("jwk", createPublicKey(ED).export({ format: "jwk" }), "Ed25519", true, []);
  return {
    rsa: described(RSA, ["pkcs1", "pkcs8"], ["pkcs1", "spki"]),
    ec: described(EC, ["sec1", "pkcs8"], ["spki"]),
    ed25519: described(ED, ["pkcs8"], ["spki"]),
    x25519: described(X, ["pkcs8"], ["spki"]),
    certificate: createPublicKey(CERTIFICATE).equals(createPublicKey(EC)),
    passphrase: [LOCKED, relocked].map((key) => createPrivateKey({ key, passphrase: "tea" }).export({ format: "jwk" }).d),
    fromWeb: crypto.KeyObject.from(webKey).equals(createPublicKey(ED)),
    signatures: [
      ...["md5", "sha1", "sha256", "sha3-256", null].map((hash) => crypto.sign(hash, TEA, RSA)),
      crypto.sign("sha384", TEA, { ...pss, saltLength: 0 }),
      await promisify(crypto.sign)(null, TEA, ED),
      signer.sign(RSA, "base64"),
      crypto.privateEncrypt(RSA, TEA),
    ].map(short),
    fromNode: [
      crypto.verify("sha256", TEA, pss, fromNode("pss")),
      crypto.verify("sha256", TEA, { ...pss, saltLength: constants.RSA_PSS_SALTLEN_DIGEST }, fromNode("pss")),
      crypto.createVerify("sha256").update("tea").verify(CERTIFICATE, FROM_NODE.ecdsa, "base64"),
      crypto.privateDecrypt(RSA, fromNode("oaep")).toString(),
    ],
    verdicts: [
      ...[RSA, pss, EC, { key: EC, dsaEncoding: "ieee-p1363" }].map((options) => verdicts("sha256", options)),
      verdicts(null, ED),
      ...pairs.map(({ privateKey }) => verdicts("sha1", privateKey)),
    ],
    encrypted: [crypto.privateDecrypt(oaep, crypto.publicEncrypt(oaep, TEA)), crypto.publicDecrypt(RSA, crypto.privateEncrypt(RSA, TEA))].map(String),
    ecdh: [ecdh.getPublicKey("hex", "compressed"), ecdh.computeSecret(ecdh.getPublicKey(null, "compressed"), null, "hex")],
    diffieHellman: [EC, X].map((pem) => short(crypto.diffieHellman({ privateKey: createPrivateKey(pem), publicKey: createPublicKey(pem) }))),
    failures: [
      () => createPrivateKey("a secret"),
      () => createPrivateKey(CERTIFICATE),
      () => crypto.sign("sha256", TEA, createPublicKey(RSA)),
      () => crypto.sign(null, TEA, X),
      () => crypto.createHmac("sha256", createPublicKey(RSA)),
      () => createPublicKey(EC).export({ format: "pem", type: "pkcs1" }),
      () => createPublicKey({ format: "jwk", key: { ...createPublicKey(EC).export({ format: "jwk" }), y: "A".repeat(43) } }),
      () => crypto.publicEncrypt(RSA, Buffer.alloc(100)),
      () => crypto.privateDecrypt(oaep, fromNode("oaep")),
      () => ecdh.computeSecret(TEA),
    ].map(failure),
  };
}
