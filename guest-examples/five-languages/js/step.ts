import Mustache from "mustache";

export const description = "Writes the reply to the customer, as HTML";

export const input = { type: "object", required: ["approved"] };

const REPLY = `<p>About order {{orderId}}: {{#approved}}we will refund {{refund}}\
{{#voucher}}, and add a voucher for {{voucher}}{{/voucher}}{{/approved}}\
{{^approved}}we cannot refund it{{/approved}}.</p>`;

const dollars = (cents: number): string => `$${(cents / 100).toFixed(2)}`;

export default function (ctx: Ctx<{ approved: boolean }>): { to: string | null; html: string } {
  const { orderId, email } = ctx.getStepResult("parse");
  const { refundCents, voucherCents } = ctx.getStepResult("price");
  const amounts = { refund: dollars(refundCents), voucher: voucherCents > 0 && dollars(voucherCents) };
  return { to: email, html: Mustache.render(REPLY, { orderId, approved: ctx.input.approved, ...amounts }) };
}
