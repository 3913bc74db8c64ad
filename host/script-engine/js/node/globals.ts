import { define, defineLazily } from "../core/define.ts";
import "./builtins.ts";
import { missing } from "./errors.ts";
import { process } from "./process.ts";
import { timers } from "./timers.ts";

// Loading `Buffer` would take far longer than most uses of it.
define(globalThis, { Buffer: host.library("buffer").Buffer, global: globalThis, process, ...timers });

// Some clients refuse to start without it, though they only use it for subscriptions.
define(globalThis, { WebSocket: missing("WebSocket") });

defineLazily("compression", ["CompressionStream", "DecompressionStream"]);
