const attempt = (work) => {
  try {
    return work();
  } catch (error) {
    return error.name;
  }
};

function errors() {
  class Declined extends RangeError {}
  const error = Object.assign(new Declined("too much", { cause: { limit: 5 } }), { code: 7 });
  const copy = structuredClone(error);
  return [copy.constructor.name, copy.message, copy.cause, copy.code, copy.stack === error.stack];
}

function views() {
  const buffer = Uint8Array.of(1, 2, 3, 4).buffer;
  const [bytes, view] = structuredClone([new Uint8Array(buffer, 1, 2), new DataView(buffer)]);
  return [[...bytes], bytes.byteOffset, bytes.buffer === view.buffer, bytes.buffer === buffer];
}

function transfer() {
  const [moved, kept] = [Uint8Array.of(1, 2), new ArrayBuffer(1)];
  const copy = structuredClone(moved, { transfer: [moved.buffer] });
  const refused = attempt(() => structuredClone(() => {}, { transfer: [kept] }));
  return [[...copy], moved.length, refused, kept.byteLength];
}

export default async function () {
  const shared = { when: new Date(5) };
  const graph = { map: new Map([[shared, new Set([shared])]]), holes: Object.assign([1, , 3], { extra: true }) };
  graph.self = graph;
  const copy = structuredClone(graph);
  const [[key, set]] = copy.map;
  const instance = structuredClone(new (class { own = 1; get inherited() { return 2; } })());
  const blob = structuredClone(new Blob(["tea"], { type: "a/b" }));
  return {
    graph: [copy.self === copy, set.has(key), key === shared, key.when.getTime(), Object.keys(copy.holes)],
    instance: [instance, instance.constructor.name],
    builtIns: structuredClone([/a/gi, Object(1n), Object("s"), undefined, NaN]).map((item) => `${typeof item} ${item}`),
    ownProto: Object.keys(structuredClone(JSON.parse('{"__proto__": {"a": 1}}'))),
    blob: [blob.type, await blob.text()],
    errors: errors(),
    views: views(),
    transfer: transfer(),
    refused: [{ f() {} }, Symbol(), Promise.resolve(), new WeakMap(), [].values()].map((value) =>
      attempt(() => structuredClone(value)),
    ),
  };
}
