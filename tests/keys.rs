//! Runs that work together: keys, concurrency, labels, children and signals between runs.

use serde_json::{Value, json};

use crate::support::postgres::Database;
use crate::support::server::{Api, Server, TOKEN};
use crate::support::site::{Site, reply};
use crate::support::{DONE, Project, SUSPENDED, eventually};

/// One run a customer, which waits for the signal `go`.
fn keyed(more: Value) -> Value {
    let mut flow = json!({ "id": "flow", "key": "ctx.input.customer", "steps": [
        { "id": "hold", "wait": { "signal": "go" }, "answer": { "type": ["number", "string", "object"] } },
        { "id": "last", "js": "return { previous: ctx.previous ?? 'none', got: ctx.resumeData }" },
    ] });
    flow.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    flow
}

fn start(server: &Api, run: &str, customer: Value) -> Value {
    let started = server.post("/v1/workflows/flow/runs", json!({ "runId": run, "input": { "customer": customer } }));
    serde_json::from_str(&started.text).unwrap()
}

#[track_caller]
pub fn until(server: &Api, run: &str, status: &str) -> Value {
    eventually(&format!("{run} to be {status}"), || {
        let record = server.get(&format!("/v1/runs/{run}"));
        serde_json::from_str::<Value>(&record.text).ok().filter(|it| it["status"] == status)
    })
}

fn signal(server: &Api, key: &str, name: &str, data: Value) -> Value {
    let reply = server.post(&format!("/v1/workflows/flow/keys/{key}/signals/{name}"), data);
    assert!(reply.status < 300, "{}", reply.text);
    serde_json::from_str(&reply.text).unwrap()
}

fn serving(flow: Value) -> (Project, Server) {
    let project = Project::new();
    let server = project.serve(&[]);
    server.deploy(flow);
    (project, server)
}

#[test]
fn runs_with_one_key_take_turns_and_remember() {
    let (_project, server) = serving(keyed(json!({ "remember": true })));
    start(&server, "a", json!(7));
    let second =
        server.post("/v1/workflows/flow/runs", json!({ "runId": "b", "input": { "customer": "7" } })).json(202);
    assert_eq!((&second["status"], &second["key"]), (&json!("queued"), &json!("7")));
    start(&server, "c", json!(7));
    start(&server, "other", json!(8));
    until(&server, "other", "suspended");

    assert_eq!(signal(&server, "7", "go", json!(1))["runId"], "a");
    assert_eq!(until(&server, "a", "success")["result"], json!({ "previous": "none", "got": 1 }));
    until(&server, "b", "suspended");
    assert_eq!(server.get("/v1/runs/c").json(202)["status"], "queued");
    server.delete("/v1/runs/b");
    until(&server, "c", "suspended");
    signal(&server, "7", "go", json!(2));
    assert_eq!(until(&server, "c", "success")["result"]["previous"], json!({ "previous": "none", "got": 1 }));

    server.post("/v1/workflows/flow/keys/7/signals/go", json!(1)).refused(404, "not_found");
    assert!(server.delete("/v1/workflows/flow/keys/7").status < 300);
    start(&server, "d", json!(7));
    signal(&server, "7", "go", json!(3));
    assert_eq!(until(&server, "d", "success")["result"]["previous"], "none");
    for customer in [json!(null), json!(""), json!({}), json!("x".repeat(257))] {
        assert_eq!(start(&server, "bad", customer)["error"]["code"], "invalid_input");
    }
}

#[test]
fn skip_gives_the_run_that_has_the_key() {
    let (_project, server) = serving(keyed(json!({ "overlap": "skip" })));
    assert_eq!(start(&server, "a", json!(1))["skipped"], Value::Null);
    let skipped = start(&server, "b", json!(1));
    assert_eq!((&skipped["runId"], &skipped["skipped"]), (&json!("a"), &json!(true)));
    assert_eq!(start(&server, "a", json!(1))["skipped"], Value::Null);
    server.get("/v1/runs/b").refused(404, "not_found");
}

