import { bytesOf, isBinary } from "../../bytes.ts";
import { invalidType, outOfRange } from "../../node/errors.ts";
import { type Callback, callBack, toBuffer, toInteger } from "./arguments.ts";

/** How many values `randomInt` can choose from. */
const RANGE = 2 ** 48;

export function randomBytes(size: number, callback?: Callback): Buffer | undefined {
  const bytes = toBuffer(host.randomBytes(toInteger(typeof size === "number" ? Math.floor(size) : size, "size")));
  return callback === undefined ? bytes : callBack(callback, () => [bytes]);
}

/** `offset` and `size` count the elements of a typed array. */
export function randomFillSync<T extends Binary>(target: T, offset = 0, size?: number): T {
  if (!isBinary(target)) throw invalidType("buf", "an ArrayBuffer or a view of one", target);
  const [bytes, width] = [bytesOf(target), Object(target).BYTES_PER_ELEMENT ?? 1];
  const rest = bytes.length / width - toInteger(offset, "offset", 0, bytes.length / width);
  bytes.set(host.randomBytes(toInteger(size ?? rest, "size", 0, rest) * width), offset * width);
  return target;
}

export function randomInt(...given: unknown[]): number | undefined {
  const callback = typeof given.at(-1) === "function" ? given.pop() : undefined;
  const [min, max] = (given[1] === undefined ? [0, given[0]] : given) as number[];
  for (const [name, value] of Object.entries({ min, max })) {
    if (!Number.isSafeInteger(value)) throw invalidType(name, "a safe integer", value);
  }
  const count = max - min;
  if (count < 1 || count >= RANGE) throw outOfRange("max - min", `>= 1 && < ${RANGE}`, count);
  // A draw from the last, partial round of `count` would favour the low values.
  let draw: number;
  do draw = host.randomBytes(6).reduce((number, byte) => number * 256 + byte);
  while (draw >= RANGE - (RANGE % count));
  return callback ? callBack(callback, () => [min + (draw % count)]) : min + (draw % count);
}
