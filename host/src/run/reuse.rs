//! What a retry keeps of the run that it repeats.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::fact::{Answered, Legacy, Reused, Standing};
use super::{Composition, EventKind, Handed, Happening, History, Machine, Status, StepKind};
use crate::json::JsonKind;
use crate::step::{Path, without_indexes};
use crate::workflow::plan::{Kind, Plan, Suspend};
use crate::workflow::schema::Schemas;
use crate::{Digest, ErrorCode, Json, Result};

/// Gathers from a finished run's events what a retry has to know.
#[derive(Default)]
pub(crate) struct Survey {
    history: History,
    nodes: HashMap<Path, Seen>,
    /// The elements of each `foreach`.
    lists: HashMap<Path, Vec<Digest>>,
    /// The list of each `foreach`, and for each `branch` the id of the first node that it ran, if any.
    choices: HashMap<Path, Json>,
}

struct Seen {
    /// `None` for a node with nodes inside it.
    kind: Option<StepKind>,
    began: u64,
    ended: u64,
    answered_wait: Option<String>,
}

impl Survey {
    pub(crate) fn absorb(&mut self, happening: Happening) {
        let event = &happening.event;
        if let Some(path) = event.step.clone().filter(|_| !event.knows_link) {
            let seen = |kind| Seen { kind, began: event.seq, ended: u64::MAX, answered_wait: None };
            if let Some((owner, id)) = path.rsplit_once('/')
                && let Some(choice) = self.choices.get_mut(owner).filter(|choice| choice.kind() == JsonKind::Null)
                && self.nodes[owner].ended == u64::MAX
            {
                *choice = Json::of(id);
            }
            match &event.kind {
                EventKind::StepStart { kind } => drop(self.nodes.insert(path, seen(Some(*kind)))),
                EventKind::CompositionEnter { kind, .. } => {
                    self.choices.extend((*kind == Composition::Conditional).then(|| (path.clone(), Json::null())));
                    self.nodes.insert(path, seen(None));
                }
                EventKind::ForeachList { .. } => {
                    let list = happening.value.as_ref().map_or_else(Json::null, Handed::value);
                    self.lists.insert(path.clone(), list.elements().map(|element| digest(&element)).collect());
                    self.choices.insert(path, list);
                }
                EventKind::StepEnd { .. } | EventKind::CompositionExit { .. } => {
                    self.nodes.entry(path).and_modify(|seen| seen.ended = event.seq);
                }
                EventKind::WaitAnswer { wait, .. } => {
                    self.nodes.entry(path).and_modify(|seen| seen.answered_wait = Some(wait.clone()));
                }
                _ => {}
            }
        }
        self.history.absorb(happening);
    }

    /// What to keep in order to go again from the step `from`, or else from the one that failed.
    pub(crate) fn legacy(&self, machine: &Machine, from: Option<&str>) -> Result<Legacy> {
        let run = machine.record();
        if let Some(unknown) = from.filter(|from| !self.nodes.contains_key(*from)) {
            let message = format!("run {} has no step {unknown:?}; name one by its path in the run", run.run_id);
            return Err(ErrorCode::NotFound.because(message));
        }
        if from.is_none() && run.status == Status::Success {
            let message = format!("run {} succeeded; name the step to go again from", run.run_id);
            return Err(ErrorCode::InvalidInput.because(message));
        }
        let failed = run.error.as_ref().map(|error| &*error.step);
        let (named, from) = (from, from.or(failed));
        let (unwound_at, undone) = machine.undone();
        let cut = from.and_then(|from| self.nodes.get(from)).map_or(u64::MAX, |seen| seen.ended).min(unwound_at);
        let mut undone: HashSet<&str> = undone.iter().map(|path| &**path).collect();
        for node in self.undone_in_part(unwound_at, &undone) {
            if named.is_none() {
                let message = format!(
                    "the undo of {node} failed halfway, so its result may or may not stand; name the step to go again \
                     from, which is {node} to run it again, or a later one to keep its result"
                );
                return Err(ErrorCode::InvalidInput.because(message));
            }
            undone.extend(lineage(node).any(|it| Some(it) == named).then_some(node));
        }
        let goes_again = |path| lineage(path).any(|node| [from, failed].contains(&Some(node)));
        let mut legacy = Legacy { run_id: Some(run.run_id.clone()), ..Legacy::default() };
        for (path, _) in self.nodes.iter().filter(|(_, seen)| seen.kind.is_some() && seen.began <= cut) {
            legacy.results.extend(lineage(path).filter_map(|node| self.element(node, path)));
            let is_undone = lineage(path).any(|node| undone.contains(node));
            if !is_undone {
                // Where it runs again its request may have got through, and only its key keeps that from counting twice.
                legacy.keys.insert(path.clone(), machine.idempotency_key(path));
            }
            if !goes_again(path) {
                let standing = if is_undone { Standing::Void } else { Standing::Good };
                legacy.results.extend(self.result(path, standing).map(|result| (path.clone(), result)));
            }
        }
        for (path, choice) in &self.choices {
            // A `branch` that ran no node and did not succeed may not have got through its conditions.
            let is_made = choice.kind() != JsonKind::Null || self.history.steps[path].status == Status::Success;
            if is_made && self.nodes[path].began <= cut && !goes_again(path) {
                let choice =
                    Reused { input: None, standing: Standing::Good, result: Ok(choice.clone()), answered: None };
                legacy.results.insert(choice_of(path), choice);
            }
        }
        if from == failed {
            self.inherit(machine, named, &mut legacy);
        }
        Ok(legacy)
    }

