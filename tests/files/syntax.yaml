id: syntax
steps:
  - id: reply
    js: return { ok: true }
