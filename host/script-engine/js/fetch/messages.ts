/** `Request` and `Response`. A body is bytes in memory, never a stream. */
import { bytesOf, isBinary } from "../bytes.ts";
import { Headers, type HeadersInit } from "./headers.ts";

export interface RequestInit {
  method?: string;
  headers?: HeadersInit;
  body?: unknown;
  redirect?: "follow" | "manual" | "error";
  signal?: AbortSignal | null;
}

interface ResponseInit {
  status?: number;
  statusText?: string;
  headers?: HeadersInit;
}

const bodies = new WeakMap<Message, Bytes>();
const used = new WeakSet<Message>();

/** Each request's URL as parsed. */
export const targets = new WeakMap<Request, URL>();

/** A body can be read once. */
export function takeBody(message: Message): Bytes | undefined {
  const body = peekBody(message);
  if (bodies.delete(message)) used.add(message);
  return body;
}

function peekBody(message: Message): Bytes | undefined {
  if (used.has(message)) throw new TypeError("the body has already been read");
  return bodies.get(message);
}

function encodeBody(body: unknown, headers: Headers): Bytes {
  if (isBinary(body)) return bytesOf(body).slice();
  const text = String(body);
  // The standard would send these very words.
  if (typeof body === "object" && text === "[object Object]") {
    throw new TypeError("a body must be text, bytes or URLSearchParams; for JSON, use JSON.stringify(body)");
  }
  const isForm = typeof body === "object" && body instanceof URLSearchParams;
  const type = isForm ? "application/x-www-form-urlencoded" : "text/plain";
  if (!headers.has("content-type")) headers.set("content-type", `${type};charset=UTF-8`);
  return new TextEncoder().encode(text) as Bytes;
}

class Message {
  #headers: Headers;

  constructor(body: unknown, headers: HeadersInit | undefined) {
    this.#headers = new Headers(headers);
    if (body !== undefined && body !== null) bodies.set(this, encodeBody(body, this.#headers));
  }

  get headers(): Headers {
    return this.#headers;
  }

  get bodyUsed(): boolean {
    return used.has(this);
  }

  async bytes(): Promise<Bytes> {
    return takeBody(this) ?? new Uint8Array();
  }

  async arrayBuffer(): Promise<ArrayBuffer> {
    return (takeBody(this) ?? new Uint8Array()).buffer;
  }

  async text(): Promise<string> {
    return new TextDecoder().decode(takeBody(this));
  }

  /** Awaits nothing, so that an error's stack still has the caller. */
  async json(): Promise<unknown> {
    const text = new TextDecoder().decode(takeBody(this));
    try {
      return JSON.parse(text);
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      throw new SyntaxError(
        `the body is not JSON (${error.message}); it starts with ${JSON.stringify(text.slice(0, 40))}`,
      );
    }
  }
}

export class Request extends Message {
  readonly url: string;
  readonly method: string;
  readonly redirect: string;
  readonly signal: AbortSignal | null;

  constructor(input: unknown, init?: RequestInit) {
    const base = input instanceof Request ? input : undefined;
    super(init?.body ?? (base && takeBody(base)), init?.headers ?? base?.headers);
    const url = new URL(base?.url ?? String(input));
    targets.set(this, url);
    this.url = url.href;
    this.method = String(init?.method ?? base?.method ?? "GET").toUpperCase();
    this.redirect = init?.redirect ?? base?.redirect ?? "follow";
    this.signal = init?.signal ?? base?.signal ?? null;
    if (bodies.has(this) && (this.method === "GET" || this.method === "HEAD")) {
      throw new TypeError(`a ${this.method} request cannot have a body; is \`method: "POST"\` missing?`);
    }
  }

  clone(): Request {
    return new Request(this, { body: peekBody(this) });
  }

  get [Symbol.toStringTag](): string {
    return "Request";
  }
}

/** Makes the response to a request, without another copy of its body. */
export let received: (reply: ResponseInit & { body: Bytes }, url: string, redirected: boolean) => Response;

export class Response extends Message {
  #status: number;
  #statusText: string;
  #url = "";
  #redirected = false;

  static {
    received = (reply, url, redirected) => {
      const response = new Response(null, reply);
      bodies.set(response, reply.body);
      [response.#url, response.#redirected] = [url, redirected];
      return response;
    };
  }

  constructor(body?: unknown, init?: ResponseInit) {
    super(body, init?.headers);
    this.#status = init?.status ?? 200;
    this.#statusText = init?.statusText ?? "";
  }

  static json(value: unknown, init?: ResponseInit): Response {
    const headers = new Headers(init?.headers);
    if (!headers.has("content-type")) headers.set("content-type", "application/json");
    return new Response(JSON.stringify(value), { ...init, headers });
  }

  get status(): number {
    return this.#status;
  }

  get statusText(): string {
    return this.#statusText;
  }

  get ok(): boolean {
    return this.#status >= 200 && this.#status < 300;
  }

  get url(): string {
    return this.#url;
  }

  get redirected(): boolean {
    return this.#redirected;
  }

  clone(): Response {
    const { status, statusText, headers } = this;
    const body = peekBody(this)?.slice() ?? new Uint8Array();
    return received({ status, statusText, headers, body }, this.#url, this.#redirected);
  }

  get [Symbol.toStringTag](): string {
    return "Response";
  }

  [Symbol.for("nodejs.util.inspect.custom")](): object {
    return { status: this.status, url: this.url, headers: this.headers };
  }
}
