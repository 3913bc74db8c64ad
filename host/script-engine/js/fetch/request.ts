import { checkCount, defineInterface, INTERNAL, includeParent, toDictionary, toText } from "../web/idl.ts";
import { isWhole, setBody } from "./body.ts";
import { linesOf } from "./headers.ts";
import { Message, type MessageState, stateOf } from "./message.ts";

type Init = Record<string, unknown>;

/** All that `fetch` needs of a request. */
export interface RequestState extends MessageState {
  method: string;
  url: string;
  redirect: string;
  integrity: string;
  signal: AbortSignal | undefined;
}

const USUAL_METHODS = ["GET", "POST", "PUT", "DELETE", "HEAD", "OPTIONS"];
const REDIRECT_MODES = ["follow", "error", "manual"];

/** The options that only a browser acts on, each with its values. The first is the default. */
const CHOICES: Record<string, string[]> = {
  cache: ["default", "no-store", "reload", "no-cache", "force-cache", "only-if-cached"],
  credentials: ["same-origin", "omit", "include"],
  mode: ["cors", "no-cors", "same-origin"],
  priority: ["auto", "high", "low"],
  referrerPolicy: [
    "",
    ...["no-referrer", "no-referrer-when-downgrade", "origin", "origin-when-cross-origin", "same-origin"],
    ...["strict-origin", "strict-origin-when-cross-origin", "unsafe-url"],
  ],
};

function oneOf(values: string[], value: unknown, name: string): string {
  if (values.includes(`${value}`)) return `${value}`;
  throw new TypeError(`\`${name}\` cannot be "${value}"; it is one of "${values.join('", "')}"`);
}

function toMethod(value: unknown): string {
  if (USUAL_METHODS.includes(value as string)) return value as string;
  const [method, upper] = [`${value}`, `${value}`.toUpperCase()];
  if (!/^[\w!#$%&'*+.^`|~-]+$/.test(method)) throw new TypeError(`"${method}" is not an HTTP method`);
  if (["CONNECT", "TRACE", "TRACK"].includes(upper)) throw new TypeError(`the method ${upper} is never allowed`);
  return USUAL_METHODS.includes(upper) ? upper : method;
}

function toSignal(value: unknown): AbortSignal | undefined {
  if (value === null) return undefined;
  if (typeof (value as AbortSignal).aborted !== "boolean") throw new TypeError("`signal` must be an AbortSignal");
  return value as AbortSignal;
}

export function parseUrl(text: string): UrlParts {
  const url = host.parseUrl(text, undefined);
  if (!url) throw new TypeError(`Failed to parse URL from ${text}`, { cause: invalidUrl() });
  if (url.username || url.password)
    throw new TypeError("put the user and password in an Authorization header, not in the URL");
  return url;
}

const invalidUrl = (): Error => Object.assign(new TypeError("Invalid URL"), { code: "ERR_INVALID_URL" });

/** What the arguments of `fetch`, or of `new Request`, come to. A URL that is text is not parsed yet. */
export function requestOf(input: unknown, init: Init): RequestState {
  const base = typeof input === "object" && input instanceof Request ? (stateOf(input) as RequestState) : undefined;
  const { body, duplex, headers, integrity, method, redirect, signal } = init;
  const request: RequestState = {
    url: base ? base.url : toText(input),
    method: method === undefined ? (base?.method ?? "GET") : toMethod(method),
    headers: headers === undefined ? (base?.headers ?? "") : linesOf(headers),
    body: null,
    redirect: redirect === undefined ? (base?.redirect ?? "follow") : oneOf(REDIRECT_MODES, redirect, "redirect"),
    integrity: integrity === undefined ? (base?.integrity ?? "") : `${integrity}`,
    signal: signal === undefined ? base?.signal : toSignal(signal),
    isImmutable: false,
  };
  if (duplex !== undefined) oneOf(["half"], duplex, "duplex");
  if ((body ?? base?.body ?? null) === null) return request;
  if (request.method === "GET" || request.method === "HEAD") {
    throw new TypeError(`a ${request.method} request cannot have a body; is \`method: "POST"\` missing?`);
  }
  if (body === undefined || body === null) request.body = base?.body?.transfer() ?? null;
  else {
    setBody(request, body);
    if (duplex === undefined && request.body && !isWhole(request.body.content)) {
      throw new TypeError('the duplex option is required when a body is a stream; add `duplex: "half"`');
    }
  }
  return request;
}

function browserOptions(init: Init, base: Init | undefined): Init {
  const options: Init = { keepalive: Boolean(init.keepalive ?? base?.keepalive) };
  for (const name in CHOICES) {
    const value = init[name];
    options[name] = value === undefined ? (base?.[name] ?? CHOICES[name][0]) : oneOf(CHOICES[name], value, name);
  }
  const { referrer } = init;
  options.referrer =
    referrer === undefined ? (base?.referrer ?? "about:client") : toText(referrer) && parseUrl(toText(referrer)).href;
  if (init.window !== undefined && init.window !== null) throw new TypeError("`window` can only be null");
  if (options.cache === "only-if-cached" && options.mode !== "same-origin") {
    throw new TypeError('`cache: "only-if-cached"` needs `mode: "same-origin"`');
  }
  return options;
}

export class Request extends Message {
  #state: RequestState;
  #options: Init;
  #signal: AbortSignal | undefined;

  constructor(input: unknown, init: unknown = undefined, ...own: [Init] | []) {
    // biome-ignore lint/complexity/noArguments: it tells a missing argument from `undefined`
    checkCount(arguments.length, 1, "Request");
    let [state, options] = [init as RequestState, own[0] as Init];
    if (input !== INTERNAL) {
      const given = toDictionary(init as Init);
      options = browserOptions(given, input instanceof Request ? input.#options : undefined);
      state = requestOf(input instanceof Request ? input : parseUrl(toText(input)).href, given);
      if (options.mode === "no-cors") oneOf(["GET", "HEAD", "POST"], state.method, "method");
      if (options.keepalive && state.body && !isWhole(state.body.content))
        throw new TypeError("`keepalive` takes no stream");
    }
    super(state);
    this.#state = state;
    this.#options = options;
  }

  static {
    const constants = { destination: "", duplex: "half", isHistoryNavigation: false, isReloadNavigation: false };
    const getter = (name: string, get: (this: Request) => unknown): unknown =>
      Object.defineProperty(Request.prototype, name, { get, configurable: true });
    for (const [name, value] of Object.entries(constants)) getter(name, () => value);
    for (const name of ["method", "url", "redirect", "integrity"] as const) {
      getter(name, function () {
        return this.#state[name];
      });
    }
    for (const name of ["cache", "credentials", "keepalive", "mode", "referrer", "referrerPolicy"]) {
      getter(name, function () {
        return this.#options[name];
      });
    }
  }

  get signal(): AbortSignal {
    const given = this.#state.signal;
    // Some packages bring signals of their own, which `any` does not take.
    this.#signal ??= !given || given instanceof AbortSignal ? AbortSignal.any(given ? [given] : []) : given;
    return this.#signal;
  }

  clone(): Request {
    return new Request(INTERNAL, { ...this.#state, body: this.#state.body?.clone() ?? null }, this.#options);
  }
}
includeParent(Request);
defineInterface({ Request }, ["method", "url", "headers", "redirect", "signal"]);
