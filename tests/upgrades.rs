//! Moving runs that wait to another version.

use serde_json::{Value, json};

use crate::keys::until;
use crate::support::site::Site;
use crate::support::{DONE, Project, SUSPENDED};

fn flow(steps: &[Value]) -> Value {
    json!({ "id": "flow", "steps": steps })
}

fn js(id: &str, body: &str) -> Value {
    json!({ "id": id, "js": body })
}

/// Its runs take turns.
fn keyed(steps: &[Value]) -> Value {
    json!({ "id": "flow", "key": "'one'", "steps": steps })
}

#[test]
fn a_waiting_run_keeps_all_that_it_has_and_gets_what_is_to_come() {
    let project = Project::new();
    let server = project.serve(&[]);
    let (first, ask) = (js("first", "return Math.random()"), json!({ "id": "ask", "wait": { "timeout": "1h" } }));
    server.deploy(flow(&[first.clone(), ask.clone(), js("pay", "throw 1")]));
    server.run("flow", json!({ "runId": "r" }));
    let before = server.settled("r");

    let refused = [
        (flow(&[first.clone(), js("pay", "return 1")]), "ask"),
        (flow(&[first.clone(), js("ask", "return 1")]), "ask"),
        (flow(&[first.clone(), js("extra", "return 1"), ask.clone()]), "extra"),
        (flow(&[json!({ "id": "first", "js": "return ''", "output": { "type": "string" } }), ask.clone()]), "first"),
    ];
    for (version, node) in refused {
        server.deploy(version);
        let why = server.post("/v1/runs/r/upgrade", json!({})).refused(409, "cannot_upgrade");
        assert!(why.contains(node), "{why}");
        assert_eq!(server.settled("r"), before);
    }

    server.deploy(flow(&[
        js("first", "return 2"),
        ask,
        js("more", "return 1"),
        js("pay", "return ctx.getStepResult('first')"),
    ]));
    let after = server.post("/v1/runs/r/upgrade", json!({})).json(200);
    assert_ne!(after["version"], before["version"]);
    assert_eq!(after["waits"], before["waits"]);
    drop(server);
    let done = project.cli(&["resume", "r", "--data", "{}"]).json(DONE);
    assert!(done["result"].as_f64().is_some_and(|first| first < 1.0), "{done}");
    project.cli(&["upgrade", "r"]).refused("cannot_upgrade");
}

#[test]
fn a_deploy_upgrades_all_that_can_be_with_their_undos() {
    let project = Project::new();
    let server = project.serve(&[]);
    let version = |undo: &str| {
        let each = json!({ "id": "each", "foreach": "[1, 2]", "concurrency": 2, "do": [{ "id": "ask", "wait": {} }] });
        flow(&[json!({ "id": "book", "js": "return 1", "undo": [js("back", undo)] }), each])
    };
    server.deploy(version("return 'old'"));
    for run in ["a", "b"] {
        server.run("flow", json!({ "runId": run }));
    }
    project.write("flow.json", version("return 'new'").to_string());
    let remote = ["deploy", "flow.json", "--upgrade", "--server", &server.url];
    let deployed = project.command(&remote).env("WASMSTEP_TOKEN", crate::support::server::TOKEN).output().unwrap();
    assert!(deployed.status.success(), "{deployed:?}");
    for run in ["a", "b"] {
        server.post(&format!("/v1/runs/{run}/cancel"), json!({}));
        until(&server, run, "cancelled");
        assert_eq!(server.get(&format!("/v1/runs/{run}/steps")).json(200)["steps"]["book/back"]["output"], "new");
    }
}

#[test]
fn new_code_is_accepted_exactly_if_it_comes_the_same_way() {
    let (project, site) = (Project::new(), Site::ok());
    let write = |path: &str, between: &str, end: &str| {
        let code = format!(
            r#"export const workflow = {{ id: "flow", allow: {{ http: ["{0}"] }} }};
            export default async function (ctx, step) {{
                let seen = "nothing";
                const drawn = Math.random();
                await step.do("look", async () => {{ seen = await (await fetch(`{0}/{path}/${{drawn}}`)).text(); return 1 }});
                {between}
                const answer = await step.wait("ask");
                {end}
            }}"#,
            site.url
        );
        project.write("flow.ts", code);
    };
    write("a", "", "throw new Error('a bug')");
    project.cli(&["run", "flow.ts", "--id", "r"]).json(SUSPENDED);
    let upgrade = || project.cli(&["upgrade", "r", "--with", "flow.ts"]);
    write("b", "", "return 1");
    assert!(upgrade().refused("cannot_upgrade").contains("look"));
    write("a", "await step.do('extra', () => 1);", "return 1");
    assert!(upgrade().refused("cannot_upgrade").contains("extra"));
    write("a", "const loud = seen.toUpperCase();", "return await step.do('last', () => [loud, answer])");
    assert_eq!(serde_json::from_str::<Value>(&upgrade().stdout).unwrap()["status"], "suspended");
    assert_eq!(project.cli(&["resume", "r", "--data", "{}"]).json(DONE)["result"], json!(["OK", {}]));
    assert_eq!(site.received().len(), 1);
}

