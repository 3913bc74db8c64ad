/**
 * Starts the engine, and writes an image of its memory into the component.
 *
 * Wizer does the same, but cannot hand the engine anything. The libraries have to be compiled in another instance
 * and handed over as bytecode: compiling them takes more memory than a step may have.
 */
import type { Library } from "./bundle.ts";
import { engineModule, join, withImage } from "./component.ts";
import { Engine } from "./engine.ts";
import { rehearse } from "./rehearsal.ts";

/** A run of this many zeros is worth a new patch. */
const GAP = 64;
/** What lies below is the stack, which holds nothing between calls. See `build`. */
const STACK_END = 512 << 10;

function started(module: WebAssembly.Module, libraries: Library[], plan: Uint8Array): Engine {
  const [compiler, engine] = [new Engine(module), new Engine(module)];
  const size = engine.memory.length;
  for (const { name, source } of libraries) {
    const bytecode = compiler.view(compiler.call("snapshot_compile", compiler.put(Buffer.from(source))));
    engine.call("snapshot_add_library", engine.put(Buffer.from(name)), engine.put(bytecode));
  }
  const error = Buffer.from(engine.view(engine.call("snapshot_start", engine.put(plan)))).toString();
  if (error) throw new Error(`the engine did not start: ${error}`);
  if (engine.memory.length !== size) throw new Error("the engine has outgrown the memory that `build` gives it");
  return engine;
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

/** The first start shows which of the engine's blocks are hot, and the second puts those together. */
export function snapshot(component: Uint8Array, libraries: Library[]): Uint8Array {
  const core = engineModule(component) as Uint8Array<ArrayBuffer>;
  const module = new WebAssembly.Module(core);
  const first = started(module, libraries, new Uint8Array());
  const written = rehearse(core, first.memory);
  const plan = first.view(first.call("snapshot_plan", first.put(written)));
  return withImage(component, image(started(module, libraries, plan).memory));
}
