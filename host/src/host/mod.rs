//! The library's front door. The command line and the server call nothing else.

mod builder;
pub mod call;
mod deployments;
pub(crate) mod entries;
mod history;
mod links;
mod schedules;
mod steps;
mod tenants;
mod tokens;
mod upkeep;
mod webhooks;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use crate::engine::Engine;
use crate::run::WaitChoice;
use crate::store::Store;
use crate::{Digest, Json, Native, Result, Source, Workflow, workflow};
use call::{Answer, Call, Cancel, Get, Retry, Signal, Start};
use entries::Recent;

pub use builder::HostBuilder;
pub use deployments::{Deployment, OlderRuns, Preview, Release};
pub use history::Page;
pub use links::Linked;
pub use schedules::Schedule;
pub use steps::{StepFilter, StepPage};
pub use tenants::Tenant;
pub use tokens::{IssuedToken, Scope, Token};

/// Loads workflows and runs them. Cloning is cheap, and gives the same host.
///
/// ```
/// use wasmstep::{Host, Json, MemoryStore, Source, Status};
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let host = Host::builder(MemoryStore::new()).build();
/// let file = "{ id: sign-off, steps: [{ id: ask, wait: { payload: ctx.input.amount } }] }";
/// let workflow = host.load(Source::memory("sign-off.yaml", file)).await?;
///
/// let run = host.start(&workflow, r#"{"amount":20}"#.parse()?).settled().await?;
/// assert_eq!((run.status, run.waits[0].payload.as_str()), (Status::Suspended, "20"));
///
/// let run = host.answer(&run.run_id, r#"{"approved":true}"#.parse()?).settled().await?;
/// assert_eq!(run.result, Some(Json::parse(r#"{"approved":true}"#)?));
/// host.shutdown().await;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Host {
    pub(crate) engine: Arc<Engine>,
    recent: Arc<RecentEntries>,
}

/// What every call to a server needs from the store.
#[derive(Default)]
struct RecentEntries {
    tokens: Recent<Digest, Token>,
    workflows: Recent<String, Workflow>,
    versions: tokio::sync::Mutex<HashMap<Digest, Weak<Workflow>>>,
}

impl Host {
    /// Begins to set up a host that keeps its runs in `store`.
    pub fn builder(store: impl Store) -> HostBuilder {
        Self::builder_on(Arc::new(store))
    }

    /// As [`Host::builder`], for a store whose kind is chosen at run time.
    pub fn builder_on(store: Arc<dyn Store>) -> HostBuilder {
        HostBuilder::new(store)
    }

    /// Reads a workflow, compiles its steps and proves that its chain fits.
    pub async fn load(&self, source: Source) -> Result<Workflow> {
        let workflow = workflow::load(&source, &self.engine.sandbox).await?;
        self.engine.remember(workflow.version(), workflow.plan());
        Ok(workflow)
    }

    /// A version of a workflow that the store holds, because a run is pinned to it or it is deployed.
    pub async fn workflow_version(&self, version: Digest) -> Result<Workflow> {
        self.engine.stored_workflow(version).await
    }

    /// Gives `native: NAME` its step, in place of any that it had.
    pub fn register(&self, name: impl Into<String>, step: Native) {
        self.engine.register(name.into(), step);
    }

    /// Starts a run.
    pub fn start(&self, workflow: &Workflow, input: Json) -> Call<'_, Start> {
        Call::new(self, None, Start { workflow: workflow.clone(), input, tenant: None })
    }

    /// Answers a run's open wait. Where it has several, name one.
    pub fn answer(&self, run: &str, answer: Json) -> Call<'_, Answer> {
        Call::new(self, Some(run), Answer { answer, wait: WaitChoice::Only, by: None })
    }

    /// Sends a signal, which answers the oldest wait for it, now or when one opens.
    pub fn signal(&self, run: &str, name: &str, data: Json) -> Call<'_, Signal> {
        Call::new(self, Some(run), Signal { name: name.into(), data, by: None })
    }

    /// Stops a run's steps, closes its waits and runs its undos. A finished run stays as it is.
    pub fn cancel(&self, run: &str) -> Call<'_, Cancel> {
        Call::new(self, Some(run), Cancel)
    }

    /// Starts a new run that reuses the results of a finished one, up to the step that failed.
    pub fn retry(&self, run: &str) -> Call<'_, Retry> {
        Call::new(self, None, Retry { original: run.into(), from: None, workflow: None })
    }

    /// Reads a run.
    pub fn get(&self, run: &str) -> Call<'_, Get> {
        Call::new(self, Some(run), Get)
    }

    /// The store that the host keeps its runs in.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.engine.store
    }

    /// How many runs the host is driving. Those that only wait or sleep are not among them.
    pub fn active_runs(&self) -> usize {
        self.engine.active_runs()
    }

    /// Takes no more calls that change a run, and starts no more steps. Those under way get `grace` to end; the
    /// rest are stopped, at no cost in attempts, for the next host to run again. Reading goes on working.
    pub async fn drain(&self, grace: Duration) {
        self.engine.shut_down(grace).await;
    }

    /// Drains with ten seconds' grace, and closes the store.
    pub async fn shutdown(&self) {
        self.drain(Duration::from_secs(10)).await;
        self.engine.store.close().await;
    }
}
