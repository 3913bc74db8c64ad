id: quote
record: all
steps:
  - { id: before, run: ./price.py, config: { country: de } }
  - { id: review, wait: {} }
  - { id: after, run: ./price.py, config: { country: fr }, with: "({ net: ctx.inputData.net })" }