#[test]
fn replace_begins_once_the_others_are_undone() {
    let site = Site::ok();
    let tell =
        |what: &str| format!("await fetch(`{}/{what}/${{ctx.runId}}/${{ctx.cause?.reason}}`); return 1", site.url);
    let allow = json!({ "http": [site.url] });
    let (_project, server) = serving(
        json!({ "id": "flow", "key": "ctx.input.customer", "overlap": "replace", "steps": [
        { "id": "do", "js": tell("do"), "allow": allow, "undo": [{ "id": "back", "js": tell("undo"), "allow": allow }] },
        { "id": "hold", "wait": {} },
    ] }),
    );
    start(&server, "a", json!(1));
    until(&server, "a", "suspended");
    start(&server, "b", json!(1));
    until(&server, "b", "suspended");
    assert_eq!(until(&server, "a", "cancelled")["cancelReason"], "replaced");
    assert_eq!(site.lines(), ["GET /do/a/undefined", "GET /undo/a/replaced", "GET /do/b/undefined"]);
}

#[test]
fn a_signal_cancels_and_its_id_is_taken_once_for_the_key() {
    let (_project, server) = serving(keyed(json!({ "cancelOn": ["paid"] })));
    for run in ["a", "b", "c"] {
        start(&server, run, json!(1));
    }
    signal(&server, "1", "go?id=e1", json!(1));
    until(&server, "b", "suspended");
    signal(&server, "1", "go?id=e1", json!(1));
    signal(&server, "1", "paid?all=true", json!({}));
    for run in ["b", "c"] {
        assert_eq!(until(&server, run, "cancelled")["cancelReason"], "paid");
    }
}

