import type { AsyncLocalStorage } from "node:async_hooks";
import { missing } from "../../node/errors.ts";

type Name = string | symbol;
type Subscriber = (message: unknown, name: Name) => void;
type Trace = { result?: unknown; error?: unknown };

class Channel {
  #subscribers: Subscriber[] = [];
  #stores = new Map<AsyncLocalStorage<unknown>, (message: unknown) => unknown>();

  constructor(readonly name: Name) {}

  get hasSubscribers(): boolean {
    return this.#subscribers.length + this.#stores.size > 0;
  }

  subscribe(subscriber: Subscriber): void {
    this.#subscribers = [...this.#subscribers, subscriber];
  }

  unsubscribe(subscriber: Subscriber): boolean {
    const index = this.#subscribers.indexOf(subscriber);
    if (index >= 0) this.#subscribers = this.#subscribers.toSpliced(index, 1);
    return index >= 0;
  }

  publish(message: unknown): void {
    for (const subscriber of this.#subscribers) subscriber(message, this.name);
  }

  bindStore(storage: AsyncLocalStorage<unknown>, transform = (message: unknown): unknown => message): void {
    this.#stores.set(storage, transform);
  }

  unbindStore(storage: AsyncLocalStorage<unknown>): boolean {
    return this.#stores.delete(storage);
  }

  runStores(message: unknown, work: Callable, self?: unknown, ...args: unknown[]): unknown {
    let run = (): unknown => {
      this.publish(message);
      return work.apply(self, args);
    };
    for (const [storage, transform] of this.#stores) {
      const inner = run;
      run = () => storage.run(transform(message), inner);
    }
    return run();
  }
}

const channels = new Map<Name, Channel>();

function channel(name: Name): Channel {
  if (!channels.has(name)) channels.set(name, new Channel(name));
  return channels.get(name) as Channel;
}

const EVENTS = ["start", "end", "asyncStart", "asyncEnd", "error"] as const;
type Events<Value> = Record<(typeof EVENTS)[number], Value>;

function tracingChannel(name: string | Events<Channel>): object {
  const pairs = EVENTS.map((event) => [
    event,
    typeof name === "string" ? channel(`tracing:${name}:${event}`) : name[event],
  ]);
  const all: Events<Channel> = Object.fromEntries(pairs);

  function fail(trace: Trace, error: unknown): never {
    trace.error = error;
    all.error.publish(trace);
    throw error;
  }

  function start(trace: Trace, work: () => unknown): unknown {
    return all.start.runStores(trace, () => {
      try {
        return work();
      } catch (error) {
        return fail(trace, error);
      } finally {
        all.end.publish(trace);
      }
    });
  }

  async function settle(trace: Trace, promise: unknown): Promise<unknown> {
    try {
      trace.result = await promise;
      return trace.result;
    } catch (error) {
      return fail(trace, error);
    } finally {
      all.asyncStart.publish(trace);
      all.asyncEnd.publish(trace);
    }
  }

  return {
    ...all,
    get hasSubscribers(): boolean {
      return EVENTS.some((event) => all[event].hasSubscribers);
    },
    subscribe(subscribers: Partial<Events<Subscriber>>): void {
      for (const event of EVENTS) if (subscribers[event]) all[event].subscribe(subscribers[event]);
    },
    unsubscribe: (subscribers: Partial<Events<Subscriber>>): boolean =>
      EVENTS.map((event) => !subscribers[event] || all[event].unsubscribe(subscribers[event])).every(Boolean),
    traceSync: (work: Callable, trace: Trace = {}, self?: unknown, ...args: unknown[]): unknown =>
      start(trace, () => Object.assign(trace, { result: work.apply(self, args) }).result),
    tracePromise: (work: Callable, trace: Trace = {}, self?: unknown, ...args: unknown[]): unknown =>
      start(trace, () => settle(trace, work.apply(self, args))),
    traceCallback: missing("diagnostics_channel's traceCallback", "use tracePromise"),
  };
}

export default {
  Channel,
  channel,
  hasSubscribers: (name: Name): boolean => channel(name).hasSubscribers,
  subscribe: (name: Name, subscriber: Subscriber): void => channel(name).subscribe(subscriber),
  unsubscribe: (name: Name, subscriber: Subscriber): boolean => channel(name).unsubscribe(subscriber),
  tracingChannel,
};
