//! `worker` nodes: their tasks are offered, taken, kept by heartbeats, and ended or left to lapse.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Machine;
use super::waits::is_same_secret;
use crate::format::{Ending, Fact, Offer, Phase};
use crate::model::clock;
use crate::model::key::StepKey;
use crate::workflow::plan::Action;
use crate::{ErrorCode, Failure, FailureCode, Json, Millis, Result, StepError, Term};

/// How long a task is kept without a heartbeat.
const LEASE: Millis = 15_000;
/// This many expired leases fail the try.
const MAX_LAPSES: u32 = 5;
/// A timer that fires this late shows that the host was down. The lease is then extended, up to `MAX_OUTAGES` times.
const OUTAGE_THRESHOLD: Millis = 1000;
const MAX_OUTAGES: u32 = 5;

/// A step for one of the operator's own processes to run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WorkerTask {
    /// What its heartbeats and its end are sent to. A task that lapses is offered again with another.
    pub id: String,
    /// The name in its `worker` node.
    pub name: Arc<str>,
    /// The step's input.
    pub input: Json,
    /// The node's `config`, or `{}`.
    pub config: Json,
    /// The id of the run.
    pub run_id: Arc<str>,
    /// The id of the run's workflow.
    pub workflow_id: Arc<str>,
    /// The tenant that the run is for.
    pub tenant: Option<Arc<str>>,
    /// The step's path in the run.
    pub step_id: Arc<str>,
    /// 1 at first, one more after each failed try.
    pub attempt: u32,
    /// The same on every try of this step in this run, and different everywhere else.
    pub idempotency_key: String,
}

/// The run that a task's id is of.
pub(crate) fn run_of_task(id: &str) -> Option<Arc<str>> {
    String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(id.split_once('.')?.0).ok()?).ok().map(Arc::from)
}

impl Machine {
    /// The name in the `worker` node that is under way at this path, if one is.
    pub(crate) fn worker_at(&self, path: &str) -> Option<&Arc<str>> {
        let action = &self.plan.node(self.state.frames.get(path)?.node).step()?.action;
        if let Action::Worker(name) = action { Some(name) } else { None }
    }

    pub(super) fn offer(&mut self, path: &StepKey, lapses: u32) {
        let Some(name) = self.worker_at(path) else { return };
        let (name, number) = (name.clone(), self.state.workers.numbered + 1);
        let offer = Offer { name: name.clone(), number, lapses, outages: 0, taken: None, is_abandoned: false };
        self.set_phase(path, Phase::Offering(Box::new(offer)));
        self.terms.insert(Term::task(&name), true);
        self.state.workers.numbered = number;
        self.state.workers.offered.entry(name).or_default().insert(number, path.clone());
    }

    /// Takes a task off the run's lists, as its step leaves that phase.
    pub(super) fn withdraw(&mut self, Offer { name, number, .. }: &Offer) {
        let workers = &mut self.state.workers;
        workers.taken.remove(number);
        if workers.offered.get_mut(name).is_some_and(|tasks| tasks.remove(number).is_some() && tasks.is_empty()) {
            workers.offered.remove(name);
            self.terms.insert(Term::task(name), false);
        }
    }

    fn offer_at(&self, path: &str) -> Option<&Offer> {
        if let Phase::Offering(offer) = &self.state.frames.get(path)?.phase { Some(offer) } else { None }
    }

    pub(super) fn is_taken(&self, path: &str) -> bool {
        self.offer_at(path).is_some_and(|offer| offer.taken.is_some())
    }

    pub(super) fn taken(&mut self, path: &StepKey, ticket: u64) {
        let Some(offer) = self.offer_at(path).filter(|offer| offer.taken.is_none()).cloned() else { return };
        let time = self.plan.node(self.frame(path).node).step().map_or(0, |step| step.limits.time);
        let (number, taken) = (offer.number, Some((ticket, clock::after(self.state.now, time))));
        self.set_phase(path, Phase::Offering(Box::new(Offer { taken, ..offer })));
        self.state.workers.taken.insert(number, path.clone());
        self.renew(path);
    }

    pub(super) fn renew(&mut self, path: &StepKey) {
        if let Some((_, deadline)) = self.offer_at(path).and_then(|offer| offer.taken) {
            self.clear_timer(path);
            self.set_timer(path, clock::after(self.state.now, LEASE).min(deadline));
        }
    }

    /// The task's timer has run out.
    pub(super) fn lapse(&mut self, path: &StepKey) {
        let (now, Some(frame)) = (self.state.now, self.state.frames.get_mut(path)) else { return };
        let Phase::Offering(offer) = &mut frame.phase else { return };
        let Offer { lapses, outages, taken: Some((ticket, deadline)), is_abandoned, .. } = **offer else { return };
        if frame.timer.is_some_and(|due| now.saturating_sub(due) > OUTAGE_THRESHOLD) && outages < MAX_OUTAGES {
            (offer.outages, offer.taken) = (outages + 1, Some((ticket, deadline.max(clock::after(now, LEASE)))));
            return self.renew(path);
        }
        let message = match () {
            () if is_abandoned => return self.end_abandoned(path, Ending::Cancelled),
            () if self.frame(path).timer >= Some(deadline) => {
                "the worker took longer than `limits.time`; raise it if the task needs longer"
            }
            () if lapses + 1 >= MAX_LAPSES => {
                "five workers took the task and went silent; see whether it brings them down"
            }
            () => return self.offer(path, lapses + 1),
        };
        let failed = self.end_of_try(path, Err(StepError::of(FailureCode::Timeout, message)), 0.0, self.state.now);
        if let Fact::Failed { code, message, retry_at, .. } = failed {
            self.try_failed(path, Failure::new(code, message, path.path().clone()), retry_at);
        }
    }

