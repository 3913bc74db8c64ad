//! The three stores, and moving from one to another. `.ci/postgres` runs the tests that need Postgres.

mod moving;
mod postgres;
mod tls;

use std::sync::Arc;

use wasmstep::store::{Commit, Row, conformance};
use wasmstep::{Digest, MemoryStore, PostgresStore, SqliteStore, Status};

use crate::support::Project;
use crate::support::postgres::Database;

fn segment(run: &Arc<str>, segments_before: u32) -> Commit {
    let (run, workflow, version, status) = (run.clone(), "flow".into(), Digest::of(b""), Status::Running);
    Commit {
        row: Row { run, workflow, version, tenant: None, status, waiting: false, wake_at: Some(0), updated_at: 0 },
        segments_before,
        workflow: None,
        segment: segments_before.to_string().into(),
        checkpoint: None,
        chunks: Vec::new(),
        changes: Vec::new(),
        is_last: false,
    }
}

#[tokio::test]
async fn the_memory_store_conforms() {
    let store = MemoryStore::new();
    conformance::check(async || Ok(store.connect())).await.unwrap();
}

#[tokio::test]
async fn the_sqlite_store_conforms() {
    let project = Project::new();
    conformance::check(async || SqliteStore::open(project.path("state.db"))).await.unwrap();
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn the_postgres_store_conforms() {
    let database = Database::new();
    conformance::check(async || PostgresStore::connect(&database.url).await).await.unwrap();
}
