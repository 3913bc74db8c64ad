//! The library, as a program that embeds it sees it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, future};
use serde_json::{Value, json};
use tokio::sync::Notify;
use wasmstep::{
    Context, ErrorCode, EventKind, FailureCode, Filter, Host, Json, MemoryStore, Native, Source, SqliteStore, Status,
    StepError, Workflow,
};

use crate::support::{self, Project};

async fn load(host: &Host, steps: Value) -> Workflow {
    host.load(Source::memory("flow.json", json!({ "id": "flow", "steps": steps }).to_string())).await.unwrap()
}

fn nothing() -> Json {
    Json::empty_object()
}

/// A step that says when it has begun, and never ends on its first execution.
fn stuck_once(begun: &Arc<Notify>) -> Native {
    let (begun, calls) = (begun.clone(), AtomicU32::new(0));
    Native::new(move |_: Json, context: Context| {
        let is_first = calls.fetch_add(1, Ordering::SeqCst) == 0;
        begun.notify_one();
        async move { if is_first { future::pending().await } else { Ok(context.attempt()) } }
    })
}

#[tokio::test]
async fn a_native_step_can_suspend_fail_and_panic() {
    let step = Native::new(|action: String, context: Context| async move {
        match (action.as_str(), context.resume_data()) {
            ("ask", None) => Err(context.suspend(Json::parse("\"well?\"").unwrap())),
            ("ask", Some(answer)) => Ok(answer.clone()),
            ("fail", _) => Err(StepError::new("told to fail").permanent()),
            _ => panic!("told to panic"),
        }
    });
    let host = support::host(MemoryStore::new()).native("act", step).build();
    let workflow = load(&host, json!([{ "id": "s", "native": "act", "suspend": "again" }])).await;
    let start = async |input: &str| host.start(&workflow, input.parse().unwrap()).settled().await.unwrap();

    let asked = start("\"ask\"").await;
    assert_eq!(asked.suspend_payload.unwrap().as_str(), "\"well?\"");
    let answered = host.answer(&asked.run_id, nothing()).by("finance").settled().steps(true).await.unwrap();
    assert_eq!(
        (answered.result, answered.steps.unwrap()["s"].answered_by.as_deref()),
        (Some(nothing()), Some("finance"))
    );
    for (input, code) in
        [("\"fail\"", FailureCode::StepFailed), ("\"x\"", FailureCode::Trap), ("1", FailureCode::InvalidInput)]
    {
        assert_eq!(start(input).await.error.unwrap().code, code);
    }
}

#[tokio::test]
async fn a_host_without_a_native_step_leaves_the_run_to_one_that_has_it() {
    let store = MemoryStore::new();
    let able = support::host(store.connect()).native("one", Native::new(|_: Json, _| async { Ok(1) })).build();
    let unable = support::host(store.connect()).build();
    let workflow = load(&able, json!([{ "id": "hold", "wait": {} }, { "id": "s", "native": "one" }])).await;
    able.start(&workflow, nothing()).id("r").settled().await.unwrap();
    assert_eq!(unable.answer("r", nothing()).await.unwrap_err().code, ErrorCode::InvalidWorkflow);
    assert_eq!(able.answer("r", nothing()).settled().await.unwrap().status, Status::Success);
}

