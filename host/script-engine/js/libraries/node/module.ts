import { nodeError, unavailable } from "../../node/errors.ts";

const bare = (name: string): string => name.replace(/^node:/, "");

function notFound(name: string): never {
  const { message } = unavailable(`createRequire(…)("${name}")`, "import it instead");
  throw nodeError(Error, "MODULE_NOT_FOUND", message);
}

/** Files are pinned as a workflow loads, so a name that is only known as it runs can only be one of Node's. */
const require = (name: string): object => host.builtin(bare(name)) ?? notFound(name);
const isBuiltin = (name: string): boolean => host.builtinNames.includes(bare(name));
require.resolve = (name: string): string => (isBuiltin(name) ? name : notFound(name));

export default { builtinModules: [...host.builtinNames], createRequire: (): typeof require => require, isBuiltin };
