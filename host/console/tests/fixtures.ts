/** A real server for all the tests, with the workflows beside this file, and a mock for their requests. */
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";
import { test as base, expect } from "@playwright/test";

export const TOKEN = "a+token/for=the-tests";
const BINARY = process.env.WASMSTEP_BINARY ?? join(import.meta.dirname, "../../../target/debug/wasmstep");
const ENV = { ...process.env, WASMSTEP_TOKEN: TOKEN };
const WORKFLOWS = join(import.meta.dirname, "workflows");

class Server {
  constructor(url, folder, received) {
    this.folder = folder;
    this.url = url;
    /** The requests that steps have sent, as `[path, body]`. */
    this.received = received;
  }

  /** Gives the reply's text, in which no digit is lost. */
  async call(method, path, body = undefined, type = "application/json") {
    const headers = { authorization: `Bearer ${TOKEN}`, "content-type": type };
    const reply = await fetch(`${this.url}/v1/${path}`, { method, headers, body });
    const said = await reply.text();
    expect(reply.ok, said).toBe(true);
    return said;
  }

  async deploy(workflow) {
    const file = join(this.folder, `${workflow.id}.json`);
    writeFileSync(file, JSON.stringify(workflow));
    await promisify(execFile)(BINARY, ["deploy", file, "--server", this.url], { env: ENV });
  }

  async start(workflow, input = "{}", tenant = null) {
    const body = `{"input":${input},"tenant":${JSON.stringify(tenant)}}`;
    return JSON.parse(await this.call("POST", `workflows/${workflow}/runs?wait=100s`, body));
  }

  async linkOf({ runId }) {
    const find = () => this.received.find(([path, body]) => path === "/mail" && body.includes(runId))?.[1];
    await expect.poll(find).toBeDefined();
    return find();
  }

  /** Makes a tenant with a plugin and one run, and gives its token. */
  async tenant(name) {
    await this.call("PUT", `tenants/${name}`, '{"limits":{"runsPerDay":10,"storage":"1MiB","cpuPerDay":"1m"}}');
    const plugin = 'export default () => { console.log("priced by <i>us</i>"); return { cents: 1 } }';
    await this.call("PUT", `tenants/${name}/plugins/price`, plugin, "text/javascript");
    await this.start("quote", "{}", name);
    return JSON.parse(await this.call("POST", `tenants/${name}/tokens`)).token;
  }
}

async function startMock(received) {
  const mock = createServer(async (request, response) => {
    received.push([request.url, await text(request)]);
    response.end('{"id":1042,"item":"Desk lamp"}');
  });
  await once(mock.listen(0, "127.0.0.1"), "listening");
  return mock;
}

export const test = base.extend({
  server: [
    // biome-ignore lint/correctness/noEmptyPattern: Playwright reads a fixture's needs from this pattern
    async ({}, use) => {
      const [folder, received] = [mkdtempSync(join(tmpdir(), "wasmstep-console-")), []];
      const mock = await startMock(received);
      const files = readdirSync(WORKFLOWS);
      for (const file of files) {
        const source = readFileSync(join(WORKFLOWS, file), "utf8");
        writeFileSync(join(folder, file), source.replaceAll("MOCK", `http://127.0.0.1:${mock.address().port}`));
      }
      const child = spawn(BINARY, ["serve", "--json", "--db", "state.db", "--listen", "127.0.0.1:0", ...files], {
        cwd: folder,
        env: ENV,
      });
      const [log, exit] = [text(child.stderr), once(child, "exit")];
      const { value = "{}" } = await createInterface(child.stdout)[Symbol.asyncIterator]().next();
      const { url } = JSON.parse(value);
      if (!url) throw new Error(`the server did not start: ${value} ${await log}`);
      await use(new Server(url, folder, received));
      child.kill();
      await exit;
      mock.close();
      rmSync(folder, { recursive: true });
    },
    { scope: "worker", timeout: 180_000 },
  ],

  /** Fails the test if a script throws, or the content security policy has to refuse anything. */
  page: async ({ page }, use) => {
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (line) => /Content Security Policy|Trusted/.test(line.text()) && faults.push(line.text()));
    await use(page);
    expect(faults).toEqual([]);
  },

  /** Signs in by link, and goes to a page. */
  open: ({ page, server }, use) =>
    use(async (place, token = TOKEN) => {
      await page.goto(`${server.url}/#token=${encodeURIComponent(token)}`);
      await page.getByRole("button", { name: "Sign out" }).waitFor();
      await page.goto(`${server.url}/#/${place}`);
    }),
});

export const inboxOf = (run) => `inbox?run=${run.runId}&wait=${run.waits[0].id}`;
export const button = (scope, name) => scope.getByRole("button", { name, exact: true });
export const region = (scope, name) => scope.getByRole("region", { name, exact: true });
