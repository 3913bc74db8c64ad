id: data-import
description: Validate contacts from a CSV and merge duplicates, asking first if there are more than 10,000
input:
  type: object
  required: [csv]
  properties:
    csv: { type: string }
steps:
  - id: validate
    run: ./validate.wasm
  # Suspends only for a large import. Answer with {"approved": true} or false.
  - id: review
    run: ./review.wasm
    config: { askAbove: 10000 }
  - id: merge
    run: ./merge.wasm
