/** Web Crypto's RSA and curves. */
import { fromJwk, isPrivate, modulusLength, NIST_CURVES, toJwk } from "../../crypto/asymmetric.ts";
import { digest, NO_BYTES } from "../../crypto/bytes.ts";
import {
  type Description,
  fail,
  firstBits,
  hashOf,
  type Key,
  oneOf,
  type Params,
  type Scheme,
} from "../../crypto/web/scheme.ts";

type Asymmetric = Scheme<AsymmetricKey>;

const SIGNING = { public: ["verify"], private: ["sign"] };
const AGREEING = { public: [], private: ["deriveKey", "deriveBits"] };

function importKind(kind: string, format: string, data: Bytes | JsonWebKey): AsymmetricKey {
  if (format === "raw") return host.checkKey({ kind, public: [data as Bytes], secret: [] });
  const key = format === "jwk" ? fromJwk(data as JsonWebKey) : host.readKey(format as DerFormat, data as Bytes);
  return key.kind === kind ? key : fail("DataError", `the key is for ${key.kind}, not ${kind}`);
}

function exportKey({ material }: Key<AsymmetricKey>, format: string): Bytes | JsonWebKey {
  if (format === "jwk") return toJwk(material);
  if (isPrivate(material) !== (format === "pkcs8")) {
    fail("InvalidAccessError", `a ${isPrivate(material) ? "private" : "public"} key cannot be exported as ${format}`);
  }
  return format === "raw" ? material.public[0].slice() : host.writeKey(format as DerFormat, material);
}

const hashBits = ({ hash }: Description): string | undefined => hash?.name.slice(4);

function rsa(members: Scheme["members"], usages: Scheme["usages"]): Asymmetric {
  return {
    members: { generateKey: ["hash", "modulusLength", "publicExponent"], importKey: ["hash"], ...members },
    usages,
    formats: ["spki", "pkcs8", "jwk"],
    describe: ({ name, hash }, key) => ({
      name,
      modulusLength: modulusLength(key),
      publicExponent: key.public[1],
      hash,
    }),
    generate: (params) => host.generateRsaKey(params.modulusLength, params.publicExponent),
    import: (_, format, data) => importKind("RSA", format, data),
    export: exportKey,
  };
}

function rsaSigning(jwkPrefix: string, members: string[]): Asymmetric {
  return {
    ...rsa({ sign: members }, SIGNING),
    jwkAlgorithm: (algorithm) => jwkPrefix + hashBits(algorithm),
    sign({ saltLength }, key, data) {
      const hash = hashOf(key.algorithm);
      return host.rsaSign(key.material, { hash, saltLength }, digest(hash, data));
    },
    verify({ saltLength }, key, data, signature) {
      const hash = hashOf(key.algorithm);
      return host.rsaVerify(key.material, { hash, saltLength }, digest(hash, data), signature);
    },
  };
}

const oaep = ({ label = NO_BYTES }: Params, key: Key): RsaPadding => ({ hash: hashOf(key.algorithm), label });

const rsaOaep: Asymmetric = {
  ...rsa({ encrypt: ["label?"] }, { public: ["encrypt", "wrapKey"], private: ["decrypt", "unwrapKey"] }),
  jwkAlgorithm: (algorithm) => (hashBits(algorithm) === "1" ? "RSA-OAEP" : `RSA-OAEP-${hashBits(algorithm)}`),
  encrypt: (params, key, data) => host.rsaEncrypt(key.material, oaep(params, key), data),
  decrypt: (params, key, data) => host.rsaDecrypt(key.material, oaep(params, key), data),
};

/** An algorithm without `namedCurve` has its curve's name. */
const curveOf = ({ name, namedCurve }: Params): string =>
  namedCurve === undefined ? name : oneOf(namedCurve, NIST_CURVES);

function curve(keyMembers: string[], members: Scheme["members"], usages: Scheme["usages"]): Asymmetric {
  return {
    members: { generateKey: keyMembers, importKey: keyMembers, ...members },
    usages,
    formats: ["raw", "spki", "pkcs8", "jwk"],
    describe: ({ name, namedCurve }) => (namedCurve ? { name, namedCurve } : { name }),
    generate: (params) => host.generateCurveKey(curveOf(params)),
    import: (params, format, data) => importKind(curveOf(params), format, data),
    export: exportKey,
  };
}

function curveSigning(keyMembers: string[], members: string[]): Asymmetric {
  const message = (params: Params, data: Bytes): Bytes => (params.hash ? digest(hashOf(params), data) : data);
  return {
    ...curve(keyMembers, { sign: members }, SIGNING),
    sign: (params, key, data) => host.curveSign(key.material, message(params, data)),
    verify: (params, key, data, signature) => host.curveVerify(key.material, message(params, data), signature),
  };
}

function curveAgreeing(keyMembers: string[]): Asymmetric {
  return {
    ...curve(keyMembers, { deriveBits: ["public"] }, AGREEING),
    deriveBits({ name, public: other }, { material }, length) {
      if (other.type !== "public" || other.algorithm.name !== name || other.material.kind !== material.kind) {
        fail("InvalidAccessError", `the member public must be a public key for ${name} on ${material.kind}`);
      }
      const secret = host.curveAgree(material, other.material);
      if (length === null) return secret;
      if (length > secret.length * 8) fail("OperationError", `${material.kind} gives only ${secret.length * 8} bits`);
      return firstBits(secret, length);
    },
  };
}

const ecdsa: Asymmetric = {
  ...curveSigning(["namedCurve"], ["hash"]),
  import(params, format, data) {
    const { alg } = data as JsonWebKey;
    const expected = params.namedCurve.replace("P-", "ES").replace("521", "512");
    const key = importKind(curveOf(params), format, data);
    return alg === undefined || alg === expected ? key : fail("DataError", `the JWK is for ${alg}, not ${expected}`);
  },
};

export const schemes: Record<string, Asymmetric> = {
  "RSASSA-PKCS1-v1_5": rsaSigning("RS", []),
  "RSA-PSS": rsaSigning("PS", ["saltLength"]),
  "RSA-OAEP": rsaOaep,
  ECDSA: ecdsa,
  ECDH: curveAgreeing(["namedCurve"]),
  Ed25519: { ...curveSigning([], []), jwkAlgorithm: () => "Ed25519" },
  X25519: curveAgreeing([]),
};
