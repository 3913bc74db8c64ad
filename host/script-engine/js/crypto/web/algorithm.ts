/** Reads an `algorithm` argument: what the standard calls normalizing it. */
import { bytesOf } from "../../bytes.ts";
import { keyOf } from "./key.ts";
import { fail, HASHES, type Operation, oneOf, type Params, type Scheme } from "./scheme.ts";
import { schemes as symmetric } from "./symmetric.ts";

const ASYMMETRIC = ["RSASSA-PKCS1-v1_5", "RSA-PSS", "RSA-OAEP", "ECDSA", "ECDH", "Ed25519", "X25519"];
const NAMES = [...Object.keys(symmetric), ...ASYMMETRIC];

export const schemeOf = (name: string): Scheme =>
  symmetric[name] ?? host.library("crypto/subtle-asymmetric").schemes[name];

function nameOf(algorithm: unknown, names: string[]): string {
  const given = Object(algorithm) === algorithm ? (algorithm as Algorithm).name : String(algorithm);
  if (given === undefined) throw new TypeError("the algorithm has no name");
  const capitals = String(given).toUpperCase();
  return names.find((name) => name.toUpperCase() === capitals) ?? oneOf(String(given), names);
}

export const toHash = (algorithm: unknown): { name: string } => ({ name: nameOf(algorithm, HASHES) });

export function toCount(value: unknown, member: string): number {
  const count = Math.trunc(Number(value));
  if (count >= 0 && count < 2 ** 32) return count;
  throw new TypeError(`${member} must be a number from 0 to 2^32 - 1`);
}

/** Any other member is bytes. */
const CONVERSIONS: Record<string, (value: unknown, member: string) => unknown> = {
  hash: toHash,
  iterations: toCount,
  length: toCount,
  modulusLength: toCount,
  namedCurve: String,
  public: keyOf,
  saltLength: toCount,
  tagLength: toCount,
};

/** Checks the argument for the first of these operations that its algorithm has. */
export function normalize(algorithm: unknown, ...operations: Operation[]): [Scheme, Params] {
  const name = nameOf(algorithm, NAMES);
  const scheme = schemeOf(name);
  const members = operations.map((operation) => scheme.members[operation]).find(Boolean);
  const params: Record<string, unknown> = { name };
  for (const listed of members ?? fail("NotSupportedError", `${name} cannot be used for ${operations[0]}`)) {
    const member = listed.replace("?", "");
    const value = typeof algorithm === "string" ? undefined : Object(algorithm)[member];
    if (value !== undefined) params[member] = (CONVERSIONS[member] ?? bytesOf)(value, member);
    else if (member === listed) throw new TypeError(`the algorithm ${name} needs the member ${member}`);
  }
  return [scheme, params as unknown as Params];
}