#[test]
fn labels_come_from_the_file_and_the_start() {
    let project = Project::new();
    let flow = keyed(json!({ "labels": "({ plan: ctx.input.plan, team: 'a' })" }));
    project.write("flow.json", flow.to_string());
    let input = r#"{"customer":"c1","plan":"pro"}"#;
    let run = project.cli(&["run", "flow.json", "--id", "r", "--input", input, "--label", "team=b"]).json(SUSPENDED);
    assert_eq!(run["labels"], json!({ "plan": "pro", "team": "b" }));
    let found = |filter: &[&str]| project.cli(&[&["list"], filter].concat()).json(DONE).to_string().contains(r#""r""#);
    assert!(found(&["--label", "team=b", "--label", "plan=pro", "--key", "c1"]));
    assert!(!found(&["--label", "team=a"]));
    assert_eq!(project.cli(&["signal", "--workflow", "flow", "--key", "c1", "go"]).json(DONE)["runId"], "r");
}

#[test]
fn concurrency_counts_only_runs_that_execute() {
    let site = Site::new(|_| vec![Vec::new(), reply(200, &[], "ok").remove(0)]);
    let call = format!("const began = Date.now(); await fetch('{}'); return [began, Date.now()]", site.url);
    let (_project, server) = serving(json!({ "id": "flow", "concurrency": 2, "steps": [
        { "id": "call", "js": call, "allow": { "http": [site.url] } },
        { "id": "hold", "wait": { "payload": "ctx.input" } },
    ] }));
    let runs = Vec::from_iter((0..8).map(|number| format!("r{number}")));
    runs.iter().for_each(|run| drop(start(&server, run, json!(0))));
    let span =
        |run: &String| serde_json::from_value(until(&server, run, "suspended")["suspendPayload"].take()).unwrap();
    let spans: Vec<(u64, u64)> = runs.iter().map(span).collect();
    let most =
        spans.iter().map(|(at, _)| spans.iter().filter(|(began, ended)| began <= at && at < ended).count()).max();
    assert!(most <= Some(2), "{spans:?}");
}

fn parent(start: Value) -> Value {
    json!({ "id": "parent", "steps": [{ "id": "child", "start": start }] })
}

#[test]
fn a_parent_waits_for_its_child_through_a_kill() {
    let (project, server) = serving(keyed(json!({})));
    server.deploy(parent(json!({ "workflow": "flow", "labels": "({ by: 'parent' })", "wait": true })));
    let child_of = |server: &Server, run: &str| {
        server.post("/v1/workflows/parent/runs", json!({ "runId": run, "input": { "customer": run } }));
        let child = eventually("a child", || {
            server.get(&format!("/v1/runs?parent={run}&label=by%3Dparent")).json(200)["runs"].get(0).cloned()
        });
        assert_eq!(child["parent"], run);
        child["runId"].as_str().unwrap().to_owned()
    };
    child_of(&server, "p1");
    drop(server);
    let server = project.serve(&[]);
    signal(&server, "p1", "go", json!(5));
    assert_eq!(until(&server, "p1", "success")["result"]["got"], 5);
    assert_eq!(server.get("/v1/runs?parent=p1&count=true").json(200)["count"], 1);

    server.post(&format!("/v1/runs/{}/cancel", child_of(&server, "p2")), json!({}));
    assert_eq!(until(&server, "p2", "failed")["error"]["code"], "child_failed");
    let child = child_of(&server, "p3");
    server.post("/v1/runs/p3/cancel", json!({ "reason": "enough" }));
    until(&server, &child, "cancelled");
    assert_eq!(until(&server, "p3", "cancelled")["cancelReason"], "enough");
}

#[test]
fn a_child_is_not_pruned_before_its_parent_has_its_result() {
    let (project, site) = (Project::new(), Site::ok());
    let with_secret = || {
        Server::start(
            project.command(&["serve"]).env("WASMSTEP_SECRET_KEY", "hunter2hunter2").env("WASMSTEP_TOKEN", TOKEN),
        )
    };
    let server = with_secret();
    server.deploy(keyed(json!({})));
    let rule = json!({ "url": site.url, "headers": { "authorization": "${secrets.KEY}" } });
    let last = json!({ "id": "last", "js": "return ctx.getStepResult('child').got", "allow": { "http": [rule] } });
    server.deploy(
        json!({ "id": "parent", "steps": [{ "id": "child", "start": { "workflow": "flow", "wait": true } }, last] }),
    );
    server.post("/v1/workflows/parent/runs?wait=1s", json!({ "runId": "p", "input": { "customer": "c" } }));
    eventually("the child", || server.get("/v1/runs?parent=p&waiting=true").json(200)["runs"].get(0).cloned());
    drop(server);

    let server = project.serve(&[]);
    until(&server, signal(&server, "c", "go", json!(5))["runId"].as_str().unwrap(), "success");
    server.post("/v1/prune", json!({ "olderThan": "0s" })).json(200);
    drop(server);
    assert_eq!(until(&with_secret(), "p", "success")["result"], 5);
}

#[test]
fn a_child_that_needs_its_ancestors_key_or_lies_too_deep_fails() {
    let again = json!([{ "id": "child", "start": { "workflow": "flow", "wait": true } }]);
    let (_project, server) = serving(keyed(json!({ "steps": again })));
    start(&server, "a", json!(1));
    assert_eq!(until(&server, "a", "failed")["error"]["code"], "child_failed");

    server.deploy(json!({ "id": "flow", "steps": again }));
    start(&server, "b", json!(1));
    until(&server, "b", "failed");
    assert_eq!(server.get("/v1/runs?code=step_failed&count=true").json(200)["count"], 1);
}

#[test]
fn runs_that_ask_for_each_others_keys_at_once_do_not_hang() {
    let child = json!({ "workflow": "flow", "input": "({ customer: ctx.input.other })", "wait": true });
    let (_project, server) = serving(json!({ "id": "flow", "key": "ctx.input.customer", "steps": [
        { "id": "ask", "branch": [{ "when": "ctx.input.other", "do": [
            { "id": "together", "sleep": { "until": "ctx.input.at" } },
            { "id": "child", "start": child },
        ] }] },
    ] }));
    for round in 0..8 {
        let (a, b) = (format!("a{round}"), format!("b{round}"));
        let at = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64 + 300;
        for (run, other) in [(&a, &b), (&b, &a)] {
            let input = json!({ "customer": run, "other": other, "at": at });
            server.post("/v1/workflows/flow/runs", json!({ "runId": run, "input": input }));
        }
        for run in [a, b] {
            let record = || serde_json::from_str::<Value>(&server.get(&format!("/v1/runs/{run}")).text).unwrap();
            eventually("a run to end", || record()["endedAt"].as_u64());
        }
    }
    let count = |filter: &str| server.get(&format!("/v1/runs?{filter}&count=true")).json(200)["count"].take();
    assert_eq!(count("status=failed"), count("code=child_failed"));
}

#[test]
fn one_run_signals_another_by_its_key() {
    let (_project, server) = serving(keyed(json!({})));
    let send = json!({ "workflow": "flow", "key": "ctx.input.to", "name": "go", "data": "ctx.input.say" });
    server.deploy(json!({ "id": "sender", "steps": [{ "id": "send", "signal": send }] }));
    start(&server, "a", json!("ann"));
    let sent = |to: &str| server.run("sender", json!({ "input": { "to": to, "say": "hello" } }))["result"].take();
    assert_eq!((sent("nobody"), sent("ann")), (json!({ "runId": null }), json!({ "runId": "a" })));
    assert_eq!(until(&server, "a", "success")["result"]["got"], "hello");
}

#[test]
fn the_command_line_drives_children_and_tests_stand_in_for_them() {
    let project = Project::new();
    project.write(
        "child.json",
        json!({ "id": "flow", "steps": [{ "id": "add", "js": "return ctx.input.n + 1" }] }).to_string(),
    );
    project.write("parent.json", parent(json!({ "workflow": "flow", "wait": true })).to_string());
    project.cli(&["deploy", "child.json"]).json(DONE);
    assert_eq!(project.cli(&["run", "parent.json", "--input", r#"{"n":1}"#]).json(DONE)["result"], 2);

    let case = json!({ "name": "a stand-in", "steps": { "child": { "returns": 9 } }, "expect": { "result": 9 } });
    let error = json!({ "code": "child_failed" });
    let failing = json!({ "name": "it fails", "steps": { "child": { "fails": "no" } }, "expect": { "error": error } });
    let test = |cases: Value| {
        project.write("parent.test.json", json!({ "workflow": "./parent.json", "cases": cases }).to_string());
        project.cli(&["test"])
    };
    test(json!([case, failing])).json(DONE);
    let told = test(json!([{ "name": "none" }])).stdout;
    assert!(told.contains("give this step a stand-in"), "{told}");
}

#[test]
fn a_test_case_remembers_only_what_it_is_given() {
    let flow = "{ id: f, key: '1', remember: true, steps: [{ id: a, js: 'return (ctx.previous ?? 0) + 1' }] }";
    let cases = "
workflow: f.yaml
cases:
- { name: first, expect: { result: 1 } }
- { name: given, previous: 5, expect: { result: 6 } }
- { name: first again, expect: { result: 1 } }";
    Project::new().write("f.yaml", flow).write("f.test.yaml", cases).cli(&["test"]).json(DONE);
}

/// Each run adds its number to the list that the one before it left, so an overlap or a swap shows in the last result.
fn keys_keep_their_order_through_kills(project: &Project, hosts: usize) {
    const KEYS: usize = 10;
    const RUNS: usize = 12;
    let mut servers = Vec::from_iter((0..hosts).map(|_| project.serve(&[])));
    servers[0].deploy(json!({ "id": "flow", "key": "ctx.input.key", "remember": true, "steps": [
        { "id": "nap", "sleep": "20ms" },
        { "id": "add", "js": "return [...(ctx.previous ?? []), ctx.inputData.number]" },
    ] }));
    for number in 0..RUNS {
        for key in 0..KEYS {
            let body = json!({ "runId": format!("{key}-{number}"), "input": { "key": key, "number": number } });
            let server = &servers[(number + key) % hosts];
            eventually("a start", || (server.post("/v1/workflows/flow/runs", &body).status < 300).then_some(()));
        }
        if number % 4 == 3 {
            drop(servers.remove(0));
            servers.push(project.serve(&[]));
        }
    }
    for key in 0..KEYS {
        assert_eq!(
            until(&servers[0], &format!("{key}-{}", RUNS - 1), "success")["result"],
            json!(Vec::from_iter(0..RUNS))
        );
    }
}

#[test]
fn keys_keep_their_order_through_kills_on_sqlite() {
    keys_keep_their_order_through_kills(&Project::new(), 1);
}

#[test]
#[ignore = "needs Postgres"]
fn keys_keep_their_order_through_kills_on_postgres() {
    let database = Database::new();
    keys_keep_their_order_through_kills(Project::new().env("WASMSTEP_DB", &database.url), 3);
}

#[test]
fn a_damaged_run_that_sleeps_can_be_deleted_and_frees_its_key() {
    let (project, server) = serving(keyed(json!({ "steps": [{ "id": "nap", "sleep": "1h" }] })));
    start(&server, "a", json!(7));
    start(&server, "b", json!(7));
    server.delete("/v1/runs/a").refused(409, "run_active");
    let server = restart_with_damage(&project, server, "a");
    server.delete("/v1/runs/a").json(200);
    until(&server, "b", "running");
}

#[test]
fn a_parent_hears_that_its_damaged_child_was_deleted() {
    let (project, server) = serving(json!({ "id": "child", "steps": [{ "id": "ask", "wait": {} }] }));
    server.deploy(json!({ "id": "flow", "steps": [{ "id": "s", "start": { "workflow": "child", "wait": true } }] }));
    start(&server, "parent", json!(0));
    let child = eventually("the child", || {
        server.get("/v1/runs?parent=parent&status=suspended").json(200)["runs"][0]["runId"].as_str().map(String::from)
    });
    let server = restart_with_damage(&project, server, &child);
    server.delete(&format!("/v1/runs/{child}")).json(200);
    let error = until(&server, "parent", "failed")["error"].take();
    assert_eq!(json!([error["code"], error["message"]]), json!(["child_failed", format!("run {child} was deleted")]));
}

fn restart_with_damage(project: &Project, mut server: Server, run: &str) -> Server {
    server.stop();
    let db = rusqlite::Connection::open(project.path("state.db")).unwrap();
    db.execute("UPDATE runs SET snapshot = x'02ffff' WHERE id = ?", [run]).unwrap();
    project.serve(&[])
}

/// Its one place stays taken by the run `holder`, as no worker comes.
pub fn with_no_free_place() -> (Project, Server) {
    let (project, server) =
        serving(json!({ "id": "flow", "concurrency": 1, "steps": [{ "id": "save", "worker": "save" }] }));
    start(&server, "holder", json!(0));
    until(&server, "holder", "running");
    (project, server)
}

#[test]
fn runs_that_wait_for_a_place_can_be_deleted_and_pruned() {
    let (_project, server) = with_no_free_place();
    for run in ["a", "b"] {
        assert_eq!(start(&server, run, json!(0))["status"], "queued");
    }
    server.delete("/v1/runs/a").json(200);
    assert_eq!(server.post("/v1/prune", json!({ "olderThan": "0s", "status": "queued" })).json(200)["deleted"], 1);
    assert_eq!(server.get("/v1/runs?count=true").json(200)["count"], 1);
}
