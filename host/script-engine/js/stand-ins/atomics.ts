/** Node's formatter copies `Atomics` as it loads, and QuickJS without threads has none. */
const isMissing = !("Atomics" in globalThis);
if (isMissing) Reflect.set(globalThis, "Atomics", {});

export function removeAtomics(): void {
  if (isMissing) Reflect.deleteProperty(globalThis, "Atomics");
}
