//! A host with more to do than it has room for, and runs that have grown large.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::server::Server;
use crate::support::site::{Site, reply};
use crate::support::{DONE, FAILED, Project, SUSPENDED, eventually};

fn call(id: &str, site: &Site, rule: Value) -> Value {
    let js = format!("await fetch('{}/{id}/' + ctx.runId, {{ method: 'POST' }}); return {{}}", site.url);
    json!({ "id": id, "js": js, "allow": { "http": [rule] }, "limits": { "time": "10m" } })
}

fn start(server: &Server, workflow: &str, run: &str) {
    let started = server.post(&format!("/v1/workflows/{workflow}/runs"), json!({ "runId": run }));
    assert!(started.status < 300, "{}", started.text(started.status));
}

fn active_runs(server: &Server) -> u32 {
    let metrics = server.get("/metrics");
    metrics.text(200).lines().find_map(|line| line.strip_prefix("wasmstep_runs_active ")?.parse().ok()).unwrap()
}

#[test]
fn a_backlog_behind_a_rate_is_rows_and_holds_up_nothing() {
    let (project, site) = (Project::new(), Site::ok());
    let server = project.serve(&["--max-sandboxes", "8", "--max-active-runs", "20"]);
    server.deploy(json!({ "id": "mail", "steps": [call("send", &site, json!({ "url": site.url, "rate": "1/h" }))] }));
    server.deploy(
        json!({ "id": "other", "steps": [{ "id": "nap", "sleep": "50ms" }, { "id": "one", "js": "return 1" }] }),
    );
    // Until the step's code is loaded, its runs have not come to the rate, and count as active.
    start(&server, "mail", "0");
    eventually("the code to be loaded", || site.received().pop());
    (1..200).for_each(|run| start(&server, "mail", &run.to_string()));
    eventually("the backlog to leave memory", || (active_runs(&server) < 100).then_some(()));
    assert_eq!(server.run("other", json!({}))["result"], 1);
    eventually("the first request", || (site.received().len() == 1).then_some(()));
}

#[test]
fn a_backlog_survives_a_kill_and_each_run_is_taken_from_it() {
    let is_open = Arc::new(AtomicBool::new(false));
    let site = Site::new({
        let is_open = is_open.clone();
        move |_| eventually("the site to open", || is_open.load(SeqCst).then(|| reply(200, &[], "ok")))
    });
    let project = Project::new();
    let server = project.serve(&["--max-sandboxes", "2"]);
    server.deploy(json!({ "id": "flow", "steps": [call("send", &site, json!(site.url))] }));
    (0..150).for_each(|run| start(&server, "flow", &run.to_string()));
    drop(server);

    is_open.store(true, SeqCst);
    let server = project.serve(&["--max-sandboxes", "2"]);
    (0..150).for_each(|run| assert_eq!(server.settled(&run.to_string())["status"], "success"));
    assert!((150..=152).contains(&site.received().len()), "only the two under way may go again");
}

#[test]
fn a_run_with_large_values_ends_on_a_host_that_is_always_short_of_memory() {
    let project = Project::new();
    let copy = json!({ "id": "copy", "js": "return { text: ctx.input.text + '!' }" });
    let last = json!({ "id": "last", "js": "return ctx.getStepResult('copy').text.length" });
    project.write(
        "flow.json",
        json!({ "id": "flow", "steps": [copy, { "id": "ask", "wait": { "timeout": "2s", "default": {} } }, last] })
            .to_string(),
    );
    let text = Vec::from_iter((0..40_000).map(|number| number.to_string())).concat();
    project.write("input.json", json!({ "text": text }).to_string());
    project.cli(&["run", "flow.json", "--id", "r", "--input", "@input.json"]).json(SUSPENDED);

    let server = project.serve(&["--max-memory", "12MiB"]);
    let result = eventually("the run to end", || {
        let reply = server.get("/v1/runs/r?steps=false");
        reply.json(if reply.status == 202 { 202 } else { 200 })["result"].as_u64()
    });
    assert_eq!(result, text.len() as u64 + 1);
}

#[test]
fn the_wait_for_a_sandbox_is_not_a_steps_time() {
    let project = Project::new();
    let server = project.serve(&["--max-sandboxes", "1"]);
    let nap = "await new Promise((done) => setTimeout(done, 250))";
    server.deploy(json!({ "id": "flow", "steps": [{ "id": "nap", "js": nap, "limits": { "time": "5s" } }] }));
    (0..24).for_each(|run| start(&server, "flow", &run.to_string()));
    (0..24).for_each(|run| assert_eq!(server.settled(&run.to_string())["status"], "success"));
}

