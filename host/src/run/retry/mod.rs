//! The rule of a retry: which of a finished run's results, values and keys the next run takes over.

mod code;

use std::collections::{HashMap, HashSet};
use std::mem::discriminant;

use super::Machine;
use super::machine::shape;
use super::past::{digest, diverged};
use crate::format::{Answered, Choice, Evaluated, Prior, PriorNode, PriorResult, Recorded, StoredStep};
use crate::model::key::{StepKey, without_indexes};
use crate::model::value::{Chunks, load_any};
use crate::workflow::plan::{Kind, Node, Plan, ROOT, Sleep, Suspend};
use crate::{ErrorCode, Json, Result, Status};

/// A finished run, and how it is to go again.
pub(crate) struct Retry<'a> {
    pub(crate) machine: &'a Machine,
    /// All its steps, in the order in which they began.
    pub(crate) steps: &'a [StoredStep],
    pub(crate) recordings: &'a [Recorded],
    pub(crate) chunks: &'a dyn Chunks,
    /// The new run's plan, if that is of another version.
    pub(crate) plan: Option<&'a Plan>,
    pub(crate) from: Option<&'a str>,
    pub(crate) has_new_keys: bool,
}

/// What is worked out about the run as a whole, before each step is judged.
struct Survey<'a> {
    by_key: HashMap<&'a str, &'a StoredStep>,
    undone: HashSet<&'a str>,
    /// The event with which the named step ended. Effects that began after it may happen again.
    named_end: u64,
    /// The event from which the run goes again.
    cut: u64,
    /// For another version, its nodes by path, and the paths of those before its first difference.
    other: Option<(HashMap<String, &'a Node>, HashSet<String>)>,
    /// The failures that led to an effect, in an `onError`, that stands.
    binding_failures: HashSet<&'a str>,
    plan: &'a Plan,
    /// The step that the run goes again from, if that failed.
    first_failed: Option<&'a StoredStep>,
}

impl<'a> Retry<'a> {
    pub(crate) async fn prior(&self) -> Result<Prior> {
        let (survey, state) = (self.survey().await?, self.machine.state());
        let mut inherited = state.prior.as_deref().cloned().unwrap_or_default();
        // A retry that never began hands on all that it was given, which holds for the same retry once more.
        if state.is_queued && self.plan.is_none() && self.from.is_none() && !self.has_new_keys {
            return Ok(inherited);
        }
        inherited.keep_for_next_retry();
        let mut prior = Prior::default();
        for step in self.steps.iter().filter(|step| !step.knows_link) {
            let node = match step.began > state.unwinding.began {
                true => self.undo_step(&survey, step),
                false => self.node(&survey, step).await?,
            };
            prior.nodes.insert(step.key.clone(), node);
        }
        self.count_rounds(&survey, &mut prior);
        self.drop_results_of_rerun_calls(&survey, &mut prior);
        // What the run inherited from the one before it, and did not take over, passes on to the next.
        let released = self.released_effects(&survey, &inherited);
        for (key, left) in inherited.nodes.iter().filter(|(key, _)| !survey.is_undone(key)) {
            // A `foreach` can be left over although the run came to it, and then keeps the list that it had there.
            let evaluated = prior.nodes.remove(key).unwrap_or_default().evaluated;
            let mut left = PriorNode { evaluated, ..left.clone() };
            if self.is_named(&survey, key) {
                left.result = None;
            } else if let Some(effect) = left.result.take_if(|_| released.contains(key)) {
                // A failed request may have got through, so only a step that succeeded gets a new key.
                left.key.take_if(|_| effect.result.is_ok());
            }
            left.key.take_if(|_| self.has_new_keys && left.result.is_none());
            if let Some(effect) = &left.result {
                let is_answer = effect.answered.as_ref().is_some_and(|answered| answered.is_result);
                self.check_fit(&survey, key, None, &effect.result, is_answer)?;
            }
            prior.nodes.insert(key.clone(), left);
        }
        let is_required = |node: &PriorNode| node.result.as_ref().is_some_and(|prior| prior.is_effect);
        let is_optional = |key: &StepKey| {
            state.prior.as_ref().is_some_and(|it| it.nodes.contains_key(key) && !it.required.contains(key))
                || survey.by_key.get(&**key).is_some_and(|step| step.is_removed())
        };
        let required = prior.nodes.iter().filter(|(key, node)| is_required(node) && !is_optional(key));
        prior.required = required.map(|(key, _)| key).filter(|key| !survey.followed_failure(key)).cloned().collect();
        self.add_turns(&survey, &mut prior)?;
        Ok(prior)
    }

