import { defineInterface, INTERNAL, includeParent, toDictionary, toText } from "../web/idl.ts";
import { setBody } from "./body.ts";
import { linesOf } from "./headers.ts";
import { Message, type MessageState } from "./message.ts";
import { parseUrl } from "./request.ts";

export interface ResponseState extends MessageState {
  status: number;
  statusText: string;
  type: "basic" | "default" | "error";
  /** As it was requested, and not parsed yet. */
  url: string;
  redirected: boolean;
}

export const REDIRECTS = [301, 302, 303, 307, 308];
export const WITHOUT_BODY = [101, 103, 204, 205, 304];

function responseOf(body: unknown, init: unknown, textType?: string): ResponseState {
  const { headers, status = 200, statusText = "" } = toDictionary(init as ResponseInit);
  const response: ResponseState = {
    headers: linesOf(headers),
    body: null,
    status: Number(status) & 0xffff,
    statusText: `${statusText}`,
    type: "default",
    url: "",
    redirected: false,
    isImmutable: false,
  };
  if (response.status < 200 || response.status > 599)
    throw new RangeError(`the status ${status} is not from 200 to 599`);
  if (/[^\t -~\x80-\xff]/.test(response.statusText)) throw new TypeError("`statusText` must be one line of Latin-1");
  if (body === undefined || body === null) return response;
  if (WITHOUT_BODY.includes(response.status))
    throw new TypeError(`a response with status ${status} cannot have a body`);
  setBody(response, body, textType);
  return response;
}

export class Response extends Message {
  #state: ResponseState;

  constructor(body: unknown = null, init: unknown = undefined) {
    const state = body === INTERNAL ? (init as ResponseState) : responseOf(body, init);
    super(state);
    this.#state = state;
  }

  static error(): Response {
    return new Response(INTERNAL, { ...responseOf(null, {}), status: 0, type: "error", isImmutable: true });
  }

  static json(value: unknown, init: unknown = undefined): Response {
    const text = JSON.stringify(value);
    if (text === undefined) throw new TypeError("Response.json takes a value that JSON can hold");
    return new Response(INTERNAL, responseOf(text, init, "application/json"));
  }

  static redirect(url: unknown, status: unknown = 302): Response {
    const location = parseUrl(toText(url)).href;
    if (!REDIRECTS.includes(Number(status))) throw new RangeError(`the status ${status} is not one of a redirect`);
    return new Response(INTERNAL, { ...responseOf(null, { status, headers: { location } }), isImmutable: true });
  }

  get type(): string {
    return this.#state.type;
  }

  get url(): string {
    return host.parseUrl(this.#state.url, undefined)?.href.split("#")[0] ?? "";
  }

  get redirected(): boolean {
    return this.#state.redirected;
  }

  get status(): number {
    return this.#state.status;
  }

  get ok(): boolean {
    const { status } = this.#state;
    return status >= 200 && status < 300;
  }

  get statusText(): string {
    return this.#state.statusText;
  }

  clone(): Response {
    return new Response(INTERNAL, { ...this.#state, body: this.#state.body?.clone() ?? null });
  }
}
includeParent(Response);
defineInterface({ Response }, ["status", "statusText", "headers", "bodyUsed", "ok", "redirected", "type", "url"]);
