id: nested
output: { type: object }
steps:
  - { id: inner, wait: {} }
