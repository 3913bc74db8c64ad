//! The tasks that one run has under way.

use std::collections::VecDeque;
use std::sync::Arc;

use futures::future::{AbortHandle, BoxFuture, abortable};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

use super::executor::Executor;
use super::peers::Peers;
use crate::Result;
use crate::format::Fact;
use crate::model::hash::HashMap;
use crate::model::key::StepKey;
use crate::run::{Machine, Task};
use crate::sandbox::report::{Report, Reporter};
use crate::workflow::plan::Step;

pub(super) struct Tasks {
    reports: Arc<dyn Fn(Report) + Send + Sync>,
    queued: VecDeque<StepKey>,
    wanted: HashMap<StepKey, AbortHandle>,
    /// Those that are wanted, and those that have been told to stop and have yet to.
    running: FuturesUnordered<BoxFuture<'static, (StepKey, Option<Result<Fact>>)>>,
}

impl Tasks {
    pub(super) fn new(reports: Arc<dyn Fn(Report) + Send + Sync>) -> Self {
        Self { reports, queued: VecDeque::new(), wanted: HashMap::default(), running: FuturesUnordered::new() }
    }

    pub(super) fn start(&mut self, step: StepKey) {
        self.queued.push_back(step);
    }

    pub(super) fn stop(&mut self, step: &StepKey) {
        self.wanted.remove(step).iter().for_each(AbortHandle::abort);
    }

    pub(super) fn wants(&self, step: &StepKey) -> bool {
        self.wanted.contains_key(step)
    }

    pub(super) fn count(&self) -> usize {
        self.running.len()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.running.is_empty()
    }

    /// Whether its one task, which is yet to start, is to offer a step to workers.
    pub(super) fn is_lone_offer(&self, machine: &Machine) -> bool {
        self.running.is_empty() && self.queued.len() == 1 && machine.worker_at(&self.queued[0]).is_some()
    }

    /// Starts what is queued, once all that was told to stop has: an undo must not overlap what it cleans up after.
    /// While it `holds_steps`, only expressions are. Says whether any of it may send a request.
    pub(super) fn launch(
        &mut self,
        machine: &Machine,
        executor: &Arc<Executor>,
        peers: &Arc<dyn Peers>,
        holds_steps: bool,
    ) -> bool {
        if self.running.len() > self.wanted.len() {
            return false;
        }
        let (most, mut may_send, mut held) = (executor.environment.effects.max_tasks(), false, Vec::new());
        while self.running.len() < most
            && let Some(step) = self.queued.pop_front()
        {
            let Some(task) = machine.task(&step).filter(|_| !self.wanted.contains_key(&step)) else { continue };
            if holds_steps && matches!(task, Task::Execute { .. } | Task::Resume { .. }) {
                held.push(step);
                continue;
            }
            may_send |= matches!(&task, Task::Execute { node, .. } if executor.plan.node(*node).step().is_some_and(Step::has_rules));
            // A lone step runs on the driver's own task, which saves a hand-over for each of a plain chain.
            // So do expressions: they are quick, and the waits of members and elements then open in their order.
            let is_alone = self.running.is_empty() && self.queued.is_empty();
            let runs_here = is_alone || !matches!(task, Task::Execute { .. } | Task::Resume { .. });
            let (executor, reporter) = (executor.clone(), Reporter { step: step.clone(), run: self.reports.clone() });
            let peers = peers.clone();
            let (work, handle) = abortable(async move { executor.perform(task, reporter, &*peers).await }.boxed());
            self.wanted.insert(step.clone(), handle);
            self.running.push(if runs_here {
                work.map(|outcome| (step, outcome.ok())).boxed()
            } else {
                let spawned = tokio::spawn(work);
                spawned.map(|joined| (step, joined.map_or_else(|_| Some(Err(super::stopped())), Result::ok))).boxed()
            });
        }
        self.queued.extend(held);
        may_send
    }

    /// Waits for a task to end. Never ends while there is none.
    pub(super) async fn next(&mut self) -> (StepKey, Option<Result<Fact>>) {
        let Some(ended) = self.running.next().await else { return std::future::pending().await };
        ended
    }

    /// Takes note of a task's end, and says whether its outcome is still wanted.
    pub(super) fn end(&mut self, step: &StepKey) -> bool {
        self.wanted.remove(step).is_some()
    }

    /// Stops the tasks that were launched, and queues them again.
    pub(super) fn put_back(&mut self) {
        self.queued.extend(self.wanted.keys().cloned());
        self.stop_all();
    }

    pub(super) fn stop_all(&mut self) {
        self.wanted.drain().for_each(|(_, handle)| handle.abort());
    }
}

impl Drop for Tasks {
    fn drop(&mut self) {
        self.stop_all();
    }
}
