import { readdirSync, readFileSync } from "node:fs";
import { resolve } from "node:path";
import { build, type Plugin } from "esbuild";
import { BUILTINS, nodeExports } from "./node-exports.ts";

export interface Library {
  name: string;
  /** A script whose value is a function from `host` to the library's exports. */
  source: string;
  /** The files that ended up in it. */
  inputs: string[];
}

/** Imports of packages, and the files of ours that take their place. */
const STAND_INS: [RegExp, string][] = [
  [/\/computeSourceMap$/, "js/stand-ins/align.ts"],
  [/^abort-controller$/, "js/stand-ins/abort-controller.ts"],
  [/\/internal\/util\/comparisons$/, "js/node/deep-equal.ts"],
];

const standIns: Plugin = {
  name: "stand-ins",
  setup(build) {
    for (const [filter, file] of STAND_INS) build.onResolve({ filter }, () => ({ path: resolve(file) }));
    // This package comes as one file, so its part is overridden at the end of the object that holds it.
    build.onLoad({ filter: /node-inspect-extracted\/dist\/inspect\.js$/ }, ({ path }) => {
      const source = readFileSync(path, "utf8");
      const standIn = JSON.stringify(resolve("js/stand-ins/inspect-internals.ts"));
      const contents = source.replace(/getExternalValue:\(\)=>\w+\(0\)/, (last) => `${last},...require(${standIn})`);
      if (contents === source) throw new Error(`${path} has changed, and its stand-in no longer fits`);
      return { contents };
    });
  },
};

/** In any library, one of Node's modules is the engine's one copy of it. */
const builtins: Plugin = {
  name: "builtins",
  setup(build) {
    // With a slash after it, the name is that of the npm package that imitates the module.
    build.onResolve({ filter: new RegExp(`^(node:)?(${BUILTINS.join("|")})/?$`) }, ({ path }) => ({
      path: path.replace(/^node:|\/$/g, ""),
      namespace: "builtin",
    }));
    build.onLoad({ filter: /./, namespace: "builtin" }, ({ path }) => ({
      contents: `module.exports = host.builtin("${path}");`,
    }));
    build.onResolve({ filter: /^node-exports$/ }, ({ path }) => ({ path, namespace: "generated" }));
    build.onLoad({ filter: /./, namespace: "generated" }, async () => ({ contents: await nodeExports() }));
  },
};

async function bundle(file: string): Promise<Library> {
  const { outputFiles, metafile } = await build({
    entryPoints: [`js/libraries/${file}`],
    bundle: true,
    format: "iife",
    globalName: "library",
    platform: "neutral",
    mainFields: ["module", "main"],
    target: "es2024",
    minifySyntax: true,
    minifyWhitespace: true,
    legalComments: "none",
    // These would take the engine's own for native ones, which are built on them.
    define: { "globalThis.TextDecoder": "undefined", "globalThis.TextEncoder": "undefined" },
    plugins: [standIns, builtins],
    metafile: true,
    write: false,
  });
  const used = Object.values(metafile.outputs).flatMap((output) => Object.entries(output.inputs));
  return {
    name: file.replace(/\.ts$/, ""),
    source: `(function (host) { "use strict"; ${outputFiles[0].text}; return { ...library }; })`,
    inputs: used.filter(([, input]) => input.bytesInOutput > 0).map(([path]) => path),
  };
}

export function bundleLibraries(): Promise<Library[]> {
  const files = readdirSync("js/libraries", { recursive: true, encoding: "utf8" });
  return Promise.all(
    files
      .filter((file) => file.endsWith(".ts"))
      .sort()
      .map(bundle),
  );
}
