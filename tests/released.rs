//! What a release stored opens, whole, in every later one. `tests/released` has a folder for each release.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::migration::SITE;
use crate::support::{DONE, Project, eventually, repository};

fn releases() -> Vec<(PathBuf, Project)> {
    let folders = fs::read_dir(repository("tests/released")).unwrap().map(|entry| entry.unwrap().path());
    let open = |folder: PathBuf| {
        let project = Project::new();
        project.write("state.db", fs::read(folder.join("state.db")).unwrap());
        (folder, project)
    };
    let releases: Vec<_> = folders.filter(|path| path.join("state.db").exists()).map(open).collect();
    assert!(!releases.is_empty());
    releases
}

/// Whether `now` has all that `then` had. A later release may add fields, and the long text was kept cut short.
fn holds(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            then.iter().all(|(key, then)| now.get(key).is_some_and(|now| holds(now, then)))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|it| holds(it.0, it.1))
        }
        (Value::String(now), Value::String(then)) if then == "1 2 3 4 5 6 7 8 9 " => *now == long_text(),
        _ => now == then,
    }
}

/// Checks that each recorded command that passes prints what it printed then.
pub fn assert_prints_as_recorded(records: &str, passes: impl Fn(&str) -> bool, print: impl Fn(&[&str]) -> String) {
    for line in records.lines() {
        let then: Value = line.parse().unwrap();
        let command = then["command"].as_str().unwrap();
        if passes(command) {
            let now = print(&Vec::from_iter(command.split(' ')));
            let now = serde_json::Deserializer::from_str(&now).into_iter::<Value>().map(Result::unwrap).collect();
            assert!(holds(&now, &then["printed"]), "{then}\nis now\n{now}");
        }
    }
}

fn long_text() -> String {
    Vec::from_iter((1..=5000).map(|number| number.to_string())).join(" ")
}

#[test]
fn records_and_events_read_as_they_did() {
    for (folder, project) in releases() {
        let commands = ["waiting", "cancelled"].into_iter().flat_map(|run| [["events", run], ["show", run]]);
        let now: String = commands.map(|command| project.cli(&command).stdout).collect();
        let then = fs::read_to_string(folder.join("records.jsonl")).unwrap();
        assert_eq!(now.lines().count(), then.lines().count());
        for (now, then) in now.lines().zip(then.lines()) {
            assert!(holds(&now.parse().unwrap(), &then.parse().unwrap()), "{then}\nis now\n{now}");
        }
    }
}

