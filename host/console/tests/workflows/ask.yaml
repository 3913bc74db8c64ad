id: ask
description: <img src=x onerror="document.title='ran'">
steps:
  - id: say
    js: console.log(ctx.input.text ?? "")
  - id: ask
    wait:
      payload: ctx.inputData
      notify:
        - id: mail
          js: await fetch("MOCK/mail", { method:"POST", body:ctx.input.url })
          allow: { http: [MOCK/mail] }
    answer:
      type: object
      required: [approved]
      $defs:
        line:
          type: object
          required: [sku]
          properties: { sku: { type: string }, inside: { type: array, items: { $ref: "#/$defs/line" } } }
      properties:
        account: { type: integer, minimum: 1, default: 9007199254740993 }
        rate: { type: number, description: "<b>bold</b> [link](/x)" }
        size: { enum: [S, 18446744073709551615] }
        lines: { type: array, items: { $ref: "#/$defs/line" } }
        extra: { type: object }
