id: refund
description: Read a ticket, ask a manager, pay the money back
input:
  type: object
  required: [customer, amount]
  properties:
    customer: { type: string }
    amount: { type: number, description: In euros }
    reason: { type: string }
steps:
  - id: look-up
    parallel:
      - id: order
        js: |
          const reply = await fetch("MOCK/orders/1042");
          console.log("found order", 1042);
          return await reply.json();
        allow: { http: [MOCK/orders] }
      - id: risk
        retry: { attempts: 2, delay: 50ms }
        js: |
          if (ctx.attempt < 2) throw new Error("the scorer is busy");
          return { score: 0.12 };
  - id: approve
    wait: { payload: "({ ...ctx.inputData, order: ctx.input.order })", timeout: 48h }
    answer:
      type: object
      required: [approved]
      properties: { approved: { type: boolean }, comment: { type: string } }
  - id: decide
    branch:
      - when: ctx.resumeData.approved
        do: [{ id: pay, js: "return { refunded: true }" }]
    otherwise: [{ id: decline, js: "return { refunded: false }" }]
