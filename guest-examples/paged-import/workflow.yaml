# Start the mock with `cargo run --example mock`, and set WASMSTEP_SECRET_API_KEY=mock-api-key.
id: paged-import
description: Read every page of an API at a limited rate; after a crash, go on from the last page
steps:
  - id: pages
    until: ctx.output.next === null
    max: 1000
    collect: true
    loop:
      - id: page
        allow:
          http:
            - url: http://127.0.0.1:8787/orders
              methods: [GET]
              headers: { Authorization: "Bearer ${secrets.API_KEY}" }
              rate: 10/s # Over all runs together.
        retry: { attempts: 5 }
        js: |
          const reply = await fetch(`http://127.0.0.1:8787/orders?after=${ctx.input.next ?? 0}`);
          if (reply.ok) return reply.json();
          ctx.retryAfter(1000 * (Number(reply.headers.get("retry-after")) || 0));
          throw new Error(`the API answered ${reply.status}`);
  - id: total
    js: |
      const orders = ctx.input.flatMap((page) => page.orders);
      return { pages: ctx.input.length, orders: orders.length, cents: orders.reduce((sum, { cents }) => sum + cents, 0) };
