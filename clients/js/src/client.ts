import { Api, type Event, type FollowRunOptions, type ListRunsOptions, type Run } from "./api.js";
import { type Json, type Route, requestOf } from "./route.js";
import { Transport } from "./transport.js";
import { type Handler, Worker, type WorkOptions } from "./worker.js";

export interface ClientOptions {
  /** By default `WASMSTEP_SERVER`, or else `http://127.0.0.1:7878`. */
  url?: string | URL;
  /** By default `WASMSTEP_TOKEN`. */
  token?: string;
  /** For how many milliseconds after its first failure a call is repeated, if that is safe. By default 30,000. */
  repeatFor?: number;
  /** After how many milliseconds of silence from the server a request fails. Keep it above any `wait`. By default, never. */
  timeout?: number;
}

/** A worker must not wait for ever on a server that has stopped. */
const WORKER_TIMEOUT = 10_000;

/** Calls a wasmstep server. */
export class Client extends Api {
  readonly url: string;
  readonly #token: string;
  readonly #repeatFor: number;
  readonly #transport: Transport;
  readonly #workers: Worker[] = [];

  constructor({ url, token, repeatFor = 30_000, timeout }: ClientOptions = {}) {
    super();
    this.url = String(url || process.env.WASMSTEP_SERVER || "http://127.0.0.1:7878").trim();
    this.#token = (token ?? process.env.WASMSTEP_TOKEN ?? "").trim();
    this.#repeatFor = repeatFor;
    this.#transport = new Transport(this.url, this.#token, repeatFor, timeout);
  }

  get token(): string {
    return this.#token;
  }

  protected async call(route: Route, names: string[], options: object, value?: Json): Promise<Json> {
    return this.#transport.call(requestOf(route, names, options, value));
  }

  /** The runs that pass the filters, newest first, over all pages. `limit` is the size of a page. */
  async *list(filter: ListRunsOptions = {}): AsyncGenerator<Run> {
    let after: Json = filter.after;
    do {
      const page = await this.listRuns({ ...filter, after });
      yield* page.runs;
      after = page.next;
    } while (after !== null);
  }

  /** A run's events, each once and in order, until the run ends. */
  async *events(run: string, { limit = Infinity, ...options }: FollowRunOptions = {}): AsyncGenerator<Event> {
    const request = requestOf({ method: "GET", path: "/v1/runs/{}/events", isSafe: true }, [run], options);
    for await (const event of this.#transport.events(request, options.follow !== false)) {
      yield event;
      if (--limit <= 0) return;
    }
  }

  /** Runs the tasks of the `worker` nodes with these names, until the worker or the client is closed. */
  work(handlers: Record<string, Handler>, options: WorkOptions = {}): Worker {
    const client = (repeatFor: number) =>
      new Client({ url: this.url, token: this.#token, repeatFor, timeout: WORKER_TIMEOUT });
    const worker = new Worker(client(this.#repeatFor), client(0), handlers, options);
    this.#workers.push(worker);
    return worker;
  }

  /** Lets the workers finish their tasks, and then closes the connections. */
  async close(): Promise<void> {
    await Promise.all(this.#workers.map((worker) => worker.close()));
    this.#transport.close();
  }
}
