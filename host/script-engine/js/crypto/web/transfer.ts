/** Importing and exporting keys. */
import { bytesOf, isBinary } from "../../bytes.ts";
import { schemeOf } from "./algorithm.ts";
import { type CryptoKey, checkUsages, keyOf, newKey } from "./key.ts";
import { fail, failingAs, oneOf, type Params, type Scheme } from "./scheme.ts";

const FORMATS = ["raw", "spki", "pkcs8", "jwk"];

function checkFormat(scheme: Scheme, format: string): void {
  if (!FORMATS.includes(format)) throw new TypeError(`${format} is not a key format; use ${FORMATS.join(" or ")}`);
  oneOf(format, scheme.formats);
}

function toJwk(data: unknown): JsonWebKey {
  if (typeof data !== "object" || isBinary(data)) throw new TypeError("expected a JSON Web Key, as an object");
  return data ?? {};
}

/** A JWK may itself limit what its key is for. */
function checkJwk(jwk: JsonWebKey, scheme: Scheme, extractable: boolean, usages: string[], alg?: string): void {
  const refuse = (member: string): never => fail("DataError", `the JWK's "${member}" does not allow this use of it`);
  const operations = jwk.key_ops && [...jwk.key_ops];
  if (usages.length > 0 && jwk.use !== undefined && jwk.use !== (scheme.sign ? "sig" : "enc")) refuse("use");
  if (operations && new Set(operations).size < operations.length) refuse("key_ops");
  if (operations && usages.some((usage) => !operations.includes(usage))) refuse("key_ops");
  if (jwk.ext === false && extractable) refuse("ext");
  // EdDSA is the older name.
  const given = jwk.alg === "EdDSA" ? "Ed25519" : jwk.alg;
  if (alg && given !== undefined && given !== alg) fail("DataError", `the JWK is for ${jwk.alg}, not ${alg}`);
}

export function importKey(
  format: string,
  given: unknown,
  [scheme, params]: [Scheme, Params],
  extractable: boolean,
  usages: string[],
): CryptoKey {
  checkFormat(scheme, format);
  const jwk = format === "jwk" ? toJwk(given) : undefined;
  const data = jwk ?? bytesOf(given);
  const type = scheme.usages.secret ? "secret" : format === "pkcs8" || jwk?.d !== undefined ? "private" : "public";
  checkUsages(scheme, params.name, usages, type);
  if (extractable && !scheme.export) fail("SyntaxError", `a key for ${params.name} cannot be extractable`);
  const material = failingAs("DataError", () => scheme.import(params, format, data));
  const algorithm = scheme.describe(params, material);
  if (jwk) checkJwk(jwk, scheme, extractable, usages, scheme.jwkAlgorithm?.(algorithm));
  return newKey({ type, extractable, algorithm, usages, material });
}

export function exportKey(format: string, given: unknown): Bytes | JsonWebKey {
  const key = keyOf(given);
  const scheme = schemeOf(key.algorithm.name);
  if (!key.extractable || !scheme.export) return fail("InvalidAccessError", "this key is not extractable");
  checkFormat(scheme, format);
  const data = scheme.export(key, format);
  if (format !== "jwk") return data;
  const alg = scheme.jwkAlgorithm?.(key.algorithm);
  return { key_ops: [...key.usages], ext: true, ...data, ...(alg && { alg }) };
}
