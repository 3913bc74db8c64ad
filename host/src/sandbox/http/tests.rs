//! Approved requests at each point where a host can crash, which a test from outside cannot choose.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use crate::format::Note;
use crate::model::step::Outcome;
use crate::sandbox::tests::{Run, failed, outcome, returned, script};
use crate::workflow::access::Allow;
use crate::workflow::toolchain::{Built, ScriptForm};
use crate::{FailureCode, Json};

/// A script and its server. Requests under `/pay` need approval, and each reply is the count of requests so far.
struct Scene {
    built: Built,
    url: String,
    paths: Arc<Mutex<Vec<String>>>,
}

/// What the engine keeps between the executions of one try.
#[derive(Clone, Default)]
struct Kept {
    recording: Option<Arc<[u8]>>,
    approved: Option<Json>,
}

impl Scene {
    async fn new(body: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, paths) = (format!("http://{}", listener.local_addr().unwrap()), Arc::<Mutex<Vec<_>>>::default());
        let seen = paths.clone();
        tokio::spawn(async move {
            while let Ok((mut socket, _)) = listener.accept().await {
                let mut lines = BufReader::new(&mut socket).lines();
                let first = lines.next_line().await.unwrap().unwrap();
                while !lines.next_line().await.unwrap().unwrap().is_empty() {}
                seen.lock().push(first.split(' ').nth(1).unwrap().to_owned());
                let reply = format!("HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{}", seen.lock().len());
                socket.write_all(reply.as_bytes()).await.unwrap();
            }
        });
        let get = "const get = path => fetch(ctx.config.url + path).then(reply => reply.json(), () => 'lost');";
        Self { built: script(ScriptForm::Body, &format!("{get} {body}"), &[]).await.unwrap(), url, paths }
    }

    async fn execute(&self, run: &Run, kept: &Kept, attempt: u32) -> Outcome {
        let http = serde_json::from_value(json!([self.url, { "url": self.url.clone() + "/pay", "approve": true }]));
        let mut execution = run.execution(json!({ "url": self.url }));
        execution.allow = Arc::new(Allow { http: http.unwrap(), ..Allow::default() });
        let context = &mut execution.context;
        (context.recording, context.approved, context.attempt) =
            (kept.recording.clone(), kept.approved.clone(), attempt);
        outcome(&self.built, execution).await
    }

    /// Runs the step up to its next question, and approves that.
    async fn approve_next(&self, kept: &Kept) -> Kept {
        let run = Run::default();
        let outcome = self.execute(&run, kept, 1).await;
        let Outcome::NeedsApproval(request) = outcome else { panic!("{outcome:?}") };
        Kept { recording: recordings(&run).pop(), approved: Some(request) }
    }

    fn paths(&self) -> Vec<String> {
        self.paths.lock().clone()
    }
}

fn recordings(run: &Run) -> Vec<Arc<[u8]>> {
    run.notes
        .lock()
        .iter()
        .filter_map(|note| if let Note::Recording(recording) = note { Some(recording.clone()) } else { None })
        .collect()
}

#[tokio::test]
async fn a_step_comes_back_to_its_request_on_recorded_time_randomness_and_replies() {
    let scene = Scene::new(
        "const [a, b] = await Promise.all([get('/a'), get('/b')]);
         await new Promise(wake => setTimeout(wake, 5));
         const path = `/pay/${a}/${b}/${Date.now()}/${Math.random()}/${crypto.randomUUID()}`;
         return Promise.all([get(path), get('/c')]);",
    )
    .await;
    let kept = scene.approve_next(&Kept::default()).await;
    assert_eq!(scene.paths(), ["/a", "/b"]);
    assert_eq!(returned(scene.execute(&Run::default(), &kept, 1).await), json!([3, 4]));
    assert_eq!(kept.approved.unwrap().get("url").unwrap(), Json::of(&(scene.url.clone() + &scene.paths()[2])));
}

#[tokio::test]
async fn no_crash_sends_an_approved_request_twice() {
    let scene = Scene::new("return get('/pay')").await;
    let (kept, run) = (scene.approve_next(&Kept::default()).await, Run::default());
    assert_eq!(returned(scene.execute(&run, &kept, 1).await), 1);
    let [sending, answered] = recordings(&run).try_into().unwrap();
    for (recording, output) in [(sending, json!("lost")), (answered, json!(1))] {
        let after_crash = Kept { recording: Some(recording), ..kept.clone() };
        assert_eq!(returned(scene.execute(&Run::default(), &after_crash, 1).await), output);
    }
    assert_eq!(scene.paths(), ["/pay"]);
}

#[tokio::test]
async fn one_approval_never_passes_for_the_next() {
    let scene = Scene::new("return [await get('/pay'), await get('/pay')]").await;
    let first = scene.approve_next(&Kept::default()).await;
    let second = scene.approve_next(&first).await;
    // The recording reached the disk, and the second wait did not.
    let asked_again = scene.approve_next(&Kept { recording: second.recording, approved: first.approved }).await;
    assert_eq!(scene.paths(), ["/pay"]);
    assert_eq!(returned(scene.execute(&Run::default(), &asked_again, 1).await), json!([1, 2]));
}

#[tokio::test]
async fn a_step_that_does_anything_else_diverges_and_sends_nothing() {
    for instead in ["get('/pay/more')", "get('/free')", "null"] {
        let scene = Scene::new(&format!("return ctx.attempt == 1 ? get('/pay') : {instead}")).await;
        let kept = scene.approve_next(&Kept::default()).await;
        assert_eq!(failed(scene.execute(&Run::default(), &kept, 2).await).code, FailureCode::Diverged);
        assert!(scene.paths().is_empty());
    }
}

#[tokio::test]
async fn no_request_leaves_before_the_run_is_on_disk() {
    let (scene, kept) = (Scene::new("return get('/free')").await, Kept::default());
    assert_eq!(returned(scene.execute(&Run::default(), &kept, 1).await), 1);
    let stalled = Run { is_stalled: true, ..Run::default() };
    assert!(tokio::time::timeout(Duration::from_millis(300), scene.execute(&stalled, &kept, 1)).await.is_err());
    assert_eq!(scene.paths().len(), 1);
}
