# Start the mock with `cargo run --example mock`, and set WASMSTEP_SECRET_API_KEY=mock-api-key.
id: user-report
description: Fetch a user from an API, and sum up their orders
input:
  type: object
  required: [user]
  properties:
    user: { type: integer }
steps:
  - id: fetch
    allow:
      http:
        - url: http://127.0.0.1:8787/users
          methods: [GET]
          headers: { Authorization: "Bearer ${secrets.API_KEY}" } # The script never holds the key.
    retry: { attempts: 3 }
    js: |
      const reply = await fetch(`http://127.0.0.1:8787/users/${ctx.input.user}`);
      if (reply.ok) return reply.json();
      const permanent = reply.status < 500 && reply.status !== 429;
      throw Object.assign(new Error(`the API answered ${reply.status}`), { permanent });
  - id: report
    js: |
      const { email, orders } = ctx.input;
      return { email, orders: orders.length, cents: orders.reduce((sum, order) => sum + order.cents, 0) };
