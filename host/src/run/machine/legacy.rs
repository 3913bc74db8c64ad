//! Which results of the run that it repeats a retry takes as its own.

use super::Machine;
use super::flow::shape;
use crate::run::EventKind;
use crate::run::fact::{Answered, Standing};
use crate::run::handoff::Handed;
use crate::step::Path;
use crate::workflow::plan::{Node, Step, Suspend};
use crate::{Digest, Json};

impl Machine {
    /// Ends a step as it ended before, if that result still holds.
    pub(super) fn reuse(&mut self, path: &Path, node: &Node) -> bool {
        if self.is_redone(path) {
            return false;
        }
        let Some(reused) = self.state.start.legacy.results.remove(path) else { return false };
        let is_same = |input| input == Digest::of(self.frame(path).input.value().as_str().as_bytes());
        let keeps_answer = node.step().is_some_and(|step| step.suspend != Some(Suspend::Next));
        let hands_answer_on = reused.answered.is_some() && !keeps_answer;
        // What a step did to the world stands, however stale its result: only an undo makes room to do it again.
        let is_stale = self.state.has_diverged
            && reused.standing == Standing::Derived
            && (hands_answer_on || !node.step().is_some_and(Step::may_change_anything));
        if is_stale || shape(node).is_err() || !reused.input.is_none_or(is_same) {
            self.state.start.legacy.keys.remove(path);
            return false;
        }
        if let Some(Answered { wait, payload, by }) = reused.answered {
            self.emit(path, || EventKind::WaitAnswer { wait, answered_by: by }, || Some(Handed::bare(payload)));
        }
        match reused.result {
            Ok(output) => self.succeed(path, output, hands_answer_on),
            Err(failure) => self.fail(path, failure),
        }
        true
    }

    /// Notes it if a step that was undone has now given something else.
    pub(super) fn compare_with_undone(&mut self, path: &Path, output: &Json) {
        if self.is_redone(path) {
            let before = self.state.start.legacy.results.remove(path).and_then(|undone| undone.result.ok());
            self.state.has_diverged |= before.as_ref() != Some(output);
        }
    }

    fn is_redone(&self, path: &Path) -> bool {
        self.state.start.legacy.results.get(path).is_some_and(|reused| reused.standing == Standing::Undone)
    }
}
