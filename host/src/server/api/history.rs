//! Lists of runs, and the steps and events of one.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, TryStreamExt, future, stream};
use http::{HeaderMap, Method, StatusCode};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::server::App;
use crate::server::access::{Caller, READ};
use crate::server::reply::Reply;
use crate::server::request::{Path, Query};
use crate::server::route::Route;
use crate::{ErrorCode, Event, Filter, Json, Result, Run, Status, StepFilter, StepRecord};

const USUAL_PAGE: usize = 50;
const LARGEST_PAGE: usize = 1000;
const EVENTS_AT_ONCE: usize = 512;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::new(Method::GET, "/v1/runs", READ, list)
            .named("listRuns", "Lists runs, newest first.")
            .query::<WhichRuns>()
            .replies::<RunList>(200, "One page of them."),
        Route::new(Method::GET, "/v1/runs/{run}/steps", READ, steps)
            .named("listSteps", "Lists a run's steps in the order in which they began, and counts them by node.")
            .query::<WhichSteps>()
            .replies::<StepList>(200, "One page of them."),
        Route::new(Method::GET, "/v1/runs/{run}/events", READ, events)
            .named("followRun", "Sends a run's events as they are synced, until the run ends.")
            .query::<WhichEvents>()
            .headers::<Resumption>()
            .replies_as::<Sent>(200, "text/event-stream", "Server-sent events.")
            .replies_empty(204, "The run has ended, and no event is left to send."),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct WhichRuns {
    /// Only those of this workflow.
    workflow: Option<String>,
    /// Only those with this status.
    status: Option<Status>,
    /// Only those of this tenant.
    tenant: Option<String>,
    /// Only those with an open wait.
    waiting: Option<bool>,
    /// At most this many: 50 by default, and never more than 1,000.
    limit: Option<NonZeroU32>,
    /// The `next` of the page before.
    after: Option<u64>,
    /// Whether each run comes with its `steps`.
    steps: Option<bool>,
}

/// One page of runs.
#[derive(Serialize, JsonSchema)]
struct RunList {
    runs: Vec<Run>,
    /// What to pass as `after` for the next page; `null` on the last.
    next: Option<String>,
}

fn page_size(limit: Option<NonZeroU32>) -> usize {
    limit.map_or(USUAL_PAGE, |limit| LARGEST_PAGE.min(limit.get() as usize))
}

async fn list(State(app): State<App>, caller: Caller, Query(which): Query<WhichRuns>) -> Result<Reply<RunList>> {
    let WhichRuns { workflow, status, tenant, waiting, limit, after, steps } = which;
    let (waiting, limit) = (waiting.unwrap_or(false), page_size(limit));
    let filter = Filter { workflow, status, tenant, waiting, after, limit, ..Filter::default() };
    let page =
        if steps == Some(true) { app.host.list_with_steps(&filter).await } else { app.host.list(&filter).await }?;
    let runs = page.runs.into_iter().map(|run| caller.run(run)).collect();
    Ok(Reply(RunList { runs, next: page.next.map(|next| next.to_string()) }))
}

#[derive(Deserialize, JsonSchema)]
struct WhichSteps {
    /// Only the step with this path and those inside it, such as `each[7]`.
    under: Option<String>,
    /// Only the steps of this node, whose path has no `[n]`, such as `each/check`.
    node: Option<String>,
    /// Only those with this status.
    status: Option<Status>,
    /// At most this many: 50 by default, and never more than 1,000.
    limit: Option<NonZeroU32>,
    /// The `next` of the page before.
    after: Option<u64>,
}

/// One page of a run's steps.
#[derive(Serialize, JsonSchema)]
struct StepList {
    /// By path.
    #[schemars(with = "BTreeMap<String, StepRecord>")]
    steps: IndexMap<Arc<str>, StepRecord>,
    /// What to pass as `after` for the next page; `null` on the last.
    next: Option<String>,
    /// For each node of the whole run, how many of its steps have each status.
    #[schemars(with = "BTreeMap<String, BTreeMap<String, u64>>")]
    counts: BTreeMap<String, IndexMap<Status, u64>>,
}

