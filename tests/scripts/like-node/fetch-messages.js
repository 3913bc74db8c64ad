const attempt = async (work) => {
  try {
    return await work();
  } catch (error) {
    return error.name;
  }
};
const site = "https://example.com/";
const post = (body, more) => new Request(site, { method: "POST", body, duplex: "half", ...more });

async function* parts() {
  yield "hé";
  yield new Uint8Array([108, 108, 111]);
}

function headers() {
  const all = new Headers([["B", " 1 "], ["a", "x"], ["b", "2"], ["Set-Cookie", "c=1"], ["set-cookie", "d=2"]]);
  const copy = new Headers(all);
  copy.set("b", "3");
  copy.delete("A");
  return [[...all], all.get("B"), all.get("c"), all.getSetCookie(), [...copy.keys()], copy.get("b")];
}

async function used() {
  const response = new Response("tea");
  const [before, copy] = [response.bodyUsed, response.clone()];
  const text = await response.text();
  return [before, text, response.bodyUsed, response.body.locked, await attempt(() => response.text()), await copy.text()];
}

async function moved() {
  const first = post(parts());
  const copy = first.clone();
  const second = new Request(first);
  return [first.bodyUsed, await second.text(), await copy.text()];
}

async function form() {
  const sent = new FormData();
  sent.append("note", "hé");
  sent.append("file", new File(["a,b"], "rows.csv", { type: "text/csv" }));
  const got = await post(sent).formData();
  return [got.get("note"), got.get("file").name, got.get("file").type, await got.get("file").text()];
}

async function dataUrl() {
  const reply = await fetch("data:Text/Plain; charset=utf-8;base64,aMOp#part");
  return [reply.status, reply.statusText, reply.type, reply.url, (await reply.clone().blob()).type, await reply.text()];
}

async function abortedLate() {
  const controller = new AbortController();
  const request = new Request(site, { signal: controller.signal });
  controller.abort();
  return [request.signal.aborted, await attempt(() => fetch(request))];
}

export default async function () {
  const request = new Request("https://EXAMPLE.com:443/a/../b#c", { method: "put", cache: "no-store" });
  const redirect = Response.redirect(site, 307);
  const json = Response.json({ a: 1 }, { status: 201, statusText: "Made" });
  const bodies = ["a", new URLSearchParams("a=1"), new Blob(["a"], { type: "a/b" }), new Uint8Array(1), parts()];
  return {
    headers: headers(),
    request: ["url", "method", "cache", "credentials", "mode", "redirect", "referrer", "body"].map((key) => request[key]),
    types: bodies.map((body) => post(body).headers.get("content-type")),
    used: await used(),
    moved: await moved(),
    form: await form(),
    dataUrl: await dataUrl(),
    abortedLate: await abortedLate(),
    redirect: [redirect.status, redirect.headers.get("location")],
    error: [Response.error().type, Response.error().status],
    json: [json.status, json.statusText, json.headers.get("content-type"), await json.json()],
    byteOrderMark: await new Response(new Uint8Array([0xef, 0xbb, 0xbf, 49])).json(),
    refused: await Promise.all(
      [
        () => new Headers({ "a b": "c" }),
        () => new Headers({ a: "b\nc" }),
        () => new Request("/relative"),
        () => new Request(site, { body: "a" }),
        () => new Request(site, { method: "TRACE" }),
        () => post(parts(), { duplex: undefined }),
        () => new Response("a", { status: 204 }),
        () => new Response(null, { status: 99 }),
        () => new Response("{").json(),
        () => redirect.headers.set("a", "b"),
        () => fetch("ftp://example.com"),
      ].map(attempt),
    ),
  };
}
