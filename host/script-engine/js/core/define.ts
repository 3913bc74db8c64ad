/** How globals are defined. The large ones are loaded on first use. */

const loaded = new Map<string, unknown>();
host.library = <Name extends keyof Libraries>(name: Name): Libraries[Name] => {
  if (!loaded.has(name)) loaded.set(name, host.runLibrary(name, host));
  return loaded.get(name) as Libraries[Name];
};

export function define(target: object, values: Record<string, unknown>): void {
  for (const [name, value] of Object.entries(values)) {
    Object.defineProperty(target, name, { value, writable: true, configurable: true });
  }
}

export function defineLazily<Name extends keyof Libraries>(
  library: Name,
  names: (keyof Libraries[Name] & string)[],
  target: object = globalThis,
): void {
  for (const name of names) {
    Object.defineProperty(target, name, {
      get() {
        const value = host.library(library)[name];
        define(target, { [name]: value });
        return value;
      },
      set: (value) => define(target, { [name]: value }),
      configurable: true,
    });
  }
}
