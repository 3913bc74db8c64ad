//! What a retry keeps of the run that it repeats.

use std::collections::{HashMap, HashSet};

use super::fact::{Answered, Legacy, Reused, Standing};
use super::{Composition, EventKind, Happening, History, Machine, Status, StepKind};
use crate::step::Path;
use crate::{Digest, ErrorCode, Result};

/// Gathers from a finished run's events what a retry has to know.
#[derive(Default)]
pub(crate) struct Survey {
    history: History,
    nodes: HashMap<Path, Seen>,
    foreaches: HashSet<Path>,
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
            match &event.kind {
                EventKind::StepStart { kind } => drop(self.nodes.insert(path, seen(Some(*kind)))),
                EventKind::CompositionEnter { kind, .. } => {
                    self.foreaches.extend((*kind == Composition::Foreach).then(|| path.clone()));
                    self.nodes.insert(path, seen(None));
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
        let from = from.or(failed);
        let (unwound_at, undone) = machine.undone();
        let cut = from.and_then(|from| self.nodes.get(from)).map_or(u64::MAX, |seen| seen.ended).min(unwound_at);
        let undone: HashSet<&str> = undone.iter().map(|path| &**path).collect();
        let is_undone = |path| lineage(path).any(|node| undone.contains(node));
        let steps = || self.nodes.iter().filter(|(_, seen)| seen.kind.is_some() && seen.began <= cut);
        let first_undone = steps().filter(|(path, _)| is_undone(path)).map(|(_, seen)| seen.ended).min();

        let mut legacy = Legacy { run_id: Some(run.run_id.clone()), ..Legacy::default() };
        for (path, seen) in steps() {
            let step = &self.history.steps[path];
            let standing = match first_undone {
                _ if is_undone(path) => Standing::Undone,
                Some(ended) if seen.began > ended => Standing::Derived,
                _ => Standing::Firm,
            };
            if standing != Standing::Undone {
                // Where it runs again its request may have got through, and only its key keeps that from counting twice.
                legacy.keys.insert(path.clone(), machine.idempotency_key(path));
            }
            let result = match (&step.output, &step.error) {
                _ if lineage(path).any(|node| [from, failed].contains(&Some(node))) => continue,
                (Some(output), _) => Ok(output.clone()),
                (_, Some(error)) if step.status == Status::Failed => Err((**error).clone()),
                _ => continue,
            };
            let answered = seen.answered_wait.clone().and_then(|wait| {
                Some(Answered { wait, payload: step.suspend_payload.clone()?, by: step.answered_by.clone()? })
            });
            // An approval is for the data that was shown, and an element's result for that element.
            let is_bound = answered.is_some() || lineage(path).any(|node| self.foreaches.contains(node));
            let input = is_bound.then(|| Digest::of(step.payload.as_str().as_bytes()));
            legacy.results.insert(path.clone(), Reused { input, standing, result, answered });
        }
        Ok(legacy)
    }
}

/// A path, and those of the nodes around it.
fn lineage(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices(['/', '[']).map(|(end, _)| &path[..end]).chain([path])
}
