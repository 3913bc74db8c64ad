import { define, defineLazily } from "../core/define.ts";
import { console } from "./console.ts";
import { atob, btoa, DOMException } from "./dom-exception.ts";
import { Performance, performance } from "./performance.ts";
import { TextDecoder, TextEncoder } from "./text.ts";
import { queueMicrotask, reportError, uncaught } from "./uncaught.ts";

const navigator = { userAgent: "wasmstep", language: "en-US", languages: ["en-US"], hardwareConcurrency: 1 };

host.uncaught = uncaught;
define(globalThis, { console, navigator, Performance, performance, reportError, self: globalThis, onerror: null });
define(globalThis, { atob, btoa, DOMException, queueMicrotask, TextDecoder, TextEncoder });
define(Math, { random: host.random });

defineLazily("blob", ["Blob", "File", "FormData"]);
defineLazily("channel", ["MessageChannel", "MessagePort"]);
defineLazily("clone", ["structuredClone"]);
defineLazily("events", [
  "AbortController",
  "AbortSignal",
  "CustomEvent",
  "ErrorEvent",
  "Event",
  "EventTarget",
  "MessageEvent",
  "PromiseRejectionEvent",
]);
defineLazily("streams", [
  "ByteLengthQueuingStrategy",
  "CountQueuingStrategy",
  "ReadableByteStreamController",
  "ReadableStream",
  "ReadableStreamBYOBReader",
  "ReadableStreamBYOBRequest",
  "ReadableStreamDefaultController",
  "ReadableStreamDefaultReader",
  "TextDecoderStream",
  "TextEncoderStream",
  "TransformStream",
  "TransformStreamDefaultController",
  "WritableStream",
  "WritableStreamDefaultController",
  "WritableStreamDefaultWriter",
]);
defineLazily("url", ["URL", "URLSearchParams"]);
defineLazily("url-pattern", ["URLPattern"]);
