//! Runs on a server, which drives them while this process watches.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use http::Method;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::client::{Call, Client};
use super::{Backend, Order};
use crate::cli::progress::Progress;
use crate::run::WaitChoice;
use crate::store::Backup;
use crate::{
    Digest, Error, ErrorCode, Event, EventKind, Filter, Host, IssuedToken, Json, Page, Preview, Result, Run, Scope,
    Source, Status, Token, Workflow,
};

/// How long the server holds each reply back for a run to settle. Proxies give up on longer silences.
const PATIENCE: &str = "25s";

pub(in crate::cli) struct Remote {
    client: Client,
    /// Loads files here, so that their faults are shown in place and only they are sent.
    loader: Host,
    progress: Progress,
    left: CancellationToken,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct NewRun {
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<Source>,
    input: Json,
    run_id: Option<String>,
    tenant: Option<String>,
}

impl Remote {
    pub(in crate::cli) fn new(client: Client, loader: Host, progress: Progress) -> Self {
        Self { client, loader, progress, left: CancellationToken::new() }
    }

    fn on_run(&self, method: Method, run: &str, rest: &[&str]) -> Call<'_> {
        self.client.call(method, &[&["runs", run], rest].concat())
    }

    /// Returns as soon as the order is durable.
    async fn submit(&self, order: Order) -> Result<Run> {
        let call = match order {
            Order::Start { workflow, input, id, tenant } => {
                // A token that may only start runs can run what is deployed. A draft is sent, and replaces nothing.
                let (path, source): (&[&str], _) = match self.is_deployed(&workflow).await? {
                    true => (&["workflows", workflow.id(), "runs"], None),
                    false => (&["runs"], workflow.source().cloned()),
                };
                self.client.call(Method::POST, path).json(&NewRun { source, input, run_id: id, tenant })
            }
            Order::Answer { run, answer, wait, step } => {
                let wait = match wait {
                    Some(wait) => wait,
                    None => open_wait(&self.get(&run, false).await?, step.as_deref())?,
                };
                self.on_run(Method::POST, &run, &["waits", &wait]).json(&answer)
            }
            Order::Signal { run, name, data } => self.on_run(Method::POST, &run, &["signals", &name]).json(&data),
            Order::Retry { run, from, workflow, id } => {
                let body = json!({ "from": from, "runId": id, "with": workflow.as_ref().and_then(Workflow::source) });
                self.on_run(Method::POST, &run, &["retry"]).json(&body)
            }
            Order::Cancel { run } => self.on_run(Method::POST, &run, &["cancel"]),
        };
        call.reply().await
    }

    async fn is_deployed(&self, workflow: &Workflow) -> Result<bool> {
        #[derive(Deserialize)]
        struct Deployed {
            version: Digest,
        }
        match self.client.call(Method::GET, &["workflows", workflow.id()]).reply().await {
            Ok(Deployed { version }) => Ok(version == workflow.version()),
            Err(Error { code: ErrorCode::NotFound, .. }) => Ok(false),
            Err(error) => Err(error),
        }
    }

    async fn events_after(&self, run: &str, after: u64, follow: bool) -> Result<BoxStream<'static, Result<Event>>> {
        self.on_run(Method::GET, run, &["events"])
            .query("after", Some(after))
            .query("follow", Some(follow))
            .events()
            .await
    }

    /// The number of a run's last event; 0 where there is none to be had.
    async fn last_event(&self, run: Option<&str>) -> u64 {
        let Some(run) = run else { return 0 };
        let Ok(events) = self.events_after(run, 0, false).await else { return 0 };
        events.fold(0, |last, event| async move { event.map_or(last, |event| event.seq) }).await
    }

    /// Shows the events after `seen`. They are only a display, so a stream that breaks is no error.
    async fn show_events(&self, run: &str, seen: &mut u64, follow: bool) {
        let Ok(mut events) = self.events_after(run, *seen, follow).await else { return };
        while let Some(Ok(event)) = events.next().await {
            *seen = event.seq;
            self.progress.show(&event);
        }
    }

    async fn settled(&self, id: &str) -> Result<Run> {
        loop {
            let call = self.on_run(Method::GET, id, &[]).query("wait", Some(PATIENCE)).query("steps", Some(false));
            let lost = |error: Error| error.code.because(format!("run {id} goes on, but cannot be watched: {error}"));
            let run: Run = call.reply().await.map_err(lost)?;
            if run.status != Status::Running {
                return Ok(run);
            }
        }
    }

    /// Shows what a run does until it has settled.
    async fn watch(&self, run: Run, mut seen: u64) -> Result<Run> {
        let id = run.run_id.clone();
        let run = tokio::select! {
            biased;
            () = async {}, if run.status != Status::Running => run,
            () = self.left.cancelled() => return Ok(run),
            settled = self.settled(&id) => settled?,
            never = async {
                self.show_events(&id, &mut seen, true).await;
                std::future::pending().await
            } => never,
        };
        self.left.run_until_cancelled(self.show_events(&id, &mut seen, false)).await;
        Ok(run)
    }
}

