export const description = "Greets a person";

export const input = { type: "object", properties: { name: { type: "string" } } };

export const output = {
  type: "object",
  required: ["greeting"],
  properties: { greeting: { type: "string" } },
};

export default async function (ctx: Ctx<{ name?: string }>): Promise<{ greeting: string }> {
  const name = ctx.input.name ?? "world";
  console.log(`greeting ${name}`);
  return { greeting: `Hello, ${name}!` };
}
