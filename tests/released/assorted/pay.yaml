id: pay
steps:
  - id: pay
    allow: { http: [{ url: 'http://127.0.0.1:8917', approve: true }] }
    js: |
      const body = JSON.stringify({ id: crypto.randomUUID(), at: Date.now(), key: ctx.idempotencyKey });
      const reply = await fetch("http://127.0.0.1:8917/pay", { method: "POST", headers: { "x-nonce": Math.random() }, body });
      return reply.text();
