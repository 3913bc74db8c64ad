//! The rule of a retry, by the requests that a service gets.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::support::site::{Site, reply};
use crate::support::{DONE, FAILED, Project, SUSPENDED};

/// A service whose `/ship` fails until it is mended.
struct Shop {
    site: Site,
    is_mended: Arc<AtomicBool>,
}

impl Shop {
    fn new() -> Self {
        let is_mended = Arc::new(AtomicBool::new(false));
        let seen = is_mended.clone();
        let site = Site::new(move |it| reply(if it.path != "/ship" || seen.load(SeqCst) { 200 } else { 500 }, &[], ""));
        Self { site, is_mended }
    }

    fn mend(&self) {
        self.is_mended.store(true, SeqCst);
    }

    fn step(&self, id: &str) -> Value {
        let fetch = format!("fetch('{}/{id}', {{ method: 'POST', body: ctx.idempotencyKey }})", self.site.url);
        let js = format!("if (!(await {fetch}).ok) throw 'down'; return {{ key: ctx.idempotencyKey }}");
        json!({ "id": id, "js": js, "allow": { "http": [self.site.url] } })
    }

    fn undoable(&self, id: &str, undo: &str) -> Value {
        let mut step = self.step(id);
        step["undo"] = json!([self.step(undo)]);
        step
    }

    /// The idempotency keys that a step has sent.
    fn keys(&self, id: &str) -> Vec<String> {
        self.site.received().into_iter().filter(|it| it.path[1..] == *id).map(|it| it.body).collect()
    }
}

fn reused(run: &Value) -> Vec<&str> {
    run["steps"].as_object().unwrap().iter().filter(|(_, step)| step["reused"] == true).map(|it| &**it.0).collect()
}

#[test]
fn a_run_is_retried_once_and_a_refusal_names_the_newest() {
    let (project, shop) = (Project::new(), Shop::new());
    project.run(json!([shop.step("charge"), shop.step("ship")]), json!({})).json(FAILED);
    project.cli(&["retry", "r", "--id", "second"]).json(FAILED);
    shop.mend();
    let third = project.cli(&["retry", "second", "--id", "third"]).json(DONE);
    assert_eq!(reused(&third), ["charge"]);
    assert!(project.cli(&["retry", "r"]).refused("already_retried").contains("third"));
    assert_eq!(project.cli(&["show", "r"]).json(DONE)["retriedBy"], "second");

    let ship = shop.keys("ship");
    assert_eq!((shop.keys("charge").len(), &ship), (1, &vec![ship[0].clone(); 3]));
}

#[test]
fn of_retries_at_once_one_starts() {
    let (project, shop) = (Project::new(), Shop::new());
    project.run(json!([shop.undoable("charge", "refund"), shop.step("ship")]), json!({})).json(FAILED);
    shop.mend();
    let statuses = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| project.cli(&["retry", "r"]).status)).map(|it| it.join().unwrap())
    });
    assert_eq!((statuses.iter().filter(|it| **it == DONE).count(), shop.keys("charge").len()), (1, 2), "{statuses:?}");
}

#[test]
fn what_follows_an_undone_step_happens_again_but_for_effects_that_stand() {
    let (project, shop) = (Project::new(), Shop::new());
    let mut mail = shop.step("mail");
    mail["with"] = json!("({})");
    let steps = [shop.undoable("warn", "unwarn"), mail, json!({ "id": "grace", "wait": {} }), shop.step("ship")];
    project.run(json!(steps), json!({})).json(SUSPENDED);
    project.cli(&["resume", "r", "--data", "{}"]).json(FAILED);

    let preview = project.cli(&["retry", "r", "--dry-run"]).json(DONE);
    assert_eq!(preview, json!({ "reused": ["mail"], "again": ["warn", "grace", "ship"] }));
    let again = project.cli(&["retry", "r"]).json(SUSPENDED);
    assert_eq!((&again["suspendedStep"], reused(&again)), (&json!("grace"), vec!["mail"]));
    let warn = shop.keys("warn");
    assert!(warn[0] != warn[1] && shop.keys("mail").len() == 1);
}

#[test]
fn an_effect_that_would_get_another_input_is_not_repeated() {
    let (project, shop) = (Project::new(), Shop::new());
    project
        .run(json!([shop.undoable("book", "release"), shop.step("mail"), shop.step("ship")]), json!({}))
        .json(FAILED);
    shop.mend();
    assert!(project.cli(&["retry", "r", "--id", "second"]).failed("diverged").contains("mail"));
    assert_eq!(shop.keys("mail").len(), 1);
    project.cli(&["retry", "second", "--from", "mail"]).json(DONE);
    assert_eq!(shop.keys("mail").len(), 2);
}

#[test]
fn naming_a_step_after_a_divergence_repeats_the_effects_that_followed_it() {
    for (from, keeps_key) in [("book", false), ("mail", true)] {
        let (project, shop) = (Project::new(), Shop::new());
        let steps = json!([shop.undoable("book", "release"), shop.step("mail"), shop.step("bill"), shop.step("ship")]);
        project.run(steps, json!({})).json(FAILED);
        shop.mend();
        project.cli(&["retry", "r", "--id", "second"]).failed("diverged");
        project.cli(&["retry", "second", "--from", from]).json(DONE);
        let [mails, bills] = ["mail", "bill"].map(|step| <[_; 2]>::try_from(shop.keys(step)).unwrap());
        assert_eq!((mails[0] == mails[1], bills[0] == bills[1]), (keeps_key, false));
    }
}

#[test]
fn a_new_key_is_given_on_request() {
    let (project, shop) = (Project::new(), Shop::new());
    project.run(json!([shop.step("ship")]), json!({})).json(FAILED);
    project.cli(&["retry", "r", "--new-key"]).json(FAILED);
    assert_ne!(shop.keys("ship")[0], shop.keys("ship")[1]);
}

#[test]
fn no_retry_undoes_a_run_that_succeeded() {
    let (project, shop) = (Project::new(), Shop::new());
    shop.mend();
    project.run(json!([shop.undoable("charge", "refund"), shop.step("ship")]), json!({})).json(DONE);
    shop.is_mended.store(false, SeqCst);
    project.cli(&["retry", "r", "--from", "ship", "--id", "second"]).json(FAILED);
    project.cli(&["retry", "second"]).json(FAILED);
    assert_eq!([shop.keys("charge").len(), shop.keys("refund").len()], [1, 0]);
}

#[test]
fn a_retry_that_is_cancelled_while_queued_loses_no_result() {
    let (project, shop) = (Project::new(), Shop::new());
    let server = project.serve(&[]);
    let roll = json!({ "id": "roll", "js": "return { roll: Math.random() }" });
    server.deploy(json!({ "id": "flow", "key": "'one'", "steps": [roll, shop.step("pay"), shop.step("ship")] }));
    assert_eq!(server.run("flow", json!({ "runId": "failed" }))["status"], "failed");
    shop.mend();
    server.deploy(json!({ "id": "flow", "key": "'one'", "steps": [{ "id": "ask", "wait": {} }] }));
    server.run("flow", json!({ "runId": "holder" }));
    server.post("/v1/runs/failed/retry", json!({ "runId": "queued" })).json(202);
    for run in ["queued", "holder"] {
        server.post(&format!("/v1/runs/{run}/cancel?wait=60s"), json!({})).json(200);
    }
    assert_eq!(server.post("/v1/runs/queued/retry?wait=60s", json!({})).json(200)["status"], "success");
    assert_eq!(shop.keys("pay").len(), 1);
}
