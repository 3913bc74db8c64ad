//! Replies that are as large as what was asked for, and queries that are read strictly.

use serde_json::{Value, json};

use super::{approval, serving};
use crate::support::server::send;

/// Opens as many waits at once as its input says.
fn crowd(wait: Value) -> Value {
    let ask = json!({ "id": "ask", "wait": wait });
    let each = json!({ "id": "each", "foreach": "Array(ctx.input).fill(0)", "concurrency": 200, "do": [ask] });
    json!({ "id": "crowd", "steps": [each] })
}

#[test]
fn a_record_has_the_oldest_waits_and_pages_have_all() {
    let (_project, server) = serving(crowd(json!({})));
    let run = server.run("crowd", json!({ "runId": "r", "input": 130 }));
    assert_eq!((run["waits"].as_array().unwrap().len(), &run["waitCount"]), (100, &json!(130)));

    let first = server.get("/v1/runs/r/waits?limit=100").json(200);
    assert_eq!(first["waits"], run["waits"]);
    let rest = server.get(&format!("/v1/runs/r/waits?after={}", first["next"].as_str().unwrap())).json(200);
    assert_eq!((rest["waits"].as_array().unwrap().len(), &rest["next"]), (30, &Value::Null));
    let last = server.get("/v1/runs/r/waits?step=each[129]/ask").json(200);
    assert_eq!(last, json!({ "waits": [rest["waits"][29]], "next": null }));
    assert_eq!(server.get("/v1/runs/r/waits?step=each").json(200)["waits"], json!([]));
    server.get("/v1/runs/other/waits").refused(404, "not_found");
}

#[test]
fn a_failed_notify_is_counted_and_logged_and_its_link_hidden_from_readers() {
    let notify = json!([{ "id": "tell", "js": "throw new Error(ctx.input.url)" }]);
    let (_project, server) = serving(crowd(json!({ "notify": notify })));
    let count = |count| format!("wasmstep_notify_failures_total{{workflow=\"crowd\"}} {count}\n");
    assert!(server.get("/metrics").text(200).contains(&count(0)));
    server.run("crowd", json!({ "runId": "r", "input": 1 }));
    crate::support::eventually("the count", || server.get("/metrics").text(200).contains(&count(1)).then_some(()));
    let log =
        crate::support::eventually("the warning", || Some(server.log()).filter(|it| it.contains("a notify step")));
    assert!(!log.contains("/answer/"), "{log}");

    let reader = server.scoped("read");
    for path in ["runs", "runs?steps=true", "runs/r", "runs/r/waits", "runs/r/steps", "runs/r/events?follow=false"] {
        let path = format!("/v1/{path}");
        assert!(server.get(&path).text(200).contains("/answer/"), "{path}");
        assert!(!reader.get(&path).text(200).contains("/answer/"), "{path}");
    }
}

#[test]
fn events_are_limited_from_either_end() {
    let (_project, server) = serving(approval());
    server.run("approval", json!({ "runId": "r" }));
    let events = |query: &str| server.get(&format!("/v1/runs/r/events?{query}")).events();
    let all = events("follow=false");
    assert_eq!(events("limit=2"), all[..2]);
    assert_eq!(events("follow=false&after=1&limit=1"), all[1..2]);
    assert_eq!(events("follow=false&tail=2"), all[all.len() - 2..]);
    assert_eq!(events("follow=false&tail=1000"), all);
    assert_eq!(events("step=ask&limit=1")[0]["type"], "step.start");
    server.get("/v1/runs/r/events?limit=0").refused(400, "invalid_input");

    server.post("/v1/runs/r/cancel?wait=90s", "").json(200);
    assert_eq!(events("tail=1")[0]["type"], "run.end");
    assert_eq!(server.get("/v1/runs/r/events?tail=0").status, 204);
}

#[test]
fn every_call_refuses_a_parameter_that_it_does_not_know() {
    let (_project, server) = serving(approval());
    let document = server.get("/openapi.json").json(200);
    let paths = Vec::from_iter(document["paths"].as_object().unwrap().iter().filter(|it| it.0.starts_with("/v1/")));
    assert!(paths.len() > 20);
    for (path, operations) in paths {
        for method in operations.as_object().unwrap().keys() {
            for query in ["colour=red", "colour="] {
                let path = format!("{}?{query}", path.replace(['{', '}'], ""));
                let message = send(server.request(&method.to_uppercase(), &path)).refused(400, "invalid_input");
                assert!(message.contains("colour"), "{method} {path}: {message}");
            }
        }
    }
    assert_eq!(server.get("/v1/runs?status=&limit=").json(200)["runs"], json!([]));
}