async fn steps(
    State(app): State<App>,
    caller: Caller,
    Path(run): Path<String>,
    Query(WhichSteps { under, node, status, limit, after }): Query<WhichSteps>,
) -> Result<Reply<StepList>> {
    let mut page = app.host.steps(&run, &StepFilter { under, node, status, after, limit: page_size(limit) }).await?;
    page.steps.values_mut().for_each(|step| caller.step(step));
    Ok(Reply(StepList { steps: page.steps, next: page.next.map(|next| next.to_string()), counts: page.counts }))
}

#[derive(Deserialize, JsonSchema)]
struct WhichEvents {
    /// With `false`, the stream ends after the events so far.
    follow: Option<bool>,
    /// Only those after the one with this `seq`, unless `Last-Event-ID` is sent.
    after: Option<u64>,
    /// Only those of the step with this path.
    step: Option<String>,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "it describes a header")]
struct Resumption {
    /// Only the events after the one with this `seq`.
    #[schemars(rename = "Last-Event-ID", pattern("^[0-9]{0,19}$"))]
    last: Option<String>,
}

/// One message of the stream.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "it describes a stream")]
struct Sent {
    /// The event's `seq`.
    id: String,
    /// The event, as JSON text.
    #[schemars(schema_with = "event_as_text")]
    data: String,
}

fn event_as_text(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
    let event = generator.subschema_for::<Event>();
    schemars::json_schema!({ "type": "string", "contentMediaType": "application/json", "contentSchema": event })
}

async fn events(
    State(app): State<App>,
    caller: Caller,
    Path(run): Path<String>,
    Query(WhichEvents { follow, after, step }): Query<WhichEvents>,
    headers: HeaderMap,
) -> Result<Response> {
    let last = headers.get("last-event-id").filter(|id| !id.is_empty());
    let after = match last {
        Some(id) => id.to_str().ok().and_then(|id| id.parse().ok()).ok_or_else(|| {
            ErrorCode::InvalidInput.because("the header `Last-Event-ID` has to be the `seq` of an event")
        })?,
        None => after.unwrap_or(0),
    };
    let has_ended = (follow != Some(false) || last.is_some()) && app.host.get(&run).await?.status.is_finished();
    let events = match follow {
        Some(false) => {
            stream::iter(app.host.events(&run).await?.into_iter().filter(move |it| it.seq > after).map(Ok)).boxed()
        }
        _ => app.host.follow(&run, after).await?.boxed(),
    };
    let events = events.try_filter(move |it| future::ready(step.is_none() || it.step.as_deref() == step.as_deref()));
    let mut events = Box::pin(events.peekable());
    // An `EventSource` connects again whenever a stream ends, until it gets this status.
    if has_ended && events.as_mut().peek().await.is_none() {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    // An error breaks the connection off, so that no client takes it for the end of the run.
    let messages = events.and_then(move |event| {
        let (app, caller) = (app.clone(), caller.clone());
        async move {
            caller.confirm(&app).await?;
            Ok(sse::Event::default().id(event.seq.to_string()).data(Json::of(&caller.event(event)).as_str()))
        }
    });
    let response = ([("x-accel-buffering", "no")], Sse::new(messages).keep_alive(KeepAlive::new())).into_response();
    Ok(response.map(in_batches))
}

/// Sends the pieces that are ready together, as each write is a system call.
fn in_batches(body: Body) -> Body {
    let batches = body.into_data_stream().ready_chunks(EVENTS_AT_ONCE);
    let join = |batch: Vec<_>| batch.into_iter().collect::<Result<Vec<Bytes>, _>>().map(|pieces| pieces.concat());
    Body::from_stream(batches.map(join))
}