#[test]
fn a_queued_run_begins_on_the_version_that_it_was_moved_to() {
    let project = Project::new();
    let server = project.serve(&[]);
    let version = |last: &str| {
        let steps = json!([{ "id": "ask", "wait": { "signal": "go" } }, js("last", last)]);
        json!({ "id": "flow", "key": "'one'", "remember": true, "steps": steps })
    };
    server.deploy(version("return 1"));
    server.run("flow", json!({ "runId": "first" }));
    for run in ["second", "third"] {
        server.post("/v1/workflows/flow/runs", json!({ "runId": run })).json(202);
    }
    server.deploy(version("return ctx.previous + 10"));
    for run in ["second", "third"] {
        assert_eq!(server.post(&format!("/v1/runs/{run}/upgrade"), json!({})).json(202)["status"], "queued");
    }
    assert_eq!(server.post("/v1/runs/third/cancel?wait=60s", json!({})).json(200)["status"], "cancelled");
    for run in ["first", "second"] {
        server.post(&format!("/v1/runs/{run}/signals/go"), json!({}));
    }
    assert_eq!(until(&server, "second", "success")["result"], 11);
}

#[test]
fn a_queued_retry_moves_only_where_its_results_still_hold() {
    let project = Project::new();
    let server = project.serve(&[]);
    let (pay, ship) = (js("pay", "return Math.random()"), js("ship", "return ctx.getStepResult('pay')"));
    server.deploy(keyed(&[pay.clone(), js("ship", "throw 1")]));
    server.run("flow", json!({ "runId": "failed" }));
    server.deploy(keyed(&[json!({ "id": "ask", "wait": {} })]));
    server.run("flow", json!({ "runId": "holder" }));
    server.post("/v1/runs/failed/retry", json!({ "runId": "retry" })).json(202);

    let refused = [
        keyed(&[js("charge", "return 1"), ship.clone()]),
        keyed(&[js("extra", "return 1"), pay.clone(), ship.clone()]),
        keyed(&[json!({ "id": "pay", "js": "return ''", "output": { "type": "string" } }), ship.clone()]),
    ];
    for version in refused {
        server.deploy(version);
        let why = server.post("/v1/runs/retry/upgrade", json!({})).refused(409, "cannot_upgrade");
        assert!(why.contains("pay"), "{why}");
    }
    server.deploy(keyed(&[pay, ship]));
    server.post("/v1/runs/retry/upgrade", json!({})).json(202);
    server.post("/v1/runs/holder/cancel", json!({}));
    assert_eq!(until(&server, "retry", "success")["result"], server.settled("failed")["steps"]["pay"]["output"]);
}

#[test]
fn a_step_that_an_upgrade_made_an_effect_is_not_repeated_by_a_retry() {
    let (project, site) = (Project::new(), Site::ok());
    let server = project.serve(&[]);
    let version = |method: &str| {
        let send = format!("await fetch('{}', {{ method: '{method}' }})", site.url);
        let body = format!("if (!ctx.resumeData) return ctx.suspend({{}}); {send}; return 1");
        let allow = json!({ "http": [{ "url": site.url, "methods": [method] }] });
        flow(&[
            json!({ "id": "book", "js": "return {}", "undo": [js("back", "return 1")] }),
            json!({ "id": "pay", "js": body, "suspend": "again", "allow": allow }),
            js("ship", "throw 1"),
        ])
    };
    server.deploy(version("GET"));
    assert_eq!(server.run("flow", json!({ "runId": "r" }))["status"], "suspended");
    server.deploy(version("POST"));
    let moved = server.post("/v1/runs/r/upgrade", json!({})).json(200);
    server.post(&format!("/v1/runs/r/waits/{}", moved["waits"][0]["id"].as_str().unwrap()), json!({}));
    until(&server, "r", "failed");
    assert_eq!(server.post("/v1/runs/r/retry", json!({ "dryRun": true })).json(200)["reused"], json!(["pay"]));
}

#[test]
fn an_upgrade_does_not_wait_for_a_step_that_is_behind_a_rate() {
    let (project, site) = (Project::new(), Site::ok());
    let server = project.serve(&[]);
    let body = format!("const reply = fetch('{}'); ctx.emit('asked'); await reply; return 'old'", site.url);
    let allow = json!({ "http": [{ "url": site.url, "rate": "1/1h" }] });
    server.deploy(flow(&[json!({ "id": "call", "js": body, "allow": allow })]));
    server.run("flow", json!({ "runId": "sent" }));
    server.post("/v1/workflows/flow/runs", json!({ "runId": "next" })).json(202);
    crate::support::eventually("a request to wait for its turn", || {
        let events = server.get("/v1/runs/next/events?follow=false").events();
        events.iter().any(|event| event["type"] == "step.emit").then_some(())
    });
    server.post("/v1/workflows/flow/runs?wait=1s", json!({ "runId": "behind" })).json(202);

    server.deploy(flow(&[js("call", "return 'new'")]));
    assert_eq!(server.post("/v1/runs/behind/upgrade?wait=60s", json!({})).json(200)["result"], "new");
}

