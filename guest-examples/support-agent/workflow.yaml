# Start the mock with `cargo run --example mock`, and set WASMSTEP_SECRET_API_KEY=mock-api-key.
id: support-agent
description: A model uses tools until it can answer; each refund waits for a person
input:
  type: object
  required: [message]
  properties:
    message: { type: string }
steps:
  - id: open
    js: 'return { messages: [{ role: "user", content: ctx.input.message }] }'
  - id: agent
    until: ctx.output.done
    max: 8
    loop:
      - id: round # In a `steps` list, the model's message is laid over the conversation.
        steps:
          - id: think
            retry: { attempts: 3 }
            llm:
              url: http://127.0.0.1:8787/v1
              model: mock
              key: ${secrets.API_KEY}
              system: You work in a shop's support. Look an order up before you refund it.
              messages: ctx.input.messages
              tools:
                - type: function
                  function:
                    name: find_order
                    parameters:
                      type: object
                      required: [order]
                      properties: { order: { type: integer } }
                - type: function
                  function:
                    name: refund
                    parameters:
                      type: object
                      required: [order, cents]
                      properties: { order: { type: integer }, cents: { type: integer } }
          - id: act
            # Whatever the model asks for, and whatever this script does, these rules hold.
            allow:
              http:
                - url: http://127.0.0.1:8787/orders
                  methods: [GET]
                  headers: { Authorization: "Bearer ${secrets.API_KEY}" }
                - url: http://127.0.0.1:8787/refunds
                  methods: [POST]
                  headers: { Authorization: "Bearer ${secrets.API_KEY}" }
                  approve: true
            js: |
              const api = "http://127.0.0.1:8787";
              const headers = { "content-type": "application/json" };
              const tools = {
                find_order: ({ order }) => fetch(`${api}/orders/${order}`),
                refund: (refund) => fetch(`${api}/refunds`, { method: "POST", headers, body: JSON.stringify(refund) }),
              };
              const { messages, role, content, tool_calls } = ctx.input;
              messages.push({ role, content, tool_calls });
              for (const { id, function: call } of tool_calls ?? []) {
                const reply = await tools[call.name](JSON.parse(call.arguments));
                const result = reply.ok ? await reply.text() : JSON.stringify({ error: reply.statusText });
                messages.push({ role: "tool", tool_call_id: id, content: result });
              }
              return { messages, done: !tool_calls?.length };
  - id: answer
    js: return ctx.input.messages.at(-1).content
