import { define, defineLazily } from "../core/define.ts";
import "./builtins.ts";
import { process } from "./process.ts";
import { timers } from "./timers.ts";

// Loading `Buffer` would take far longer than most uses of it.
define(globalThis, { Buffer: host.library("buffer").Buffer, global: globalThis, process, ...timers });

defineLazily("compression", ["CompressionStream", "DecompressionStream"]);
