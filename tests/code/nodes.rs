//! Code as a node of a workflow file, and under `wasmstep test`.

use serde_json::{Value, json};

use super::{Flow, function, result, steps};
use crate::keys::until;
use crate::support::{DONE, FAILED, Project, SUSPENDED, eventually};

#[test]
fn each_element_and_round_has_code_of_its_own() {
    let project = Project::new();
    let body = r#"globalThis.count = (globalThis.count ?? 0) + 1;
        const { n } = await step.run(`add-${ctx.config.id}`, { n: ctx.input.n ?? 0, by: ctx.config.by });
        if (n === 12) await step.wait("hold");
        return { n, count, at: await step.do("where", () => ctx.stepId) };"#;
    project.write("code.js", function(body));
    let add = |id| json!({ "id": format!("add-{id}"), "js": "return { n: ctx.input.n + ctx.input.by }" });
    let code = |id| json!({ "id": id, "code": "code.js", "config": { "by": 10, "id": id }, "nodes": [add(id)] });
    let nodes = json!([
        { "id": "each", "foreach": "[{ n: 1 }, { n: 2 }]", "do": [code("c")] },
        { "id": "again", "with": "({ n: 0 })", "loop": [code("d")], "until": "ctx.output.n >= 20", "max": 5 },
    ]);
    assert_eq!(project.run(nodes, json!({})).json(SUSPENDED)["suspendedStep"], "each[1]/c/hold");
    let run = project.cli(&["resume", "r", "--data", "{}"]).json(DONE);
    assert_eq!(run["result"], json!({ "n": 20, "count": 1, "at": "again[1]/d/where" }));
    assert_eq!(run["steps"]["each[1]/c"]["output"], json!({ "n": 12, "count": 1, "at": "each[1]/c/where" }));
}

#[test]
fn the_steps_of_code_that_has_returned_are_undone_too() {
    let project = Project::new();
    let body =
        r#"const seat = Math.random(); await step.do("book", () => seat, { undo: (it) => console.log(it === seat) })"#;
    project.write("code.js", function(body));
    let nodes = json!([{ "id": "c", "code": "code.js" }, { "id": "hold", "wait": {} }, { "id": "f", "js": "throw 1" }]);
    project.run(nodes, json!({})).json(SUSPENDED);
    assert!(project.text(&["resume", "r", "--data", "{}"]).stderr.contains("c/book/undo | true"));
}

