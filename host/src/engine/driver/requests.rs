//! Accepting or refusing what callers ask of a run.

use std::sync::Arc;

use futures::FutureExt;

use super::Driver;
use super::ownership::is_due;
use crate::engine::executor::Executor;
use crate::engine::forward::ForwardedRequest;
use crate::engine::request::{Amendment, Caller, NewRun, Reply, Request};
use crate::engine::runs::WhenShort;
use crate::format::{Fact, Note};
use crate::model::clock;
use crate::run::Machine;
use crate::store::{Change, encode};
use crate::{ErrorCode, Result, Workflow};

impl Driver {
    pub(super) async fn take_request(&mut self, request: Request, caller: Caller) {
        let accepted = match (request, &self.outage) {
            (Request::Drive, Some(_)) => return caller.tell(Reply::Elsewhere),
            (_, Some(outage)) => return caller.tell(Reply::Done(Err(outage.error.clone()))),
            (Request::Start(new), None) => self.start(&new).await,
            (Request::Change(amendment), None) => self.amend(amendment).await,
            (Request::Drive, None) => self.resume().await,
            (Request::Forwarded(key), None) => self.take_forwarded(key).await,
        };
        match accepted {
            Ok(()) if self.executor.is_some() => self.callers.push(caller),
            // A refusal too may rest on facts that are not on disk yet.
            verdict => self.batch.replies.push((caller, verdict.err())),
        }
    }

    async fn start(&mut self, new: &NewRun) -> Result<()> {
        if self.row.is_none() && self.executor.is_none() {
            new.misfit.clone().map_or(Ok(()), Err)?;
            self.applicant.start(new.start.input.as_str().len())?;
            let first = self.accept(new).await;
            return self.set_going(vec![first], Some(new.workflow.clone())).await;
        }
        new.is_repeat_of(self.machine())?;
        self.set_going(Vec::new(), None).await
    }

    async fn resume(&mut self) -> Result<()> {
        let resumed = self.set_going(Vec::new(), None).await;
        if let (Err(error), Some(row)) = (&resumed, &self.row)
            && is_due(row, &self.engine)
        {
            if row.blocked.is_none() {
                tracing::warn!(run = &*row.run, %error, "a run is blocked");
            }
            self.schedule.block(error.clone());
        }
        resumed
    }

    async fn amend(&mut self, amendment: Amendment) -> Result<()> {
        let (machine, now) = (self.machine(), self.engine.now());
        let jitter = self.engine.environment.effects.jitter();
        let fact = match amendment {
            Amendment::Answer { wait, answer, by } => Some(machine.accept_answer(&wait, answer, by, now)?),
            Amendment::Signal { name, data, by, id } => machine.accept_signal(name, data, by, id.as_deref(), now)?,
            Amendment::Cancel { reason } => machine.can_be_cancelled().then_some(Fact::Cancelled { reason }),
            Amendment::Withdraw if machine.is_queued() => Some(Fact::Cancelled { reason: None }),
            Amendment::Withdraw => return Ok(()),
            Amendment::StopPluginUndos => (!machine.status().is_finished()).then_some(Fact::PluginUndosStopped),
            Amendment::ChildEnded { parent, result } => {
                match machine.accept_child(&parent, result.map_err(Into::into), jitter, now) {
                    None => return Ok(()),
                    fact => fact,
                }
            }
            Amendment::Take { names, most, ticket, taken } => {
                self.set_going(machine.accept_take(&names, most, ticket), None).await?;
                taken.get_or_init(|| self.machine().tasks_of(ticket));
                return Ok(());
            }
            Amendment::Report { task, result } => {
                Some(machine.accept_report(&task, result.map(|it| it.map_err(Into::into)), jitter, now)?)
            }
            Amendment::Upgrade { version, workflow, is_dry_run } => {
                return Box::pin(self.upgrade(version, workflow, is_dry_run)).await;
            }
        };
        self.set_going(Vec::from_iter(fact), None).await
    }

