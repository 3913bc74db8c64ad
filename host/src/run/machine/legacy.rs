//! Which results of the run that it repeats a retry takes as its own.

use super::Machine;
use super::frame::ListName;
use crate::Json;
use crate::run::EventKind;
use crate::run::fact::{Answered, Legacy, Standing};
use crate::run::handoff::Handed;
use crate::run::reuse::{choice_of, digest};
use crate::step::Path;
use crate::workflow::plan::{Kind, Step, Suspend};

impl Machine {
    /// Ends a step as it ended before, if that result still holds. `payload` is what a `wait` would show.
    pub(super) fn reuse(&mut self, path: &Path, payload: &Json) -> bool {
        let Some(reused) = self.state.start.legacy.results.get(path).filter(|it| it.standing != Standing::Void) else {
            return false;
        };
        let (mut reused, frame) = (reused.clone(), self.frame(path));
        let node = self.plan.node(frame.node);
        let keeps_answer = node.step().is_some_and(|step| step.suspend != Some(Suspend::Next));
        let hands_answer_on = reused.answered.is_some() && !keeps_answer;
        let shows_other_data = reused.input.is_some_and(|input| input != digest(&frame.input.value()))
            || matches!(node.kind, Kind::Wait(_)) && reused.answered.as_ref().is_some_and(|it| it.payload != *payload);
        // What a step did to the world stands, however stale its result: only an undo makes room to do it again.
        let is_stale = (self.state.has_diverged || reused.standing == Standing::Stale)
            && (hands_answer_on || !node.step().is_some_and(Step::may_change_anything));
        let Legacy { results, keys, .. } = &mut self.state.start.legacy;
        if shows_other_data || is_stale {
            reused.standing = Standing::Void;
            results.insert(path.clone(), reused);
            keys.remove(path);
            self.state.has_diverged |= shows_other_data;
            return false;
        }
        results.remove(path);
        if let Some(Answered { wait, payload, by }) = reused.answered {
            self.emit(path, || EventKind::WaitAnswer { wait, answered_by: by }, || Some(Handed::bare(payload)));
        }
        match reused.result {
            Ok(output) => self.succeed(path, output, hands_answer_on),
            Err(failure) => self.fail(path, failure),
        }
        true
    }

    /// What a `foreach` or `branch` settled on before, unless something has turned out differently since.
    pub(super) fn recall(&self, path: &Path) -> Option<Json> {
        let results = &self.state.start.legacy.results;
        let before = if results.is_empty() { None } else { results.get(&choice_of(path)) }?;
        before.result.clone().ok().filter(|_| before.standing == Standing::Good && !self.state.has_diverged)
    }

    /// The arm that was taken before. That may be an `otherwise` with nothing in it.
    pub(super) fn recall_arm(&self, path: &Path, arms: usize) -> Option<ListName> {
        let first: Option<String> = self.recall(path)?.to().ok()?;
        let mut lists = (0..arms as u32).map(ListName::Arm).chain([ListName::Otherwise]);
        lists.find(|list| self.first_of(path, *list) == first.as_deref())
    }

    /// Notes it if a step that ran again has given something else than before, or has failed in its place.
    pub(super) fn compare_output(&mut self, path: &Path, output: Option<&Json>) {
        let results = &mut self.state.start.legacy.results;
        if let Some(before) = results.get(path) {
            self.state.has_diverged |= before.result.as_ref().ok() != output;
            // A failure leaves the comparison open for the next retry.
            if output.is_some() {
                results.remove(path);
            }
        }
    }

    /// Notes it if a `foreach` has another list than before, or a `branch` begins with another node.
    pub(super) fn compare_choice(&mut self, path: &Path, choice: impl FnOnce(&Self) -> Json) {
        if !self.state.start.legacy.results.is_empty() {
            self.compare_output(&choice_of(path), Some(&choice(self)));
        }
    }

    /// Forgets all that was done for an element if another has taken its place.
    pub(super) fn compare_element(&mut self, foreach: &Path, index: u32, element: &Json) {
        let Legacy { results, keys, .. } = &mut self.state.start.legacy;
        if results.is_empty() {
            return;
        }
        let path = Path::from(format!("{foreach}[{index}]"));
        if results.get(&path).is_some_and(|before| before.input != Some(digest(element))) {
            // `0` is the character after `/`.
            let inside = path.clone()..Path::from(format!("{path}0"));
            results.extract_if(inside.clone(), |_, _| true).for_each(drop);
            keys.extract_if(inside, |_, _| true).for_each(drop);
            self.state.has_diverged = true;
        }
    }

    pub(in crate::run) fn has_diverged(&self) -> bool {
        self.state.has_diverged
    }
}
