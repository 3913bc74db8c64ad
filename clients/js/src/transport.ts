/** Sends requests over connections that are kept open, and repeats those that may be repeated. */

import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { setTimeout as sleep } from "node:timers/promises";
import { urlToHttpOptions } from "node:url";
import { hasCode, WasmstepError } from "./error.js";
import { parse } from "./json.js";
import type { Json, Request } from "./route.js";

/** The server closes an idle connection after 30 s, and sends a comment on an idle event stream every 15 s. */
const IDLE_CONNECTION = 4_000;
const SILENT_STREAM = 45_000;

export class Transport {
  readonly #url: URL;
  readonly #token: string;
  readonly #repeatFor: number;
  readonly #agent: http.Agent;
  /** What all requests have in common. */
  readonly #options: http.RequestOptions;
  #isClosed = false;

  constructor(url: string, token: string, repeatFor: number, timeout?: number) {
    if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) {
      throw new TypeError(`${JSON.stringify(url)} is no server's address; write one such as http://127.0.0.1:7878`);
    }
    if (/[^ -~]/.test(token)) throw new TypeError("the token has a line break or a character outside ASCII");
    [this.#url, this.#token, this.#repeatFor] = [new URL(url), token, repeatFor];
    const { Agent } = this.#url.protocol === "https:" ? https : http;
    this.#agent = new Agent({ keepAlive: true, timeout: IDLE_CONNECTION });
    const { protocol, hostname, port } = urlToHttpOptions(this.#url);
    this.#options = { protocol, hostname, port, timeout, agent: this.#agent };
  }

  async call(request: Request): Promise<Json> {
    for (const pause = this.#backoff(request); ; ) {
      try {
        return await contentOf(await this.#open(request));
      } catch (error) {
        await pause(error);
      }
    }
  }

  /** The `data` of each server-sent event. A stream that ends early goes on from its last event. */
  async *events(request: Request, follows: boolean): AsyncGenerator<Json> {
    for (let pause = this.#backoff(request); ; ) {
      try {
        const reply = await this.#open(request);
        reply.setTimeout(SILENT_STREAM, () => reply.destroy(new Error("the stream went silent")));
        pause = this.#backoff(request);
        for await (const line of linesOf(reply)) {
          if (!line.startsWith("data:")) continue;
          const event = parse(line.slice("data:".length));
          request.headers["last-event-id"] = String(event.seq);
          yield event;
          if (event.type === "run.end") return;
        }
        if (reply.statusCode === 204 || !follows) return;
        throw new Error("the stream ended early");
      } catch (error) {
        await pause(error);
      }
    }
  }

  /** Calls that are under way fail. */
  close(): void {
    this.#isClosed = true;
    this.#agent.destroy();
  }

  async #open({ method, target, headers, body, signal }: Request): Promise<IncomingMessage> {
    if (this.#isClosed) throw new Error("closed");
    const reply = await new Promise<IncomingMessage>((resolve, reject) => {
      const path = this.#url.pathname.replace(/\/+$/, "") + target;
      const all = { ...headers, authorization: `Bearer ${this.#token}` };
      const { request } = this.#url.protocol === "https:" ? https : http;
      const sent = request({ ...this.#options, method, path, headers: all, signal }, resolve).on("error", reject);
      if (this.#options.timeout) sent.on("timeout", () => sent.destroy(new Error("it has gone silent")));
      sent.end(body);
    });
    const status = reply.statusCode ?? 0;
    if (status < 300) return reply;
    const refusal = (await contentOf(reply))?.error;
    if (refusal?.code) throw new WasmstepError(refusal.code, refusal.message, { status });
    throw new WasmstepError("unavailable", `${this.#url} replied ${status}, and not as wasmstep does`, { status });
  }

  /** Gives a function that waits before the next try, or throws if there is to be none. */
  #backoff({ isSafe, signal }: Request): (error: unknown) => Promise<void> {
    let [delay, deadline] = [25, 0];
    return async (cause) => {
      signal?.throwIfAborted();
      if (this.#isClosed) throw new WasmstepError("unavailable", "the client is closed");
      const { code, message } = cause as NodeJS.ErrnoException;
      const error =
        cause instanceof WasmstepError
          ? cause
          : new WasmstepError("unavailable", `cannot reach ${this.#url.origin}: ${message || code}`, { cause });
      const hadNoEffect = code === "ECONNREFUSED" || hasCode(error, "overloaded");
      const isTransient = (error.status ?? 500) >= 500 && !/CERT/.test(String(code));
      deadline ||= performance.now() + this.#repeatFor;
      const left = deadline - performance.now();
      if (left <= 0 || !(hadNoEffect || (isSafe && isTransient))) throw error;
      delay = Math.min(delay * 2, 1000);
      await sleep(Math.min(left, delay * (0.5 + Math.random() / 2)), undefined, { signal });
    };
  }
}

async function contentOf(reply: IncomingMessage): Promise<Json> {
  const chunks: Buffer[] = [];
  await new Promise((resolve, reject) => {
    reply.on("data", (chunk) => chunks.push(chunk));
    reply.on("end", resolve).on("error", reject);
  });
  const bytes = Buffer.concat(chunks);
  return reply.headers["content-type"]?.startsWith("application/json") ? parse(bytes.toString()) : bytes;
}

/** Whole lines only: the rest of a broken stream is dropped. */
async function* linesOf(reply: IncomingMessage): AsyncGenerator<string> {
  let rest = "";
  for await (const chunk of reply.setEncoding("utf8")) {
    const lines: string[] = chunk.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    yield* lines;
  }
}
