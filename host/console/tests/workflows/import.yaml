id: import
description: Check many rows, of which one may be bad
steps:
  - id: list
    js: return Array.from({ length:ctx.input.rows }, (_, row) => row)
    undo: [{ id: forget, js: return null }]
  - id: each
    foreach: ctx.input
    do:
      - id: check
        js: |
          if (ctx.input === ctx.inputData.bad) throw new Error(`row ${ctx.input} has no price`);
          return `row ${ctx.input} is fine`;
