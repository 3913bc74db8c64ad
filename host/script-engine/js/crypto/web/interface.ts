/** Makes a class look as Web IDL says: its members are enumerable, and its instances have its name as their tag. */
export function asInterface({ name, prototype }: { name: string; prototype: object }): void {
  for (const member of Object.getOwnPropertyNames(prototype)) {
    Object.defineProperty(prototype, member, { enumerable: member !== "constructor" });
  }
  Object.defineProperty(prototype, Symbol.toStringTag, { value: name, configurable: true });
}
