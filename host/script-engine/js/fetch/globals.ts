import { define } from "../core/define.ts";
import { requests } from "../core/event-loop.ts";

host.requests = requests;
// Loading the library would take far longer than a request, so it is in the snapshot.
define(globalThis, host.library("fetch"));
