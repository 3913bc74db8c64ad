import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import { createServer } from "node:net";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Client, embed, WasmstepError } from "wasmstep";
import { faultyProxy, files, until } from "./support.js";

const client = await embed({ files, db: ":memory:" });
const wait = "60s";
after(() => client.close());

async function all(items) {
  const found = [];
  for await (const item of items) found.push(item);
  return found;
}

test("a run is started, answered and read, with every digit", async () => {
  const input = {
    id: 2n ** 63n - 1n,
    low: -(2n ** 53n),
    safe: 2 ** 53 - 1,
    float: 2 ** 60,
    text: '"12345678901234567890\\',
  };
  const run = await client.start("ask", input, { runId: "a/b ?%é", labels: { plan: "pro" }, wait });
  assert.deepEqual([run.status, run.labels, run.waits[0].payload], ["suspended", { plan: "pro" }, input]);
  await client.answer(run.runId, run.waits[0].id, { approved: true }, { wait });
  assert.deepEqual((await client.get("a/b ?%é")).result, { approved: true });
  assert.equal((await all(client.events(run.runId))).at(-1).type, "run.end");
});

test("runs are signalled, cancelled, retried and listed over all pages", async () => {
  const runs = await Promise.all([1, 2, 3, 4, 5].map((n) => client.start("ask", n, { labels: { set: "a=b" }, wait })));
  assert.deepEqual((await client.signal(runs[0].runId, "go", { n: 1 }, { wait })).result, { n: 1 });
  assert.equal((await client.cancel(runs[1].runId, { reason: "typo", wait })).cancelReason, "typo");
  const listed = await all(client.list({ label: { set: "a=b" }, startedAfter: new Date(0), limit: 2 }));
  assert.deepEqual(listed.map((run) => run.inputData).sort(), [1, 2, 3, 4, 5]);
  assert.equal((await client.retry(runs[1].runId, { wait })).retryOf, runs[1].runId);
});

test("a refusal has its code", async () => {
  await assert.rejects(client.get("none"), (error) => error instanceof WasmstepError && error.code === "not_found");
  await assert.rejects(client.start("ask", {}, { runid: "typo" }), { code: "invalid_input", status: 400 });
  await assert.rejects(client.start("ask", { sum: NaN }), /`sum` is NaN/);
  const { token } = await client.createToken({ name: "reader", scope: "read" });
  await assert.rejects(new Client({ url: client.url, token }).start("ask"), { code: "forbidden" });
  await assert.rejects(embed({ files: ["none.yaml"], db: ":memory:" }), { code: "invalid_workflow", message: /none/ });
});

test("a call whose reply is lost is repeated only if that is safe", async () => {
  let losses = 2;
  const url = await faultyProxy(client.url, () => (losses-- > 0 ? "" : undefined));
  const far = new Client({ url, token: client.token, repeatFor: 2000 });
  await far.start("ask", {}, { labels: { reply: "lost" } });
  assert.equal((await client.listRuns({ label: ["reply=lost"], count: true })).count, 1);
  losses = 1;
  await assert.rejects(far.createToken({ name: "once", scope: "read" }), { code: "unavailable" });
  losses = Infinity;
  await assert.rejects(far.get("none"), { code: "unavailable" });
  await far.close();
});

test("a stream that breaks off in an event goes on, with each event once", async () => {
  const { runId } = await client.start("ask", {}, { wait });
  await client.cancel(runId, { wait });
  const url = await faultyProxy(client.url, (text) => /^.*?data:.*?data:.{9}/s.exec(text)?.[0]);
  const [far, events] = [new Client({ url, token: client.token }), await all(client.events(runId))];
  assert.ok(events.length > 2);
  assert.deepEqual(await all(far.events(runId)), events);
  assert.deepEqual(await all(far.events(runId, { after: events[0].seq, limit: 1 })), [events[1]]);
  assert.deepEqual(await all(far.events(runId, { after: events.at(-1).seq })), []);
  await far.close();
});

