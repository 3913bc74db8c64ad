//! Calls that start, change or fetch one run.

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use futures::future::BoxFuture;
use http::Method;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::ErrorCode::*;
use crate::call::{Call, Start};
use crate::server::App;
use crate::server::access::{Caller, OPERATE, READ, RUN};
use crate::server::reply::{DONE, Done, Reply, status_of_run};
use crate::server::request::{Body, Path, Query, Span, Upload, checked};
use crate::server::route::Route;
use crate::{ErrorCode, Json, Result, Run, Source};

/// How any start can be refused.
pub(super) const START_REFUSALS: [ErrorCode; 7] =
    [InvalidWorkflow, MissingSecret, NotFound, RunExists, QuotaExceeded, Overloaded, Unavailable];

/// How any change to a run can be refused.
pub(super) const CHANGE_REFUSALS: [ErrorCode; 4] = [InvalidWorkflow, MissingSecret, Overloaded, Unavailable];

pub(super) fn routes() -> Vec<Route> {
    let gives_run = |route: Route| {
        route
            .query::<Wanted>()
            .replies::<Run>(200, "The run, which has ended or is suspended.")
            .replies::<Run>(202, "The run, which is still running.")
    };
    let calls = [
        Route::new(Method::POST, "/v1/workflows/{workflow}/runs", RUN, start)
            .named("startRun", "Starts a run of the deployed version, and replies once that is durable.")
            .optional_body::<NewRun>()
            .refuses(START_REFUSALS),
        Route::new(Method::POST, "/v1/runs", OPERATE, start_from_source)
            .named("runSource", "Starts a run of the files that are sent, without deploying them.")
            .body::<RunOfSource>()
            .refuses(START_REFUSALS),
        Route::new(Method::GET, "/v1/runs/{run}", READ, get).named("getRun", "Reads a run.").refuses(CHANGE_REFUSALS),
        Route::new(Method::POST, "/v1/runs/{run}/waits/{wait}", RUN, answer)
            .named("answerWait", "Answers an open wait.")
            .body::<Json>()
            .refuses([InvalidAnswer, NotWaiting])
            .refuses(CHANGE_REFUSALS),
        Route::new(Method::POST, "/v1/runs/{run}/signals/{signal}", RUN, signal)
            .named("sendSignal", "Sends a signal, which answers the oldest wait for it, now or when one opens.")
            .body::<Json>()
            .refuses([InvalidAnswer, NotWaiting])
            .refuses(CHANGE_REFUSALS),
        Route::new(Method::POST, "/v1/runs/{run}/cancel", RUN, cancel)
            .named("cancelRun", "Stops a run's steps, closes its waits and runs its undos.")
            .refuses(CHANGE_REFUSALS),
        Route::new(Method::POST, "/v1/runs/{run}/retry", OPERATE, retry)
            .named("retryRun", "Starts a new run that reuses a finished one's results up to the step that failed.")
            .optional_body::<Retry>()
            .refuses([RunActive])
            .refuses(START_REFUSALS),
    ];
    let delete = Route::new(Method::DELETE, "/v1/runs/{run}", OPERATE, delete)
        .named("deleteRun", "Deletes a run that is not running, with all its data.")
        .replies::<Done>(200, "It is deleted.")
        .refuses([RunActive]);
    calls.into_iter().map(gives_run).chain([delete]).collect()
}

#[derive(Deserialize, JsonSchema)]
struct Wanted {
    /// Holds the reply until the run has ended or is suspended, but no longer than this, such as `30s`.
    wait: Option<Span>,
    /// Whether the run comes with its `steps`. By default it does for GET, and not for POST.
    steps: Option<bool>,
}

