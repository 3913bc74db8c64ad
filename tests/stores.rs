//! The three stores, and moving from one to another. `.ci/postgres` runs the tests that need Postgres.

mod moving;
mod postgres;

use wasmstep::store::conformance;
use wasmstep::{MemoryStore, PostgresStore, SqliteStore};

use crate::support::Project;
use crate::support::postgres::Database;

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
