/** Lists the code of others that is compiled into the engine, with the text of each licence. */
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Library } from "./bundle.ts";

interface Part {
  name: string;
  licence: string;
  /** Where its licence files are, if it ships any. */
  folder?: string;
}

const run = (...args: string[]): string =>
  execFileSync("cargo", [...args, "--locked"], { encoding: "utf8", maxBuffer: 1 << 26 });

function crates(): Part[] {
  const tree = run("tree", "--target=wasm32-unknown-unknown", "--edges=normal,no-proc-macro", "--prefix=none");
  const linked = new Set(
    tree
      .split("\n")
      .slice(1)
      .map((line) => line.split(" ", 2).join(" ")),
  );
  const packages: { name: string; version: string; license: string; manifest_path: string }[] = JSON.parse(
    run("metadata", "--format-version=1"),
  ).packages;
  return packages
    .filter(({ name, version }) => linked.has(`${name} v${version}`))
    .flatMap(({ name, version, license, manifest_path }) => {
      const folder = dirname(manifest_path);
      const crate = { name: `${name} ${version}`, licence: license, folder };
      const vendored = [
        { name: "QuickJS-ng", licence: "MIT", folder: join(folder, "quickjs") },
        { name: "wasi-libc", licence: "MIT OR Apache-2.0", folder: join(folder, "vendor/wasi-libc") },
      ];
      return name === "rquickjs-sys" ? [crate, ...vendored] : [crate];
    });
}

function npmPackages(libraries: Library[]): Part[] {
  const folders = libraries.flatMap(({ inputs }) =>
    inputs.flatMap((path) => path.match(/^.*node_modules\/(?:@[^/]+\/)?[^/]+/) ?? []),
  );
  return [...new Set(folders)].sort().map((folder) => {
    const { name, version, license } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
    return { name: `${name} ${version}`, licence: license, folder };
  });
}

/** Where there is a choice, the MIT licence is the one taken. */
function textOf({ folder }: Part): string | undefined {
  const files = folder
    ? readdirSync(folder)
        .filter((file) => /^(licen[cs]e|notice)/i.test(file))
        .sort()
    : [];
  const file = files.find((name) => name.includes("MIT")) ?? files[0];
  return folder && file && readFileSync(join(folder, file), "utf8").replaceAll("\r\n", "\n").trim();
}

export function licences(libraries: Library[]): string {
  const parts = [
    { name: "The Rust standard library", licence: "MIT OR Apache-2.0" },
    ...crates(),
    ...npmPackages(libraries),
  ];
  const sections = parts.map((part) =>
    [`${"=".repeat(80)}\n${part.name}: ${part.licence}`, textOf(part) ?? []].flat().join("\n\n"),
  );
  return `${["script-engine.wasm includes the following. host/script-engine/build writes this list.", ...sections].join("\n\n")}\n`;
}
