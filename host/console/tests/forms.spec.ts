import { expect } from "@playwright/test";
import { button, test } from "./fixtures.ts";

const kind = (name, properties) => ({ title: name, required: Object.keys(properties), properties });

/** A schema, how its form is filled in, and the JSON that this sends. */
const CASES = {
  "no schema": [{}, (page) => page.getByLabel("input").fill("[1.0]"), "[1.0]"],
  "any object": [{ type: "object" }, (page) => page.getByLabel("input").pressSequentially('{"a":1.0}'), '{"a":1.0}'],
  "any object, left empty": [{ type: "object" }, () => {}, "{}"],
  "text that looks like a number": [{ type: "string" }, (page) => page.getByLabel("input").fill("12"), '"12"'],
  "a long list of options": [{ enum: [..."abcdefgh"] }, (page) => page.getByLabel("input").selectOption("g"), '"g"'],
  "optional parts, left empty": [
    {
      properties: {
        tags: { type: "array", items: { type: "string" } },
        to: kind("to", { city: { type: "string" } }),
        kind: { const: "x" },
        ok: { type: "boolean" },
      },
    },
    async (page) => {
      await page.getByLabel("city").fill("Oslo");
      await page.getByLabel("city").clear();
      await button(page, "Add an item").click();
      await button(page, "Remove").click();
    },
    "{}",
  ],
  "keys with dots, and a list of anything": [
    { required: ["a.b", "items"], properties: { items: { type: "array" } } },
    async (page) => {
      await page.getByLabel("a.b").fill("some words");
      await page.getByLabel("items").fill('[1,"x"]');
    },
    '{"items":[1,"x"],"a.b":"some words"}',
  ],
  alternatives: [
    {
      type: "object",
      oneOf: [kind("card", { digits: { type: "integer" } }), kind("bank", { iban: { type: "string" } })],
    },
    async (page) => {
      await page.locator(".rjsf select").selectOption("bank");
      await page.getByLabel("iban").fill("DE1");
    },
    '{"iban":"DE1"}',
  ],
  "a bare verdict": [
    { required: ["approved"] },
    (page) => page.getByRole("radio", { name: "Reject" }).check(),
    '{"approved":false}',
  ],
  "a condition": [
    JSON.parse(`{"required":["approved"],"if":{"required":["approved"],"properties":{"approved":{"const":false}}},
      "then":{"required":["why"]}}`),
    async (page) => {
      await page.getByRole("radio", { name: "Reject" }).check();
      await page.getByLabel("why").fill("late");
    },
    '{"approved":false,"why":"late"}',
  ],
  "parts that refer into themselves": [
    {
      allOf: [
        { $id: "urn:a", $defs: { n: { type: "number" } }, properties: { n: { $ref: "#/$defs/n" } } },
        { required: ["n"] },
      ],
    },
    (page) => page.getByRole("textbox", { name: "n", exact: true }).fill("+007.50"),
    '{"n":7.50}',
  ],
};

test("each kind of schema gets a form that sends what was entered", async ({ page, open, server }) => {
  await open("runs");
  for (const [name, [input, fill, sent]] of Object.entries(CASES)) {
    await test.step(name, async () => {
      const id = name.replace(/\W+/g, "-");
      await server.deploy({ id, input, steps: [{ id: "rest", sleep: "1ms" }] });
      await page.goto(`${server.url}/#/workflows/${id}`);
      await button(page, "Start run").waitFor();
      await fill(page);
      const [request] = await Promise.all([page.waitForRequest("**/runs"), button(page, "Start run").click()]);
      expect(request.postData()).toBe(`{"input":${sent}}`);
      await expect(page.getByRole("status")).toHaveText("success");
    });
  }
});