    /// Nothing can stop a worker, so a step that one has is left to end by itself, and the run's end waits for that.
    /// False if no worker has the step.
    pub(super) fn abandon(&mut self, path: &StepKey) -> bool {
        let is_taken = self.is_taken(path);
        if let Some(frame) = self.state.frames.get_mut(path).filter(|_| is_taken)
            && let Phase::Offering(offer) = &mut frame.phase
        {
            (offer.is_abandoned, frame.parent) = (true, None);
        }
        is_taken
    }

    pub(super) fn is_abandoned(&self, path: &str) -> bool {
        self.offer_at(path).is_some_and(|offer| offer.is_abandoned)
    }

    pub(super) fn has_abandoned(&self) -> bool {
        self.state.workers.taken.values().any(|path| self.is_abandoned(path))
    }

    pub(super) fn has_abandoned_in(&self, step: &str) -> bool {
        let is_inside = |path: &str| path.strip_prefix(step).is_some_and(|rest| rest.starts_with('/'));
        self.state.workers.taken.values().any(|path| is_inside(path) && self.is_abandoned(path))
    }

    /// Ends an abandoned step. What it did is undone with the rest, if the run does not succeed.
    pub(super) fn end_abandoned(&mut self, path: &StepKey, ending: Ending) {
        self.conclude(path, &ending);
        let frame = self.state.frames.swap_remove(path).expect("the frame is under way");
        if let (Ending::Success(output), false) = (&ending, matches!(self.state.ending, Some(Ending::Success(_)))) {
            self.push_undo(path, &frame, output);
        }
        self.resume_after_worker(path, frame.node, ending);
        if self.state.ending.is_some() && self.state.frames.is_empty() {
            self.undo_next();
        }
    }

    /// The facts with which a worker takes the oldest tasks of these names.
    pub(crate) fn accept_take(&self, names: &[Arc<str>], most: usize, ticket: u64) -> Vec<Fact> {
        let offered = names.iter().filter_map(|name| self.state.workers.offered.get(name));
        let mut oldest: Vec<_> = offered.flat_map(|tasks| tasks.iter().take(most)).collect();
        oldest.sort();
        oldest.dedup();
        oldest.into_iter().take(most).map(|(_, step)| Fact::Taken { step: step.clone(), ticket }).collect()
    }

    /// The tasks that the call with this ticket took.
    pub(crate) fn tasks_of(&self, ticket: u64) -> Vec<WorkerTask> {
        let task = |path: &StepKey| {
            let (offer, frame) =
                (self.offer_at(path).filter(|it| it.taken.is_some_and(|(by, _)| by == ticket))?, self.frame(path));
            let context = self.context(path, frame);
            Some(WorkerTask {
                id: self.task_id(offer.number),
                name: offer.name.clone(),
                input: frame.input.value(),
                idempotency_key: context.idempotency_key(),
                config: context.config,
                run_id: context.run_id,
                workflow_id: context.workflow_id,
                tenant: context.tenant,
                step_id: path.path().clone(),
                attempt: context.attempt,
            })
        };
        self.state.workers.taken.values().filter_map(task).collect()
    }

    fn task_id(&self, number: u64) -> String {
        let secret = hex::encode(self.derive(b't', &number.to_le_bytes()));
        format!("{}.{number}.{secret}", BASE64_URL_SAFE_NO_PAD.encode(&*self.run_id))
    }

    /// The fact that a worker's heartbeat makes or, with a `result`, the end of its task.
    pub(crate) fn accept_report(
        &self,
        id: &str,
        result: Option<Result<Json, StepError>>,
        jitter: f64,
        now: Millis,
    ) -> Result<Fact> {
        let number = id
            .split('.')
            .nth(1)
            .and_then(|number| number.parse().ok())
            .filter(|it| is_same_secret(id, &self.task_id(*it)));
        let refuse = |why: &str| Err(ErrorCode::NotWaiting.because(format!("this task of run {} {why}", self.run_id)));
        match (number.and_then(|number| self.state.workers.taken.get(&number)), result) {
            (None, _) => refuse("has ended or lapsed"),
            (Some(path), None) if self.is_abandoned(path) => {
                refuse("is being cancelled; stop it, and report how it ended")
            }
            (Some(path), None) => Ok(Fact::Heartbeat { step: path.clone() }),
            (Some(path), Some(result)) => Ok(self.end_of_try(path, result, jitter, now)),
        }
    }
}
