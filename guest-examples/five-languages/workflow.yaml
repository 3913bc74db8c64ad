id: five-languages
description: A ticket passes through steps in Rust, Python, C, Go and TypeScript
input:
  type: object
  required: [message]
  properties:
    message: { type: string }
steps:
  - id: parse
    run: ../ticket-intake/parse.wasm
  - id: rank
    run: ./python/step.wasm
  - id: price
    run: ./c/step.wasm
  - id: approve
    run: ./go/step.wasm
    config: { askAboveCents: 10000 }
  - id: reply
    run: ./js/step.wasm
