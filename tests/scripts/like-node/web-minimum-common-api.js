// Unlike Node: version 20 lacks these parts of WinterTC's minimum common API.

const INTERFACES = `AbortController AbortSignal Blob ByteLengthQueuingStrategy CompressionStream CountQueuingStrategy Crypto
  CryptoKey CustomEvent DecompressionStream DOMException ErrorEvent Event EventTarget File FormData Headers MessageChannel
  MessageEvent MessagePort Performance PromiseRejectionEvent ReadableByteStreamController ReadableStream
  ReadableStreamBYOBReader ReadableStreamBYOBRequest ReadableStreamDefaultController ReadableStreamDefaultReader Request
  Response SubtleCrypto TextDecoder TextDecoderStream TextEncoder TextEncoderStream TransformStream
  TransformStreamDefaultController URL URLPattern URLSearchParams WritableStream WritableStreamDefaultController
  WritableStreamDefaultWriter`.split(/\s+/);

const OTHERS = `atob btoa clearInterval clearTimeout console crypto fetch navigator onerror onrejectionhandled
  onunhandledrejection performance queueMicrotask reportError self setInterval setTimeout structuredClone`.split(/\s+/);

const nextTask = () => new Promise((done) => setTimeout(done));

async function errors() {
  const seen = [];
  const fail = (message) => () => {
    throw new Error(message);
  };
  globalThis.onerror = (message, _file, line, _column, error) => seen.push([message, line, error.name]) > 0;
  const target = new EventTarget();
  target.addEventListener("a", fail("in a listener"));
  target.dispatchEvent(new Event("a"));
  reportError(new RangeError("reported"));
  setTimeout(fail("in a timer"));
  queueMicrotask(fail("in a microtask"));
  await nextTask();
  return seen;
}

async function rejections() {
  const seen = [];
  globalThis.onunhandledrejection = globalThis.onrejectionhandled = (event) => {
    seen.push([event.type, event.reason]);
    event.preventDefault();
  };
  Promise.reject("at once").catch(() => {});
  Promise.reject("never");
  const late = Promise.reject("late");
  await nextTask();
  late.catch(() => {});
  await nextTask();
  return seen;
}

function foreignBlob() {
  try {
    new FormData().append("a", { [Symbol.toStringTag]: "File", size: 1, stream: () => new Blob(["a"]).stream() });
  } catch (error) {
    return error.message;
  }
}

export default async function () {
  const pattern = new URLPattern({ pathname: "/orders/:id(\\d+)/*" });
  return {
    missingInterfaces: INTERFACES.filter((name) => globalThis[name]?.name !== name),
    missingOthers: OTHERS.filter((name) => globalThis[name] === undefined),
    userAgent: navigator.userAgent,
    pattern: [pattern.exec("https://a.example/orders/7/x/y").pathname.groups, pattern.test("https://a.example/orders/x")],
    foreignBlob: foreignBlob(),
    errors: await errors(),
    rejections: await rejections(),
  };
}