    /// The nodes whose undo failed after one of its steps had succeeded.
    fn undone_in_part(&self, unwound_at: u64, undone: &HashSet<&str>) -> BTreeSet<&str> {
        let is_earlier = |node: &&str| self.nodes.get(*node).is_some_and(|seen| seen.began <= unwound_at);
        let steps = self.nodes.iter().filter(|(path, seen)| {
            seen.began > unwound_at
                && seen.kind == Some(StepKind::Run)
                && self.history.steps[*path].status == Status::Success
        });
        steps
            .filter_map(|(path, _)| lineage(path).filter(is_earlier).last())
            .filter(|node| !undone.contains(node))
            .collect()
    }

    fn result(&self, path: &Path, standing: Standing) -> Option<Reused> {
        let step = &self.history.steps[path];
        let result = match (&step.output, &step.error) {
            (Some(output), _) => Ok(output.clone()),
            (_, Some(error)) if step.status == Status::Failed => Err((**error).clone()),
            _ => return None,
        };
        let answered = self.nodes[path].answered_wait.clone().and_then(|wait| {
            Some(Answered { wait, payload: step.suspend_payload.clone()?, by: step.answered_by.clone()? })
        });
        // An approval is for the data that was shown.
        Some(Reused { input: answered.is_some().then(|| digest(&step.payload)), standing, result, answered })
    }

    /// If `node` is a `foreach`, the element of it that the step at `path` worked on.
    fn element(&self, node: &str, path: &str) -> Option<(Path, Reused)> {
        let (index, _) = path[node.len()..].strip_prefix('[')?.split_once(']')?;
        let input = Some(*self.lists.get(node)?.get(index.parse::<usize>().ok()?)?);
        let element = Reused { input, standing: Standing::Void, result: Ok(Json::null()), answered: None };
        Some((format!("{node}[{index}]").into(), element))
    }

    /// Passes on what the run, if it was a retry itself, had been left and did not get to.
    fn inherit(&self, machine: &Machine, named: Option<&str>, legacy: &mut Legacy) {
        let Legacy { results, keys, .. } = &machine.start().legacy;
        for (path, reused) in results.iter().filter(|(path, _)| !lineage(path).any(|node| Some(node) == named)) {
            let is_stale = reused.standing == Standing::Good && machine.has_diverged();
            let standing = if is_stale { Standing::Stale } else { reused.standing };
            legacy.results.entry(path.clone()).or_insert_with(|| Reused { standing, ..reused.clone() });
        }
        let unreached = keys.iter().filter(|(path, _)| !self.nodes.contains_key(*path));
        legacy.keys.extend(unreached.map(|(path, key)| (path.clone(), *key)));
    }
}

impl Legacy {
    /// For another version: has every list and arm chosen anew, and those steps run again that are now of another
    /// kind, or whose results miss their schemas.
    pub(crate) fn fit_to(&mut self, before: &Plan, plan: &Plan) {
        let [old, new] = [before, plan].map(|plan| HashMap::<_, _>::from_iter(plan.paths()));
        for (path, reused) in &mut self.results {
            let plain = without_indexes(path);
            let (was, is) =
                (old.get(&plain).map(|id| &before.node(*id).kind), new.get(&plain).map(|id| &plan.node(*id).kind));
            let fits = |schemas: &Schemas| reused.result.iter().all(|result| schemas.check(result).is_ok());
            let holds = match (was, is) {
                (Some(Kind::Wait(_)), Some(Kind::Wait(wait))) => fits(&wait.answer),
                (Some(Kind::Step(was)), Some(Kind::Step(step))) if was.suspend == step.suspend => {
                    let is_answer = reused.answered.is_some() && step.suspend == Some(Suspend::Next);
                    fits(if is_answer { &step.answer } else { &step.output })
                }
                (Some(Kind::Sleep(_)), Some(Kind::Sleep(_))) => true,
                _ => false,
            };
            if !holds {
                reused.standing = Standing::Void;
            }
        }
    }
}

pub(super) fn choice_of(node: &str) -> Path {
    format!("{node}?").into()
}

pub(super) fn digest(value: &Json) -> Digest {
    Digest::of(value.as_str().as_bytes())
}

/// A path, and those of the nodes around it.
fn lineage(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices(['/', '[']).map(|(end, _)| &path[..end]).chain([path])
}
