/** `fetch`. The host follows no redirect, so each hop is a request of its own, under the node's rules. */
import { Headers } from "../fetch/headers.ts";
import { Request, type RequestInit, Response, received, takeBody, targets } from "../fetch/messages.ts";

export { Headers, Request, Response };

const REDIRECTS = [301, 302, 303, 307, 308];
const MAX_REDIRECTS = 20;
const CREDENTIALS = ["authorization", "cookie", "proxy-authorization"];
const ABOUT_BODY = ["content-type", "content-encoding", "content-language", "content-location"];
const DEFAULT_HEADERS = { accept: "*/*", "user-agent": "wasmstep" };

interface Hop {
  method: string;
  url: URL;
  headers: Headers;
  body: Bytes | undefined;
}

export async function fetch(input: unknown, init?: RequestInit): Promise<Response> {
  // Made now, while the caller is still on the stack.
  const failure = new TypeError();
  const request = new Request(input, init);
  const hop: Hop = {
    method: request.method,
    url: targets.get(request) as URL,
    headers: new Headers(request.headers),
    body: takeBody(request),
  };
  for (const [name, value] of Object.entries(DEFAULT_HEADERS)) {
    if (!hop.headers.has(name)) hop.headers.set(name, value);
  }
  const fail = (reason: string): never => {
    // The query may hold a secret.
    const message = `fetch failed: ${hop.method} ${hop.url.protocol}//${hop.url.host}${hop.url.pathname}: ${reason}`;
    throw Object.defineProperty(failure, "message", { value: message, writable: true, configurable: true });
  };

  for (let redirects = 0; ; redirects++) {
    const reply = await send(hop, request.signal);
    if ("error" in reply) return fail(reply.error);
    hop.url.hash = "";
    const response = received(reply, hop.url.href, redirects > 0);
    const location = REDIRECTS.includes(reply.status) ? response.headers.get("location") : null;
    if (location === null || request.redirect === "manual") return response;
    if (request.redirect === "error") return fail("it was redirected");
    if (redirects === MAX_REDIRECTS) return fail("too many redirects");
    redirect(hop, reply.status, URL.parse(location, hop.url.href) ?? fail("it was redirected to an invalid URL"));
  }
}

function redirect(hop: Hop, status: number, url: URL): void {
  if (url.origin !== hop.url.origin) for (const name of CREDENTIALS) hop.headers.delete(name);
  if (status === 303 ? hop.method !== "HEAD" : status < 303 && hop.method === "POST") {
    [hop.method, hop.body] = ["GET", undefined];
    for (const name of ABOUT_BODY) hop.headers.delete(name);
  }
  hop.url = url;
}

function toWire({ method, url, headers, body }: Hop): WireRequest {
  if (url.protocol !== "https:" && url.protocol !== "http:") throw new TypeError("only http and https are supported");
  if (url.username || url.password)
    throw new TypeError("put the user and password in an Authorization header, not in the URL");
  if (body || ["POST", "PUT", "PATCH"].includes(method)) headers.set("content-length", body?.length ?? 0);
  else headers.delete("content-length");
  // A browser sends these as they are, but they are not valid in a request line.
  const path = (url.pathname + url.search).replace(/[\\^`{|}]/g, encodeURIComponent);
  return { method, secure: url.protocol === "https:", authority: url.host, path, headers: [...headers], body };
}

function send(hop: Hop, signal: AbortSignal | null): Promise<WireReply | { error: string }> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    try {
      const onAbort = (): void => {
        abandon();
        reject(signal?.reason);
      };
      const abandon = host.exchange(toWire(hop), (reply) => {
        signal?.removeEventListener("abort", onAbort);
        resolve(reply);
      });
      signal?.addEventListener("abort", onAbort);
    } catch (error) {
      resolve({ error: (error as Error).message });
    }
  });
}
