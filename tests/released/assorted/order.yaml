# It fails unless its wait is answered with `ok`. A step with a rule counts as an effect.
id: order
steps:
  - id: book
    js: 'return { seat: Math.random() }'
    undo: [{ id: release, js: 'console.log("released")' }]
  - { id: confirm, wait: { payload: ctx.input.seat } }
  - id: each
    foreach: '[1, 2]'
    do:
      - id: charge
        allow: { http: ['http://127.0.0.1:8917'] }
        js: 'console.log("charged"); return ctx.idempotencyKey'
  - id: route
    branch: [{ when: 'true', do: [{ id: note, js: 'return {}' }] }]
  - id: check
    js: |
      if (!ctx.getStepResult("confirm").ok) throw new Error(ctx.idempotencyKey);
      return ctx.idempotencyKey;
