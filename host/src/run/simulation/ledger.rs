//! What a run and its retries have done to the world, kept apart from the rule that they go by.

use std::collections::{HashMap, HashSet};

use crate::format::StoredStep;
use crate::model::key::StepKey;
use crate::run::{Machine, Task};
use crate::workflow::plan::Step;
use crate::{FailureCode, Json, Status};

#[derive(Default)]
pub(super) struct Ledger {
    /// The steps whose effects stand, each with whether its run succeeded.
    standing: HashMap<StepKey, bool>,
    /// In order, the marks in each value that a task gave, with those in all that it saw, unless it had an effect.
    derivations: Vec<(Vec<u64>, Vec<u64>)>,
    /// The marks of results that were undone, and of all that was worked out from them.
    void: HashSet<u64>,
    /// The idempotency keys that steps have to have again, and those that they must not: in the next run, and ever.
    kept_keys: HashMap<StepKey, [u8; 16]>,
    replaced_keys: HashSet<[u8; 16]>,
    spent_keys: HashSet<[u8; 16]>,
}

/// The world puts a long random number into most of the values that it makes.
fn marks(value: &Json) -> impl Iterator<Item = u64> {
    value.as_str().split(|it: char| !it.is_ascii_digit()).filter(|it| it.len() > 12).filter_map(|it| it.parse().ok())
}

fn seen_by(task: &Task) -> Vec<u64> {
    let (Task::Execute { input, context, .. } | Task::Evaluate { input, context, .. }) = task else {
        return Vec::new();
    };
    let results = context.results.iter().flat_map(|scope| scope.values()).filter_map(|value| value.whole());
    [&input.top].into_iter().chain(&input.under).chain(results).flat_map(marks).collect()
}

impl Ledger {
    /// Checks a task that is about to start, outside any undo and `notify`.
    pub(super) fn admit(&self, step: &StepKey, task: &Task) {
        if !self.void.is_empty() {
            assert!(!seen_by(task).iter().any(|mark| self.void.contains(mark)), "{step} is handed an undone result");
        }
        if let Task::Execute { context, .. } = task {
            assert!(!self.standing.contains_key(step), "{step} runs again although its effect stands");
            assert!(!self.spent_keys.contains(&context.key), "{step} has the key of a step that was undone");
            assert!(!self.replaced_keys.contains(&context.key), "{step} did not get a new key");
            let is_kept = self.kept_keys.get(step).is_none_or(|key| *key == context.key);
            assert!(is_kept || step.contains('['), "{step} has lost its key");
        }
    }

    pub(super) fn note_value(&mut self, task: &Task, is_effect: bool, value: &Json) {
        let made = Vec::from_iter(marks(value));
        made.iter().for_each(|mark| _ = self.void.remove(mark));
        self.derivations.push((made, if is_effect { Vec::new() } else { seen_by(task) }));
    }

    /// Takes in a run that has ended.
    pub(super) fn close_run(&mut self, machine: &Machine, steps: &[StoredStep]) {
        let (unwinding, has_succeeded) = (&machine.state().unwinding, machine.status() == Status::Success);
        let own = || steps.iter().filter(|step| step.began <= unwinding.began && !step.knows_link);
        if has_succeeded && own().all(|step| step.status == Status::Success) {
            let reused: HashSet<_> = own().filter(|step| step.is_reused).map(|step| &step.key).collect();
            assert!(self.standing.keys().all(|key| reused.contains(key)), "the run lost track of an effect");
        }
        (self.kept_keys, self.replaced_keys) = Default::default();
        for step in own() {
            let is_undone = unwinding.undone.iter().any(|node| step.key.is_within(node));
            let Some(node) = machine.plan().node(step.node).step() else { continue };
            if is_undone {
                assert!(
                    self.standing.remove(&step.key) != Some(true),
                    "{} was undone after its run succeeded",
                    step.key
                );
                self.spent_keys.insert(machine.key_of(step));
                let is_answer = step.answered.is_some() || step.suspend_payload.is_some();
                self.void.extend(step.output.iter().filter(|_| !is_answer).filter_map(|it| it.whole()).flat_map(marks));
            } else if step.status == Status::Success && Step::may_change_anything(node) {
                *self.standing.entry(step.key.clone()).or_default() |= has_succeeded;
            } else if step.status != Status::Success {
                self.kept_keys.insert(step.key.clone(), machine.key_of(step));
            }
        }
        self.standing.retain(|key, _| !unwinding.undone.iter().any(|node| key.is_within(node)));
        for (made, seen) in &self.derivations {
            if seen.iter().any(|mark| self.void.contains(mark)) {
                self.void.extend(made);
            }
        }
        // What has been made anew since is not void for having once been made from something that is.
        self.derivations.retain(|(made, _)| !made.iter().any(|mark| self.void.contains(mark)));
    }

    /// Whoever names a step lets it, and all that began after it, happen again.
    pub(super) fn release(&mut self, named: &StoredStep, steps: &[StoredStep], has_diverged: bool) {
        let later = || steps.iter().filter(|step| step.began > named.ended).chain([named]);
        // The run never came to the effects that followed the step at which it diverged.
        let is_stop = |step: &StoredStep| {
            step.status != Status::Success && (has_diverged || self.standing.contains_key(&step.key))
        };
        let has_stopped = later().any(is_stop);
        let is_ahead = |key: &StepKey| has_stopped && steps.iter().all(|step| step.key != *key);
        let released = self.standing.extract_if(|key, _| is_ahead(key) || later().any(|node| key.is_within(&node.key)));
        // A step that diverged was not executed, so its key is still that of its earlier effect.
        let diverged = later().filter(|step| step.error.as_ref().is_some_and(|it| it.code == FailureCode::Diverged));
        let repeated = released.map(|(key, _)| key).chain(diverged.map(|step| step.key.clone()));
        repeated.filter(|key| !key.is_within(&named.key)).for_each(|key| _ = self.kept_keys.remove(&key));
    }

    pub(super) fn forget_keys(&mut self) {
        self.replaced_keys = self.kept_keys.drain().map(|(_, key)| key).collect();
    }
}