/// The id of the wait at `step`, or else of the only one. A server takes no answer that names none.
fn open_wait(run: &Run, step: Option<&str>) -> Result<String> {
    match &run.waits.iter().filter(|wait| step.is_none_or(|step| *wait.step == *step)).collect::<Vec<_>>()[..] {
        [wait] => Ok(wait.id.clone()),
        [] => Err(step.map_or(WaitChoice::Only, |step| WaitChoice::Step(step.into())).unmet(&run.run_id, run.status)),
        waits => Err(WaitChoice::ambiguous(&run.run_id, run.wait_count, waits.iter().map(|wait| &*wait.step))),
    }
}

#[async_trait]
impl Backend for Remote {
    async fn load(&self, file: &Path) -> Result<Workflow> {
        self.loader.load(Source::file(file)).await
    }

    async fn drive(&self, order: Order) -> Result<Run> {
        let seen = self.last_event(order.run()).await;
        self.watch(self.submit(order).await?, seen).await
    }

    async fn recover(&self) -> Result<Vec<Result<Run>>> {
        #[derive(Default, Deserialize)]
        struct Recovered {
            runs: Vec<Run>,
            errors: Vec<Error>,
        }
        let reply = self.left.run_until_cancelled(self.client.call(Method::POST, &["recover"]).reply()).await;
        let Recovered { runs, errors } = reply.transpose()?.unwrap_or_default();
        Ok(runs.into_iter().map(Ok).chain(errors.into_iter().map(Err)).collect())
    }

    async fn let_go(&self) {
        self.left.cancel();
    }

    async fn get(&self, run: &str, with_steps: bool) -> Result<Run> {
        self.on_run(Method::GET, run, &[]).query("steps", Some(with_steps)).reply().await
    }

    async fn list(&self, filter: &Filter) -> Result<Page> {
        #[derive(Deserialize)]
        struct Listed {
            runs: Vec<Run>,
            next: Option<String>,
        }
        let call = self.client.call(Method::GET, &["runs"]).query("limit", Some(filter.limit));
        let call = call.query("workflow", filter.workflow.as_ref()).query("tenant", filter.tenant.as_ref());
        let Listed { runs, next } = call.query("status", filter.status).query("after", filter.after).reply().await?;
        Ok(Page { runs, next: next.and_then(|next| next.parse().ok()) })
    }

    async fn events(&self, run: &str, follow: bool) -> Result<BoxStream<'static, Result<Event>>> {
        let events = self.events_after(run, 0, follow).await?;
        Ok(stream::try_unfold((events, !follow), |(mut events, is_whole)| async move {
            match events.try_next().await? {
                Some(event) => {
                    let is_whole = is_whole || matches!(event.kind, EventKind::RunEnd { .. });
                    Ok(Some((event, (events, is_whole))))
                }
                None if is_whole => Ok(None),
                None => Err(ErrorCode::Unavailable.because("the server stopped before the run ended")),
            }
        })
        .boxed())
    }

    async fn delete(&self, run: &str) -> Result<()> {
        self.on_run(Method::DELETE, run, &[]).reply::<IgnoredAny>().await.map(drop)
    }

    async fn prune(&self, age: Duration, status: Option<Status>) -> Result<u64> {
        #[derive(Deserialize)]
        struct Pruned {
            deleted: u64,
        }
        let body = json!({ "olderThan": format!("{}ms", crate::clock::millis(age)), "status": status });
        self.client.call(Method::POST, &["prune"]).json(&body).reply().await.map(|Pruned { deleted }| deleted)
    }

    async fn issue_token(&self, name: &str, scope: Scope) -> Result<IssuedToken> {
        self.client.call(Method::POST, &["tokens"]).json(&json!({ "name": name, "scope": scope })).reply().await
    }

    async fn tokens(&self) -> Result<Vec<Token>> {
        #[derive(Deserialize)]
        struct List {
            tokens: Vec<Token>,
        }
        self.client.call(Method::GET, &["tokens"]).reply().await.map(|List { tokens }| tokens)
    }

    async fn revoke_token(&self, name: &str) -> Result<()> {
        self.client.call(Method::DELETE, &["tokens", name]).reply::<IgnoredAny>().await.map(drop)
    }

    async fn deploy(&self, workflow: &Workflow, dry_run: bool) -> Result<Preview> {
        let call = self.client.call(Method::PUT, &["workflows", workflow.id()]);
        call.query("dryRun", Some(dry_run)).json(&workflow.source()).reply().await
    }

    async fn backup(&self, to: &Path) -> Result<()> {
        let mut copy = Backup::begin(to)?;
        let mut chunks = self.client.call(Method::GET, &["backup"]).chunks().await?;
        while let Some(chunk) = chunks.try_next().await? {
            copy.draft.file.write_all(&chunk).map_err(|error| Backup::refusal(to, error))?;
        }
        copy.finish()
    }
}
