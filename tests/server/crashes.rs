use std::collections::HashMap;
use std::sync::Mutex;
use std::{fs, thread};

use serde_json::{Value, json};

use crate::support::server::{Api, try_send};
use crate::support::{Project, eventually, guest, puppet};

const KILLS: usize = 50;
const CALLERS: usize = 6;

/// A step's write waits until all before it is synced. So once the second has written, the first is never run again.
fn flow(project: &Project) -> Value {
    let write = |id| {
        let mut step = puppet(id, json!({ "do": "write", "path": "/out/effects" }));
        step["allow"] = json!({ "files": [{ "host": project.path("out"), "guest": "/out", "write": true }] });
        step
    };
    let add = json!({ "id": "add", "run": guest("add-one.wasm"), "with": "ctx.inputData" });
    json!({ "id": "flow", "steps": [write("first"), write("second"), add] })
}

struct Acknowledged {
    run: String,
    n: usize,
    /// For a run that was reported as ended, how long the file of effects then was.
    ended_within: Option<u64>,
}

/// Starts runs until the server is gone.
fn call(server: &Api, project: &Project, name: &str, acknowledged: &Mutex<Vec<Acknowledged>>) {
    for n in 0.. {
        let (run, wait) = (format!("{name}-{n}"), if n % 2 == 0 { "" } else { "?wait=90s" });
        let body = json!({ "runId": run, "input": { "n": n } }).to_string();
        let Ok(reply) = try_send(server.request("POST", &format!("/v1/workflows/flow/runs{wait}")).body(body)) else {
            return;
        };
        assert!(matches!(reply.status, 200 | 202), "{reply:?}");
        let ended_within = (reply.status == 200).then(|| project.path("out/effects").metadata().unwrap().len());
        acknowledged.lock().unwrap().push(Acknowledged { run, n, ended_within });
    }
}

#[test]
fn fifty_kills_under_load_lose_nothing_and_repeat_no_synced_step() {
    let project = Project::new();
    project.write("out/effects", "").write("flow.json", flow(&project).to_string());
    let acknowledged = Mutex::new(Vec::new());
    let await_recovery = |server: &Api| {
        eventually("recovery", || (server.get("/v1/runs?status=running").json(200)["runs"] == json!([])).then_some(()));
    };
    for life in 0..KILLS {
        let server = project.serve(if life == 0 { &["flow.json"] } else { &[] });
        // Most kills may also hit a recovery, but five in a row would rightly fail its run.
        if life % 3 == 0 {
            await_recovery(&server);
        }
        let enough = acknowledged.lock().unwrap().len() + CALLERS + life % 7;
        thread::scope(|scope| {
            for caller in 0..CALLERS {
                let (api, project, acknowledged) = (Api::clone(&server), &project, &acknowledged);
                scope.spawn(move || call(&api, project, &format!("{life}-{caller}"), acknowledged));
            }
            eventually("load", || (acknowledged.lock().unwrap().len() >= enough).then_some(()));
            drop(server);
        });
    }
    let server = project.serve(&[]);
    await_recovery(&server);

    let (mut effects, mut end) = (HashMap::<String, Vec<_>>::new(), 0);
    for line in fs::read_to_string(project.path("out/effects")).unwrap().lines() {
        let report: Value = serde_json::from_str(line).unwrap();
        let text = |key: &str| report[key].as_str().unwrap().to_owned();
        end += line.len() as u64 + 1;
        effects.entry(text("runId")).or_default().push((text("stepId"), text("idempotencyKey"), end));
    }
    for Acknowledged { run, n, ended_within } in acknowledged.into_inner().unwrap() {
        assert_eq!(server.settled(&run)["result"], json!({ "n": n + 1 }), "{run}");
        let mut steps = effects[&run].clone();
        assert!(steps.iter().all(|(.., end)| ended_within.is_none_or(|size| *end <= size)), "{run}: {steps:?}");
        steps.dedup_by_key(|(step, key, _)| (step.clone(), key.clone()));
        assert_eq!(Vec::from_iter(steps.iter().map(|(step, ..)| step)), ["first", "second"], "{run}");
    }
}
