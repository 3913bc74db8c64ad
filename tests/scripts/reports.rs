//! What a script tells beside its output: `ctx.emit`, and a failure's `data`.

use serde_json::{Value, json};

use super::{assert_mentions, run_body};
use crate::support::{DONE, FAILED, Project};

fn events(project: &Project, kind: &str) -> Vec<Value> {
    let all = project.cli(&["events", "r"]).stdout;
    all.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).filter(|it| it["type"] == kind).collect()
}

#[test]
fn emitted_values_are_numbered_in_each_try() {
    let project = Project::new();
    let body = "ctx.emit('a'); ctx.emit({ n: ctx.attempt }); if (ctx.attempt === 1) throw 'again'; ctx.emit();";
    project.run(json!([{ "id": "s", "js": body, "retry": { "attempts": 2, "delay": "1ms" } }]), json!({})).json(DONE);
    let seen =
        events(&project, "step.emit").into_iter().map(|it| json!([it["step"], it["attempt"], it["index"], it["data"]]));
    assert_eq!(
        Value::from_iter(seen),
        json!([["s", 1, 0, "a"], ["s", 1, 1, {"n": 1}], ["s", 2, 0, "a"], ["s", 2, 1, {"n": 2}], ["s", 2, 2, null]])
    );
}

#[test]
fn emitting_counts_against_the_log() {
    let project = Project::new();
    let body = "for (let n = 0; n < 100; n++) ctx.emit('x'.repeat(98)); return 1;";
    project.run(json!([{ "id": "s", "js": body, "limits": { "log": "1KiB" } }]), json!({})).json(DONE);
    assert_eq!(events(&project, "step.emit").len(), 10);
    assert_mentions(events(&project, "step.log")[0]["message"].as_str().unwrap(), &["limits.log"]);
    assert_mentions(&run_body("ctx.emit({ a: new Map() })").failed("invalid_output"), &["emit", ".a", "Map"]);
}

#[test]
fn a_failure_has_the_errors_own_plain_fields() {
    let body = "const loop = {}; loop.loop = loop;
                throw Object.assign(new Error('declined'), {
                  code: 'card', status: 402, raw: { ids: [1, 2] }, permanent: true,
                  client: new (class { key = 'k' })(), call() {}, loop, nan: NaN, huge: 'x'.repeat(1e6),
                });";
    let data = json!({ "code": "card", "status": 402, "raw": { "ids": [1, 2] } });
    assert_eq!(run_body(body).json(FAILED)["error"]["data"], data);

    let handler = json!([{ "id": "handler", "js": "return ctx.input.error.data" }]);
    let handled = Project::new().run(json!([{ "id": "s", "js": body, "onError": handler }]), json!({}));
    assert_eq!(handled.json(DONE)["result"], data);
    assert!(run_body("throw new Error('bare')").json(FAILED)["error"].get("data").is_none());
}

#[test]
fn data_keeps_every_digit_on_its_way_from_a_server() {
    let mut project = Project::new();
    let server = project.serve(&[]);
    let body = "ctx.emit({ data: 2n ** 70n }); throw Object.assign(new Error('\"data\":1'), { id: 2n ** 71n });";
    server.deploy(json!({ "id": "flow", "steps": [{ "id": "s", "js": body }] }));
    server.run("flow", json!({ "runId": "r" }));
    project.env("WASMSTEP_TOKEN", crate::support::server::TOKEN);
    let told = project.cli(&["events", "r", "--server", &server.url]).stdout;
    assert_mentions(&told, &[r#""data":{"data":1180591620717411303424}"#, r#""data":{"id":2361183241434822606848}"#]);
}

#[test]
fn a_large_number_stays_a_number_in_the_next_step() {
    let steps = json!([
        { "id": "first", "js": "return [2 ** 53, -1e20, 2 ** 53 - 1, 2n ** 53n]" },
        { "id": "second", "js": "return [ctx.input.map((it) => typeof it), ctx.input[0] === 2 ** 53]" },
    ]);
    let result = Project::new().run(steps, json!({})).json(DONE)["result"].take();
    assert_eq!(result, json!([["number", "number", "number", "bigint"], true]));
}
