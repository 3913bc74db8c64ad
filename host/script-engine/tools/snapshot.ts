/**
 * Starts the engine, and writes its memory back into the component as data.
 *
 * Wizer does the same, but cannot hand the engine anything. The libraries have to be compiled in another instance
 * and handed over as bytecode: compiling them takes more memory than a step may have.
 */
import type { Library } from "./bundle.ts";

const CORE_MODULE = 1;
const DATA = 11;
const DATA_COUNT = 12;
const HEADER_SIZE = 8;
/** A run of this many zeros is worth a new data segment. */
const GAP = 64;

interface Section {
  id: number;
  body: Uint8Array;
}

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

/** LEB128 in a form that is right whether it is read as signed or not. */
function leb(value: number): Uint8Array {
  return value < 0x40 ? Uint8Array.of(value) : Uint8Array.of((value & 0x7f) | 0x80, ...leb(value >> 7));
}

/** Modules and components are framed alike. */
function mapSections(binary: Uint8Array, change: (section: Section) => Uint8Array): Uint8Array {
  const parts = [binary.subarray(0, HEADER_SIZE)];
  for (let at = HEADER_SIZE; at < binary.length; ) {
    const id = binary[at++];
    let size = 0;
    for (let shift = 0, more = true; more; shift += 7, at++) {
      size |= (binary[at] & 0x7f) << shift;
      more = binary[at] >= 0x80;
    }
    const body = change({ id, body: binary.subarray(at, at + size) });
    parts.push(Uint8Array.of(id), leb(body.length), body);
    at += size;
  }
  return Buffer.concat(parts);
}

function dataSegments(memory: Uint8Array): Uint8Array[] {
  const runs: { start: number; end: number }[] = [];
  memory.forEach((byte, at) => {
    if (byte === 0) return;
    const last = runs.at(-1);
    if (last && at - last.end < GAP) last.end = at + 1;
    else runs.push({ start: at, end: at + 1 });
  });
  const [active, i32Const, end] = [0x00, 0x41, 0x0b];
  return runs.map((run) =>
    Buffer.concat([
      Uint8Array.of(active, i32Const, ...leb(run.start), end),
      leb(run.end - run.start),
      memory.subarray(run.start, run.end),
    ]),
  );
}

export function snapshot(component: Uint8Array, libraries: Library[]): Uint8Array {
  // The engine is the first module. The others only wire up its imports.
  let done = false;
  return mapSections(component, ({ id, body: core }) => {
    if (id !== CORE_MODULE || done) return core;
    done = true;
    const segments = dataSegments(startedMemory(core, libraries));
    return mapSections(core, ({ id, body }) => {
      if (id === DATA_COUNT) return leb(segments.length);
      return id === DATA ? Buffer.concat([leb(segments.length), ...segments]) : body;
    });
  });
}
