/** QuickJS makes each built-in function on first use. Doing so before the snapshot spares every execution that. */
const seen = new Set<unknown>();

function visit(value: unknown): void {
  if (Object(value) !== value || seen.has(value)) return;
  seen.add(value);
  visit(Object.getPrototypeOf(value));
  for (const key of Reflect.ownKeys(value as object)) visit(Object.getOwnPropertyDescriptor(value, key)?.value);
}

// Loading this takes far longer than the request that it is for.
host.library("url");

for (const root of [globalThis, [].values(), new Map().keys(), new Set().keys(), async () => {}]) visit(root);
seen.clear();
