//! How a run ends: at once with a result, or after its undos when it has failed or been cancelled.

use serde::{Deserialize, Serialize};

use super::frame::{Frame, ListName, Phase};
use super::{Ending, Machine};
use crate::run::EventKind;
use crate::run::event::HIDDEN;
use crate::run::handoff::Handed;
use crate::step::Path;
use crate::{Failure, FailureCode, Json};

const MAX_CRASHES: u32 = 5;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Unwinding {
    /// The undos still to run, oldest first, each as the frame that it will run in.
    pending: Vec<(Path, Frame)>,
    /// The number of the last event before the undos.
    began: u64,
    undone: Vec<Path>,
    pub(super) failures: Vec<Failure>,
    /// Crashes since a task last ended.
    pub(super) crashes: u32,
    /// Whether the last host stopped on purpose.
    pub(super) paused: bool,
}

impl Machine {
    pub(super) fn remember_undo(&mut self, path: &Path, done: &Frame, output: &Json) {
        if self.plan.node(done.node).undo.is_empty() || self.state.ending.is_some() {
            return;
        }
        self.state.scopes.pin(done.scope);
        let frame = Frame::new(done.node, done.scope, Handed::bare(output.clone()));
        let frame = Frame { phase: Phase::Undoing, knows_link: done.knows_link, ..frame };
        self.state.unwinding.pending.push((path.clone(), frame));
    }

    pub(super) fn cancel_run(&mut self) {
        if self.can_be_cancelled() {
            self.conclude(&Path::default(), &Ending::Cancelled);
            self.state.frames.clear();
            self.end_run(Ending::Cancelled);
        }
    }

    /// Undos are never cut short.
    pub(crate) fn can_be_cancelled(&self) -> bool {
        self.state.ending.is_none()
    }

    pub(crate) fn has_undos(&self) -> bool {
        !self.state.unwinding.pending.is_empty()
    }

    pub(super) fn recovered(&mut self) {
        let unwinding = &mut self.state.unwinding;
        unwinding.crashes += u32::from(!std::mem::take(&mut unwinding.paused));
        if unwinding.crashes < MAX_CRASHES {
            return;
        }
        unwinding.crashes = 0;
        let Some(step) = self.unfinished_tasks().into_iter().next() else { return };
        let message =
            format!("the host stopped {MAX_CRASHES} times in a row during this step, so it is not tried again");
        let failure = Failure { code: FailureCode::HostCrashed, message, step: step.clone() };
        if self.state.ending.is_some() {
            return self.fail(&step, failure);
        }
        // No `onError` runs: whatever brings the host down may be beside this step, or around it.
        let mut next = Some(step);
        while let Some(path) = next {
            self.conclude(&path, &Ending::Failed(failure.clone()));
            next = self.state.frames.remove(&path).and_then(|frame| frame.parent).map(|(owner, lane)| {
                self.remove_lane(&owner, lane);
                owner
            });
        }
        self.end_run(Ending::Failed(failure));
    }

    /// Takes over once the workflow's own frame is gone.
    pub(super) fn end_run(&mut self, ending: Ending) {
        if let Ending::Success(_) = ending {
            self.state.unwinding.pending.clear();
        }
        self.state.unwinding.began = self.state.events;
        self.state.ending = Some(ending);
        self.undo_next();
    }

    /// `failure` says whether the undo may have known the link to a wait.
    pub(super) fn undone_one(&mut self, path: &Path, failure: Option<(Failure, bool)>) {
        let unwinding = &mut self.state.unwinding;
        match failure {
            None => unwinding.undone.push(path.clone()),
            Some((failure, false)) => unwinding.failures.push(failure),
            Some((failure, true)) => unwinding.failures.push(Failure { message: HIDDEN.into(), ..failure }),
        }
        self.undo_next();
    }

    fn undo_next(&mut self) {
        if let Some((path, frame)) = self.state.unwinding.pending.pop() {
            let (output, scope) = (frame.input.clone(), frame.scope);
            self.state.frames.insert(path.clone(), frame);
            return self.open_lane(&path, ListName::Undo, output, scope);
        }
        let Some(ending) = self.state.ending.clone() else { return };
        self.state.ended_at = Some(self.state.now);
        (self.state.scopes, self.state.waits) = Default::default();
        self.emit("", || EventKind::RunEnd { status: ending.status(), error: ending.error() }, || None);
    }

    /// The number of the last event before the undos, and the nodes that they undid.
    pub(in crate::run) fn undone(&self) -> (u64, &[Path]) {
        (self.state.unwinding.began, &self.state.unwinding.undone)
    }
}
