use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use super::{approval, serving, wait_of};
use crate::support::server::{TOKEN, send};
use crate::support::{eventually, puppet};

const START: &str = "/v1/workflows/approval/runs";

#[test]
fn a_run_is_started_answered_and_read() {
    let (_project, server) = serving(approval());
    let started =
        server.post(&format!("{START}?wait=90s"), r#"{"runId":"a/b c","input":{"z":1.50,"a":9007199254740993}}"#);
    let head = r#"{"runId":"a/b c","workflowId":"approval","version":""#;
    assert!(started.text.starts_with(head), "{}", started.text);
    assert!(started.text.contains(r#""status":"suspended","inputData":{"z":1.50,"a":9007199254740993},"#));
    let started = started.json(200);
    assert_eq!(started.get("steps"), None);

    let wait = format!("/v1/runs/a%2Fb%20c/waits/{}?wait=90s", started["waits"][0]["id"].as_str().unwrap());
    for bad in ["{}", "", "{"] {
        server.post(&wait, bad).refused(400, "invalid_answer");
    }
    let ended = server.post(&format!("{wait}&steps=true"), "\u{feff}{\"approved\": true}\r\n").json(200);
    assert_eq!(
        (&ended["result"], &ended["steps"]["ask"]["answeredBy"]),
        (&json!({ "approved": true }), &json!("operator"))
    );
    server.post(&wait, r#"{"approved":false}"#).refused(409, "not_waiting");
    assert_eq!(server.get("/v1/runs/a%2Fb%20c").json(200), ended);
    assert_eq!(server.get("/v1/runs/a%2Fb%20c?steps=false").json(200).get("steps"), None);
}

#[test]
fn a_start_may_be_repeated_but_not_changed() {
    let (_project, server) = serving(approval());
    let first = server.run("approval", json!({ "runId": "r", "input": { "n": 1 } }));
    assert_eq!(server.run("approval", json!({ "runId": "r", "input": { "n": 1 } })), first);
    server.post(START, json!({ "runId": "r", "input": { "n": 2 } })).refused(409, "run_exists");
    assert_eq!(server.post(&format!("{START}?wait=90s"), "").json(200)["inputData"], json!({}));
}

#[test]
fn what_is_malformed_is_refused_with_its_cause() {
    let (_project, server) = serving(approval());
    let deep = format!(r#"{{"input":{{"a":{}{}}}}}"#, "[".repeat(64), "]".repeat(64));
    for (body, cause) in [
        (r#"{"inputs":{}}"#, "unknown field `inputs`"),
        ("[{}]", "JSON object"),
        (r#"{"input":null}"#, "misses the schema"),
        (r#"{"runId":".."}"#, "run id"),
        (r#"{"input":{"a":"\ud800"}}"#, "surrogate"),
        (&deep, "deeper"),
    ] {
        let message = server.post(START, body).refused(400, "invalid_input");
        assert!(message.contains(cause), "{body}: {message}");
    }
    assert!(server.post(&format!("{START}?wait=30"), "{}").refused(400, "invalid_input").contains("wait: `30`"));
    assert!(server.get("/v1/runs?status=done").refused(400, "invalid_input").contains("suspended"));
    for path in ["/v1/runs/none", "/v1/runs/%ff", "/v1/runs/%00", "/v1/runs/none/events", "/v1/nothing"] {
        server.get(path).refused(404, "not_found");
    }
    server.post("/v1/workflows/none/runs", "{}").refused(404, "not_found");
    assert_eq!(server.put("/v1/runs/r/cancel", "{}").headers["allow"], "POST");
    assert_eq!(server.get("/v1/runs").json(200), json!({ "runs": [], "next": null }));
}

#[test]
fn a_running_run_is_202_and_can_be_cancelled_retried_and_deleted() {
    let (_project, server) = serving(json!({ "id": "nap", "steps": [{ "id": "nap", "sleep": "1h" }] }));
    server.post("/v1/workflows/nap/runs?wait=20ms", json!({ "runId": "r" })).json(202);
    server.get("/v1/runs/r").json(202);
    server.delete("/v1/runs/r").refused(409, "run_active");
    server.post("/v1/runs/r/retry", "").refused(409, "run_active");
    assert_eq!(server.post("/v1/runs/r/cancel?wait=90s", "").json(200)["status"], "cancelled");

    server.deploy(json!({ "id": "nap", "steps": [{ "id": "nap", "sleep": "1ms" }] }));
    let again = server.post("/v1/runs/r/retry?wait=90s", json!({ "deployed": true, "from": "nap" })).json(200);
    assert_eq!((&again["status"], &again["retryOf"]), (&json!("success"), &json!("r")));
    assert_eq!(server.delete("/v1/runs/r").json(200), json!({ "ok": true }));
    server.get("/v1/runs/r").refused(404, "not_found");
}

#[test]
fn runs_are_listed_in_pages_newest_first() {
    let (_project, server) = serving(approval());
    for id in ["a", "b", "c"] {
        server.run("approval", json!({ "runId": id }));
    }
    server.post("/v1/runs/b/signals/go?wait=90s", json!({ "approved": true })).json(200);
    let list = |query: &str| server.get(&format!("/v1/runs?{query}")).json(200);
    let ids = |page: &Value| -> String {
        page["runs"].as_array().unwrap().iter().flat_map(|run| run["runId"].as_str()).collect()
    };

    let first = list("limit=2");
    let second = list(&format!("limit=2&after={}", first["next"].as_str().unwrap()));
    assert_eq!((ids(&first), ids(&second), &second["next"]), ("cb".into(), "a".into(), &Value::Null));
    for (query, expected) in [
        ("workflow=&status=&limit=&after=", "cba"),
        ("status=success", "b"),
        ("waiting=true", "ca"),
        ("workflow=other", ""),
        ("tenant=t", ""),
    ] {
        assert_eq!(ids(&list(query)), expected, "{query}");
    }
    assert_eq!(first["runs"][0].get("steps"), None);
    assert_eq!(list("steps=true")["runs"][0]["steps"]["ask"]["status"], "suspended");
}

#[test]
fn steps_are_paged_filtered_and_counted() {
    let each = json!({ "id": "each", "foreach": "ctx.input.items", "do": [puppet("check", json!({ "do": "echo" }))] });
    let (_project, server) = serving(json!({ "id": "many", "steps": [each] }));
    server.run("many", json!({ "runId": "r", "input": { "items": vec![0; 12] } }));
    let page = |query: &str| server.get(&format!("/v1/runs/r/steps?{query}")).json(200);
    let size = |page: &Value| page["steps"].as_object().unwrap().len();

    let first = page("node=each/check&limit=7");
    let second = page(&format!("node=each/check&limit=7&after={}", first["next"].as_str().unwrap()));
    assert_eq!((size(&first), size(&second), &second["next"]), (7, 5, &Value::Null));
    assert_eq!(first["counts"], json!({ "each": { "success": 1 }, "each/check": { "success": 12 } }));
    assert_eq!([page("under=each[1]"), page("under=each"), page("status=failed")].each_ref().map(size), [1, 13, 0]);
}

#[test]
fn events_are_sent_as_they_happen_and_from_where_a_client_left_off() {
    let (_project, server) = serving(approval());
    let run = server.run("approval", json!({ "runId": "r" }));
    let so_far = server.get("/v1/runs/r/events?follow=false").events();
    assert_eq!(so_far.last().unwrap()["type"], "wait.open");

    let mut lines =
        BufReader::new(server.request("GET", "/v1/runs/r/events").send().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains("wait.open")));
    server.post(&wait_of(&run), json!({ "approved": true }));
    assert!(lines.filter(|line| line.starts_with("data:")).last().unwrap().contains("run.end"));

    let rest = send(server.request("GET", "/v1/runs/r/events").header("last-event-id", so_far.len()));
    assert_eq!(rest.events()[0]["type"], "wait.answer");
    assert!(rest.text.starts_with(&format!("id: {}\n", so_far.len() + 1)));

    let last = so_far.len() + rest.events().len();
    for (query, seen, status) in
        [("", last - 1, 200), ("", last, 204), ("?follow=false", last, 204), ("?step=none", so_far.len(), 204)]
    {
        send(server.request("GET", &format!("/v1/runs/r/events{query}")).header("last-event-id", seen)).text(status);
    }
}

#[test]
fn a_run_goes_on_when_its_caller_hangs_up() {
    let slow = json!({ "id": "slow", "js": "await new Promise((done) => setTimeout(done, 500)); return ctx.attempt" });
    let (_project, server) = serving(json!({ "id": "flow", "steps": [slow] }));
    let mut connection = TcpStream::connect(server.url.strip_prefix("http://").unwrap()).unwrap();
    let head = format!("POST /v1/workflows/flow/runs?wait=90s HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {TOKEN}");
    write!(connection, "{head}\r\nContent-Length: 13\r\n\r\n{}", json!({ "runId": "r" })).unwrap();
    eventually("the run", || (server.get("/v1/runs/r").status != 404).then_some(()));
    drop(connection);
    let ended = eventually("its end", || Some(server.get("/v1/runs/r")).filter(|reply| reply.status == 200));
    assert_eq!(ended.json(200)["result"], 1);
}
