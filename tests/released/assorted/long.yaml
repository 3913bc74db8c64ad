# It has a checkpoint, chunks and more than a page of events, and holds its signals while it waits at `gate`.
id: long
steps:
  - { id: text, js: 'return Array.from({ length: 2500 }, (_, n) => n + 1).join(" ")' }
  - { id: warm-up, with: '({})', max: 45, loop: [{ id: tick, js: 'console.log("tick")' }] }
  - { id: gate, wait: {} }
  - { id: bells, max: 2, collect: true, loop: [{ id: bell, wait: { signal: bell } }] }
  - { id: end, js: 'return [ctx.getStepResult("bells"), ctx.getStepResult("text").length]' }