    /// The steps that `prior` reuses, and those that go again.
    pub(crate) fn preview(&self, prior: &Prior) -> (Vec<StepKey>, Vec<StepKey>) {
        let (plan, unwound_at) = (self.machine.plan(), self.machine.state().unwinding.began);
        let own = self.steps.iter().filter(|step| !step.knows_link && step.began <= unwound_at);
        let own = own.filter(|step| shape(plan.node(step.node)).is_ok()).map(|step| &step.key);
        let is_reused = |key: &StepKey| prior.nodes.get(key).is_some_and(|node| node.result.is_some());
        let all: indexmap::IndexSet<_> = own.chain(&prior.required).cloned().collect();
        all.into_iter().partition(is_reused)
    }

    async fn survey(&self) -> Result<Survey<'a>> {
        let (run, state) = (self.machine.record(), self.machine.state());
        let own = self.steps.iter().filter(|step| !step.knows_link && step.began <= state.unwinding.began);
        let by_key: HashMap<_, _> = own.map(|step| (&*step.key, step)).collect();
        let is_known =
            |from: &str| by_key.contains_key(from) || state.prior.iter().any(|it| it.nodes.contains_key(from));
        let id = &run.run_id;
        match (self.from, state.unwinding.failures.first()) {
            (Some(from), _) if !is_known(from) => {
                let message = format!("run {id} has no step {from:?}; name one by its path in the run");
                return Err(ErrorCode::NotFound.because(message));
            }
            (None, _) if run.status == Status::Success => {
                return Err(
                    ErrorCode::InvalidInput.because(format!("run {id} succeeded; name the step to go again from"))
                );
            }
            (None, Some((node, _))) => {
                return Err(ErrorCode::InvalidInput.because(format!(
                    "the undo of {node} failed, so its result may or may not stand; name the step to go again from, \
                     which is {node} to run it again, or a later one to keep its result"
                )));
            }
            _ => {}
        }
        let undone: HashSet<_> = state.unwinding.undone.iter().map(|key| &**key).collect();
        let (plan, failed) = (self.machine.plan(), run.error.as_ref().map(|error| &*error.step));
        let failed = failed.map(|failed| code::first_failure(plan, &by_key, failed).unwrap_or(failed));
        let starts = undone.iter().copied().chain(self.from).chain(failed);
        let cut = starts.filter_map(|key| by_key.get(key)).map(|step| step.began).min().unwrap_or(u64::MAX);
        let first_failed = failed.and_then(|failed| by_key.get(failed).copied());
        let named_end = self.from.and_then(|from| by_key.get(from)).map_or(u64::MAX, |step| step.ended);
        let other = self.plan.map(|plan| (nodes_by_path(plan), unchanged(self.machine.plan(), plan)));
        let mut survey =
            Survey { by_key, undone, named_end, cut, other, binding_failures: HashSet::new(), plan, first_failed };
        if let Some(error) = &run.error
            && let Some(began) = self.first_error_reply(&survey, &error.step.clone().into()).await?
        {
            survey.cut = cut.min(began);
        }

