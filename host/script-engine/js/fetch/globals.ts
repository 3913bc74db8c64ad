import { defineLazily } from "../core/define.ts";
import { exchange } from "../core/event-loop.ts";

host.exchange = exchange;
defineLazily("fetch", ["fetch", "Headers", "Request", "Response"]);
