id: two-level-approval
description: Total an expense claim, ask the manager, and for a large claim the director too
input:
  type: object
  required: [employee, items]
  properties:
    employee: { type: string }
    items: { type: array }
steps:
  - id: total
    run: ./total.wasm
  # Suspends once for each level. Answer with {"approved": true}, or false and a "comment".
  - id: approve
    run: ./approve.wasm
    config:
      levels:
        - { role: manager, aboveCents: 0 }
        - { role: director, aboveCents: 100000 }
