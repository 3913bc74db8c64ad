/** `DOMException`. QuickJS's own is no true `Error`, so its stack, and what `console` prints of it, lack the message. */
import { checkCount, defineInterface } from "./idl.ts";

const native = { DOMException: globalThis.DOMException, atob: globalThis.atob, btoa: globalThis.btoa };

export class DOMException extends Error {
  #message: string;
  #name: string;

  /** As in Node, the name may come with a `cause`. */
  constructor(message: unknown = "", name: unknown = "Error") {
    const options = typeof name === "object" && name !== null ? name : { name };
    super(undefined, options);
    this.#message = `${message}`;
    this.#name = "name" in options ? `${options.name}` : "Error";
  }

  get name(): string {
    return this.#name;
  }

  get message(): string {
    return this.#message;
  }

  get code(): number {
    return new native.DOMException("", this.#name).code;
  }
}
defineInterface({ DOMException });
for (const [name, value] of Object.entries(native.DOMException)) {
  for (const owner of [DOMException, DOMException.prototype]) {
    Object.defineProperty(owner, name, { value, enumerable: true });
  }
}

/** These two are all of QuickJS that throws its own kind. */
function convert(name: "atob" | "btoa", args: unknown[]): string {
  checkCount(args.length, 1, name);
  try {
    return native[name](args[0] as string);
  } catch (error) {
    throw error instanceof native.DOMException ? new DOMException(error.message, error.name) : error;
  }
}

export const atob = (...args: unknown[]): string => convert("atob", args);
export const btoa = (...args: unknown[]): string => convert("btoa", args);
