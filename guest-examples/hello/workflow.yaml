id: hello
steps:
  - id: total
    run: ./total.ts
  - id: receipt
    js: return `That comes to ${ctx.input.total} EUR.`
