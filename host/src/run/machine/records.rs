//! What the machine records of a run: its events, the records of its steps, and its own record.

use std::sync::Arc;

use super::Machine;
use crate::format::{Ending, Frame, Phase, Recorded, RecordedItem, State, StoredStep};
use crate::model::hash::RandomState;
use crate::model::key::{StepKey, without_indexes};
use crate::workflow::plan::{Kind, Node, NodeId, Plan};
use crate::{Composition, Event, EventKind, Run, Status, StepKind};

/// How many waits a run's record shows.
const SHOWN_WAITS: usize = 100;

/// How many names of code's steps are counted apart.
const COUNTED_NAMES: usize = 100;

impl Machine {
    /// The run's record, without its steps and without what only its row knows.
    pub(crate) fn record(&self) -> Run {
        let State { start, started_at, ended_at, .. } = &self.state;
        let ending = ended_at.and(self.state.ending.as_ref());
        let waits: Vec<_> = self.open_waits(0).take(SHOWN_WAITS).map(|(_, wait)| wait).collect();
        Run {
            run_id: self.run_id.clone(),
            workflow_id: self.plan.id().clone(),
            version: self.version,
            status: self.status(),
            input_data: start.input.clone(),
            result: ending.and_then(Ending::output),
            error: ending.and_then(Ending::error),
            undo_failed: self.state.unwinding.failures.iter().map(|(_, failure)| failure.clone()).collect(),
            suspended_step: waits.first().map(|wait| wait.step.clone()),
            suspend_payload: waits.first().map(|wait| wait.payload.clone()),
            waits,
            wait_count: self.state.waits.open.len() as u64,
            blocked: None,
            steps: None,
            steps_omitted: false,
            tenant: start.tenant.clone(),
            key: start.key.clone(),
            labels: start.labels.clone(),
            parent: start.parent.as_ref().map(|parent| parent.run.clone()),
            cancel_reason: self.state.cancel_reason.clone(),
            skipped: false,
            undoing: self.state.ending.is_some() && ended_at.is_none(),
            retry_of: start.retry_of.clone(),
            retried_by: None,
            started_at: *started_at,
            wake_at: self.wake_at(),
            ended_at: *ended_at,
        }
    }

    /// The events that have not been taken for a commit yet.
    pub(crate) fn new_events(&self) -> &[Event] {
        &self.history.events
    }

    /// The empty key stands for the whole run.
    pub(super) fn emit(&mut self, step: &StepKey, kind: EventKind) {
        self.state.events += 1;
        let frame = if step.is_empty() { None } else { self.state.frames.get(step) };
        let (step, knows_link) = (frame.map(|_| step.path().clone()), frame.is_some_and(|frame| frame.knows_link));
        self.history.events.push(Event { seq: self.state.events, at: self.state.now, kind, step, knows_link });
    }

    /// Emits a node's start event, and opens its record. The workflow itself has none.
    pub(super) fn record_start(&mut self, path: &StepKey) {
        self.set_phase(path, Phase::Running);
        let (plan, began, inherited_key) = (self.plan.clone(), self.state.events + 1, self.inherited_key(path));
        let (started_at, frame) = (self.state.now, self.frame_mut(path));
        let (node, kind) = (plan.node(frame.node), frame.shape(&plan));
        if !path.is_empty() {
            frame.began = began;
            let record = StoredStep {
                key: path.clone(),
                node: frame.node,
                began,
                ended: 0,
                status: Status::Running,
                input: (frame.input.top.clone().into(), frame.input.under.clone().map(Into::into)),
                has_input: true,
                output: None,
                error: None,
                choice: None,
                suspend_payload: None,
                attempts: (kind == Ok(StepKind::Run)).then_some(1),
                started_at,
                suspended_at: None,
                ended_at: None,
                answered: None,
                is_answer: false,
                tokens: None,
                knows_link: frame.knows_link,
                inherited_key,
                is_reused: false,
                is_effect: node.is_effect(),
                is_final: false,
            };
            self.counts(record.node, path)[Status::Running as usize] += 1;
            self.state.open.insert(began, record);
        }
        self.emit(
            path,
            match kind {
                Ok(kind) => EventKind::StepStart { kind },
                Err(kind) => EventKind::CompositionEnter { kind, id: node.id.clone(), name: name(node) },
            },
        );
    }

    pub(super) fn record_answer(&mut self, path: &StepKey, wait: String, answered_by: Arc<str>) {
        self.amend_record(path, |record| record.answered = Some((wait.clone(), answered_by.clone())));
        self.emit(path, EventKind::WaitAnswer { wait, answered_by });
    }

