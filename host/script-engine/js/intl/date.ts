/** Makes `Date` read and write text as V8's does. */
import { define } from "../core/define.ts";

const Native = Date;
const { getTime, toString: nativeString, toTimeString: nativeTime } = Native.prototype;

/** What the standard makes of an object that a date is made from. */
function primitiveOf(object: { [Symbol.toPrimitive]?: (hint: string) => unknown }): unknown {
  try {
    return getTime.call(object);
  } catch {
    const own = object[Symbol.toPrimitive];
    return own ? own.call(object, "default") : Native.prototype[Symbol.toPrimitive].call(object, "number");
  }
}

// QuickJS's constructor does not go through `Date.parse`.
const Wrapper = function (...args: unknown[]): unknown {
  if (!new.target) return new Native().toString();
  if (args.length === 1) {
    const value = typeof args[0] === "object" && args[0] !== null ? primitiveOf(args[0]) : args[0];
    args[0] = typeof value === "string" ? host.parseDate(value) : value;
  }
  return Reflect.construct(Native, args, new.target);
};
Object.defineProperties(Wrapper, {
  length: { value: Native.length },
  name: { value: Native.name },
  prototype: { value: Native.prototype, writable: false },
});
define(Wrapper, { now: Native.now, parse: (text: unknown): number => host.parseDate(`${text}`), UTC: Native.UTC });
define(globalThis, { Date: Wrapper });

const named = (text: string): string => (text === "Invalid Date" ? text : `${text} (Coordinated Universal Time)`);

define(Native.prototype, {
  constructor: Wrapper,
  toString(this: Date): string {
    return named(nativeString.call(this));
  },
  toTimeString(this: Date): string {
    return named(nativeTime.call(this));
  },
});
