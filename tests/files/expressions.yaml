id: expressions
steps:
  - id: body
    js: |
      const total = 1;
      return total +* 2;
  - id: shape
    with: { id: ctx.input.id }
    js: return 1
  - id: route
    branch:
      - when: ! ctx.input.done
        do: [{ id: a, sleep: 1s }]
      - when: ctx.input.total >> > 1
        do: [{ id: b, sleep: 1s }]
  - id: each
    foreach: ctx.input.items
