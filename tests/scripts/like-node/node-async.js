import { AsyncLocalStorage, AsyncResource } from "node:async_hooks";
import channels from "node:diagnostics_channel";
import EventEmitter, { errorMonitor, getEventListeners, on, once } from "node:events";
import { setImmediate as immediate, setInterval as every, setTimeout as sleep } from "node:timers/promises";
import { inherits, promisify } from "node:util";

const failure = (promise) => promise.catch((error) => `${error.name} ${error.code}: ${error.message}`);

/** The order in which callbacks run, when `start` calls the function that queues them. */
function order(start) {
  const seen = [];
  const note = (name) => () => seen.push(name);
  start(() => {
    setTimeout(note("timeout"), 20);
    setImmediate(note("immediate"));
    Promise.resolve().then(note("then")).then(note("then again"));
    process.nextTick(() => process.nextTick(note("second tick")));
    process.nextTick(note("tick"));
    queueMicrotask(note("microtask"));
  });
  return new Promise((resolve) => start(() => setTimeout(resolve, 40, seen)));
}

async function storesAfterEachWait(storage) {
  const read = () => storage.getStore();
  const later = (queue) => new Promise((resolve) => queue(() => resolve(read())));
  const seen = [read()];
  await null;
  seen.push(read());
  await sleep(2).then(() => seen.push(read()));
  await Promise.reject(new Error()).catch(() => seen.push(read()));
  for (const queue of [setTimeout, setImmediate, process.nextTick, queueMicrotask]) seen.push(await later(queue));
  seen.push(await { then: (resolve) => resolve(read()) });
  for await (const store of (async function* () { await sleep(1); yield read(); })()) seen.push(store, read());
  return seen.join("");
}

async function storage() {
  const [first, second] = [new AsyncLocalStorage(), new AsyncLocalStorage()];
  const read = () => [first.getStore(), second.getStore()];
  const shared = {};
  shared.promise = new Promise((resolve) => (shared.resolve = resolve));
  const waiter = first.run("waiter", () => shared.promise.then(read));
  first.run("resolver", shared.resolve);
  return {
    interleaved: await Promise.all(["a", "b"].map((store) => first.run(store, storesAfterEachWait, first))),
    waiter: await waiter,
    nested: first.run(1, () => second.run(2, () => [read(), first.exit(read), first.run(3, read)])),
    bound: [first.run(4, () => AsyncResource.bind(read))(), first.run(5, AsyncLocalStorage.snapshot)(read)],
    entered: await new Promise((resolve) => setTimeout(() => (first.enterWith(6), resolve(sleep(1).then(read))))),
    outside: read(),
  };
}

async function timers() {
  const seen = [];
  const timer = setTimeout(() => seen.push("cleared by number"), 1);
  clearTimeout(+timer);
  clearImmediate(setImmediate(() => seen.push("cleared")));
  await new Promise((resolve) => {
    const again = setTimeout(() => (seen.push("fired") < 2 ? again.refresh() : resolve()), 1);
  });
  for await (const value of every(1, "round")) if (seen.push(value) > 3) break;
  const stop = new AbortController();
  const aborted = failure(sleep(10_000, "", { signal: stop.signal }));
  stop.abort();
  return [seen, timer.unref().hasRef(), await immediate(1), await promisify(setTimeout)(1, 2), await aborted];
}

async function events() {
  function Old() {
    EventEmitter.call(this);
  }
  inherits(Old, EventEmitter);
  const [emitter, seen] = [new Old(), []];
  emitter.on(errorMonitor, (error) => seen.push(`saw ${error}`)).once("a", (value) => seen.push(value));
  seen.push(getEventListeners(emitter, "a").length, emitter.emit("a", 1), emitter.emit("a", 2));
  seen.push(await failure((async () => emitter.emit("error", { a: 1 }))()));
  seen.push(await failure(once(emitter, "never", { signal: AbortSignal.abort() })));
  setTimeout(() => [1, 2].map((value) => emitter.emit("row", value)) && emitter.emit("error", new Error("late")));
  try {
    for await (const row of on(emitter, "row")) seen.push(row);
  } catch (error) {
    seen.push(error.message, emitter.listenerCount("row"));
  }
  const capturing = new EventEmitter({ captureRejections: true }).on("go", () => Promise.reject(new Error("caught")));
  capturing.emit("go");
  const target = new EventTarget();
  setTimeout(() => target.dispatchEvent(new Event("ping")), 5);
  return [seen, (await once(capturing, "error"))[0].message, (await once(target, "ping"))[0].type, EventEmitter.name];
}

async function tracing() {
  const [channel, seen] = [channels.tracingChannel("work"), []];
  const before = channel.hasSubscribers;
  const names = ["start", "end", "asyncStart", "asyncEnd", "error"];
  channel.subscribe(Object.fromEntries(names.map((name) => [name, ({ result }) => seen.push(`${name} ${result}`)])));
  return [before, channel.traceSync(() => 1), await channel.tracePromise(async () => 2), seen];
}

export default async function () {
  return {
    orderInJob: await order((queue) => queue()),
    orderInTimer: await order(setTimeout),
    ...(await storage()),
    timers: await timers(),
    events: await events(),
    tracing: await tracing(),
  };
}
