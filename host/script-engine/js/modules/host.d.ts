/** What src/modules offers. A unit is a file, or anything else that can be imported. */
interface Host {
  /** The unit that the file `importer` gets from `require(specifier)`. */
  locateUnit(importer: string, specifier: string): number;
  unitName(id: number): string;
  /** Gives a unit's code only once. It evaluates an ES module, and throws if the unit is missing or broken. */
  openUnit(
    id: number,
  ):
    | { kind: "commonjs"; content: import("./commonjs.ts").Wrapper }
    | { kind: "module"; content: Record<string, unknown> }
    | { kind: "json" | "builtin"; content: unknown };
  /** That of `node:module`. Added by the core library. */
  createRequire(from: string | URL): import("./commonjs.ts").Require;
}

interface Libraries {
  typescript: typeof import("../libraries/typescript.ts");
}
