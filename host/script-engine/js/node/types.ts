/** `util.types`. */

/** Each test, and the classes of QuickJS that pass it. */
const CLASSES: Record<string, string[]> = {
  AnyArrayBuffer: ["ArrayBuffer", "SharedArrayBuffer"],
  ArgumentsObject: ["Arguments"],
  AsyncFunction: ["AsyncFunction", "AsyncGeneratorFunction"],
  BoxedPrimitive: ["BigInt", "Boolean", "Number", "String", "Symbol"],
  External: [],
  GeneratorFunction: ["GeneratorFunction", "AsyncGeneratorFunction"],
  GeneratorObject: ["Generator", "AsyncGenerator"],
  MapIterator: ["Map Iterator"],
  NativeError: ["Error"],
  SetIterator: ["Set Iterator"],
};
const NAMED_ALIKE =
  "ArrayBuffer BigInt64Array BigUint64Array DataView Date Float16Array Float32Array Float64Array Int16Array " +
  "Int32Array Int8Array Map Promise Proxy RegExp Set SharedArrayBuffer Uint16Array Uint32Array Uint8Array " +
  "Uint8ClampedArray WeakMap WeakSet";
for (const name of NAMED_ALIKE.split(" ")) CLASSES[name] = [name];
for (const name of CLASSES.BoxedPrimitive) CLASSES[`${name}Object`] = [name];

type Test = (value: unknown) => boolean;

const tagged =
  (tag: string): Test =>
  (value) =>
    Object(value)[Symbol.toStringTag] === tag;

export const types: Record<string, Test> = {
  isArrayBufferView: ArrayBuffer.isView,
  isTypedArray: (value) => ArrayBuffer.isView(value) && !types.isDataView(value),
  isCryptoKey: tagged("CryptoKey"),
  isKeyObject: tagged("KeyObject"),
  isModuleNamespaceObject: tagged("Module"),
};
for (const [name, classes] of Object.entries(CLASSES)) {
  types[`is${name}`] = (value) => classes.includes(host.classOf(value));
}
