//! Being accepted and queued, and waiting for child runs.

use std::sync::Arc;

use super::{Command, Machine};
use crate::format::{Fact, Parent, Phase, Start};
use crate::model::key::StepKey;
use crate::run::{Notice, scoped_key};
use crate::workflow::plan::{Action, Overlap, Plan, StartRun};
use crate::{FailureCode, Json, Millis, StepError, Term};

impl Machine {
    /// Its key, with its tenant and workflow, if it has one.
    pub(crate) fn scoped_key(&self) -> Option<Arc<str>> {
        let start = &self.state.start;
        Some(scoped_key(start.tenant.as_deref(), self.plan.id(), start.key.as_ref()?))
    }

    /// Whether it is new, or queued. A queued run has events once it has been upgraded.
    pub(crate) fn is_still_to_begin(&self) -> bool {
        self.state.events == 0 || self.is_queued()
    }

    pub(crate) fn is_queued(&self) -> bool {
        self.state.is_queued && self.state.ending.is_none()
    }

    pub(crate) fn overlap(&self) -> Overlap {
        self.state.start.overlap(&self.plan)
    }

    pub(super) fn accept(&mut self) {
        let start = &self.state.start;
        let labels = start.labels.iter().map(|(name, value)| Term::label(name, value));
        let terms = labels
            .chain(start.key.as_deref().map(Term::key))
            .chain(start.parent.as_ref().map(|it| Term::parent(&it.run)));
        self.terms.extend(terms.map(|term| (term, true)));
        self.state.started_at = self.state.now;
    }

    pub(super) fn queue(&mut self) {
        self.accept();
        self.state.is_queued = true;
        if let Some(key) = self.scoped_key().filter(|_| self.overlap() == Overlap::Replace) {
            self.commands.push(Command::Tell(Notice::Replace { run: self.run_id.clone(), key }));
        }
    }

    pub(super) fn await_child(&mut self, path: &StepKey, child: Arc<str>) {
        // A child that has been damaged cannot say who waits for it.
        self.terms.insert(Term::child(&child), true);
        self.set_phase(path, Phase::AwaitingChild(child));
    }

    /// What this child knows of the step that waits for it, if one does.
    pub(crate) fn as_parent_of(&self, child: &Arc<str>) -> Option<Parent> {
        let path = self.state.frames.keys().find(|path| self.child_ids_at(path).contains(child))?;
        self.awaiting(path).map(|(_, parent)| parent)
    }

    /// The children that its steps wait for.
    pub(crate) fn awaited_children(&self) -> impl Iterator<Item = &Arc<str>> {
        let frames = self.state.frames.values().filter(|_| self.state.children > 0);
        frames.filter_map(|frame| if let Phase::AwaitingChild(child) = &frame.phase { Some(child) } else { None })
    }

    /// The step's `start`, and what its child knows of it, if it waits for one or is about to.
    fn awaiting(&self, path: &StepKey) -> Option<(&StartRun, Parent)> {
        let frame =
            self.state.frames.get(path).filter(|it| matches!(it.phase, Phase::Executing | Phase::AwaitingChild(_)))?;
        let Action::Start(start) = &self.plan.node(frame.node).step()?.action else { return None };
        start.wait.then(|| (&**start, self.context(path, frame).as_parent(true)))
    }

    /// The ids that a child which the step waits for can have. Its task may have started one, and not have said so.
    fn child_ids_at(&self, path: &StepKey) -> Vec<Arc<str>> {
        let Some((StartRun { workflow, .. }, parent)) = self.awaiting(path) else { return Vec::new() };
        match &self.frame(path).phase {
            Phase::AwaitingChild(child) => vec![child.clone()],
            _ => vec![parent.child_id(workflow), parent.retry_id(workflow)],
        }
    }

    /// The possible ids of all the children that it waits for. Some may name no run.
    pub(crate) fn child_ids(&self) -> Vec<Arc<str>> {
        self.state.frames.keys().flat_map(|path| self.child_ids_at(path)).collect()
    }

    pub(super) fn cancel_child(&mut self, path: &StepKey) {
        let children = self.child_ids_at(path);
        let reason = self.state.cancel_reason.clone().unwrap_or_else(|| "its parent no longer waits for it".into());
        self.commands
            .extend(children.into_iter().map(|run| Command::Tell(Notice::Cancel { run, reason: reason.clone() })));
    }

    /// The fact that a child's end makes, unless the try that started it is over.
    pub(crate) fn accept_child(
        &self,
        from: &Parent,
        result: Result<Json, StepError>,
        jitter: f64,
        now: Millis,
    ) -> Option<Fact> {
        self.awaiting(&from.step).filter(|(_, own)| own == from)?;
        Some(self.end_of_try(&from.step, result, jitter, now))
    }

    /// The fact for a try that ended outside any task.
    pub(super) fn end_of_try(&self, path: &StepKey, result: Result<Json, StepError>, jitter: f64, now: Millis) -> Fact {
        let frame = self.frame(path);
        let step = self.plan.node(frame.node).step().expect("only steps are tried");
        let checked = result.and_then(|output| {
            let miss =
                |problem| StepError::of(FailureCode::InvalidOutput, format!("the output misses its schema: {problem}"));
            step.output.check(&output).map(|()| output).map_err(miss)
        });
        match checked {
            Ok(value) => Fact::Returned { step: path.clone(), value },
            Err(error) => {
                let retry_at = step.retry.next_try(frame.tries.failed + 1, &error, jitter, now);
                Fact::Failed {
                    step: path.clone(),
                    code: error.code,
                    message: error.message,
                    data: error.data,
                    retry_at,
                }
            }
        }
    }
}

impl Start {
    /// A retry, and a child that is waited for, always queue.
    pub(crate) fn overlap(&self, plan: &Plan) -> Overlap {
        let always_queues = self.retry_of.is_some() || self.parent.as_ref().is_some_and(|parent| parent.waits);
        if always_queues { Overlap::Queue } else { plan.coordination.overlap }
    }
}
