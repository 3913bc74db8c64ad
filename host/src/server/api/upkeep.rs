//! Looking after a server: its health, its metrics, its description and its store.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use bytes::BytesMut;
use http::Method;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::io::AsyncReadExt;

use crate::ErrorCode::{InvalidInput, RunActive, StoreFailed, Unavailable};
use crate::server::access::{Need, OPERATE, READ};
use crate::server::reply::{DONE, Done, Reply, discreet};
use crate::server::request::{Body, Span};
use crate::server::route::Route;
use crate::server::{App, openapi};
use crate::{Error, Json, Result, Run, Status};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const SQLITE: &str = "application/vnd.sqlite3";

/// How long the store may take to answer before the server calls itself unwell.
const HEALTHY_READ: Duration = Duration::from_secs(3);

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::new(Method::GET, "/healthz", Need::Nothing, health)
            .named("getHealth", "Says whether the server can read and write its store.")
            .replies::<Done>(200, "It can.")
            .refuses([StoreFailed]),
        Route::new(Method::GET, "/openapi.json", Need::Nothing, description)
            .named("getOpenApi", "Describes the API.")
            .replies::<Json>(200, "This document."),
        Route::new(Method::GET, "/metrics", READ, metrics)
            .named("getMetrics", "Reports this host's metrics to Prometheus.")
            .replies_as::<String>(200, OPEN_METRICS, "The metrics."),
        Route::new(Method::POST, "/v1/prune", OPERATE, prune)
            .named("prune", "Deletes old runs, and then the versions that nothing uses.")
            .body::<Pruning>()
            .replies::<Pruned>(200, "They are deleted.")
            .refuses([RunActive]),
        Route::new(Method::POST, "/v1/recover", OPERATE, recover)
            .named("recover", "Drives the runs whose host died or whose timer is due, as a server also does unasked.")
            .replies::<Recovered>(200, "Each has ended or been suspended."),
        Route::new(Method::GET, "/v1/backup", OPERATE, backup)
            .named("backup", "Sends a copy of a SQLite store, as it was at one moment.")
            .replies_as::<String>(200, SQLITE, "The database file.")
            .refuses([InvalidInput, Unavailable]),
    ]
}

async fn health(State(app): State<App>) -> Result<Reply<Done>> {
    let read = tokio::time::timeout(HEALTHY_READ, app.host.check_store()).await;
    read.unwrap_or_else(|_| Err(StoreFailed.because("the store does not answer"))).map(|()| DONE).map_err(discreet)
}

async fn description() -> Reply<&'static Value> {
    static DOCUMENT: std::sync::LazyLock<Value> = std::sync::LazyLock::new(|| openapi::document(&super::routes()));
    Reply(&DOCUMENT)
}

async fn metrics(State(app): State<App>) -> Response {
    ([(CONTENT_TYPE, OPEN_METRICS)], app.metrics.render(&app.host).await).into_response()
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Pruning {
    /// Only runs that have not changed for this long, such as `30d`.
    older_than: Span,
    /// Runs with this status, in place of all finished ones.
    status: Option<Status>,
}

/// What pruning did.
#[derive(Serialize, JsonSchema)]
struct Pruned {
    /// How many runs it deleted.
    deleted: u64,
}

async fn prune(State(app): State<App>, body: Body) -> Result<Reply<Pruned>> {
    let Pruning { older_than, status } = body.fields()?;
    Ok(Reply(Pruned { deleted: app.host.prune(older_than.0, status).await? }))
}

/// What recovering did.
#[derive(Default, Serialize, JsonSchema)]
struct Recovered {
    /// The runs that were driven.
    runs: Vec<Run>,
    /// Why others cannot be driven by this host.
    errors: Vec<Error>,
}

async fn recover(State(app): State<App>) -> Result<Reply<Recovered>> {
    let mut recovered = Recovered::default();
    for outcome in app.host.recover().await? {
        match outcome {
            Ok(run) => recovered.runs.push(run),
            Err(error) => recovered.errors.push(error),
        }
    }
    Ok(Reply(recovered))
}

async fn backup(State(app): State<App>) -> Result<Response> {
    let trouble = |error| Unavailable.because(format!("no room for the copy in the server's TMPDIR: {error}"));
    let folder = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o700)).tempdir().map_err(trouble)?;
    let copy = folder.path().join("backup.db");
    app.host.store().backup(&copy).await?;
    // The open file outlives its folder, so nothing is left behind however the download ends.
    let file = tokio::fs::File::open(copy).await.map_err(trouble)?;
    let length = file.metadata().await.map_err(trouble)?.len().to_string();
    let chunks = futures::stream::try_unfold(file, |mut file| async {
        let mut chunk = BytesMut::with_capacity(256 << 10);
        file.read_buf(&mut chunk).await.map(|read| (read > 0).then_some((chunk, file)))
    });
    Ok(([(CONTENT_TYPE, SQLITE), (CONTENT_LENGTH, &length)], axum::body::Body::from_stream(chunks)).into_response())
}
