id: payout
description: Send money, once a person has seen the request
on:
  schedule: { cron: "30 2 29 2 *", zone: Europe/Berlin }
steps:
  - id: send
    js: |
      const headers = { "content-type": "application/json" };
      await fetch("MOCK/pay", { method: "POST", headers, body: '{"cents":1999.10}' });
    allow:
      http: [{ url: MOCK/pay, methods: [POST], approve: true }]
    onError: [{ id: report, js: "return { sent: false }" }]
