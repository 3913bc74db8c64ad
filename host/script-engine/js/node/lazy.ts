/** Adds properties whose values cost something to load, and so are only read when a script asks for them. */
export function withLazy<Target extends object>(target: Target, sources: Record<string, () => unknown>): Target {
  for (const [name, get] of Object.entries(sources)) {
    const set = (value: unknown): unknown => Object.defineProperty(target, name, { value, writable: true });
    Object.defineProperty(target, name, { get, set, enumerable: true, configurable: true });
  }
  return target;
}

export function withGlobals<Target extends object>(target: Target, names: string[]): Target {
  const sources = names.filter((name) => name in globalThis).map((name) => [name, () => Reflect.get(globalThis, name)]);
  return withLazy(target, Object.fromEntries(sources));
}
