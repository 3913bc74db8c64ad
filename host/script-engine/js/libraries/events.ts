export { AbortController, AbortSignal, onAbort } from "../web/events/abort.ts";
export { CustomEvent, ErrorEvent, Event, MessageEvent, PromiseRejectionEvent } from "../web/events/event.ts";
export { defineHandler, EventTarget, fire } from "../web/events/target.ts";
