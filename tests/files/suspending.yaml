id: suspending
steps:
  - id: ask
    suspend: next
    js: ctx.suspend()
    onError: [{ id: mend, js: return 1 }]
  - id: hold
    wait:
      default: yes
      notify: [{ id: confirm, wait: {} }]
  - id: pay
    js: return 1
    answer: { type: object }
    undo:
      - id: refund
        js: return 1
        allow: { http: [{ url: "https://pay.example.com", approve: true }] }
