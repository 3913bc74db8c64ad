/**
 * Starts the engine, and writes an image of its memory into the component.
 *
 * Wizer does the same, but cannot hand the engine anything. The libraries have to be compiled in another instance
 * and handed over as bytecode: compiling them takes more memory than a step may have.
 */
import type { Library } from "./bundle.ts";
import { engineModule, join, withImage } from "./component.ts";

/** A run of this many zeros is worth a new patch. */
const GAP = 64;
/** What lies below is the stack, which holds nothing between calls. See `build`. */
const STACK_END = 512 << 10;

/** One instance of the engine, seen through src/snapshot.rs. */
class Engine {
  #exports: WebAssembly.Exports;

  constructor(module: WebAssembly.Module) {
    const imports: Record<string, WebAssembly.ModuleImports> = {};
    for (const { module: from, name } of WebAssembly.Module.imports(module)) {
      imports[from] ??= {};
      imports[from][name] = () => {
        throw new Error(`the engine called ${from} ${name} before its snapshot`);
      };
    }
    this.#exports = new WebAssembly.Instance(module, imports).exports;
  }

  get memory(): Uint8Array {
    return new Uint8Array((this.#exports.memory as WebAssembly.Memory).buffer);
  }

  call(name: string, ...args: number[]): number {
    return (this.#exports[`snapshot_${name}`] as (...args: number[]) => number)(...args);
  }

  view(buffer: number): Uint8Array {
    const start = this.call("address", buffer);
    return this.memory.subarray(start, start + this.call("size", buffer));
  }

  put(bytes: Uint8Array): number {
    const buffer = this.call("buffer", bytes.length);
    this.view(buffer).set(bytes);
    return buffer;
  }
}

function startedMemory(core: Uint8Array, libraries: Library[]): Uint8Array {
  const module = new WebAssembly.Module(core as Uint8Array<ArrayBuffer>);
  const [compiler, engine] = [new Engine(module), new Engine(module)];
  const size = engine.memory.length;
  for (const { name, source } of libraries) {
    const bytecode = compiler.view(compiler.call("compile", compiler.put(Buffer.from(source))));
    engine.call("add_library", engine.put(Buffer.from(name)), engine.put(bytecode));
  }
  const error = Buffer.from(engine.view(engine.call("start"))).toString();
  if (error) throw new Error(`the engine did not start: ${error}`);
  if (engine.memory.length !== size) throw new Error("the engine has outgrown the memory that `build` gives it");
  return engine.memory;
}

/** As the host's `sandbox/code/image.rs` reads it: the size, and the bytes that are not zero, by address. */
function image(memory: Uint8Array): Uint8Array {
  const runs: { start: number; end: number }[] = [];
  for (let at = STACK_END; at < memory.length; at++) {
    if (memory[at] === 0) continue;
    const last = runs.at(-1);
    if (last && at - last.end < GAP) last.end = at + 1;
    else runs.push({ start: at, end: at + 1 });
  }
  const patches = runs.flatMap(({ start, end }) => [start, end - start, memory.subarray(start, end)]);
  return join([memory.length, runs.length, ...patches]);
}

export function snapshot(component: Uint8Array, libraries: Library[]): Uint8Array {
  return withImage(component, image(startedMemory(engineModule(component), libraries)));
}
