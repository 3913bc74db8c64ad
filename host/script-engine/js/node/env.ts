/** `process.env`: the node's `allow.env`, asked for name by name, under the script's own changes. */

/** A deleted variable is `undefined` here. */
const changes = new Map<string, string | undefined>();

function read(name: string | symbol): string | undefined {
  if (typeof name === "symbol") return undefined;
  return changes.has(name) ? changes.get(name) : host.env(name.toWellFormed());
}

function write(name: string | symbol, value: string | undefined): true {
  changes.set(String(name), value);
  return true;
}

export const env = new Proxy<Record<string, string | undefined>>(
  {},
  {
    get: (target, name) => (name in target ? Reflect.get(target, name) : read(name)),
    has: (target, name) => name in target || read(name) !== undefined,
    set: (_, name, value) => write(name, `${value}`),
    defineProperty: (_, name, { value }) => write(name, `${value}`),
    deleteProperty: (_, name) => write(name, undefined),
    ownKeys: () => [...new Set([...host.envNames(), ...changes.keys()])].filter((name) => read(name) !== undefined),
    getOwnPropertyDescriptor(_, name) {
      const value = read(name);
      return value === undefined ? undefined : { value, writable: true, enumerable: true, configurable: true };
    },
  },
);
