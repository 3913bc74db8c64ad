/** The methods of `Buffer` that read and write numbers, such as `readUInt32LE`. */
import { checkInteger, nodeError, outOfRange } from "./errors.ts";

function checkOffset(bytes: Uint8Array, offset: number, size: number): void {
  if (typeof offset === "number" && bytes[offset] !== undefined && bytes[offset + size - 1] !== undefined) return;
  if (bytes.length < size && Number.isInteger(offset)) {
    throw nodeError(RangeError, "ERR_BUFFER_OUT_OF_BOUNDS", "Attempt to access memory outside buffer bounds");
  }
  checkInteger("offset", offset, 0, bytes.length - size);
}

function readInteger(bytes: Uint8Array, offset: number, size: number, signed: boolean, little: boolean): number {
  checkOffset(bytes, offset, size);
  const step = little ? -1 : 1;
  let at = little ? offset + size - 1 : offset;
  let value = signed ? (bytes[at] << 24) >> 24 : bytes[at];
  for (let left = size - 1; left > 0; left--) {
    at += step;
    value = value * 256 + bytes[at];
  }
  return value;
}

const LIMITS = [0, 1, 2, 3, 4, 5, 6].map((size) => 256 ** size);

function writeInteger(
  bytes: Uint8Array,
  value: number,
  offset: number,
  size: number,
  signed: boolean,
  little: boolean,
): number {
  const least = signed ? -LIMITS[size] / 2 : 0;
  const most = least + LIMITS[size] - 1;
  if (value < least || value > most) throw outOfRange("value", `>= ${least} and <= ${most}`, value);
  checkOffset(bytes, offset, size);
  let rest = Math.trunc(value);
  for (let index = 0; index < size; index++) {
    const byte = rest & 0xff;
    bytes[little ? offset + index : offset + size - 1 - index] = byte;
    rest = (rest - byte) / 256;
  }
  return offset + size;
}

export const numberMethods: Record<string, (this: Uint8Array, ...args: never[]) => unknown> = {};

function addIntegers(name: string, fixedSize: number | undefined, signed: boolean, little: boolean): void {
  const sizeOf = (size: unknown): number => checkInteger("byteLength", size, 1, 6);
  numberMethods[`read${name}`] = function (offset = 0, size?: number) {
    return readInteger(this, offset, fixedSize ?? sizeOf(size), signed, little);
  };
  numberMethods[`write${name}`] = function (value: number, offset = 0, size?: number) {
    return writeInteger(this, +value, offset, fixedSize ?? sizeOf(size), signed, little);
  };
}

const viewOf = (bytes: Uint8Array): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

function addViewed(name: string, type: "Float32" | "Float64" | "BigInt64" | "BigUint64", little: boolean): void {
  const size = type === "Float32" ? 4 : 8;
  const [get, set] = [DataView.prototype[`get${type}`], DataView.prototype[`set${type}`]] as Callable[];
  const wrap = { BigInt64: BigInt.asIntN, BigUint64: BigInt.asUintN }[type as string];
  numberMethods[`read${name}`] = function (offset = 0) {
    checkOffset(this, offset, size);
    return get.call(viewOf(this), offset, little);
  };
  numberMethods[`write${name}`] = function (value: bigint, offset = 0) {
    if (wrap && wrap(64, value) !== value) throw outOfRange("value", `a ${type}`, `${value}n`);
    checkOffset(this, offset, size);
    set.call(viewOf(this), offset, value, little);
    return offset + size;
  };
}

for (const kind of ["Int", "UInt", "Uint"]) {
  const signed = kind === "Int";
  addIntegers(`${kind}8`, 1, signed, true);
  for (const order of ["LE", "BE"]) {
    addIntegers(`${kind}${order}`, undefined, signed, order === "LE");
    addIntegers(`${kind}16${order}`, 2, signed, order === "LE");
    addIntegers(`${kind}32${order}`, 4, signed, order === "LE");
    addViewed(`Big${kind}64${order}`, signed ? "BigInt64" : "BigUint64", order === "LE");
  }
}
for (const order of ["LE", "BE"]) {
  addViewed(`Float${order}`, "Float32", order === "LE");
  addViewed(`Double${order}`, "Float64", order === "LE");
}
