/** What packages read as they load. It describes the sandbox, and tells nothing of the machine. */
export default {
  EOL: "\n",
  arch: (): string => process.arch,
  availableParallelism: (): number => 1,
  cpus: (): unknown[] => [],
  endianness: (): string => "LE",
  homedir: (): string => "/",
  hostname: (): string => "localhost",
  machine: (): string => process.arch,
  networkInterfaces: (): object => ({}),
  platform: (): string => process.platform,
  release: (): string => "0.0.0",
  tmpdir: (): string => "/tmp",
  type: (): string => "Linux",
};
