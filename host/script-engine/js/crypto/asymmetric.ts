/** What both APIs do with asymmetric keys. */
import { concat } from "../bytes.ts";
import { jwkMember, toBase64url } from "./bytes.ts";

export const NIST_CURVES = ["P-256", "P-384", "P-521"];
const OKP_CURVES = ["Ed25519", "X25519"];
const RSA_MEMBERS = ["n", "e", "d", "p", "q", "dp", "dq", "qi"];
/** The first byte of a point that has both coordinates. */
const UNCOMPRESSED = 4;

export const isPrivate = (key: AsymmetricKey): boolean => key.secret.length > 0;

export const publicHalf = (key: AsymmetricKey): AsymmetricKey => ({ ...key, secret: [] });

export const modulusLength = ({ public: [n] }: AsymmetricKey): number => n.length * 8 - (Math.clz32(n[0]) - 24);

export function toJwk(key: AsymmetricKey): JsonWebKey {
  if (key.kind === "RSA") {
    const members = [...key.public, ...key.secret].map((part, at) => [RSA_MEMBERS[at], toBase64url(part)]);
    return { kty: "RSA", ...Object.fromEntries(members) };
  }
  const [point] = key.public;
  const d = isPrivate(key) && { d: toBase64url(key.secret[0]) };
  if (OKP_CURVES.includes(key.kind)) return { crv: key.kind, ...d, x: toBase64url(point), kty: "OKP" };
  const middle = (point.length + 1) / 2;
  const [x, y] = [point.subarray(1, middle), point.subarray(middle)].map(toBase64url);
  return { kty: "EC", x, y, crv: key.kind, ...d };
}

export function fromJwk(jwk: JsonWebKey): AsymmetricKey {
  const members = (...names: string[]): Bytes[] => names.map((name) => jwkMember(jwk, name));
  const secret = (...names: string[]): Bytes[] => (jwk.d === undefined ? [] : members(...names));
  if (jwk.kty === "RSA")
    return host.checkKey({ kind: "RSA", public: members("n", "e"), secret: secret("d", "p", "q") });
  if (jwk.kty !== "EC" && jwk.kty !== "OKP") throw new TypeError(`the JWK's "kty" is ${jwk.kty}, not RSA, EC or OKP`);
  const [kind, curves] = [String(jwk.crv), jwk.kty === "EC" ? NIST_CURVES : OKP_CURVES];
  if (!curves.includes(kind)) throw new TypeError(`the curve ${kind} is not supported; use ${curves.join(" or ")}`);
  const point = jwk.kty === "EC" ? concat([[UNCOMPRESSED], ...members("x", "y")]) : jwkMember(jwk, "x");
  return host.checkKey({ kind, public: [point], secret: secret("d") });
}