impl Wanted {
    async fn reply<'h, Kind>(self, caller: &Caller, call: Call<'h, Kind>) -> Result<Response>
    where
        Call<'h, Kind>: IntoFuture<Output = Result<Run>, IntoFuture = BoxFuture<'h, Result<Run>>>,
    {
        let run =
            call.wait(self.wait.unwrap_or_default().0).steps(self.steps.unwrap_or(false)).driving_inline().await?;
        Ok((status_of_run(run.status), Reply(caller.run(run))).into_response())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct NewRun {
    /// The workflow's input.
    #[serde(default = "Json::empty_object", deserialize_with = "checked")]
    input: Json,
    /// The run's id. The same start again returns the run that exists. By default one is made up.
    #[schemars(with = "Option<RunId>")]
    run_id: Option<String>,
    /// The tenant to run it for.
    tenant: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct RunOfSource {
    source: Source,
    /// The workflow's input.
    #[serde(default = "Json::empty_object", deserialize_with = "checked")]
    input: Json,
    /// The run's id.
    #[schemars(with = "Option<RunId>")]
    run_id: Option<String>,
    /// The tenant to run it for.
    tenant: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Retry {
    /// The path of the step to go again from, in place of the one that failed.
    from: Option<String>,
    /// The new run's id.
    #[schemars(with = "Option<RunId>")]
    run_id: Option<String>,
    /// Files to run, in place of the version that the first run was pinned to.
    with: Option<Source>,
    /// Whether to run the version that is deployed now instead.
    #[serde(default)]
    deployed: bool,
}

/// Up to 256 bytes of text with no control characters, and not `.` or `..`.
#[derive(JsonSchema)]
#[schemars(inline, extend("not" = { "enum": [".", ".."] }))]
#[expect(dead_code, reason = "it describes what the host takes")]
struct RunId(#[schemars(length(min = 1, max = 256), pattern(r"^[^\x00-\x1f\x7f-\x9f]*$"))] String);

fn named(mut call: Call<'_, Start>, run_id: Option<String>, tenant: Option<String>) -> Call<'_, Start> {
    if let Some(id) = run_id {
        call = call.id(&id);
    }
    if let Some(tenant) = tenant {
        call = call.tenant(&tenant);
    }
    call
}

async fn start(
    State(app): State<App>,
    caller: Caller,
    Path(workflow): Path<String>,
    Query(wanted): Query<Wanted>,
    body: Body,
) -> Result<Response> {
    let workflow = app.host.deployed(&workflow).await?;
    let NewRun { input, run_id, tenant } = body.fields()?;
    drop(body);
    wanted.reply(&caller, named(app.host.start(&workflow, input), run_id, tenant)).await
}

async fn start_from_source(
    State(app): State<App>,
    caller: Caller,
    Query(wanted): Query<Wanted>,
    Upload(body): Upload,
) -> Result<Response> {
    let RunOfSource { source, input, run_id, tenant } = body.fields()?;
    drop(body);
    let workflow = app.host.load(source).await?;
    wanted.reply(&caller, named(app.host.start(&workflow, input), run_id, tenant)).await
}

async fn get(
    State(app): State<App>,
    caller: Caller,
    Path(run): Path<String>,
    Query(wanted): Query<Wanted>,
) -> Result<Response> {
    Wanted { steps: wanted.steps.or(Some(true)), ..wanted }.reply(&caller, app.host.get(&run)).await
}

async fn answer(
    State(app): State<App>,
    caller: Caller,
    Path((run, wait)): Path<(String, String)>,
    Query(wanted): Query<Wanted>,
    body: Body,
) -> Result<Response> {
    let call = app.host.answer(&run, body.value(InvalidAnswer)?).to_wait(&wait).by(&caller.token.name);
    wanted.reply(&caller, call).await
}

async fn signal(
    State(app): State<App>,
    caller: Caller,
    Path((run, name)): Path<(String, String)>,
    Query(wanted): Query<Wanted>,
    body: Body,
) -> Result<Response> {
    wanted.reply(&caller, app.host.signal(&run, &name, body.value(InvalidInput)?).by(&caller.token.name)).await
}

async fn cancel(
    State(app): State<App>,
    caller: Caller,
    Path(run): Path<String>,
    Query(wanted): Query<Wanted>,
) -> Result<Response> {
    wanted.reply(&caller, app.host.cancel(&run)).await
}

async fn retry(
    State(app): State<App>,
    caller: Caller,
    Path(run): Path<String>,
    Query(wanted): Query<Wanted>,
    Upload(body): Upload,
) -> Result<Response> {
    let (Retry { from, run_id, with, deployed }, host) = (body.fields()?, &app.host);
    let mut call = match (with, deployed) {
        (None, false) => host.retry(&run),
        (Some(source), false) => host.retry(&run).with(&host.load(source).await?),
        (None, true) => host.retry(&run).with(&host.deployed(&host.get(&run).await?.workflow_id).await?),
        (Some(_), true) => return Err(InvalidInput.because("give either `with` or `deployed`, not both")),
    };
    if let Some(path) = from {
        call = call.from(&path);
    }
    if let Some(id) = run_id {
        call = call.id(&id);
    }
    wanted.reply(&caller, call).await
}

async fn delete(State(app): State<App>, Path(run): Path<String>) -> Result<Reply<Done>> {
    app.host.delete(&run).await.map(|()| DONE)
}