#[test]
fn a_node_catches_what_its_code_throws_and_alone_may_grant() {
    let project = Project::new();
    project.write("code.js", function(r#"step.wait("open"); await step.do("a", () => raise("no"))"#));
    let nodes =
        json!([{ "id": "c", "code": "code.js", "onError": [{ "id": "e", "js": "return ctx.input.error.step" }] }]);
    let run = project.run(nodes.clone(), json!({})).json(DONE);
    assert_eq!(run["result"], "c/a");
    assert_eq!(steps(&run), ["c/a: failed", "c/onError:e", "c/open: cancelled", "c: failed"]);

    project.write("code.js", format!("export const workflow = {{ id: 'mine' }}; {}", function("")));
    assert!(project.run(nodes, json!({})).refused("invalid_workflow").contains("`workflow`"));
}

#[test]
fn code_shares_no_key_with_the_handlers_of_its_node() {
    let project = Project::new();
    project.write(
        "code.js",
        function("await step.do(ctx.input.name, (it) => it.idempotencyKey); if (ctx.input.fails) raise('no')"),
    );
    let key = |id| json!([{ "id": id, "js": "return ctx.idempotencyKey" }]);
    let code = json!({ "id": "c", "code": "code.js", "onError": key("x"), "undo": key("y") });
    project.write("flow.json", json!({ "id": "flow", "steps": [code, { "id": "f", "js": "throw 1" }] }).to_string());
    let run = |name, fails| {
        project.cli(&["run", "flow.json", "--input", &json!({ "name": name, "fails": fails }).to_string()]).json(FAILED)
    };
    for (name, handler, fails) in [("x", "onError:x", true), ("y", "undo:y", false)] {
        let apart = run(name, fails);
        let [own, its] = [name, handler].map(|it| apart["steps"][format!("c/{it}")]["output"].as_str().unwrap());
        assert_ne!(own, its);
        let why = run(handler, false)["steps"]["c"]["error"].take();
        assert!(why["message"].as_str().unwrap().contains("give the step another name"), "{why}");
    }

    let expect = json!({ "status": "failed", "steps": { "c/onError:x": { "output": 7 } } });
    let case = json!({ "name": "by id", "input": { "name": "a", "fails": true }, "expect": expect });
    let suite = json!({ "workflow": "flow.json", "steps": { "x": { "returns": 7 } }, "cases": [case] });
    project.write("flow.test.json", suite.to_string()).cli(&["test"]).json(DONE);
}

#[test]
fn a_case_stands_in_for_steps_and_skips_time() {
    let flow = Flow::with(
        json!({ "allow": { "http": ["https://shop.example.com"] }, "nodes": [{ "id": "score", "js": "throw 1" }] }),
        r#"const began = Date.now();
        const unread = await fetch("https://shop.example.com/large");
        const order = await step.do("look up", () => raise("real"), { retry: { attempts: 2, delay: "1h" } });
        const { risk } = await step.run("score", order);
        const { ok } = await step.wait("review", { timeout: "48h", default: { ok: false } });
        await later(3600e3);
        await step.sleep("cool off", "1d");
        return { order, risk, ok, hours: Math.floor((Date.now() - began) / 3600e3), size: (await unread.text()).length };"#,
    );
    let suite = |result| {
        json!({
            "workflow": "flow.js",
            "http": [{ "url": "https://shop.example.com/*", "reply": { "text": "x".repeat(300_000) } }],
            "steps": { "look up": [{ "fails": "down" }, { "returns": 7 }], "score": { "returns": { "risk": 1 } } },
            "cases": [
                { "name": "late", "expect": { "result": result, "steps": { "look up": { "attempts": 2 } } } },
                { "name": "prompt", "then": [{ "answer": { "ok": true } }], "expect": { "result": { "hours": 26 } } },
            ],
        })
    };
    for (hours, status) in [(74, DONE), (1, FAILED)] {
        let expected = json!({ "order": 7, "risk": 1, "ok": false, "hours": hours, "size": 300_000 });
        flow.project.write("flow.test.json", suite(expected).to_string()).cli(&["test"]).json(status);
    }
}

#[test]
fn a_large_heap_is_saved() {
    let flow = Flow::with(
        json!({ "limits": { "memory": "256MiB" } }),
        r#"const rows = Array.from({ length: 100000 }, (_, n) => ({ n, noise: Math.random() }));
        const bytes = new Uint8Array(20 << 20).fill(7);
        const sum = () => rows.reduce((sum, row) => sum + row.noise, bytes.at(-1));
        const before = await step.do("sum", sum);
        await step.wait("a"); rows.reverse().reverse(); await step.wait("b");
        return before === sum();"#,
    );
    flow.run().json(SUSPENDED);
    flow.answer("a", json!({})).json(SUSPENDED);
    assert_eq!(result(flow.answer("b", json!({}))), true);
}

#[test]
fn a_try_waits_for_the_task_that_the_one_before_left_to_a_worker() {
    let worker = json!({ "id": "save", "worker": "save" });
    // Only a node that has finished as a whole is not called again.
    for (node, tasks) in [(worker.clone(), 1), (json!({ "id": "list", "steps": [worker] }), 2)] {
        let flow = Flow::with(
            json!({ "config": { "id": node["id"] }, "nodes": [node] }),
            r#"return step.do("outer", async ({ attempt }) => {
              const saved = step.run(ctx.config.id);
              if (attempt === 1) await step.wait("hold", { signal: "fail" }).then(() => raise("no"));
              return saved;
            }, twice);"#,
        );
        let server = flow.project.serve(&["flow.js"]);
        server.post("/v1/workflows/flow/runs", json!({ "runId": "r" }));
        for number in 1..=tasks {
            let taken = server.post("/v1/tasks/take?wait=30s", json!({ "names": ["save"] })).json(200);
            if number == 1 {
                server.post("/v1/runs/r/signals/fail", json!({}));
                eventually("the second try", || {
                    let run: Value = serde_json::from_str(&server.get("/v1/runs/r").text).unwrap();
                    (run["steps"]["outer"]["attempts"] == 2).then_some(())
                });
            }
            server.post(&format!("/v1/tasks/{}/done", taken["tasks"][0]["id"].as_str().unwrap()), number);
        }
        assert_eq!(until(&server, "r", "success")["result"], tasks);
    }
}
