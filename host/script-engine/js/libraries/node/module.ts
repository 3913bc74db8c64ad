export default {
  builtinModules: [...host.builtinNames],
  createRequire: host.createRequire,
  isBuiltin: (name: string): boolean => host.builtinNames.includes(name.replace(/^node:/, "")),
};
