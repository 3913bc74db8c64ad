/** The part of `build` that follows cargo. Its arguments are what cargo made, and the folder to write to. */
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { bundleLibraries } from "./bundle.ts";
import { licences } from "./licences.ts";
import { snapshot } from "./snapshot.ts";

const [component, assets] = process.argv.slice(2);
const libraries = await bundleLibraries();
mkdirSync(assets, { recursive: true });
writeFileSync(join(assets, "script-engine.wasm"), snapshot(readFileSync(component), libraries));
writeFileSync(join(assets, "script-engine.licences.txt"), licences(libraries));
