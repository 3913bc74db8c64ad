/** An instance of the engine's core module, under Node. */

/** What stands in for the engine's imports, by their names within their interfaces. */
export type Imports = (engine: Engine) => Record<string, (...args: number[]) => unknown>;

export class Engine {
  #exports: WebAssembly.Exports;

  constructor(module: WebAssembly.Module, given: Imports = () => ({})) {
    const [functions, imports] = [given(this), {} as Record<string, WebAssembly.ModuleImports>];
    for (const { module: from, name } of WebAssembly.Module.imports(module)) {
      const missing = (): never => {
        throw new Error(`the engine called ${from} ${name} while it was being built`);
      };
      imports[from] ??= {};
      imports[from][name] = functions[name] ?? missing;
    }
    this.#exports = new WebAssembly.Instance(module, imports).exports;
  }

  get memory(): Uint8Array {
    return new Uint8Array((this.#exports.memory as WebAssembly.Memory).buffer);
  }

  call(name: string, ...args: number[]): number {
    return (this.#exports[name] as (...args: number[]) => number)(...args);
  }

  /** The bytes of one of src/snapshot.rs's buffers. */
  view(buffer: number): Uint8Array {
    const start = this.call("snapshot_address", buffer);
    return this.memory.subarray(start, start + this.call("snapshot_size", buffer));
  }

  put(bytes: Uint8Array): number {
    const buffer = this.call("snapshot_buffer", bytes.length);
    this.view(buffer).set(bytes);
    return buffer;
  }

  /** Passes a string or a list as the component model does. */
  lower(value: string | Uint8Array): [address: number, length: number] {
    const bytes = Buffer.from(value);
    const address = this.call("cabi_realloc", 0, 0, 1, bytes.length);
    this.memory.set(bytes, address);
    return [address, bytes.length];
  }

  words(address: number, count: number): Uint32Array {
    return new Uint32Array(this.memory.buffer, address, count);
  }
}
