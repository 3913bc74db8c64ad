import { define, defineLazily } from "../core/define.ts";
import { timers } from "../core/event-loop.ts";
import { console } from "./console.ts";
import { TextDecoder, TextEncoder } from "./text.ts";

const performance = { now: (): number => host.now() };
define(globalThis, { console, performance, self: globalThis, TextDecoder, TextEncoder, ...timers });
define(Math, { random: host.random });

defineLazily("abort", ["AbortController", "AbortSignal"]);
defineLazily("clone", ["structuredClone"]);
defineLazily("url", ["URL", "URLSearchParams"]);
