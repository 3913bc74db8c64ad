id: access
on:
  webhook: { verify: gitlab, secret: typed-in }
  schedule: { cron: "0 0 30 2 *", zone: Europe/Berlim }
steps:
  - id: pay
    js: return 1
    allow:
      env: { KEY: "${secrets.PAY}" }
      files: [{ host: ., guest: /data }]
      http:
        - { url: "https://pay.example.com", approve: true }
  - id: look
    js: return 1
    allow:
      http:
        - api.example.com
        - url: https://api.example.com
          rate: often
  - id: chat
    llm: { url: example.com, model: small, prompt: ctx.input.q, messages: ctx.input.all }