        let mut binding = HashSet::new();
        for effect in survey.by_key.values().filter(|step| self.stands(&survey, step)) {
            let around = survey.lineage(&effect.key).filter_map(|key| survey.by_key.get(key).copied());
            let handled = around.filter(|outer| outer.ended < effect.began);
            binding.extend(handled.filter_map(|outer| Some(&*outer.error.as_ref()?.step)));
        }
        survey.binding_failures = binding;
        Ok(survey)
    }

    fn is_named(&self, survey: &Survey, key: &StepKey) -> bool {
        self.from.is_some_and(|from| survey.lineage(key).any(|node| node == from))
    }

    /// Whether a step must not run again: it may have changed something, and is not released.
    fn stands(&self, survey: &Survey, step: &StoredStep) -> bool {
        step.is_effect && step.status == Status::Success && !self.is_released(survey, step)
    }

    /// Whether a step may run again, as it was undone, or is in or after the step that `from` names.
    fn is_released(&self, survey: &Survey, step: &StoredStep) -> bool {
        survey.is_undone(&step.key) || self.is_named(survey, &step.key) || step.began > survey.named_end
    }

    /// The effects that the run inherited and did not take over, and that `from` releases: those that it diverged at, and
    /// those that had followed them. Steps beside the named one might have led to the latter, which then still stand.
    fn released_effects<'p>(&self, survey: &Survey, inherited: &'p Prior) -> HashSet<&'p StepKey> {
        let Some(named) = self.from.and_then(|from| survey.by_key.get(from)) else { return HashSet::new() };
        let effects = inherited.nodes.iter().filter_map(|(key, node)| Some((key, node.result.as_ref()?.ended)));
        let (reached, ahead): (Vec<_>, Vec<_>) = effects.partition(|(key, _)| survey.by_key.contains_key(&***key));
        let follows = |key: &StepKey| *key == named.key || survey.by_key[&**key].began > named.ended;
        let mut released = Vec::from_iter(reached.into_iter().filter(|(key, _)| follows(key)));
        let is_beside = |step: &&StoredStep| {
            (step.began..step.ended).contains(&named.ended) && !survey.lineage(&named.key).any(|it| it == &*step.key)
        };
        if let Some(first) = released.iter().map(|(_, ended)| *ended).min()
            && !survey.by_key.values().any(is_beside)
        {
            released
                .extend(ahead.into_iter().filter(|(key, ended)| *ended > first && inherited.required.contains(*key)));
        }
        released.into_iter().map(|(key, _)| key).collect()
    }

    /// A step of an undo that failed keeps its key, as that undo may be run again for the same result.
    fn undo_step(&self, survey: &Survey, step: &StoredStep) -> PriorNode {
        let keeps_key = !survey.is_undone(&step.key) && !self.is_named(survey, &step.key) && !self.has_new_keys;
        PriorNode { key: keeps_key.then(|| self.machine.key_of(step)), ..PriorNode::default() }
    }

    async fn node(&self, survey: &Survey<'_>, step: &StoredStep) -> Result<PriorNode> {
        let node = self.machine.plan().node(step.node);
        let list = match &step.choice {
            Some(Choice::List(list)) => Some(list.load(self.chunks).await?),
            _ => None,
        };
        let elements = list.iter().flat_map(Json::elements).map(|element| digest(&element)).collect();
        let mut evaluated = Evaluated::default();
        if step.began < survey.cut && step.has_input && survey.is_unchanged(&step.key) {
            evaluated.with = load_any(node.with.as_ref().map(|_| &step.input.0), self.chunks).await?;
            evaluated.arm = if let Some(Choice::Arm(arm)) = step.choice { Some(arm) } else { None };
            evaluated.value = match node.kind {
                Kind::Wait(_) => load_any(step.suspend_payload.as_ref(), self.chunks).await?,
                _ => list,
            };
        }
        let has_result = shape(node).is_ok() || step.is_removed() && self.stands(survey, step);
        let result = if has_result { self.result(survey, step).await? } else { None };
        // Where a step runs again its request may have got through, and only its key keeps that from counting twice.
        let may_repeat = step.status != Status::Success || self.is_named(survey, &step.key);
        let keeps_key = result.as_ref().is_some_and(|prior| prior.is_effect)
            || (may_repeat || result.is_some()) && !self.has_new_keys && !survey.is_undone(&step.key);
        Ok(PriorNode { key: keeps_key.then(|| self.machine.key_of(step)), evaluated, elements, result })
    }

    async fn result(&self, survey: &Survey<'_>, step: &StoredStep) -> Result<Option<PriorResult>> {
        let is_binding = survey.binding_failures.contains(&*step.key) && !self.is_released(survey, step);
        let is_effect = self.stands(survey, step) || is_binding && step.has_input;
        if !is_effect && (step.ended >= survey.cut || !step.has_input) {
            return Ok(None);
        }
        let result = match (load_any(step.output.as_ref(), self.chunks).await?, &step.error) {
            (Some(output), _) => Ok(output),
            (None, Some(error)) => Err((**error).clone()),
            (None, None) => return Ok(None),
        };
        let was = Some(self.machine.plan().node(step.node)).filter(|_| !step.is_removed());
        let is_back = |(nodes, _): &(_, _)| survey.counterpart(nodes, &step.key).is_some();
        match self.check_fit(survey, &step.key, was, &result, step.is_answer) {
            _ if step.is_removed() && !survey.other.as_ref().is_some_and(is_back) => {}
            Err(_) if !is_effect => return Ok(None),
            checked => checked?,
        }
        let payload = load_any(step.answered.as_ref().and(step.suspend_payload.as_ref()), self.chunks).await?;
        let answered = step.answered.clone().zip(payload);
        let answered = answered.map(|((wait, by), payload)| Answered { wait, payload, by, is_result: step.is_answer });
        // On the same version, all that came before the cut is reused, and so gives the same input.
        let input = match is_effect || self.plan.is_some() {
            true => Some(digest(&step.load_input(self.chunks).await?)),
            false => None,
        };
        let is_final = step.is_final || self.machine.status() == Status::Success;
        Ok(Some(PriorResult { input, result, answered, ended: step.ended, is_effect, is_final }))
    }

    /// Refuses a result that the other version has no place for.
    fn check_fit<E>(
        &self,
        survey: &Survey,
        key: &StepKey,
        was: Option<&Node>,
        result: &Result<Json, E>,
        is_answer: bool,
    ) -> Result<()> {
        let Some((nodes, _)) = &survey.other else { return Ok(()) };
        let refuse = |would| Err(ErrorCode::Diverged.because(diverged(key, would)));
        let Some(now) = survey.counterpart(nodes, key) else { return refuse("is not in the new version") };
        let schemas = match (was.map(|was| &was.kind), &now.kind) {
            (None, _) if result.is_err() => return Ok(()),
            (None | Some(Kind::Call), Kind::Code(_)) => return Ok(()),
            (Some(Kind::Sleep(_)), Kind::Sleep(_)) => return Ok(()),
            (Some(Kind::Wait(_)), Kind::Wait(wait)) => &wait.answer,
            (None | Some(Kind::Step(_)), Kind::Step(step)) => match step.suspend {
                now if is_answer && was.and_then(Node::step).is_some_and(|was| was.suspend != now) => {
                    return refuse("suspends in another way in the new version");
                }
                Some(Suspend::Next) if is_answer => &step.answer,
                _ => &step.output,
            },
            _ => return refuse("is of another kind in the new version"),
        };
        match result {
            Ok(output) if schemas.check(output).is_err() => refuse("its result misses the new version's schema"),
            _ => Ok(()),
        }
    }

    /// A round that began before the cut shows that `until` was false after the one before it.
    fn count_rounds(&self, survey: &Survey, prior: &mut Prior) {
        for step in self.steps.iter().take_while(|step| step.began <= survey.cut) {
            let around = survey.lineage(&step.key).filter(|key| *key != &*step.key && survey.by_key.contains_key(key));
            let Some(outer) = around.last() else { continue };
            let round = step.key.part_below(outer).and_then(|part| part.index);
            if let (Some(round), Some(outer)) = (round, survey.by_key.get(outer))
                && survey.is_unchanged(&outer.key)
                && let Some(node) = prior.nodes.get_mut(&outer.key)
            {
                node.evaluated.rounds = (round, outer.status == Status::Success && outer.ended < survey.cut);
            }
        }
    }
}

