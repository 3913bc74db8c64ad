/** What both APIs do with bytes. */

export const NO_BYTES = new Uint8Array();

/** The hash of `data` or, with a key, its HMAC. */
export function digest(hash: string, data: Bytes, key?: Bytes): Bytes {
  const state = host.startHash(hash, key);
  host.updateHash(state, data);
  return host.finishHash(state);
}

export const toBase64url = (bytes: Bytes): string => bytes.toBase64({ alphabet: "base64url", omitPadding: true });

/** The bytes in a member of a JSON Web Key. Like Node, it takes either alphabet. */
export function jwkMember(jwk: JsonWebKey, name: string): Bytes {
  const text = jwk[name as keyof JsonWebKey];
  if (typeof text !== "string") throw new TypeError(`the JWK has no "${name}"`);
  return Uint8Array.fromBase64(text.replaceAll("-", "+").replaceAll("_", "/"));
}
