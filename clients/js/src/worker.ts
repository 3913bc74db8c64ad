import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { format } from "node:util";
import type { WorkerTask } from "./api.js";
import type { Client } from "./client.js";
import { hasCode } from "./error.js";
import { stringify } from "./json.js";
import type { Json } from "./route.js";

/** An aborted take may lose its tasks until they lapse, so `close` waits for the take. A short poll keeps that quick. */
const TAKE_WAIT = "1s";
const HEARTBEAT = 3_000;

export interface TaskContext extends Omit<WorkerTask, "input"> {
  /** Aborts when the run is cancelled, or the task has timed out or lapsed. */
  signal: AbortSignal;
}

/** Gives the step's output. A thrown error with `permanent: true` skips the remaining tries. */
export type Handler = (input: Json, ctx: TaskContext) => unknown;

export interface WorkOptions {
  /** How many handlers run at once. By default 64. */
  concurrency?: number;
  /** Told when a call to the server fails; the worker goes on. By default it prints to standard error. */
  onError?: (error: unknown) => void;
}

/** Takes tasks, runs their handlers and reports how they ended. */
export class Worker {
  readonly #reporter: Client;
  /** Repeats nothing, for takes and heartbeats, which come again anyway. */
  readonly #poller: Client;
  readonly #handlers: Record<string, Handler>;
  readonly #onError: (error: unknown) => void;
  /** The tasks that are not yet reported, and how many of them are in their handlers. */
  readonly #held = new Set<Promise<unknown>>();
  #handling = 0;
  readonly #drained: Promise<void>;
  #onRoom = () => {};
  #isClosing = false;

  constructor(reporter: Client, poller: Client, handlers: Record<string, Handler>, options: WorkOptions) {
    const { concurrency = 64, onError = (error) => console.error(`wasmstep worker: ${error}`) } = options;
    const functions = Object.values(handlers);
    if (!functions.length || functions.some((handler) => typeof handler !== "function")) {
      throw new TypeError("`work` takes a function for each task's name, as in work({ saveRows })");
    }
    if (!Number.isInteger(concurrency) || concurrency < 1) {
      throw new RangeError("`concurrency` has to be a whole number of at least 1");
    }
    [this.#reporter, this.#poller, this.#handlers, this.#onError] = [reporter, poller, handlers, onError];
    this.#drained = this.#takeAll(concurrency);
  }

  /** Takes no more tasks, and resolves once those that it has are reported. */
  close(): Promise<void> {
    this.#isClosing = true;
    return this.#drained;
  }

  async #takeAll(concurrency: number): Promise<void> {
    const names = Object.keys(this.#handlers);
    // The next tasks are taken while the last are being reported, unless reports pile up.
    const room = () => Math.min(concurrency - this.#handling, 2 * concurrency - this.#held.size);
    let lastError: string | undefined;
    while (!this.#isClosing) {
      try {
        const { tasks } = await this.#poller.takeTasks({ names, max: room(), wait: TAKE_WAIT });
        for (const task of tasks) this.#begin(task);
        lastError = undefined;
      } catch (error) {
        if (String(error) !== lastError) this.#onError(error);
        lastError = String(error);
        await sleep(250 + Math.random() * 500);
      }
      // Quick handlers end first, so that one take asks for all their room.
      await nextTurn();
      while (room() === 0) {
        await new Promise<void>((resolve) => {
          this.#onRoom = resolve;
        });
      }
    }
    await Promise.all(this.#held);
    await Promise.all([this.#reporter.close(), this.#poller.close()]);
  }

  #begin(task: WorkerTask): void {
    const stop = new AbortController();
    const beat = () =>
      this.#poller.keepTask(task.id).catch((error) => {
        if (hasCode(error, "not_waiting") && this.#held.has(held)) stop.abort(error);
      });
    const heartbeats = setInterval(() => stop.signal.aborted || beat(), HEARTBEAT);
    const held: Promise<unknown> = this.#perform(task, stop)
      .catch((error) => (hasCode(error, "not_waiting") ? undefined : this.#onError(error)))
      .finally(() => {
        clearInterval(heartbeats);
        this.#held.delete(held);
        this.#onRoom();
      });
    this.#held.add(held);
  }

  async #perform({ input, ...task }: WorkerTask, stop: AbortController): Promise<unknown> {
    // Node makes a controller's signal when it is first read, which takes longer than many a handler.
    const ctx = {
      ...task,
      get signal(): AbortSignal {
        return stop.signal;
      },
    };
    let output: unknown;
    this.#handling++;
    try {
      output = await this.#handlers[task.name]?.(input, ctx);
    } catch (error) {
      return this.#reporter.failTask(task.id, failureOf(error));
    } finally {
      this.#handling--;
      this.#onRoom();
    }
    return this.#reporter.finishTask(task.id, output ?? null).catch((error) => {
      if (!(error instanceof TypeError || hasCode(error, "invalid_input", "too_large"))) throw error;
      const message = `the handler's output cannot be stored: ${error.message}`;
      return this.#reporter.failTask(task.id, { message, permanent: true });
    });
  }
}

/** The host keeps no more of a failure, and would refuse a report that is far larger. */
const MAX_FIELD = 16_384;

function failureOf(thrown: unknown): { message: string; permanent: boolean; data?: object } {
  const error: Json = typeof thrown === "object" && thrown ? thrown : {};
  const { message, permanent, stack: _, ...fields } = error;
  const text = message && typeof message === "string" ? message : format("%s", thrown);
  const plain = Object.entries(fields).filter(([, value]) => isPlain(value) && stringify(value).length <= MAX_FIELD);
  return {
    message: text.slice(0, MAX_FIELD).toWellFormed(),
    permanent: permanent === true,
    data: plain.length ? Object.fromEntries(plain) : undefined,
  };
}

/** The depth also bounds a cycle. */
function isPlain(value: unknown, depth = 6): boolean {
  if (typeof value === "string") return value.isWellFormed();
  if (typeof value !== "object") return ["boolean", "bigint"].includes(typeof value) || Number.isFinite(value);
  if (value === null) return true;
  const isData = Array.isArray(value) || Object.getPrototypeOf(value) === Object.prototype;
  return isData && depth > 0 && Object.values(value).every((item) => isPlain(item, depth - 1));
}
