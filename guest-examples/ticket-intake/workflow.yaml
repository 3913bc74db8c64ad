id: ticket-intake
description: Read a customer's message, decide on a refund and write the reply
input:
  type: object
  required: [message]
  properties:
    message: { type: string }
steps:
  - id: parse
    run: ./parse.wasm
  - id: refund
    run: ./refund.wasm
    config: { limitCents: 20000, restockingPercent: 10 }
  - id: reply
    run: ./reply.wasm