impl Survey<'_> {
    /// The nodes around a step, and then the step itself.
    fn lineage<'k>(&self, key: &'k StepKey) -> impl Iterator<Item = &'k str> {
        let has_elements = |outer: &str| {
            let kind = self.by_key.get(outer).map(|step| &self.plan.node(step.node).kind);
            kind.is_none_or(|kind| matches!(kind, Kind::Foreach { .. } | Kind::Loop(_)))
        };
        key.lineage().filter(move |outer| !key[outer.len()..].starts_with('[') || has_elements(outer))
    }

    fn is_undone(&self, key: &StepKey) -> bool {
        self.lineage(key).any(|node| self.undone.contains(node))
    }

    /// The node of another version that a step would have. For a step of code, that is the code node.
    fn counterpart<'n>(&self, nodes: &HashMap<String, &'n Node>, key: &StepKey) -> Option<&'n Node> {
        let was = self.by_key.get(&**key).map(|step| &self.plan.node(step.node).kind);
        let path = StepKey::from(without_indexes(key));
        let code = [""]
            .into_iter()
            .chain(path.lineage())
            .filter_map(|outer| nodes.get(outer))
            .filter(|node| node.code().is_some())
            .last();
        match (was, code) {
            (Some(Kind::Call), _) | (_, None) => code.or(nodes.get(&*path)).copied(),
            // One of its `nodes` may be called from inside any of its steps.
            (_, Some(code)) => {
                let mut tails = path.match_indices('/').map(|(at, _)| &path[at + 1..]).chain([&*path]);
                let owner = nodes
                    .iter()
                    .find(|(_, node)| std::ptr::eq(**node, *code))
                    .map(|(path, _)| StepKey::from(&**path))?;
                let called = tails.find_map(|tail| nodes.get(&*owner.child(None, &tail.into())));
                nodes.get(&*path).or(called).or(was.is_none().then_some(code)).copied()
            }
        }
    }

    fn is_unchanged(&self, key: &StepKey) -> bool {
        self.other.as_ref().is_none_or(|(_, unchanged)| unchanged.contains(&without_indexes(key)))
    }
}

