//! Runs in a store, driven by this process.

use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::{self, BoxStream};

use super::{Backend, Order};
use crate::cli::session::variable;
use crate::{
    Error, ErrorCode, Event, Filter, Host, IssuedToken, Page, Preview, Result, Run, Scope, Source, Status, Token,
    Workflow,
};

pub(in crate::cli) struct Local {
    host: Host,
    /// The file that an empty store stands in for.
    missing: Option<PathBuf>,
}

impl Local {
    pub(in crate::cli) fn new(host: Host, missing: Option<PathBuf>) -> Self {
        Self { host, missing }
    }

    fn explain(&self, error: Error) -> Error {
        match &self.missing {
            Some(file) if error.code == ErrorCode::NotFound => error.code.because(format!(
                "{error}: there is no store at {}. Go to the folder that has it, or give --db",
                file.display()
            )),
            _ => error,
        }
    }
}

#[async_trait]
impl Backend for Local {
    async fn load(&self, file: &Path) -> Result<Workflow> {
        self.host.load(Source::file(file)).await
    }

    async fn drive(&self, order: Order) -> Result<Run> {
        let host = &self.host;
        let run = match order {
            Order::Start { workflow, input, id, tenant } => {
                let call = id.iter().fold(host.start(&workflow, input), |call, id| call.id(id));
                tenant.iter().fold(call, |call, tenant| call.tenant(tenant)).settled().await
            }
            Order::Answer { run, answer, wait, step } => {
                let call = wait.iter().fold(host.answer(&run, answer), |call, wait| call.to_wait(wait));
                step.iter().fold(call, |call, step| call.to_step(step)).by(&user()).settled().await
            }
            Order::Signal { run, name, data } => host.signal(&run, &name, data).by(&user()).settled().await,
            Order::Retry { run, from, workflow, id } => {
                let call = from.iter().fold(host.retry(&run), |call, step| call.from(step));
                let call = workflow.iter().fold(call, |call, workflow| call.with(workflow));
                id.iter().fold(call, |call, id| call.id(id)).settled().await
            }
            Order::Cancel { run } => host.cancel(&run).settled().await,
        };
        run.map_err(|error| self.explain(error))
    }

    async fn recover(&self) -> Result<Vec<Result<Run>>> {
        self.host.recover().await
    }

    async fn let_go(&self) {
        self.host.drain(Duration::ZERO).await;
    }

    async fn get(&self, run: &str, with_steps: bool) -> Result<Run> {
        self.host.get(run).steps(with_steps).await.map_err(|error| self.explain(error))
    }

    async fn list(&self, filter: &Filter) -> Result<Page> {
        self.host.list(filter).await
    }

    async fn events(&self, run: &str, follow: bool) -> Result<BoxStream<'static, Result<Event>>> {
        let events = if follow {
            self.host.follow(run, 0).await.map(StreamExt::boxed)
        } else {
            self.host.events(run).await.map(|events| stream::iter(events).map(Ok).boxed())
        };
        events.map_err(|error| self.explain(error))
    }

    async fn delete(&self, run: &str) -> Result<()> {
        self.host.delete(run).await.map_err(|error| self.explain(error))
    }

    async fn prune(&self, age: Duration, status: Option<Status>) -> Result<u64> {
        self.host.prune(age, status).await
    }

    async fn issue_token(&self, name: &str, scope: Scope) -> Result<IssuedToken> {
        self.host.issue_token(Token::new(name, scope)).await
    }

    async fn tokens(&self) -> Result<Vec<Token>> {
        self.host.tokens().await
    }

    async fn revoke_token(&self, name: &str) -> Result<()> {
        self.host.revoke_token(name).await
    }

    async fn deploy(&self, workflow: &Workflow, dry_run: bool) -> Result<Preview> {
        let preview = self.host.preview(workflow).await?;
        if !dry_run {
            self.host.deploy(workflow, &user()).await?;
        }
        Ok(preview)
    }

    async fn backup(&self, to: &Path) -> Result<()> {
        match self.missing {
            Some(_) => Err(self.explain(ErrorCode::NotFound.because("nothing to back up"))),
            None => self.host.store().backup(to).await,
        }
    }
}

/// Who answers and deploys, for the record.
fn user() -> String {
    ["USER", "LOGNAME", "USERNAME"].into_iter().find_map(variable).unwrap_or_else(|| "cli".into())
}