#[test]
fn a_run_without_its_secret_is_blocked_until_that_is_back() {
    let (project, site) = (Project::new(), Site::ok());
    let server = project.serve(&[]);
    let rule = json!({ "url": site.url, "headers": { "x-key": "${tenant.KEY}" } });
    let held = Arc::new(Mutex::new(()));
    let gate = Site::new({
        let held = held.clone();
        move |_| held.lock().map(|_| reply(200, &[], "ok")).unwrap()
    });
    let nap = json!({ "id": "nap", "sleep": "1s" });
    server.deploy(
        json!({ "id": "flow", "steps": [call("gate", &gate, json!(gate.url)), nap, call("send", &site, rule)] }),
    );
    server.put("/v1/tenants/acme", json!({})).json(200);
    let set_secret = || assert!(server.put("/v1/tenants/acme/secrets/KEY", "dummy-tenant-secret").status < 300);
    set_secret();

    let closed = held.lock().unwrap();
    assert!(server.post("/v1/workflows/flow/runs", json!({ "runId": "r", "tenant": "acme" })).status < 300);
    eventually("the first step", || gate.received().pop());
    assert!(server.delete("/v1/tenants/acme/secrets/KEY").status < 300);
    drop(closed);
    let blocked = eventually("the run to be blocked", || server.get("/v1/runs/r").json(202).get("blocked").cloned());
    assert_eq!(blocked["code"], "missing_secret");

    set_secret();
    let run = eventually("the run to end", || Some(server.get("/v1/runs/r")).filter(|it| it.status == 200)).json(200);
    assert_eq!((&run["status"], run.get("blocked"), site.received().len()), (&json!("success"), None, 1));
}

#[test]
fn a_record_has_the_oldest_waits_and_pages_have_them_all() {
    let project = Project::new();
    let server = project.serve(&[]);
    let each = json!({ "id": "each", "foreach": "[...Array(250).keys()]", "do": [{ "id": "ask", "wait": {} }] });
    server.deploy(json!({ "id": "flow", "steps": [each] }));
    let run = server.run("flow", json!({ "runId": "r" }));
    assert_eq!((run["waits"].as_array().unwrap().len(), &run["waitCount"]), (100, &json!(250)));

    let (mut waits, mut query) = (Vec::new(), Some(String::new()));
    while let Some(after) = query {
        let page = server.get(&format!("/v1/runs/r/waits?limit=60{after}")).json(200);
        waits.extend_from_slice(page["waits"].as_array().unwrap());
        query = page["next"].as_str().map(|next| format!("&after={next}"));
    }
    assert_eq!((waits.len(), &waits[..100]), (250, &run["waits"].as_array().unwrap()[..]));
    let last = format!("/v1/runs/r/waits/{}?wait=90s", waits[249]["id"].as_str().unwrap());
    assert_eq!(server.post(&last, "{}").json(200)["waitCount"], 249);
}

#[test]
fn steps_that_would_make_a_record_huge_are_left_out_of_it() {
    let project = Project::new();
    let grow = json!({ "id": "grow", "js": "return { text: 'x'.repeat(1 << 20) }" });
    project.run(json!([{ "id": "rounds", "loop": [grow], "max": 12 }]), json!({})).json(DONE);
    let server = project.serve(&[]);
    let run = server.settled("r");
    assert_eq!((&run["stepsOmitted"], run.get("steps")), (&json!(true), None));
    assert_eq!(server.get("/v1/runs/r/steps?limit=2").json(200)["steps"].as_object().unwrap().len(), 2);
}

#[test]
fn a_damaged_run_is_listed_as_blocked() {
    let project = Project::new();
    project.run(json!([{ "id": "hold", "wait": {} }]), json!({})).json(SUSPENDED);
    let db = rusqlite::Connection::open(project.path("state.db")).unwrap();
    db.execute("UPDATE runs SET snapshot = x'02ffff'", []).unwrap();
    project.cli(&["run", "flow.json", "--id", "sound"]).json(SUSPENDED);
    let runs = project.cli(&["list"]).json(DONE);
    let listed: Vec<_> =
        runs.as_array().unwrap().iter().map(|run| json!([run["runId"], run["blocked"]["code"]])).collect();
    assert_eq!(listed, [json!(["sound", null]), json!(["r", "store_failed"])]);
}

#[test]
fn a_nested_step_and_an_undo_of_one_id_have_a_path_and_a_key_each() {
    let project = Project::new();
    let call = json!({ "id": "call", "js": "return { key: ctx.idempotencyKey }" });
    project.write("inner.json", json!({ "id": "inner", "steps": [call] }).to_string());
    let pay = json!({ "id": "pay", "workflow": "./inner.json", "undo": [call] });
    let run = project.run(json!([pay, { "id": "fail", "js": "throw 'no'" }]), json!({})).json(FAILED);
    let [charge, refund] =
        ["pay/call", "pay/undo:call"].map(|path| run["steps"][path]["output"]["key"].as_str().unwrap());
    assert_ne!(charge, refund);
}

#[test]
fn a_wait_shows_that_its_notify_failed() {
    let ask = json!({ "id": "ask", "wait": { "notify": [{ "id": "mail", "js": "throw 'no mail today'" }] } });
    let project = Project::new();
    project.run(json!([ask]), json!({})).json(SUSPENDED);
    let failure = &project.cli(&["show", "r"]).json(DONE)["waits"][0]["notifyFailed"];
    assert_eq!((&failure["code"], &failure["step"]), (&json!("step_failed"), &json!("ask/mail")));
}
