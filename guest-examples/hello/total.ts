// Change a price and run the workflow again: there is nothing to build.
const prices: Record<string, number> = { tea: 4, cake: 6 };

export const output = { type: "object", required: ["total"], properties: { total: { type: "number" } } };

export default async function (ctx: { input: { items?: string[] } }): Promise<{ total: number }> {
  let total = 0;
  for (const item of ctx.input.items ?? ["tea", "cake"]) {
    if (!Object.hasOwn(prices, item)) throw new Error(`${item} is not on the menu`);
    total += prices[item];
  }
  return { total };
}