impl StoredStep {
    /// Whether an upgrade has taken its node away. Its effect still stands, should a retry's version have that again.
    fn is_removed(&self) -> bool {
        self.node == ROOT && !self.key.is_empty()
    }

    pub(crate) async fn load_input(&self, chunks: &dyn Chunks) -> Result<Json> {
        let (top, under) = (self.input.0.load(chunks).await?, load_any(self.input.1.as_ref(), chunks).await?);
        Ok(under.map_or_else(|| top.clone(), |under| top.laid_over(&under)))
    }
}

fn nodes_by_path(plan: &Plan) -> HashMap<String, &Node> {
    plan.paths().into_iter().map(|(path, id)| (path, plan.node(id))).collect()
}

/// The nodes whose expressions are the same in both plans and see the same: those before the first that differs.
/// In a loop, that one comes before all the others too.
pub(super) fn unchanged(before: &Plan, now: &Plan) -> HashSet<String> {
    let (old, new) = (before.paths(), now.paths());
    let is_same = |((was, old), (is, new)): &(&(String, _), &(String, _))| {
        // What other code hands to its nodes cannot be told.
        was == is && flow_of(before.node(*old)) == flow_of(now.node(*new)) && now.node(*new).code().is_none()
    };
    let same = old.iter().zip(&new).take_while(is_same).count();
    let differing = [old.get(same), new.get(same)].map(|it| it.map(|(path, _)| StepKey::from(&**path)));
    let holds_difference = |(path, id): &&(String, _)| {
        matches!(now.node(*id).kind, Kind::Loop(_)) && differing.iter().flatten().any(|key| key.is_within(path))
    };
    new[..same].iter().take_while(|node| !holds_difference(node)).map(|(path, _)| path.clone()).collect()
}

/// All of a node that decides what it and the nodes after it are handed, apart from a step's code.
fn flow_of(node: &Node) -> impl PartialEq {
    let own = match &node.kind {
        Kind::Foreach { items, .. } | Kind::Sleep(Sleep::Until(items)) => vec![items],
        Kind::Branch { arms, .. } => arms.iter().map(|arm| &arm.when).collect(),
        Kind::Loop(repeat) => repeat.until.iter().collect(),
        Kind::Wait(wait) => wait.payload.iter().collect(),
        _ => Vec::new(),
    };
    let texts: Vec<_> = own.into_iter().map(|expr| &expr.text).collect();
    let repeat =
        if let Kind::Loop(it) = &node.kind { Some((it.collect, it.until.is_none().then_some(it.max))) } else { None };

    let step = node.step().map(|step| (step.suspend, &step.sees));
    (discriminant(&node.kind), node.with.as_ref().map(|with| &with.text), texts, repeat, step)
}
