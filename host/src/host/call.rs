//! Calls that return a run. Each is set up by its methods, and carried out when it is awaited.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::time::Instant;

use super::Host;
use crate::engine::{Amendment, NewRun, Order, Replay};
use crate::run::{self, Legacy, Survey, WaitChoice};
use crate::workflow::plan::{self, ROOT};
use crate::{ErrorCode, Json, Result, Run, Workflow};

/// The largest input, answer or signal. A larger one belongs in a file or a database that a step may read.
pub(crate) const MAX_VALUE: usize = 128 << 20;
const MAX_NAME: usize = 256;

/// Who an answer or a signal is from, unless the caller says.
const ANONYMOUS: &str = "library";

/// A call that returns a [`Run`]. By default it returns as soon as what it did is on disk, without `steps`.
///
/// ```
/// # use wasmstep::*;
/// use std::time::Duration;
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let host = Host::builder(MemoryStore::new()).build();
/// let nap = host.load(Source::memory("nap.yaml", "{ id: nap, steps: [{ id: nap, sleep: 1h }] }")).await?;
/// let run = host.start(&nap, Json::empty_object()).wait(Duration::from_millis(10)).await?;
/// assert_eq!((run.status, run.wake_at.is_some()), (Status::Running, true));
/// # Ok(()) }
/// ```
#[must_use = "a call does nothing until it is awaited"]
pub struct Call<'h, Kind> {
    host: &'h Host,
    /// `None` to make one up.
    run: Option<Arc<str>>,
    kind: Kind,
    patience: Duration,
    with_steps: bool,
    is_attentive: bool,
}

/// See [`Host::start`].
pub struct Start {
    pub(super) workflow: Workflow,
    pub(super) input: Json,
    pub(super) tenant: Option<Arc<str>>,
}

/// See [`Host::answer`].
pub struct Answer {
    pub(super) answer: Json,
    pub(super) wait: WaitChoice,
    pub(super) by: Option<Arc<str>>,
}

/// See [`Host::signal`].
pub struct Signal {
    pub(super) name: Arc<str>,
    pub(super) data: Json,
    pub(super) by: Option<Arc<str>>,
}

/// See [`Host::cancel`].
pub struct Cancel;

/// See [`Host::get`].
pub struct Get;

/// See [`Host::retry`].
pub struct Retry {
    pub(super) original: Arc<str>,
    pub(super) from: Option<String>,
    pub(super) workflow: Option<Workflow>,
}

impl<'h, Kind> Call<'h, Kind> {
    pub(super) fn new(host: &'h Host, run: Option<&str>, kind: Kind) -> Self {
        Self { host, run: run.map(Arc::from), kind, patience: Duration::ZERO, with_steps: false, is_attentive: false }
    }

    /// Returns only once the run has ended or been suspended, however long it sleeps on the way.
    pub fn settled(self) -> Self {
        self.wait(Duration::MAX)
    }

    /// Returns once the run has ended or been suspended, or else after this long.
    pub fn wait(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Whether to fill in [`Run::steps`], which takes time in proportion to the run's length.
    pub fn steps(self, with_steps: bool) -> Self {
        Self { with_steps, ..self }
    }

    /// Promises that the call is polled whenever it is woken, on a task that does nothing else.
    #[cfg(feature = "server")]
    pub(crate) fn attentive(self) -> Self {
        Self { is_attentive: true, ..self }
    }

    async fn submit(&self, order: Order) -> Result<Run> {
        let id = self.run.clone().unwrap_or_else(|| uuid::Uuid::now_v7().to_string().into());
        let run =
            self.host.engine.submit(&id, order, Instant::now().checked_add(self.patience), self.is_attentive).await?;
        if self.with_steps { Box::pin(self.host.history(&id)).await } else { Ok(run) }
    }

    async fn begin(&self, workflow: Workflow, input: Json, tenant: Option<Arc<str>>, legacy: Legacy) -> Result<Run> {
        self.run.iter().try_for_each(|id| check_name("run id", id))?;
        check_size("input", &input)?;
        let problem = match &workflow.plan().node(ROOT).kind {
            plan::Kind::Workflow { input: schemas, .. } => schemas.check(&input).err(),
            _ => None,
        };
        let misfit = problem.map(|problem| {
            ErrorCode::InvalidInput.because(format!("the input misses the schema of {}: {problem}", workflow.id()))
        });
        let plugins = match &tenant {
            Some(tenant) => self.host.engine.tenants.open(tenant).await?.live_versions(workflow.plan()),
            None => Default::default(),
        };
        let start = run::Start { input, seed: rand::random(), tenant, plugins, legacy };
        self.submit(Order::Start(Arc::new(NewRun { workflow, start, has_new_id: self.run.is_none(), misfit }))).await
    }
}

impl Call<'_, Start> {
    /// Names the run. Starting it again with the same workflow id and input returns the run that exists.
    pub fn id(self, id: &str) -> Self {
        Self { run: Some(id.into()), ..self }
    }

