# In format 1 the undo had the path of the nested file's step. The host is killed during the undo.
id: shared
steps:
  - id: pay
    workflow: ./call.yaml
    undo:
      - id: call
        js: |
          console.log("undoing " + ctx.idempotencyKey);
          await new Promise(done => setTimeout(done, 1000));
          return ctx.idempotencyKey;
  - { id: stop, js: 'throw new Error("stop")' }
