//! The rule of a retry, for code: which of its steps it takes over, and the recorded turns that it needs for that.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Retry, Survey};
use crate::format::{InputKind, Prior, PriorTurns, Recorded, RecordedItem, StoredStep, fold_made};
use crate::model::key::StepKey;
use crate::model::value::load_any;
use crate::workflow::plan::{Kind, Plan, ROOT};
use crate::{ErrorCode, Result, Status};

/// Where code failed with an error of its own, which may be its way of passing one on: the first of its steps that failed.
pub(super) fn first_failure<'s>(
    plan: &Plan,
    steps: &HashMap<&'s str, &'s StoredStep>,
    failed: &str,
) -> Option<&'s str> {
    plan.node(steps.get(failed).map_or(ROOT, |step| step.node)).code()?;
    let inside = steps.values().filter(|step| step.key.is_within(failed) && *step.key != *failed);
    let own = inside.filter(|step| step.error.as_ref().is_some_and(|error| *error.step == *step.key));
    own.filter(|step| step.status == Status::Failed).min_by_key(|step| step.began).map(|step| &*step.key)
}

impl Survey<'_> {
    fn is_call(&self, step: &StoredStep) -> bool {
        matches!(self.plan.node(step.node).kind, Kind::Call)
    }

    /// The path of the innermost code that a step is, or is in.
    fn code_around<'k>(&self, key: &'k StepKey) -> Option<&'k str> {
        let is_code =
            |outer: &str| self.plan.node(self.by_key.get(outer).map_or(ROOT, |step| step.node)).code().is_some();
        [""].into_iter().chain(self.lineage(key)).filter(|outer| is_code(outer)).last()
    }

    /// Whether code began this step only after the one that goes again had failed, as in a `catch`. It need not come again.
    pub(super) fn followed_failure(&self, key: &StepKey) -> bool {
        let Some(code) = self.code_around(key) else { return false };
        let (Some(step), Some(failed)) = (self.by_key.get(&**key), self.first_failed) else { return false };
        failed.key.is_within(code) && failed.ended < step.began
    }
}

impl Retry<'_> {
    /// The event with which the first `fetch` step began that got an error for a reply, and may be why its code failed.
    /// None is looked for before a wait, a sleep or an effect: the code has acted on that reply, and another one could
    /// move a later request to a new path, where it would be sent twice.
    pub(super) async fn first_error_reply(&self, survey: &Survey<'_>, failed: &StepKey) -> Result<Option<u64>> {
        let Some(code) = survey.code_around(failed) else { return Ok(None) };
        let inside = |step: &&StoredStep| step.key.is_within(code) && survey.by_key.contains_key(&*step.key);
        let only_reads = |step: &&StoredStep| step.attempts.is_some() && !step.is_effect;
        let mut first = None;
        for step in self.steps.iter().rev().filter(inside).take_while(only_reads).filter(|step| survey.is_call(step)) {
            // A function's input is `null`.
            if step.load_input(self.chunks).await?.get("url").is_some()
                && let Some(reply) = load_any(step.output.as_ref(), self.chunks).await?
                && reply.get("status").and_then(|status| status.to::<u16>().ok()) >= Some(400)
            {
                first = Some(step.began);
            }
        }
        Ok(first)
    }

    /// A function is replayed together with all that it called, or not at all.
    pub(super) fn drop_results_of_rerun_calls(&self, survey: &Survey, prior: &mut Prior) {
        let goes_again = |step: &&&StoredStep| self.is_released(survey, step) || step.began == survey.cut;
        let around: HashSet<_> =
            survey.by_key.values().filter(goes_again).flat_map(|step| survey.lineage(&step.key)).collect();
        for call in around.into_iter().filter_map(|key| survey.by_key.get(key)).filter(|step| survey.is_call(step)) {
            prior.nodes.get_mut(&call.key).map(|node| node.result.take());
        }
    }

    pub(super) fn add_turns(&self, survey: &Survey, prior: &mut Prior) -> Result<()> {
        let has_result = |key: &str| prior.nodes.get(key).is_some_and(|node| node.result.is_some());
        let is_kept = |key: &StepKey| {
            let Some(step) = survey.by_key.get(&**key) else { return false };
            let is_replayed =
                |outer: &str| has_result(outer) && survey.by_key.get(outer).is_some_and(|it| survey.is_call(it));
            has_result(key) || survey.lineage(key).any(is_replayed) || !survey.is_call(step) && step.ended < survey.cut
        };
        let (mut code, unwound_at) = (BTreeMap::<_, PriorTurns>::new(), self.machine.state().unwinding.began);
        for Recorded { number, after, step: node, item } in self.recordings.iter().filter(|it| it.after < unwound_at) {
            match item {
                RecordedItem::Turn(turn) => {
                    let (turns, step) = (code.entry(node.clone()).or_default(), &turn.input.step);
                    let is_needed = if step == node { *after < survey.cut } else { is_kept(step) };
                    // A wait that is taken over tells nobody of itself again.
                    if is_needed && !matches!(turn.input.kind, InputKind::Notify(_)) {
                        turns.turns.insert(*number, turn.clone());
                    }
                    // An inner step may have begun more than once, and only the last time counts.
                    let is_open = |step: &StepKey| {
                        survey.by_key.get(&**step).is_some_and(|step| (step.began..step.ended).contains(after))
                    };
                    for (step, made) in turn.made.iter().filter(|(step, _)| is_open(step)) {
                        let so_far = turns.made.entry(step.clone()).or_default();
                        *so_far = fold_made(*so_far, *made);
                    }
                }
                RecordedItem::Full => {
                    let lost = survey.by_key.values().filter(|step| step.key.is_within(node) && step.ended > *after);
                    if let Some(step) = lost.filter(|step| is_kept(&step.key)).min_by_key(|step| step.began) {
                        return Err(ErrorCode::Diverged.because(format!(
                            "the code's recording reached its 64 MiB before {} ended; go again from an earlier step, with `--from`",
                            step.key
                        )));
                    }
                }
                RecordedItem::Try(..) | RecordedItem::Reread(..) => {}
            }
        }
        // Inherited turns that the run did not reach follow its own.
        for (node, left) in self.machine.state().prior.iter().flat_map(|prior| &prior.code) {
            let (turns, first) = (code.entry(node.clone()).or_default(), self.machine.state().recordings);
            let owed = left.turns.iter().filter(|(_, turn)| turn.input.step.lineage().any(has_result));
            turns.turns.extend(owed.map(|(number, turn)| (first + number, turn.clone())));
            turns.made.extend(
                left.made
                    .iter()
                    .filter(|(step, _)| left.ahead.contains_key(*step))
                    .map(|(step, made)| (step.clone(), *made)),
            );
        }
        for (node, turns) in &mut code {
            let is_effect =
                |step: &StepKey| prior.nodes.get(step).and_then(|it| it.result.as_ref()).is_some_and(|it| it.is_effect);
            turns.made.retain(|step, _| is_effect(step));
            turns.cut = survey.cut;
            for step in turns.turns.values().map(|turn| &turn.input.step).filter(|step| *step != node) {
                *turns.ahead.entry(step.clone()).or_default() += 1;
            }
        }
        prior.code = code;
        Ok(())
    }
}
