id: flow
name: Every kind of record
on:
  webhook: { verify: github, secret: "${secrets.HOOK}" }
  schedule: { cron: "0 0 1 1 *" }
steps:
  - id: each
    foreach: "[1, 2]"
    do:
      - id: fail
        js: console.log("about to fail"); throw new Error("failed")
        retry: { attempts: 2, delay: 1ms }
        onError: [{ id: mend, js: return 0 }]
  - id: ask
    wait:
      payload: ctx.inputData
      signal: go
      timeout: 1h
      notify: [{ id: tell, js: return null }]
    answer: { type: object, required: [approved] }