#[tokio::test]
async fn a_sleeping_run_leaves_memory_and_wakes_unasked() {
    let host = support::host(MemoryStore::new()).build();
    let workflow = load(&host, json!([{ "id": "rest", "sleep": { "until": "ctx.input.at" } }])).await;
    let far = host.start(&workflow, r#"{"at":"2999-01-01"}"#.parse().unwrap()).await.unwrap();
    assert_eq!(far.status, Status::Running);
    let has_left = async {
        while host.active_runs() > 0 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(90), has_left).await.unwrap();

    let in_seconds = Json::from_value(&json!({ "at": far.started_at / 1000 + 60 })).unwrap();
    assert!(host.start(&workflow, in_seconds).settled().await.unwrap().error.unwrap().message.contains("seconds"));

    let at = far.started_at + 1500;
    let near = host.start(&workflow, Json::from_value(&json!({ "at": at })).unwrap()).await.unwrap();
    let events: Vec<_> = host.follow(&near.run_id, 0).await.unwrap().try_collect().await.unwrap();
    let last = events.last().unwrap();
    assert!(matches!(last.kind, EventKind::RunEnd { status: Status::Success, .. }) && last.at >= at);
    assert_eq!(host.follow(&near.run_id, last.seq - 1).await.unwrap().count().await, 1);
}

#[tokio::test]
async fn a_drain_costs_no_attempt_and_the_next_host_goes_on() {
    let (store, begun) = (MemoryStore::new(), Arc::new(Notify::new()));
    let step = stuck_once(&begun);
    let first = support::host(store.connect()).native("s", step.clone()).build();
    let workflow = load(&first, json!([{ "id": "s", "native": "s" }])).await;
    first.start(&workflow, nothing()).id("r").await.unwrap();
    begun.notified().await;
    assert_eq!(first.delete("r").await.unwrap_err().code, ErrorCode::RunActive);
    first.drain(Duration::ZERO).await;
    assert_eq!(first.start(&workflow, nothing()).await.unwrap_err().code, ErrorCode::Unavailable);

    let next = support::host(store.connect()).native("s", step).build();
    let _: Vec<_> = next.follow("r", 0).await.unwrap().collect().await;
    assert_eq!(next.get("r").await.unwrap().result.unwrap().as_str(), "1");
}

#[tokio::test]
async fn starts_past_the_limit_are_refused_and_a_cancel_makes_room() {
    let begun = Arc::new(Notify::new());
    let host = support::host(MemoryStore::new()).native("s", stuck_once(&begun)).max_active_runs(1).build();
    let workflow = load(&host, json!([{ "id": "s", "native": "s" }])).await;
    let waited = host.start(&workflow, nothing()).id("r").wait(Duration::from_millis(50)).await.unwrap();
    assert_eq!(waited.status, Status::Running);
    begun.notified().await;
    assert_eq!(host.start(&workflow, nothing()).await.unwrap_err().code, ErrorCode::Overloaded);
    assert_eq!(host.cancel("r").settled().await.unwrap().status, Status::Cancelled);
    assert_eq!(host.start(&workflow, nothing()).settled().await.unwrap().status, Status::Success);
}

#[tokio::test(flavor = "multi_thread")]
async fn of_many_answers_through_two_hosts_one_wins() {
    let project = Project::new();
    let hosts = [(); 2].map(|()| support::host(SqliteStore::open(project.path("state.db")).unwrap()).build());
    let workflow = load(&hosts[0], json!([{ "id": "hold", "wait": {} }, { "id": "again", "wait": {} }])).await;
    for _ in 0..10 {
        let run = hosts[0].start(&workflow, nothing()).settled().await.unwrap();
        let answer = |n: usize| Json::from_value(&json!({ "n": n })).unwrap();
        let send = |n: usize| hosts[n % 2].answer(&run.run_id, answer(n)).to_wait(&run.waits[0].id).into_future();
        let verdicts = future::join_all((0..8).map(send)).await;
        let winners: Vec<_> = (0..8).filter(|n| verdicts[*n].is_ok()).map(|n| Some(answer(n))).collect();
        assert!(verdicts.iter().all(|it| it.as_ref().err().is_none_or(|error| error.code == ErrorCode::NotWaiting)));
        assert_eq!(
            winners,
            [hosts[1].get(&run.run_id).steps(true).await.unwrap().steps.unwrap()["hold"].output.clone()]
        );
    }
}

#[tokio::test]
async fn lists_come_in_pages_newest_first() {
    let host = support::host(MemoryStore::new()).build();
    let workflow = load(&host, json!([{ "id": "hold", "wait": {} }])).await;
    for id in ["a", "b", "c", "d"] {
        host.start(&workflow, nothing()).id(id).await.unwrap();
    }
    let first = host.list(&Filter { limit: 2, ..Filter::default() }).await.unwrap();
    let second = host.list(&Filter { limit: 2, after: first.next, ..Filter::default() }).await.unwrap();
    assert!(first.runs.iter().chain(&second.runs).map(|run| &*run.run_id).eq(["d", "c", "b", "a"]));
    assert_eq!(second.next, None);
    for bad in ["", "..", "line\nbreak", &"x".repeat(257)] {
        assert_eq!(host.start(&workflow, nothing()).id(bad).await.unwrap_err().code, ErrorCode::InvalidInput);
    }
}

#[tokio::test]
async fn a_watcher_that_panics_changes_nothing_for_the_run() {
    let host = Host::builder(MemoryStore::new())
        .cache(None)
        .on_event(|_, _| panic!("in on_event"))
        .on_progress(|_, _| panic!("in on_progress"))
        .on_compile(|_, _| panic!("in on_compile"))
        .build();
    let step = std::fs::read_to_string(support::guest("empty-object.wat")).unwrap();
    let file = "{ id: flow, steps: [{ id: ask, wait: {} }, { id: last, run: step.wat }] }";
    let workflow = host.load(Source::memory("flow.yaml", file).with_file("step.wat", step)).await.unwrap();
    assert_eq!(host.start(&workflow, nothing()).id("r").settled().await.unwrap().status, Status::Suspended);
    assert_eq!(host.answer("r", nothing()).settled().await.unwrap().status, Status::Success);
}
