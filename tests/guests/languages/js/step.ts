export const config = { type: "object", required: ["do"] };

export default async function (ctx: Ctx): Promise<unknown> {
  const { text, numbers } = ctx.input;
  switch (ctx.config.do) {
    case "echo":
      return ctx.input;
    case "measure": {
      const sum = numbers.reduce((sum: bigint, number: number | bigint) => sum + BigInt(number), 0n);
      return { text, bytes: new TextEncoder().encode(text).length, sum };
    }
    case "ask":
      if (ctx.resumeData !== undefined) break;
      console.log("asking");
      return ctx.suspend(ctx.input);
    case "fail":
      if (ctx.attempt > 1) break;
      ctx.retryAfter(300);
      ctx.emit(["é"]);
      throw Object.assign(new Error("told to fail ✗"), { permanent: ctx.config.permanent });
    case "panic":
      throw "told to panic";
    case "random":
      return Math.random();
    case "fetch": {
      const reply = await fetch(ctx.config.url, { method: "POST", headers: { "x-request": "ping" }, body: text });
      return { status: reply.status, header: reply.headers.get("x-reply"), body: await reply.text() };
    }
  }
  const { runId, workflowId, stepId, attempt, idempotencyKey, input, inputData, resumeData, suspendPayload } = ctx;
  const info = { runId, workflowId, stepId, attempt, idempotencyKey };
  return { ...info, input, inputData, resumeData, suspendPayload, result: ctx.getStepResult("first") };
}