test("a handler gets its task, and its errors are tried again unless they are permanent", async () => {
  const tries = [];
  const worker = client.work({
    do(input, ctx) {
      tries.push(ctx);
      if (input === "map") return new Map();
      const fields = { permanent: true, code: "E1", socket: process, body: "x".repeat(20_000) };
      if (input === "never") throw Object.assign(new Error("no"), fields);
      if (ctx.attempt === 1) throw new Error("not yet");
      return input + 1n;
    },
  });
  assert.equal((await client.start("task", 2n ** 60n, { runId: "t", wait })).result, 2n ** 60n + 1n);
  const { runId, workflowId, stepId, config, idempotencyKey } = tries[1];
  assert.deepEqual([runId, workflowId, stepId, config], ["t", "task", "do", { table: "orders" }]);
  assert.equal(idempotencyKey, tries[0].idempotencyKey);
  const { error } = await client.start("task", "never", { wait });
  assert.deepEqual(error, { code: "step_failed", message: "no", step: "do", data: { code: "E1" } });
  assert.match((await client.start("task", "map", { wait })).error.message, /output cannot be stored/);
  assert.equal(tries.length, 4);
  await assert.rejects(client.putTenant(undefined), TypeError);
  await worker.close();
});

test("a worker keeps to its concurrency, and finishes its tasks before it closes", async () => {
  const runs = await Promise.all([1, 2, 3].map((n) => client.start("task", n)));
  const releases = [];
  const worker = client.work({ do: () => new Promise((release) => releases.push(release)) }, { concurrency: 2 });
  await until(() => releases.length >= 2);
  await sleep(300);
  const closed = worker.close();
  for (const release of releases) setTimeout(release, 100);
  await closed;
  const statuses = await Promise.all(runs.map(async ({ runId }) => (await client.get(runId, { wait: "1s" })).status));
  assert.deepEqual(statuses.sort(), ["running", "success", "success"]);
  await client.cancelRuns({ filter: { workflow: "task", status: "running" } });
});

test("a request that the server leaves unanswered fails at the client's timeout", async () => {
  const silent = createServer((socket) => socket.resume()).listen(0, "127.0.0.1");
  await once(silent, "listening");
  const impatient = new Client({ url: `http://127.0.0.1:${silent.address().port}`, timeout: 100, repeatFor: 0 });
  await assert.rejects(impatient.get("r"), { code: "unavailable", message: /gone silent/ });
  await impatient.close();
  silent.close();
});

test("heartbeats keep a task past its lease, and a cancel aborts it", async () => {
  let calls = 0;
  const worker = client.work({ do: (_, { signal }) => ++calls && sleep(600_000, null, { signal }) });
  const { runId } = await client.start("task");
  await until(() => calls);
  await sleep(17_000);
  assert.deepEqual([(await client.cancel(runId, { wait })).status, calls], ["cancelled", 1]);
  await worker.close();
});

for (const [how, rest] of [
  ["is killed", "process.kill(process.pid, 'SIGKILL')"],
  ["ends without closing it", ""],
]) {
  test(`an embedded host stops when its process ${how}`, async () => {
    const code = `const { embed } = await import("wasmstep"); console.log((await embed({ db: ":memory:" })).url); ${rest}`;
    const [url] = await once(spawn(process.execPath, ["--input-type=module", "-e", code]).stdout, "data");
    const address = new URL("/healthz", String(url));
    await until(() =>
      fetch(address).then(
        () => false,
        () => true,
      ),
    );
  });
}

test("the package depends on its platforms' alone, and runs no script", () => {
  const { dependencies, scripts, optionalDependencies } = createRequire(import.meta.url)("wasmstep/package.json");
  assert.deepEqual([dependencies, scripts, Object.keys(optionalDependencies).length], [undefined, undefined, 4]);
});
