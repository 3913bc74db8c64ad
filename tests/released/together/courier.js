export const workflow = {
  id: "courier",
  allow: { http: [{ url: "http://127.0.0.1:8917/approved", approve: true }, "http://127.0.0.1:8917/read"] },
};

// `make-together` fails a run of this at `check`, retries it, and upgrades the retry.
export default async function (ctx, step) {
  const { model } = await (await fetch("http://127.0.0.1:8917/read")).json();
  await new Promise((resolve) => setTimeout(resolve, 1));
  const tries = ({ attempt }) => (attempt > 1 ? attempt : Promise.reject(new Error("once more")));
  const attempt = await step.do("flaky", tries, { retry: { attempts: 2, delay: 1 } });
  await step.do("check", async () => {
    if (!(await step.wait("confirm", { notify: () => console.log("told") })).ok) throw new Error("not confirmed");
  });
  const request = { method: "POST", body: `${model} ${attempt}` };
  return step.do("send", async () => (await fetch("http://127.0.0.1:8917/approved", request)).text());
}
