//! The calls of workers, which run the steps of `worker` nodes in processes of their own.

use std::collections::HashSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::Host;
use super::call::{check_name, check_size};
use crate::engine::{Amendment, Failed};
use crate::run::run_of_task;
use crate::{Error, ErrorCode, Json, Result, StepError, Term, WorkerTask};

/// How often a worker that waits looks for tasks that other hosts have offered.
const POLL: Duration = Duration::from_millis(50);
const MAX_NAMES: usize = 256;
const MAX_TASKS: usize = 1000;
const MAX_MESSAGE: usize = 16 << 10;

/// The runs whose tasks are being taken through this host, which other takers pass over.
#[derive(Default)]
pub(super) struct Taking(Mutex<HashSet<Arc<str>>>);

struct Reserved<'a>(&'a Taking, Arc<str>);

impl Drop for Reserved<'_> {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
    }
}

impl Host {
    /// Takes up to `most` tasks with these names, oldest run first, waiting up to `patience` for the first.
    /// Each is this caller's until it has ended, or has gone 15 s without a heartbeat.
    ///
    /// ```
    /// # use wasmstep::*;
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let host = Host::builder(MemoryStore::new()).build();
    /// let workflow = host.load(Source::memory("save.yaml", "{ id: save, steps: [{ id: rows, worker: saveRows }] }")).await?;
    /// host.start(&workflow, "[1, 2]".parse()?).id("r-1").await?;
    /// for task in host.take_tasks(&["saveRows"], 10, parse_duration("5s")?).await? {
    ///     host.end_task(&task.id, Ok(task.input)).await?;
    /// }
    /// assert_eq!(host.get("r-1").settled().await?.status, Status::Success);
    /// # Ok(()) }
    /// ```
    pub async fn take_tasks(
        &self,
        names: &[impl AsRef<str>],
        most: usize,
        patience: Duration,
    ) -> Result<Vec<WorkerTask>> {
        let names = Vec::from_iter(names.iter().map(|name| Arc::<str>::from(name.as_ref())));
        names.iter().try_for_each(|name| check_name("task name", name))?;
        if !(1..=MAX_NAMES).contains(&names.len()) || most == 0 {
            return Err(
                ErrorCode::InvalidInput.because(format!("give 1 to {MAX_NAMES} `names`, and a `max` of at least 1"))
            );
        }
        let began = Instant::now();
        loop {
            let mut offered = pin!(self.engine.offers.notified());
            offered.as_mut().enable();
            let tasks = self.take_skipping_refusals(&names, most.min(MAX_TASKS)).await?;
            let left = patience.saturating_sub(began.elapsed());
            if !tasks.is_empty() || left.is_zero() || self.engine.is_closed() {
                return Ok(tasks);
            }
            timeout(left.min(POLL), offered).await.unwrap_or_default();
        }
    }

    /// Runs that cannot go on, for want of a secret perhaps, must not keep a worker from the tasks of later ones.
    async fn take_skipping_refusals(&self, names: &[Arc<str>], most: usize) -> Result<Vec<WorkerTask>> {
        let mut refused = Vec::new();
        loop {
            let known = refused.len();
            let tasks = self.take_offered(names, most, &mut refused).await?;
            if !tasks.is_empty() || refused.len() == known || self.engine.is_closed() {
                return Ok(tasks);
            }
        }
    }

    /// A run that refuses is added to `refused`, and is passed over for as long as it is there.
    async fn take_offered<'h>(
        &'h self,
        names: &[Arc<str>],
        most: usize,
        refused: &mut Vec<Reserved<'h>>,
    ) -> Result<Vec<WorkerTask>> {
        let (taking, mut runs) = (&self.recent.taking, Vec::new());
        // No name may starve those after it.
        let first = rand::random_range(0..names.len());
        for name in names[first..].iter().chain(&names[..first]) {
            let (room, busy) = (most - runs.len(), taking.0.lock().len());
            if room > 0 {
                let found = self.engine.store.with_term(Term::task(name), room + busy).await?;
                let free = found.into_iter().filter(|run| taking.0.lock().insert(run.clone()));
                runs.extend(free.take(room).map(|run| Reserved(taking, run)));
            }
        }
        let count = runs.len();
        let take = async |index: usize| {
            let (most, ticket, Reserved(_, run)) =
                (most / count + usize::from(index < most % count), rand::random(), &runs[index]);
            let taken = Arc::default();
            self.engine
                .amend(run, Amendment::Take { names: names.to_vec(), most, ticket, taken: Arc::clone(&taken) })
                .await?;
            match taken.get() {
                Some(tasks) => Ok(tasks.clone()),
                None => Ok(Box::pin(self.engine.view(run)).await?.machine().tasks_of(ticket)),
            }
        };
        let taken: Vec<Result<Vec<WorkerTask>>> = join_all((0..count).map(take)).await;
        let mut tasks = Vec::new();
        for (run, taken) in runs.into_iter().zip(taken) {
            match taken {
                Ok(more) => tasks.extend(more),
                Err(_) => refused.push(run),
            }
        }
        Ok(tasks)
    }

    /// Keeps a task for 15 s more. It is `not_waiting` if the task has ended or lapsed, or is being cancelled.
    pub async fn keep_task(&self, id: &str) -> Result<()> {
        self.report(id, None).await
    }

    /// Ends a task's try, with its output or its failure.
    pub async fn end_task(&self, id: &str, result: Result<Json, StepError>) -> Result<()> {
        result.iter().try_for_each(|output| check_size("output", output))?;
        let failed = |StepError { code, mut message, permanent, data, .. }| {
            message.truncate(message.floor_char_boundary(MAX_MESSAGE));
            Failed { code, message, permanent, data: data.filter(|data: &Json| data.as_str().len() <= MAX_MESSAGE) }
        };
        self.report(id, Some(result.map_err(failed))).await
    }

    async fn report(&self, id: &str, result: Option<Result<Json, Failed>>) -> Result<()> {
        let gone = || ErrorCode::NotWaiting.because("there is no such task; it has ended or lapsed");
        match self.engine.amend(&run_of_task(id).ok_or_else(gone)?, Amendment::Report { task: id.into(), result }).await
        {
            Err(Error { code: ErrorCode::NotFound, .. }) => Err(gone()),
            reported => reported.map(drop),
        }
    }
}