    /// Emits a node's end event, and moves its record to the history, where it never changes.
    pub(super) fn record_end(&mut self, path: &StepKey, ending: &Ending) {
        let (frame, status) = (self.frame(path), ending.status());
        let (node, began) = (self.plan.node(frame.node), frame.began);
        let kind = match (frame.shape(&self.plan), ending.error()) {
            (Ok(_), error) => EventKind::StepEnd { status, error },
            (Err(kind), error) => {
                EventKind::CompositionExit { kind, id: node.id.clone(), name: name(node), status, error }
            }
        };
        self.emit(path, kind);
        self.set_status(began, status);
        let Some(record) = self.state.open.remove(&began) else { return };
        let (output, error) = (ending.output().map(Into::into), ending.error().map(Box::new));
        let (ended, ended_at) = (self.state.events, Some(self.state.now));
        self.history.steps.push(StoredStep { output, error, ended, ended_at, ..record });
        self.state.prior.iter_mut().for_each(|prior| prior.forget(path));
    }

    pub(super) fn amend_record(&mut self, path: &StepKey, amend: impl FnOnce(&mut StoredStep)) {
        let began = self.frame(path).began;
        self.state.open.get_mut(&began).map(amend);
    }

    /// Marks a frame for [`Machine::update_statuses`].
    pub(super) fn touch(&mut self, path: &StepKey) {
        if self.state.waits.opened > 0 && self.touched.last() != Some(path) {
            self.touched.push(path.clone());
        }
    }

    /// Brings the records of touched frames, and of those around them, to `suspended` or back to `running`.
    pub(super) fn update_statuses(&mut self) {
        if self.touched.is_empty() {
            return;
        }
        let mut pending: indexmap::IndexSet<_, RandomState> = self.touched.drain(..).collect();
        for index in 0.. {
            let Some(path) = pending.get_index(index) else { break };
            let Some(frame) = self.state.frames.get(path).filter(|_| !path.is_empty()) else { continue };
            let (began, status) =
                (frame.began, if self.is_suspended(path) { Status::Suspended } else { Status::Running });
            pending.extend(frame.parent.as_ref().map(|(owner, _)| owner.clone()));
            self.set_status(began, status);
        }
    }

    fn set_status(&mut self, began: u64, status: Status) {
        let Some(record) = self.state.open.get_mut(&began) else { return };
        let before = std::mem::replace(&mut record.status, status);
        if before != status {
            let (node, key) = (record.node, record.key.clone());
            let counts = self.counts(node, &key);
            counts[before as usize] -= 1;
            counts[status as usize] += 1;
        }
    }

    fn counts(&mut self, node: NodeId, key: &StepKey) -> &mut [u64; Status::ALL.len()] {
        let State { counts, call_counts, .. } = &mut self.state;
        if !matches!(self.plan.node(node).kind, Kind::Call) {
            return counts.entry(node).or_default();
        }
        let name = if key.contains('[') { without_indexes(key).into() } else { key.clone() };
        match call_counts.len() < COUNTED_NAMES || call_counts.contains_key(&name) {
            true => call_counts.entry(name).or_default(),
            false => counts.entry(node).or_default(),
        }
    }

    /// Adds to the run's recordings.
    pub(crate) fn record_item(&mut self, step: &StepKey, item: RecordedItem) {
        self.state.recordings += 1;
        let (number, after) = (self.state.recordings, self.state.events);
        self.history.recordings.push(Recorded { number, after, step: step.clone(), item });
    }
}

impl Frame {
    fn shape(&self, plan: &Plan) -> Result<StepKind, Composition> {
        self.call.as_ref().map_or_else(|| shape(plan.node(self.node)), |call| Ok(call.kind))
    }
}

/// Which kind of step a node is, or else which kind of composition.
pub(in crate::run) fn shape(node: &Node) -> Result<StepKind, Composition> {
    match node.kind {
        Kind::Step(_) | Kind::Call => Ok(StepKind::Run),
        Kind::Wait(_) => Ok(StepKind::Wait),
        Kind::Sleep(_) => Ok(StepKind::Sleep),
        Kind::Steps(_) | Kind::Workflow { .. } | Kind::Code(_) => Err(Composition::Sequence),
        Kind::Parallel(_) => Err(Composition::Parallel),
        Kind::Branch { .. } => Err(Composition::Conditional),
        Kind::Loop(_) => Err(Composition::Loop),
        Kind::Foreach { .. } => Err(Composition::Foreach),
    }
}

fn name(node: &Node) -> Arc<str> {
    node.name.as_ref().unwrap_or(&node.id).clone()
}
