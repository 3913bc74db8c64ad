//! Where commands find runs: in a store, through a host in this process, or on a server.

mod client;
mod local;
mod remote;

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;

use crate::{Event, Filter, IssuedToken, Json, Page, Preview, Result, Run, Scope, Status, Token, Workflow};
pub(super) use client::Client;
pub(super) use local::Local;
pub(super) use remote::Remote;

/// Something that sets a run going.
pub(super) enum Order {
    Start { workflow: Workflow, input: Json, id: Option<String>, tenant: Option<String> },
    Answer { run: String, answer: Json, wait: Option<String>, step: Option<String> },
    Signal { run: String, name: String, data: Json },
    Retry { run: String, from: Option<String>, workflow: Option<Workflow>, id: Option<String> },
    Cancel { run: String },
}

impl Order {
    /// The id of the run that will go, unless one is yet to be made up.
    fn run(&self) -> Option<&str> {
        match self {
            Self::Start { id, .. } | Self::Retry { id, .. } => id.as_deref(),
            Self::Answer { run, .. } | Self::Signal { run, .. } | Self::Cancel { run } => Some(run),
        }
    }
}

#[async_trait]
pub(super) trait Backend: Send + Sync {
    async fn load(&self, file: &Path) -> Result<Workflow>;

    /// Returns the run, without its steps, once it has ended or been suspended, or after [`Backend::let_go`].
    async fn drive(&self, order: Order) -> Result<Run>;

    async fn recover(&self) -> Result<Vec<Result<Run>>>;

    /// Has the calls above return now, with their runs in a state that another host can take over.
    async fn let_go(&self);

    async fn get(&self, run: &str, with_steps: bool) -> Result<Run>;

    /// Without steps.
    async fn list(&self, filter: &Filter) -> Result<Page>;

    /// The events so far, or with `follow` all until the run ends.
    async fn events(&self, run: &str, follow: bool) -> Result<BoxStream<'static, Result<Event>>>;

    async fn delete(&self, run: &str) -> Result<()>;

    /// Returns how many runs it deleted.
    async fn prune(&self, age: Duration, status: Option<Status>) -> Result<u64>;

    /// Returns what it changed, or with `dry_run` would change.
    async fn deploy(&self, workflow: &Workflow, dry_run: bool) -> Result<Preview>;

    /// Writes a copy of the store to a new file on this machine.
    async fn backup(&self, to: &Path) -> Result<()>;

    async fn issue_token(&self, name: &str, scope: Scope) -> Result<IssuedToken>;

    async fn tokens(&self) -> Result<Vec<Token>>;

    async fn revoke_token(&self, name: &str) -> Result<()>;
}
