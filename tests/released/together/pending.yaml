# A tenant's run of this rests in each way that `workflow.yaml` lacks.
id: pending
record: all
on:
  schedule: { cron: "0 0 29 2 *" }
steps:
  - id: model
    llm: { url: "http://127.0.0.1:8917/v1", model: mock, prompt: "'Hello'" }
  - id: all
    parallel:
      - id: approval
        allow: { http: [{ url: "http://127.0.0.1:8917/approved", approve: true }, "http://127.0.0.1:8917/read"] }
        js: |
          const read = await (await fetch("http://127.0.0.1:8917/read")).text();
          const body = JSON.stringify({ read, id: crypto.randomUUID(), at: Date.now() });
          return (await fetch("http://127.0.0.1:8917/approved", { method: "POST", body })).text();
      - { id: asleep, sleep: 36500d }
      - id: backing-off
        retry: { attempts: 2, delay: 36500d }
        js: 'throw Object.assign(new Error("not yet"), { status: 503 })'
      - { id: taken, worker: slow }
      - id: untold
        steps:
          - { id: gate, wait: { notify: [{ id: tell, js: 'throw new Error("nobody there")' }] } }
          - { id: bell, wait: { signal: bell } }
          - { id: custom, plugin: custom, with: "({ n: 1 })" }
          - id: secret
            allow: { http: [{ url: "http://127.0.0.1:8917", headers: { x-key: "${tenant.KEY}" } }] }
            js: 'return (await fetch("http://127.0.0.1:8917/secret")).text()'
