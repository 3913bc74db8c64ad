//! Steps that the operator's own processes run.

use std::time::Duration;

use serde_json::{Value, json};
use wasmstep::{Json, MemoryStore, Source, Store};

use crate::keys::until;
use crate::support::server::{Api, Server};
use crate::support::{Project, host};

fn serving(project: &Project, more: Value) -> Server {
    let mut node = json!({ "id": "save", "worker": "saveRows", "config": { "table": "rows" } });
    node.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let server = project.serve(&[]);
    server.deploy(json!({ "id": "flow", "steps": [node] }));
    server.post("/v1/workflows/flow/runs", json!({ "runId": "r", "input": { "n": 1 } }));
    server
}

fn take(worker: &Api, wait: &str) -> Option<Value> {
    worker.post(&format!("/v1/tasks/take?wait={wait}"), json!({ "names": ["saveRows"], "max": 5 })).json(200)["tasks"]
        .get(0)
        .cloned()
}

fn call(worker: &Api, task: &Value, what: &str, body: Value) -> u16 {
    worker.post(&format!("/v1/tasks/{}/{what}", task["id"].as_str().unwrap()), body).status
}

#[test]
fn a_task_goes_to_one_worker_and_outlives_its_host() {
    let project = Project::new();
    let server = serving(&project, json!({}));
    let worker = server.scoped("work");
    worker.get("/v1/runs/r").refused(403, "forbidden");
    let task = take(&worker, "30s").unwrap();
    let known = ["name", "input", "config", "runId", "workflowId", "stepId", "attempt"].map(|key| task[key].clone());
    assert_eq!(json!(known), json!(["saveRows", { "n": 1 }, { "table": "rows" }, "r", "flow", "save", 1]));
    assert_eq!(take(&worker, "50ms"), None);

    drop(server);
    let server = project.serve(&[]);
    assert_eq!(take(&server, "50ms"), None);
    assert!(call(&server, &task, "heartbeat", json!({})) < 300);
    assert!(call(&server, &task, "done", json!({ "saved": 1 })) < 300);
    assert_eq!(until(&server, "r", "success")["result"], json!({ "saved": 1 }));
    assert_eq!(call(&server, &task, "heartbeat", json!({})), 409);
}

#[test]
fn a_task_whose_time_ran_out_in_an_outage_can_still_be_reported() {
    let project = Project::new();
    let server = serving(&project, json!({ "limits": { "time": "3s" } }));
    let task = take(&server, "30s").unwrap();
    drop(server);
    std::thread::sleep(std::time::Duration::from_millis(4500));
    let server = project.serve(&[]);
    assert_eq!(take(&server, "1s"), None);
    assert!(call(&server, &task, "done", json!(1)) < 300);
    until(&server, "r", "success");
}

#[test]
fn a_failed_try_is_offered_again_under_the_same_key() {
    let project = Project::new();
    let server =
        serving(&project, json!({ "retry": { "attempts": 3, "delay": "1ms" }, "output": { "type": "object" } }));
    let first = take(&server, "30s").unwrap();
    call(&server, &first, "done", json!("not an object"));
    let second = take(&server, "30s").unwrap();
    assert_eq!((&second["attempt"], &second["idempotencyKey"]), (&json!(2), &first["idempotencyKey"]));
    assert_eq!(call(&server, &first, "done", json!({})), 409);
    call(&server, &second, "failed", json!({ "message": "no table", "permanent": true, "data": 4 }));
    let error = json!({ "code": "step_failed", "message": "no table", "step": "save", "data": 4 });
    assert_eq!(until(&server, "r", "failed")["error"], error);
}

#[test]
fn a_task_lapses_without_a_heartbeat() {
    let project = Project::new();
    let server = serving(&project, json!({ "limits": { "time": "5m" } }));
    let (first, second) = (take(&server, "30s").unwrap(), take(&server, "60s").unwrap());
    assert_ne!(first["id"], second["id"]);
    assert_eq!((&second["attempt"], &second["idempotencyKey"]), (&json!(1), &first["idempotencyKey"]));
    assert_eq!(call(&server, &first, "done", json!(1)), 409);
}

#[test]
fn the_time_limit_counts_from_the_take() {
    let project = Project::new();
    let server = serving(&project, json!({ "limits": { "time": "200ms" } }));
    std::thread::sleep(std::time::Duration::from_millis(400));
    take(&server, "30s").unwrap();
    assert_eq!(until(&server, "r", "failed")["error"]["code"], "timeout");
}

#[test]
fn a_cancel_waits_for_the_task_and_undoes_it() {
    let project = Project::new();
    let server = serving(&project, json!({ "undo": [{ "id": "back", "js": "return 0" }] }));
    let task = take(&server, "30s").unwrap();
    assert_eq!(server.post("/v1/runs/r/cancel?wait=100ms", json!({})).json(202)["status"], "running");
    assert_eq!(call(&server, &task, "heartbeat", json!({})), 409);
    assert!(call(&server, &task, "done", json!(1)) < 300);
    until(&server, "r", "cancelled");
    assert_eq!(server.get("/v1/runs/r/steps").json(200)["steps"]["save/back"]["status"], "success");
}

#[test]
fn a_run_that_lacks_a_secret_keeps_no_worker_from_later_runs() {
    let (project, site) = (Project::new(), crate::support::site::Site::ok());
    let rule = json!({ "url": site.url, "headers": { "authorization": "${secrets.KEY}" } });
    let save = json!({ "id": "save", "worker": "saveRows" });
    let tell = json!({ "id": "tell", "js": "return 1", "allow": { "http": [rule] } });
    project.write("secret.json", json!({ "id": "secret", "steps": [save, tell] }).to_string());
    let mut serve = project.command(&["serve", "secret.json"]);
    serve.env("WASMSTEP_TOKEN", crate::support::server::TOKEN).env("WASMSTEP_SECRET_KEY", "hunter2hunter2");
    let first = Server::start(&mut serve);
    first.post("/v1/workflows/secret/runs?wait=2s", json!({})).json(202);
    drop(first);

    let server = serving(&project, json!({}));
    let taken = server.post("/v1/tasks/take?wait=20s", json!({ "names": ["saveRows"], "max": 1 })).json(200);
    assert_eq!(taken["tasks"][0]["runId"], "r");
}

#[tokio::test]
async fn a_report_and_the_next_offer_are_one_write() {
    let store = MemoryStore::new();
    let host = host(store.connect()).build();
    let file = "{ id: two, steps: [{ id: a, worker: add }, { id: b, worker: add }] }";
    let workflow = host.load(Source::memory("two.yaml", file)).await.unwrap();
    host.start(&workflow, Json::empty_object()).id("r").await.unwrap();
    for step in ["a", "b"] {
        let task = host.take_tasks(&["add"], 1, Duration::ZERO).await.unwrap().remove(0);
        assert_eq!(&*task.step_id, step);
        host.end_task(&task.id, Ok(task.input)).await.unwrap();
    }
    // The start, and a take and a report for each step.
    assert_eq!(store.read("r", 0).await.unwrap().unwrap().length, 5);
}
