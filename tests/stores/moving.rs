//! Moving a store.

use serde_json::json;
use wasmstep::store::{Change, Commit, ReadFrom, StoredRun, transfer};
use wasmstep::{ErrorCode, Filter, Host, Json, MemoryStore, PostgresStore, Source, SqliteStore, Status, Store};

use super::segment;
use crate::support::postgres::Database;
use crate::support::{self, DONE, Project, SUSPENDED};

/// Fills a store with more than a page of runs, on two versions, one of them long and with a large input.
/// A third version is only deployed.
async fn fill(store: impl Store) -> Host {
    let host = support::host(store).build();
    let load = async |id: &str, waits: usize| {
        let steps = Vec::from_iter((0..waits).map(|number| json!({ "id": format!("w{number}"), "wait": {} })));
        host.load(Source::memory("flow.json", json!({ "id": id, "steps": steps }).to_string())).await.unwrap()
    };
    let (short, long, unused) = (load("short", 1).await, load("long", 40).await, load("unused", 1).await);
    let large = Json::parse(json!({ "text": String::from_iter((0..40_000).map(|it| it.to_string())) }).to_string());
    host.start(&long, large.unwrap()).id("long").settled().await.unwrap();
    for number in 0..300 {
        let id = format!("r{}", number * 7 % 300);
        host.start(&short, "{}".parse().unwrap()).id(&id).settled().await.unwrap();
        if number % 50 == 0 {
            host.cancel(&id).settled().await.unwrap();
        }
    }
    for _ in 0..39 {
        host.answer("long", "{}".parse().unwrap()).settled().await.unwrap();
    }
    host.store().update(vec![Change::put("live", "unused").pinning(&unused), Change::put("plain", "")]).await.unwrap();
    host
}

async fn assert_same(from: &dyn Store, to: &dyn Store) {
    to.collect_garbage().await.unwrap();
    let rows = async |store: &dyn Store| {
        let rows = store.list(&Filter { limit: 1000, ..Filter::default() }).await.unwrap();
        Vec::from_iter(rows.into_iter().map(|(_, row)| row))
    };
    assert_eq!(rows(from).await, rows(to).await);
    for row in rows(from).await {
        for point in [ReadFrom::Checkpoint, ReadFrom::Segment(0)] {
            assert_eq!(from.read(&row.run, point).await, to.read(&row.run, point).await);
        }
    }
    for key in from.keys("").await.unwrap() {
        assert_eq!(from.get(&key).await, to.get(&key).await);
    }
    let deployed = to.pinned_by("live").await.unwrap().unwrap();
    assert_eq!(to.blob(deployed).await, from.blob(deployed).await);
}

#[tokio::test]
async fn a_move_that_was_cut_short_goes_on() {
    let (host, to) = (fill(MemoryStore::new()).await, MemoryStore::new());
    let (from, other, long) = (&**host.store(), to.connect(), "long".into());

    from.claim(&long, false).await.unwrap();
    assert_eq!(transfer(from, &to).await.unwrap_err().code, ErrorCode::RunActive);
    assert!(to.keys("").await.unwrap().is_empty());
    from.release(&long).await;

    // A claim in the target stops the move: first at the oldest run, which is left half written, then at the newest.
    other.claim(&long, false).await.unwrap();
    assert_eq!(transfer(from, &to).await.unwrap_err().code, ErrorCode::RunActive);
    let StoredRun { row, segments, .. } = from.read("long", ReadFrom::Segment(0)).await.unwrap().unwrap();
    let workflow = Some(host.workflow_version(row.version).await.unwrap());
    other.commit(Commit { row, workflow, segment: segments[0].clone(), ..segment(&long, 0) }).await.unwrap();
    other.release(&long).await;
    other.claim(&"r293".into(), false).await.unwrap();
    assert_eq!(transfer(from, &to).await.unwrap_err().code, ErrorCode::RunActive);
    assert!(to.list(&Filter::default()).await.unwrap().len() > 1);
    drop(other);
    assert!(!transfer(from, &to).await.unwrap().was_done);
    assert_same(from, &to).await;

    let run = support::host(to).build().answer("long", "{}".parse().unwrap()).settled().steps(true).await.unwrap();
    assert_eq!(run.status, Status::Success);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn one_command_moves_sqlite_to_postgres() {
    let (project, database) = (Project::new(), Database::new());
    let (file, url) = (project.path("state.db"), database.url.as_str());
    project.cli(&["move", url]).refused("not_found");
    let steps = json!([{ "id": "ask", "wait": {} }, { "id": "then", "js": "return ctx.resumeData" }]);
    project.run(steps, json!({})).json(SUSPENDED);
    std::fs::remove_file(project.path("flow.json")).unwrap();
    let host = fill(SqliteStore::open(&file).unwrap()).await;
    assert!(project.cli(&["move", url]).refused("store_failed").contains("another host"));
    host.shutdown().await;

    assert_eq!(project.cli(&["move", url]).json(DONE)["runs"], 302);
    let (from, to) = (SqliteStore::open(&file).unwrap(), PostgresStore::connect(url).await.unwrap());
    assert_same(&from, &to).await;
    from.close().await;
    let resumed = project.cli(&["resume", "r", "--data", r#"{"ok":1}"#, "--db", url]).json(DONE);
    assert_eq!(resumed["result"], json!({ "ok": 1 }));
    project.cli(&["resume", "long", "--data", "{}", "--db", url]).json(DONE);

    // A repeat brings nothing back, and a source that has changed is not mixed in.
    project.cli(&["delete", "r", "--db", url]).json(DONE);
    assert_eq!(project.cli(&["move", url]).json(DONE)["wasDone"], true);
    project.cli(&["show", "r", "--db", url]).refused("not_found");
    project.cli(&["cancel", "r"]).json(DONE);
    assert!(project.cli(&["move", url]).refused("invalid_input").contains("empty database"));
}
