//! Calls that take effect once: signals with an id, and retries.

use serde_json::{Value, json};

use super::serving;

#[test]
fn a_signal_with_an_id_is_taken_once() {
    let each =
        json!({ "id": "all", "loop": [{ "id": "paid", "wait": { "signal": "paid" } }], "max": 2, "collect": true });
    let (_project, server) = serving(json!({ "id": "flow", "steps": [each] }));
    server.run("flow", json!({ "runId": "r" }));
    let signal = |id, n| server.post(&format!("/v1/runs/r/signals/paid?id={id}&wait=90s"), json!({ "n": n })).json(200);
    signal("a", 1);
    assert_eq!(signal("a", 2)["status"], "suspended");
    assert_eq!(signal("b", 3)["result"], json!([{ "n": 1 }, { "n": 3 }]));
}

#[test]
fn a_retry_is_previewed_and_made_once() {
    let steps = json!([{ "id": "a", "js": "return 1" }, { "id": "b", "js": "throw new Error(ctx.idempotencyKey)" }]);
    let (_project, server) = serving(json!({ "id": "flow", "steps": steps }));
    let first = server.run("flow", json!({ "runId": "r" }));
    let retry = |run: &str, body: Value| server.post(&format!("/v1/runs/{run}/retry?wait=90s&steps=true"), body);
    let listed = |query: &str| {
        let runs = server.get(&format!("/v1/runs?{query}")).json(200)["runs"].take();
        Value::from_iter(runs.as_array().unwrap().iter().map(|run| run["runId"].clone()))
    };
    assert_eq!(retry("r", json!({ "dryRun": true })).json(200), json!({ "reused": ["a"], "again": ["b"] }));
    assert_eq!(listed(""), json!(["r"]));

    let second = retry("r", json!({ "runId": "r2" })).json(200);
    assert_eq!((&second["error"], &second["steps"]["a"]["reused"]), (&first["error"], &json!(true)));
    assert_ne!(retry("r2", json!({ "runId": "r3", "newKey": true })).json(200)["error"], first["error"]);
    assert!(retry("r", json!({})).refused(409, "already_retried").contains("r3"));
    retry("r", json!({ "dryRun": true })).refused(409, "already_retried");
    assert_eq!((listed("retried=false"), listed("retried=true")), (json!(["r3"]), json!(["r2", "r"])));
}
