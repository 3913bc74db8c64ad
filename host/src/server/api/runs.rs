//! Calls that start, change or fetch one run.

use axum::response::{IntoResponse, Response};
use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::filter::{AsObject, Label};
use crate::ErrorCode::*;
use crate::call::Call;
use crate::server::App;
use crate::server::access::{Caller, OPERATE, READ, RUN};
use crate::server::call::{Context, calls};
use crate::server::payload::{Fields, Files, Value};
use crate::server::reply::{DONE, Done, Reply, Respond, status_of_run};
use crate::server::request::Span;
use crate::server::route::Route;
use crate::{ErrorCode, Json, Result, RetryPreview, Run, Workflow};

/// How any start can be refused.
pub(super) const START_REFUSALS: [ErrorCode; 7] =
    [InvalidWorkflow, MissingSecret, NotFound, RunExists, QuotaExceeded, Overloaded, Unavailable];

/// How any change to a run can be refused.
pub(super) const CHANGE_REFUSALS: [ErrorCode; 4] = [InvalidWorkflow, MissingSecret, Overloaded, Unavailable];

calls! {
    /// Starts a run of the deployed version, and replies once that is durable.
    POST "/v1/workflows/{workflow}/runs", RUN, refuses START_REFUSALS;
    StartRun(workflow) query(wanted: Wanted) body(new: NewRun) -> Record |cx| {
        new.start(cx, &cx.host.deployed(&workflow).await?, wanted).await
    }

    /// Starts a run of the files that are sent, without deploying them.
    POST "/v1/runs", OPERATE, refuses START_REFUSALS;
    RunSource() query(wanted: Wanted) body(new: RunOfSource) -> Record |cx| {
        let RunOfSource { source, input, run_id, tenant, labels } = new;
        NewRun { input, run_id, tenant, labels }.start(cx, &source.load(cx.host).await?, wanted).await
    }

    /// Reads a run.
    GET "/v1/runs/{run}", READ, refuses CHANGE_REFUSALS;
    GetRun(run) query(wanted: Wanted) -> Record |cx| {
        Wanted { steps: wanted.steps.or(Some(true)), ..wanted }.reply(cx, cx.host.get(&run)).await
    }

    /// Answers an open wait.
    POST "/v1/runs/{run}/waits/{wait}", RUN, refuses [InvalidAnswer, NotWaiting], CHANGE_REFUSALS;
    AnswerWait(run, wait) query(wanted: Wanted) body(answer: Value<true>) -> Record |cx| {
        wanted.reply(cx, cx.host.answer(&run, answer.0).to_wait(&wait).by(&cx.token.name)).await
    }

    /// Sends a signal, which answers the oldest wait for it, now or when one opens.
    POST "/v1/runs/{run}/signals/{signal}", RUN, refuses [InvalidAnswer, NotWaiting], CHANGE_REFUSALS;
    SendSignal(run, signal) query(how: Sending) body(data: Value<false>) -> Record |cx| {
        let call = cx.host.signal(&run, &signal, data.0).by(&cx.token.name);
        let call = how.id.iter().fold(call, |call, id| call.id(id));
        Wanted { wait: how.wait, steps: how.steps }.reply(cx, call).await
    }

    /// Stops a run's steps, closes its waits and runs its undos.
    POST "/v1/runs/{run}/cancel", RUN, refuses CHANGE_REFUSALS;
    CancelRun(run) query(wanted: Wanted) body(cancel: Cancel) -> Record |cx| {
        wanted.reply(cx, cancel.reason.iter().fold(cx.host.cancel(&run), |call, reason| call.reason(reason))).await
    }

    /// Moves an unfinished run to the deployed version, or to the files that are sent.
    POST "/v1/runs/{run}/upgrade", OPERATE, refuses [CannotUpgrade, RunActive], CHANGE_REFUSALS;
    UpgradeRun(run) query(wanted: Wanted) body(upgrade: Upgrade) -> Record |cx| {
        let call = match upgrade.with {
            Some(files) => cx.host.upgrade(&run).with(&files.load(cx.host).await?),
            None => cx.host.upgrade(&run),
        };
        if upgrade.dry_run { call.dry_run().await.map(Record) } else { wanted.reply(cx, call).await }
    }

    /// Starts a new run that reuses a finished one's results up to the step that failed. A run is retried once.
    POST "/v1/runs/{run}/retry", OPERATE, refuses [RunActive, AlreadyRetried, Diverged], START_REFUSALS;
    RetryRun(run) query(wanted: Wanted) body(retry: Retry) -> Retried |cx| {
        let (Retry { from, run_id, with, deployed, new_key, dry_run }, host) = (retry, cx.host);
        let call = match (with, deployed) {
            (None, false) => host.retry(&run),
            (Some(files), false) => host.retry(&run).with(&files.load(host).await?),
            (None, true) => host.retry(&run).with(&host.deployed(&host.get(&run).await?.workflow_id).await?),
            (Some(_), true) => return Err(InvalidInput.because("give either `with` or `deployed`, not both")),
        };
        let call = from.iter().fold(call.new_key(new_key), |call, path| call.from(path));
        let call = run_id.iter().fold(call, |call, id| call.id(id));
        match dry_run {
            true => call.dry_run().await.map(Retried::Preview),
            false => wanted.reply(cx, call).await.map(|Record(run)| Retried::Run(run.into())),
        }
    }

    /// Deletes a run that is not running, with all its data.
    DELETE "/v1/runs/{run}", OPERATE, refuses [RunActive];
    DeleteRun(run) -> Done, "It is deleted." |cx| {
        cx.host.delete(&run).await.map(|()| DONE)
    }
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Wanted {
    /// Holds the reply until the run has ended or is suspended, but no longer than this, such as `30s`.
    pub(crate) wait: Option<Span>,
    /// Whether the run comes with its `steps`. By default it does for GET, and not for POST.
    pub(crate) steps: Option<bool>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Sending {
    /// The signal's id. A run takes each id once, and a repeat succeeds and does nothing.
    pub(crate) id: Option<String>,
    /// Holds the reply until the run has ended or is suspended, but no longer than this, such as `30s`.
    pub(crate) wait: Option<Span>,
    /// Whether the run comes with its `steps`.
    pub(crate) steps: Option<bool>,
}

impl Wanted {
    pub(super) async fn reply<'h, Kind>(self, cx: Context<'_>, call: Call<'h, Kind>) -> Result<Record>
    where
        Call<'h, Kind>: IntoFuture<Output = Result<Run>, IntoFuture = BoxFuture<'h, Result<Run>>>,
    {
        let call = call.wait(self.wait.unwrap_or_default().0).steps(self.steps.unwrap_or(false));
        // Only a server gives a call a task that does nothing else.
        let call = if cx.server.is_some() { call.driving_inline() } else { call };
        let mut run = call.await?;
        if cx.hides_links() {
            run.hide_links();
        }
        Ok(Record(run))
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct NewRun {
    /// The workflow's input.
    #[serde(default = "Json::empty_object", deserialize_with = "Json::deserialize_checked")]
    pub(crate) input: Json,
    /// The run's id. The same start again returns the run that exists. By default one is made up.
    #[schemars(with = "Option<RunId>")]
    pub(crate) run_id: Option<String>,
    /// The tenant to run it for.
    pub(crate) tenant: Option<String>,
    /// Its labels, over those that the workflow gives it.
    #[serde(default, with = "AsObject", skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "AsObject::schema")]
    pub(crate) labels: Vec<Label>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct RunOfSource {
    pub(crate) source: Files,
    /// The workflow's input.
    #[serde(default = "Json::empty_object", deserialize_with = "Json::deserialize_checked")]
    pub(crate) input: Json,
    /// The run's id.
    #[schemars(with = "Option<RunId>")]
    pub(crate) run_id: Option<String>,
    /// The tenant to run it for.
    pub(crate) tenant: Option<String>,
    /// Its labels, over those that the workflow gives it.
    #[serde(default, with = "AsObject", skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "AsObject::schema")]
    pub(crate) labels: Vec<Label>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Retry {
    /// The path of the step to go again from, in place of the one that failed.
    pub(crate) from: Option<String>,
    /// The new run's id.
    #[schemars(with = "Option<RunId>")]
    pub(crate) run_id: Option<String>,
    /// Files to run, in place of the version that the first run was pinned to.
    pub(crate) with: Option<Files>,
    /// Whether to run the version that is deployed now instead.
    #[serde(default)]
    pub(crate) deployed: bool,
    /// Whether the step that failed, the named one and any that were cut short get new idempotency keys.
    #[serde(default)]
    pub(crate) new_key: bool,
    /// Says which steps would be reused and which would happen again, and starts nothing.
    #[serde(default)]
    pub(crate) dry_run: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Cancel {
    /// Why, for the run's record and its undos.
    pub(crate) reason: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Upgrade {
    /// Files to move to, in place of the deployed version.
    pub(crate) with: Option<Files>,
    /// Refuses what the upgrade would, and changes nothing.
    #[serde(default)]
    pub(crate) dry_run: bool,
}

impl Fields for Cancel {
    const IS_OPTIONAL: bool = true;
}

impl Fields for Upgrade {
    const IS_OPTIONAL: bool = true;
    const HAS_CODE: bool = true;
}

impl Fields for NewRun {
    const IS_OPTIONAL: bool = true;
}

impl Fields for RunOfSource {
    const HAS_CODE: bool = true;
}

impl Fields for Retry {
    const IS_OPTIONAL: bool = true;
    const HAS_CODE: bool = true;
}

/// Up to 256 bytes of text with no control characters, and not `.` or `..`.
#[derive(JsonSchema)]
#[schemars(inline, extend("not" = { "enum": [".", ".."] }))]
#[expect(dead_code, reason = "it describes what the host takes")]
struct RunId(#[schemars(length(min = 1, max = 256), pattern(r"^[^\x00-\x1f\x7f-\x9f]*$"))] String);

impl NewRun {
    async fn start(self, cx: Context<'_>, workflow: &Workflow, wanted: Wanted) -> Result<Record> {
        let call = self.run_id.iter().fold(cx.host.start(workflow, self.input), |call, id| call.id(id));
        let call = self.tenant.iter().fold(call, |call, tenant| call.tenant(tenant));
        let call = self.labels.iter().fold(call, |call, label| call.label(&label.name, &label.value));
        wanted.reply(cx, call).await
    }
}

/// A run, with 202 while it is queued or running.
pub(crate) struct Record(pub(crate) Run);

const STILL_RUNNING: &str = "The run, which is queued or still running.";

impl Respond for Record {
    fn describe(route: Route, _: &'static str) -> Route {
        route.replies::<Run>(200, "The run, which has ended or is suspended.").replies::<Run>(202, STILL_RUNNING)
    }

    fn respond(self, _: App, _: Caller) -> Response {
        (status_of_run(self.0.status), Reply(self.0)).into_response()
    }
}

/// The new run, or what a dry run found.
#[derive(JsonSchema)]
#[serde(untagged)]
pub(crate) enum Retried {
    Run(Box<Run>),
    Preview(RetryPreview),
}

impl Respond for Retried {
    fn describe(route: Route, _: &'static str) -> Route {
        let meaning = "The run, which has ended or is suspended; or in a dry run what would be done.";
        route.replies::<Self>(200, meaning).replies::<Run>(202, STILL_RUNNING)
    }

    fn respond(self, app: App, caller: Caller) -> Response {
        match self {
            Self::Run(run) => Record(*run).respond(app, caller),
            Self::Preview(preview) => preview.respond(app, caller),
        }
    }
}
