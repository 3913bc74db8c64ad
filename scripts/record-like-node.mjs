#!/usr/bin/env node
// Runs the steps in tests/scripts/like-node under Node, and writes each one's answer beside it.
// Arguments name the steps to run, by the start of their names. One that begins `// Unlike Node` is left alone.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";

process.env.TZ = "UTC";
const folder = new URL("../tests/scripts/like-node/", import.meta.url);
const wanted = process.argv.length > 2 ? process.argv.slice(2) : [""];
for (const name of readdirSync(folder)) {
  const file = new URL(name, folder);
  if (!name.endsWith(".js") || !wanted.some((start) => name.startsWith(start))) continue;
  if (readFileSync(file, "utf8").startsWith("// Unlike Node")) continue;
  const answers = Object.entries(JSON.parse(JSON.stringify(await (await import(file)).default({ input: {} }))));
  const lines = answers.map(([key, value]) => `  ${JSON.stringify(key)}: ${JSON.stringify(value)}`);
  writeFileSync(new URL(`${name}on`, folder), `{\n${lines.join(",\n")}\n}\n`);
}
