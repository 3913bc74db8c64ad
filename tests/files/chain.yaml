id: chain
input: { type: object, required: [message] }
output: { type: string }
steps:
  - id: talker
    output: { type: string }
    js: return "hello"
  - id: pricer
    input: { type: object, required: [orderId] }
    output: { type: object, properties: { lines: { type: array, items: { type: string } } } }
    js: "return { lines: [] }"
  - id: adder
    input: { properties: { lines: { items: { type: number } } } }
    output: { type: number }
    js: return 0