#[test]
fn a_run_that_waits_for_a_place_keeps_to_its_new_version() {
    let (_project, server) = crate::keys::with_no_free_place();
    let version = |places: u32, remembers: bool| {
        let steps = [js("count", "return (ctx.previous ?? 0) + 1")];
        json!({ "id": "flow", "key": "'one'", "concurrency": places, "remember": remembers, "steps": steps })
    };
    server.deploy(version(2, true));
    assert_eq!(server.run("flow", json!({}))["result"], 1);
    server.deploy(version(1, true));
    assert_eq!(server.post("/v1/workflows/flow/runs", json!({ "runId": "r" })).json(202)["status"], "queued");
    server.deploy(version(2, false));
    server.post("/v1/runs/r/upgrade", json!({}));
    assert_eq!(until(&server, "r", "success")["result"], 1);
}

#[test]
fn a_queued_run_is_not_moved_to_a_version_that_would_refuse_its_input() {
    let project = Project::new();
    let server = project.serve(&[]);
    let mut version = keyed(&[json!({ "id": "ask", "wait": {} })]);
    server.deploy(version.clone());
    server.run("flow", json!({}));
    server.post("/v1/workflows/flow/runs", json!({ "runId": "r" })).json(202);
    version["input"] = json!({ "type": "object", "required": ["order"] });
    server.deploy(version);
    let why = server.post("/v1/runs/r/upgrade", json!({})).refused(409, "cannot_upgrade");
    assert!(why.contains("order"), "{why}");
}

#[test]
fn the_event_of_an_upgrade_has_its_time() {
    let project = Project::new();
    let server = project.serve(&[]);
    let ask = json!({ "id": "ask", "wait": {} });
    server.deploy(flow(&[ask.clone(), js("last", "return 1")]));
    let opened = server.run("flow", json!({ "runId": "r" }))["waits"][0]["suspendedAt"].as_u64().unwrap();
    std::thread::sleep(std::time::Duration::from_millis(20));
    server.deploy(flow(&[ask, js("last", "return 2")]));
    server.post("/v1/runs/r/upgrade", json!({})).json(200);
    let last = server.get("/v1/runs/r/events?follow=false").events().pop().unwrap();
    assert!(last["type"] == "run.upgrade" && last["at"].as_u64().unwrap() > opened, "{last}");
}

#[test]
fn an_effect_whose_node_an_upgrade_removed_is_not_repeated_by_a_retry() {
    for rolls_back in [true, false] {
        let (project, site) = (Project::new(), Site::ok());
        let server = project.serve(&[]);
        let post = format!("await fetch('{}', {{ method: 'POST' }})", site.url);
        let pay = json!({ "id": "pay", "js": post, "allow": { "http": [site.url] } });
        let ask = json!({ "id": "ask", "wait": { "signal": "go" } });
        server.deploy(flow(&[pay.clone(), ask.clone(), js("ship", "throw 1")]));
        server.run("flow", json!({ "runId": "r" }));
        server.deploy(flow(&[ask.clone(), js("ship", "throw 2")]));
        server.post("/v1/runs/r/upgrade", json!({})).json(200);
        server.post("/v1/runs/r/signals/go", json!({}));
        until(&server, "r", "failed");

        server.deploy(flow(&[pay, ask, js("ship", "return 3")][usize::from(!rolls_back)..]));
        let retry = server.post("/v1/runs/r/retry?wait=60s", json!({ "runId": "again", "deployed": true })).json(200);
        if retry["status"] == "suspended" {
            server.post("/v1/runs/again/signals/go", json!({}));
        }
        assert_eq!(until(&server, "again", "success")["result"], 3);
        assert_eq!(site.lines(), ["POST /"]);
    }
}

#[test]
fn each_request_keeps_to_its_own_rule_when_an_upgrade_reorders_them() {
    let (project, site) = (Project::new(), Site::ok());
    let rule = |name: &str| {
        let approve = json!({ "timeout": "1h", "notify": [js(name, "return ctx.input.payload.url")] });
        json!({ "url": format!("{}/{name}", site.url), "approve": approve })
    };
    let body = format!("for (const name of 'ab') await fetch(`{}/${{name}}`); return 1", site.url);
    let step = |names: [&str; 2]| json!({ "id": "s", "js": body, "allow": { "http": names.map(rule) } });
    let before = project.run(json!([step(["a", "b"])]), json!({})).json(SUSPENDED);
    project.write("flow.json", flow(&[step(["b", "a"])]).to_string());
    assert_eq!(project.cli(&["upgrade", "r", "--with", "flow.json"]).json(DONE)["waits"], before["waits"]);
    let approve = || project.cli(&["resume", "r", "--data", r#"{"approved":true}"#]);
    approve().json(SUSPENDED);
    let run = approve().json(DONE);
    for name in ["a", "b"] {
        assert_eq!(run["steps"][format!("s/{name}")]["output"], rule(name)["url"]);
    }
}
