//! A host goes ahead as if an id were new, or a run as it last left it. Here another host has made that untrue.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use wasmstep::{Context, ErrorCode, Host, Json, Native, PostgresStore, Source, SqliteStore, Status, Store};

use crate::support::postgres::Database;
use crate::support::{self, Project};

const FILE: &str = "
id: flow
steps:
  - { id: begin, native: effect }
  - id: all
    loop: [{ id: ask, wait: { signal: go } }, { id: act, native: effect }]
    max: 3
";

async fn each_call_finds_the_stored_run(stores: [impl Store; 2]) {
    let effects = Arc::new(Mutex::new(Vec::new()));
    let [a, b] = stores.map(|store| {
        let effects = effects.clone();
        let effect = Native::new(move |input: Value, context: Context| {
            let given = context.resume_data().map_or(input, |answer| answer.to().unwrap());
            effects.lock().push(json!([context.step_id(), given["n"]]));
            async { Ok(json!({})) }
        });
        support::host(store).native("effect", effect).build()
    });
    let workflow = a.load(Source::memory("flow.yaml", FILE)).await.unwrap();
    let n = |n: u32| Json::from_value(&json!({ "n": n })).unwrap();
    let start = async |host: &Host, input| host.start(&workflow, n(input)).id("r").settled().await;
    let take_effects = || Value::from_iter(effects.lock().drain(..));

    // The second host does not know that the id is taken.
    let first = start(&a, 1).await.unwrap();
    assert_eq!(start(&b, 2).await.unwrap_err().code, ErrorCode::RunExists);
    b.delete("r").await.unwrap();
    let second = start(&b, 3).await.unwrap();
    assert_ne!(first.waits[0].id, second.waits[0].id);

    // The first host remembers the deleted run, which had come just as far.
    assert_eq!(a.signal("r", "go", n(4)).settled().await.unwrap().input_data, n(3));
    assert_eq!(take_effects(), json!([["begin", 1], ["begin", 3], ["all[0]/act", 4]]));

    // The second remembers a wait that has been answered since.
    let late = b.answer("r", n(5)).to_wait(&second.waits[0].id).await;
    assert_eq!(late.unwrap_err().code, ErrorCode::NotWaiting);
    let third = b.answer("r", n(6)).settled().await.unwrap();

    // The first does not know the wait that is open now.
    let last = a.answer("r", n(7)).to_wait(&third.waits[0].id).settled().await.unwrap();
    assert_eq!((last.status, take_effects()), (Status::Success, json!([["all[1]/act", 6], ["all[2]/act", 7]])));

    // A signal reaches the driver of a repeated start.
    a.start(&workflow, n(8)).id("s").settled().await.unwrap();
    let (again, signalled) =
        tokio::join!(b.start(&workflow, n(8)).id("s").settled(), b.signal("s", "go", n(9)).settled());
    assert_eq!((again.unwrap().status, &*signalled.unwrap().waits[0].step), (Status::Suspended, "all[1]/ask"));
    assert_eq!(take_effects(), json!([["begin", 8], ["all[0]/act", 9]]));
}

#[tokio::test]
async fn each_call_finds_the_stored_run_on_sqlite() {
    let project = Project::new();
    each_call_finds_the_stored_run([(); 2].map(|()| SqliteStore::open(project.path("state.db")).unwrap())).await;
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn each_call_finds_the_stored_run_on_postgres() {
    let database = Database::new();
    let connect = async || PostgresStore::connect(&database.url).await.unwrap();
    each_call_finds_the_stored_run([connect().await, connect().await]).await;
}