    /// Runs it for this tenant, with the tenant's plugins, secrets and quotas.
    pub fn tenant(mut self, tenant: &str) -> Self {
        self.kind.tenant = Some(tenant.into());
        self
    }

    async fn carry_out(self) -> Result<Run> {
        let Start { workflow, input, tenant } = &self.kind;
        self.begin(workflow.clone(), input.clone(), tenant.clone(), Legacy::default()).await
    }
}

impl Call<'_, Answer> {
    /// Answers the wait with this id, and no other.
    pub fn to_wait(mut self, id: &str) -> Self {
        self.kind.wait = WaitChoice::Id(id.into());
        self
    }

    /// Answers the wait that is open at the step with this path.
    pub fn to_step(mut self, path: &str) -> Self {
        self.kind.wait = WaitChoice::Step(path.into());
        self
    }

    /// Says who answers, for the run's record.
    pub fn by(mut self, name: &str) -> Self {
        self.kind.by = Some(name.into());
        self
    }

    async fn carry_out(self) -> Result<Run> {
        let Answer { answer, wait, by } = &self.kind;
        check_size("answer", answer)?;
        let by = by.clone().unwrap_or_else(|| ANONYMOUS.into());
        self.submit(Order::Change(Amendment::Answer { wait: wait.clone(), answer: answer.clone(), by })).await
    }
}

impl Call<'_, Signal> {
    /// Says who sends it, for the run's record.
    pub fn by(mut self, name: &str) -> Self {
        self.kind.by = Some(name.into());
        self
    }

    async fn carry_out(self) -> Result<Run> {
        let Signal { name, data, by } = &self.kind;
        check_name("signal name", name)?;
        check_size("signal", data)?;
        let by = by.clone().unwrap_or_else(|| ANONYMOUS.into());
        self.submit(Order::Change(Amendment::Signal { name: name.clone(), data: data.clone(), by })).await
    }
}

impl Call<'_, Cancel> {
    async fn carry_out(self) -> Result<Run> {
        self.submit(Order::Change(Amendment::Cancel)).await
    }
}

impl Call<'_, Get> {
    async fn carry_out(self) -> Result<Run> {
        let id = self.run.unwrap_or_default();
        if !(self.with_steps && self.patience.is_zero()) {
            let run = self.host.engine.watch(&id, Instant::now().checked_add(self.patience)).await?;
            if !self.with_steps {
                return Ok(run);
            }
        }
        self.host.history(&id).await
    }
}

impl Call<'_, Retry> {
    /// Names the new run.
    pub fn id(self, id: &str) -> Self {
        Self { run: Some(id.into()), ..self }
    }

    /// Goes again from the step with this path, and not from the one that failed.
    pub fn from(mut self, path: &str) -> Self {
        self.kind.from = Some(path.into());
        self
    }

    /// Runs this version of the workflow, and not the one that the original was pinned to.
    pub fn with(mut self, workflow: &Workflow) -> Self {
        self.kind.workflow = Some(workflow.clone());
        self
    }

    async fn carry_out(self) -> Result<Run> {
        let (Retry { original, from, workflow }, engine) = (&self.kind, &self.host.engine);
        let mut survey = Survey::default();
        let Replay { machine, .. } = Replay::whole(engine, original, Some(&mut |seen| survey.absorb(seen))).await?;
        if !machine.status().is_finished() {
            let message = format!("run {original} is still {}; let it end, or cancel it, first", machine.status());
            return Err(ErrorCode::RunActive.because(message));
        }
        let mut legacy = survey.legacy(&machine, from.as_deref())?;
        let workflow = match workflow {
            Some(workflow) => workflow.clone(),
            None => engine.stored_workflow(machine.version()).await?,
        };
        if workflow.version() != machine.version() {
            legacy.fit_to(machine.plan(), workflow.plan());
        }
        self.begin(workflow, machine.start().input.clone(), machine.start().tenant.clone(), legacy).await
    }
}

macro_rules! awaitable {
    ($($kind:ty),*) => {$(
        impl<'h> IntoFuture for Call<'h, $kind> {
            type Output = Result<Run>;
            type IntoFuture = BoxFuture<'h, Result<Run>>;

            fn into_future(self) -> Self::IntoFuture {
                Box::pin(self.carry_out())
            }
        }
    )*};
}

awaitable!(Start, Answer, Signal, Cancel, Get, Retry);

fn check_size(what: &str, value: &Json) -> Result<()> {
    match value.as_str().len() {
        ..=MAX_VALUE => Ok(()),
        size => Err(ErrorCode::TooLarge.because(format!(
            "the {what} has {size} bytes, and the limit is 128 MiB; pass a reference to the data instead"
        ))),
    }
}

/// A name has to fit in a URL's path and on a terminal's line.
pub(super) fn check_name(what: &str, name: &str) -> Result<()> {
    if matches!(name, "" | "." | "..") || name.len() > MAX_NAME || name.contains(char::is_control) {
        let message = format!("a {what} is 1 to {MAX_NAME} bytes of text with no control characters, and not . or ..");
        return Err(ErrorCode::InvalidInput.because(message));
    }
    Ok(())
}
