use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use serde_json::{Value, json};
use wasmstep::Source;

use super::{serving, wait_of};
use crate::support::server::Api;
use crate::support::{Project, eventually, guest};

/// Waits if its input says so, and then returns `number`.
fn version(number: u32) -> Value {
    let pause =
        json!({ "id": "maybe", "branch": [{ "when": "ctx.input.pause", "do": [{ "id": "ask", "wait": {} }] }] });
    json!({ "id": "flow", "input": { "type": "object" }, "steps": [pause, { "id": "say", "js": format!("return {number}") }] })
}

fn await_result(server: &Api, result: Value) {
    eventually(&format!("the result {result}"), || (server.run("flow", json!({}))["result"] == result).then_some(()));
}

#[test]
fn old_runs_end_on_their_version_and_deploys_outlive_the_server() {
    let (project, server) = serving(version(1));
    let old = server.run("flow", json!({ "input": { "pause": true } }));
    let deployed = server.deploy(version(2));
    assert_eq!(deployed["olderRuns"], json!([{ "version": old["version"], "runs": 1 }]));
    assert_eq!(server.run("flow", json!({}))["result"], 2);
    server.post("/v1/prune", json!({ "olderThan": "0s" })).json(200);
    drop(server);

    let server = project.serve(&[]);
    assert_eq!(server.run("flow", json!({}))["result"], 2);
    assert_eq!(server.post(&format!("{}?wait=90s", wait_of(&old)), "{}").json(200)["result"], 1);
    let described = server.get("/v1/workflows/flow").json(200);
    assert_eq!((&described["version"], &described["deployedBy"]), (&deployed["version"], &json!("operator")));
    assert_eq!(
        (&described["earlier"][0]["version"], &described["input"]),
        (&old["version"], &json!({ "type": "object" }))
    );

    let old_version = format!("/v1/workflows/flow/versions/{}", old["version"].as_str().unwrap());
    assert_eq!(server.get(&old_version).json(200)["outline"]["lists"][0]["nodes"][1]["id"], "say");
    eventually("the old version to go", || {
        server.post("/v1/prune", json!({ "olderThan": "0s" })).json(200);
        (server.get(&old_version).status == 404).then_some(())
    });

    server.delete("/v1/workflows/flow").json(200);
    server.post("/v1/workflows/flow/runs", "{}").refused(404, "not_found");
    assert_eq!(server.get("/v1/workflows").json(200), json!({ "workflows": [] }));
}

#[test]
fn a_restart_deploys_a_file_only_if_it_has_changed() {
    let (project, server) = serving(version(1));
    server.deploy(version(2));
    drop(server);
    let restart = |file: &str, number| {
        let server = project.write(file, version(number).to_string()).serve(&[file]);
        server.run("flow", json!({}))["result"].take()
    };
    assert_eq!(restart("flow.json", 1), 2);
    assert_eq!(restart("other/flow.json", 1), 2);
    assert_eq!(restart("flow.json", 3), 3);
    assert_eq!(restart("other/flow.json", 1), 3);
    assert_eq!(restart("flow.json", 1), 1);
}

#[test]
fn a_dry_run_or_a_bad_deploy_changes_nothing() {
    let (_project, server) = serving(version(1));
    let source = |workflow: &Value| json!(Source::memory("flow.json", workflow.to_string()));
    let mut next = version(2);
    next["steps"][1]["allow"] = json!({ "http": ["https://api.example.com"] });
    let preview = server.put("/v1/workflows/flow?dryRun=true", source(&next)).json(200);
    assert_eq!(preview["diff"]["changed"], json!([{ "step": "say", "what": ["code", "allow"] }]));
    assert_eq!(preview["diff"]["granted"][0]["access"]["kind"], "http");

    server.put("/v1/workflows/flow?dry_run=true", source(&next)).refused(400, "invalid_input");
    server.put("/v1/workflows/other", source(&next)).refused(400, "invalid_workflow");
    let from_the_servers_disk = json!({ "id": "flow", "steps": [{ "id": "add", "run": guest("add-one.wasm") }] });
    server.put("/v1/workflows/flow", source(&from_the_servers_disk)).refused(400, "invalid_workflow");
    assert_eq!(server.post("/v1/runs?wait=90s", json!({ "source": source(&next) })).json(200)["result"], 2);
    assert_eq!(server.run("flow", json!({}))["result"], 1);
}

#[test]
fn deploys_drop_no_call_and_reach_every_host_of_the_store() {
    let (project, server) = serving(version(0));
    let (other, is_over) = (project.serve(&[]), AtomicBool::new(false));
    thread::scope(|scope| {
        let caller = scope.spawn(|| {
            let mut results = Vec::new();
            while !is_over.load(Ordering::Relaxed) {
                results.push(server.run("flow", json!({}))["result"].as_u64().unwrap());
            }
            results
        });
        let deployer = scope.spawn(|| {
            for number in 1..=5 {
                server.deploy(version(number));
                assert_eq!(server.run("flow", json!({}))["result"], number);
            }
        });
        let deployed = deployer.join();
        is_over.store(true, Ordering::Relaxed);
        assert!(deployed.is_ok() && caller.join().unwrap().is_sorted());
    });
    await_result(&other, json!(5));
    other.deploy(version(6));
    await_result(&server, json!(6));
}

#[test]
fn watching_follows_saves_and_keeps_the_last_good_version() {
    let project = Project::new();
    let flow = |step: &str| format!("{{ id: flow, steps: [{{ id: say, run: {step} }}] }}");
    project.write("flow.yaml", flow("steps/say.js")).write("steps/say.js", "export default () => 1");
    let server = project.serve(&["--watch", "flow.yaml"]);

    project.write("steps/draft", "export default () => 2");
    std::fs::rename(project.path("steps/draft"), project.path("steps/say.js")).unwrap();
    await_result(&server, json!(2));

    project.write("flow.yaml", flow("later/new.js"));
    eventually("the complaint", || server.log().contains("cannot read `later/new.js`").then_some(()));
    assert_eq!(server.run("flow", json!({}))["result"], 2);
    for result in [3, 4] {
        project.write("later/new.js", format!("export default () => {result}"));
        await_result(&server, json!(result));
    }
}

#[test]
fn a_server_does_not_start_on_what_it_cannot_serve() {
    let (project, server) = serving(version(1));
    project.write("twin.json", version(2).to_string());
    let twins = project.cli(&["serve", "--listen", "0", "flow.json", "twin.json"]);
    assert!(twins.refused("invalid_workflow").contains("both have the id flow"));
    let taken = project.cli(&["serve", "--listen", server.url.trim_start_matches("http://"), "twin.json"]);
    assert!(taken.refused("invalid_input").contains("cannot listen"));
    project.cli(&["serve", "--public-url", "example.com"]).refused("invalid_input");
    assert_eq!(server.get("/v1/workflows/flow").json(200)["earlier"], json!([]));
}