#[test]
fn a_run_that_waits_inside_every_kind_of_node_ends() {
    for (_, project) in releases() {
        while let Some(wait) = project.cli(&["show", "waiting"]).json(DONE)["waits"][0]["id"].as_str() {
            assert_ne!(project.cli(&["resume", "waiting", "--wait", wait, "--data", r#"{"ok":1}"#]).status, 2);
        }
        let ok = json!({ "ok": 1 });
        let result = json!({
            "plain": ok, "signalled": { "rung": true }, "component": { "n": 2 }, "again": ["again", ok], "each": [2, 4],
            "rounds": [ok, ok], "route": ok, "nested": ok, "broken": ok, "length": long_text().len(),
        });
        assert_eq!(project.cli(&["show", "waiting"]).json(DONE)["result"], result);
    }
}

#[test]
fn its_undos_run_when_it_is_cancelled() {
    for (_, project) in releases() {
        let run = project.cli(&["cancel", "waiting"]).json(DONE);
        assert_eq!(run["steps"]["book/release"]["output"], long_text().len());
    }
}

/// The releases that `make-together` has added runs to, with its records.
fn with_format_2() -> Vec<(String, Project)> {
    let read =
        |(folder, project): (PathBuf, _)| Some((fs::read_to_string(folder.join("together.jsonl")).ok()?, project));
    let releases: Vec<_> = releases().into_iter().filter_map(read).collect();
    assert!(!releases.is_empty());
    releases
}

#[test]
fn code_keys_children_retries_and_recordings_read_as_they_did() {
    for (records, project) in with_format_2() {
        assert_prints_as_recorded(&records, |_| true, |command| project.cli(command).stdout);
        assert_eq!(project.cli(&["replay", "recorded"]).json(DONE)["steps"]["total"]["verdict"], "same");
    }
}

#[test]
fn code_goes_on_with_its_upgraded_child_and_its_worker_and_passes_its_key() {
    for (_, project) in with_format_2() {
        let server = project.serve(&[]);
        let child = server.get("/v1/runs?parent=holder").json(200)["runs"][0].take();
        let (run, wait) = (child["runId"].as_str().unwrap(), child["waits"][0]["id"].as_str().unwrap());
        server.post(&format!("/v1/runs/{run}/waits/{wait}?wait=30s"), "{}").json(200);
        let task = server.post("/v1/tasks/take?wait=30s", json!({ "names": ["book"] })).json(200)["tasks"][0].take();
        server.post(&format!("/v1/tasks/{}/done", task["id"].as_str().unwrap()), &task["input"]).json(200);
        server.post("/v1/workflows/account/keys/c/signals/note", json!({ "n": 7 }));

        let result = |run| eventually(run, || Some(server.settled(run)["result"].take()).filter(|it| !it.is_null()));
        let expected =
            json!({ "count": 2, "invoice": "40.00", "booked": { "count": 2 }, "note": { "n": 7 }, "last": 40000 });
        assert_eq!(result("holder"), expected);
        assert_eq!(result("behind"), json!({ "count": 3 }));
    }
}

#[test]
fn the_undos_of_code_run_when_it_is_cancelled() {
    for (_, project) in with_format_2() {
        project.cli(&["signal", "holder", "closed"]);
        assert!(project.cli(&["events", "holder"]).stdout.contains("closed ledger of 200"));
    }
}

#[test]
fn python_steps_replay_and_go_on_after_a_wait() {
    for (_, project) in with_format_2() {
        assert_eq!(project.cli(&["replay", "priced"]).json(DONE)["steps"]["after"]["verdict"], "same");
        for run in ["pricing", "repriced"] {
            assert_eq!(project.cli(&["resume", run, "--data", "{}"]).json(DONE)["result"]["gross"], "120.00");
        }
    }
}

#[test]
fn approvals_signals_and_a_tenants_plugin_and_secret_go_on() {
    let (site, approved) = (&*SITE, r#"{"approved":true}"#);
    for (_, mut project) in with_format_2() {
        project.env("WASMSTEP_TENANT_KEY", "the-key-of-the-stores-in-tests-released");
        assert_eq!(project.cli(&["resume", "courier", "--data", approved]).json(DONE)["result"], "mock 2");
        assert_eq!(project.cli(&["replay", "pending"]).json(DONE)["steps"]["model"]["verdict"], "same");

        let server = project.serve(&[]);
        let show = || server.get("/v1/runs/pending").json(202);
        let before = show();
        for wait in before["waits"].as_array().unwrap() {
            server.post(&format!("/v1/runs/pending/waits/{}", wait["id"].as_str().unwrap()), approved);
        }
        let output = |step: &str| eventually(step, || show()["steps"][step].get("output").cloned());
        assert_eq!(output("all/approval"), before["steps"]["all/approval"]["suspendPayload"]["body"]);
        assert_eq!(output("all/untold/bell"), json!({ "rung": true }));
        assert_eq!(output("all/untold/custom"), json!({ "n": 2 }));
        assert_eq!(output("all/untold/secret"), "[secret]");
        for step in ["all/asleep", "all/backing-off"] {
            assert_eq!(show()["steps"][step], before["steps"][step]);
        }
    }
    assert!(site.received().iter().all(|request| request.path != "/read"), "a recorded request was sent again");
}