    /// The reply is written with the facts that it tells of, so the request takes effect once, whoever dies when.
    async fn take_forwarded(&mut self, key: String) -> Result<()> {
        if !self.forwarded.contains(&key)
            && let Some(ForwardedRequest::Pending(amendment)) =
                ForwardedRequest::read(&*self.engine.store, &key).await?
        {
            let reply = ForwardedRequest::Done(self.amend(amendment).await);
            self.batch.changes.push(Change::put(&key, encode(&reply)));
            self.forwarded.insert(key);
        }
        Ok(())
    }

    /// Records a request's facts, and drives the run from now on.
    pub(super) async fn set_going(&mut self, facts: Vec<Fact>, workflow: Option<Workflow>) -> Result<()> {
        let machine = &self.journal.machine;
        let is_cancel = match facts.first() {
            Some(Fact::Signalled { name, .. }) => machine.cancels_on(name),
            first => matches!(first, Some(Fact::Cancelled { .. } | Fact::PluginUndosStopped)),
        };
        let mut is_taken_over = false;
        if self.executor.is_none() && !machine.status().is_finished() {
            let (environment, chunks) =
                (&self.engine.environment, self.engine.runs.chunks(machine.run_id(), WhenShort::GoAhead));
            let executor = Executor::for_run(environment, machine, workflow, &self.applicant, chunks).await?;
            // A run can be cancelled from anywhere, unless it has undos that could then not be run.
            if !is_cancel || machine.has_undos() {
                let only_undos = is_cancel || !machine.can_be_cancelled();
                let mut steps = if only_undos { machine.undo_steps() } else { machine.plan().steps().collect() };
                if let Some(Fact::PluginUndosStopped) = facts.first() {
                    steps.retain(|step| !step.is_plugin());
                }
                executor.check(steps).await?;
            }
            if let (Some(Fact::Started | Fact::Queued), Some(tenancy)) = (facts.first(), &executor.tenancy) {
                tenancy.admit().await?;
            }
            is_taken_over = machine.has_tasks();
            self.recall().await?;
            self.executor = Some(Arc::new(executor));
        }
        if is_cancel && self.machine().can_be_cancelled() {
            self.record_requests_in_flight();
        }
        facts.into_iter().for_each(|fact| self.record(fact));
        if is_taken_over && self.machine().has_tasks() {
            self.take_over();
        }
        Ok(())
    }

    /// A cancel ends steps before they can tell of these, which may have had their effect.
    fn record_requests_in_flight(&mut self) {
        for (step, requests) in std::mem::take(&mut self.in_flight) {
            for (request, began) in requests {
                let (error, ms) = (Some("the run was cancelled meanwhile".into()), clock::millis(began.elapsed()));
                let request = crate::Request { error, ms, ..request };
                self.record(Fact::Noted { step: step.clone(), note: Note::Request(request) });
            }
        }
    }

    /// Takes up the tasks that another driver left, at once unless the run has seen crash after crash.
    fn take_over(&mut self) {
        if !self.machine().state().is_paused {
            self.record_recovery();
        }
        let (crashes, is_paused) = (self.machine().state().crashes, self.machine().state().is_paused);
        if self.applicant.is_suspect(crashes) {
            // A crash while it waits for its turn is none of its own.
            if !is_paused {
                self.record(Fact::Paused);
            }
            self.quarantine = Some(self.applicant.clone().isolate(crashes).boxed());
        } else if is_paused {
            self.record_recovery();
        }
        self.machine().unfinished_tasks().into_iter().for_each(|step| self.tasks.start(step));
    }
}

impl NewRun {
    /// Refuses unless the run that has this id was started with the same workflow, input and tenant, and, where
    /// this is a retry, as the same retry.
    pub(in crate::engine) fn is_repeat_of(&self, existing: &Machine) -> Result<()> {
        let (start, retry_of) = (existing.start(), &self.start.retry_of);
        let difference = match () {
            () if self.workflow.id() != &**existing.plan().id() => "workflow",
            () if self.start.tenant != start.tenant => "tenant",
            () if !self.start.input.means_the_same_as(&start.input) => "input",
            () if retry_of.is_some() && *retry_of != start.retry_of => "origin",
            () if retry_of.is_some() && self.workflow.version() != existing.version() => "version",
            () => return Ok(()),
        };
        let message = format!("a run {} exists, with another {difference}; choose another id", existing.run_id());
        Err(ErrorCode::RunExists.because(message))
    }
}
