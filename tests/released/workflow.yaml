# A run of this waits inside every kind of node at once. See tests/released.rs.
id: everywhere
steps:
  - id: book
    js: 'return { text: ctx.input.text }'
    undo: [{ id: release, js: 'return ctx.input.text.length' }]
  - id: warm-up # Long enough for the run to get a checkpoint.
    max: 40
    loop: [{ id: tick, js: 'console.log("tick")' }]
  - id: all
    parallel:
      - id: plain
        wait: { payload: "'plain'", timeout: 36500d, notify: [{ id: tell, js: 'return ctx.input.payload' }] }
      - id: signalled
        steps:
          - { id: gate, wait: {} }
          - { id: bell, wait: { signal: bell } }
      - id: component
        with: '({ n: 1 })'
        steps:
          - { id: next, run: ../guests/puppet.wasm, config: { do: suspend, value: 1 }, suspend: next }
          - { id: add, run: ../guests/add-one.wasm }
      - id: again
        suspend: again
        retry: { attempts: 2, delay: 1ms }
        js: |
          if (ctx.attempt === 1) throw new Error("once more");
          return ctx.resumeData ? [ctx.suspendPayload, ctx.resumeData] : ctx.suspend("again");
      - id: each
        foreach: '[1, 2]'
        concurrency: 1
        do:
          - { id: element, wait: {} }
          - { id: twice, js: 'return ctx.input * 2' }
      - id: rounds
        until: ctx.iteration === 2
        collect: true
        loop: [{ id: round, wait: {} }]
      - id: route
        branch: [{ when: 'true', do: [{ id: nap, sleep: 1ms }, { id: arm, wait: {} }] }]
      - { id: nested, workflow: ./nested.yaml }
      - id: broken
        js: 'throw new Error("broken")'
        onError: [{ id: mend, wait: {} }]
  - id: end
    js: 'return { ...ctx.getStepResult("all"), length: ctx.input.text.length }'
