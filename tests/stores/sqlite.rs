//! What is particular to SQLite: what a commit writes, group commits, and erasing.

use std::fs;
use std::sync::Arc;

use futures::future::join_all;
use rusqlite::Connection;
use wasmstep::store::{Commit, Committed};
use wasmstep::{SqliteStore, Store};

use super::segment;
use crate::support::Project;

fn open(project: &Project) -> (SqliteStore, Connection) {
    (SqliteStore::open(project.path("state.db")).unwrap(), Connection::open(project.path("state.db")).unwrap())
}

#[tokio::test]
async fn only_a_small_snapshot_is_kept_in_the_row() {
    let (project, run) = (Project::new(), Arc::from("r"));
    let (store, db) = open(&project);
    let query = "SELECT length(snapshot), (SELECT count(*) FROM segments) FROM runs";
    let commits = [(true, 100), (false, 10), (true, 50_000), (false, 10), (true, 2000)];
    let layouts = [(Some(100), 0), (Some(100), 1), (None, 1), (None, 2), (Some(2000), 0)];
    for (((is_snapshot, size), layout), number) in commits.into_iter().zip(layouts).zip(0..) {
        store.commit(Commit { is_snapshot, segment: vec![7; size].into(), ..segment(&run, number) }).await.unwrap();
        assert_eq!(db.query_row(query, [], |row| <(Option<u32>, u32)>::try_from(row)).unwrap(), layout);
    }
}

#[tokio::test]
async fn a_write_that_fails_does_not_fail_its_group() {
    let project = Project::new();
    let (store, db) = open(&project);
    // While the lock is held the commits queue up, and so they share a transaction.
    db.execute_batch(
        "CREATE TRIGGER refuse BEFORE INSERT ON runs WHEN new.id = '5' BEGIN SELECT raise(ABORT, 'no room'); END;
         BEGIN IMMEDIATE",
    )
    .unwrap();
    let commits = join_all((0..10).map(|id| store.commit(segment(&id.to_string().into(), 0))));
    let (outcomes, ()) = tokio::join!(biased; commits, async { db.execute_batch("COMMIT").unwrap() });
    for (id, outcome) in outcomes.into_iter().enumerate() {
        assert_eq!(outcome.ok(), (id != 5).then_some(Committed::Done));
        assert_eq!(store.read(&id.to_string(), 0).await.unwrap().is_some(), id != 5);
    }
}

#[tokio::test]
async fn a_large_run_is_overwritten_through_a_small_log() {
    let (project, run) = (Project::new(), Arc::from("r"));
    let (store, _) = open(&project);
    let pages = (0..600).map(|number| (number, "a secret".repeat(8192).into())).collect();
    store.commit(Commit { pages, ..segment(&run, 0) }).await.unwrap();
    store.close().await;

    let (store, _) = open(&project);
    store.delete(&run).await.unwrap();
    let size = |file| fs::metadata(project.path(file)).unwrap().len();
    assert!(size("state.db-wal") < size("state.db") / 3, "the log took {} bytes", size("state.db-wal"));
    store.close().await;
    assert!(!String::from_utf8_lossy(&fs::read(project.path("state.db")).unwrap()).contains("a secret"));
}
