//! The machine itself: its state, and what each fact does to it.

mod children;
mod code;
mod flow;
mod frame;
mod gather;
mod records;
mod replay;
mod reuse;
mod scopes;
mod signals;
mod tasks;
#[cfg(test)]
mod tests;
mod unwind;
mod waits;
mod watch;
mod workers;

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::Arc;

use super::{Notice, Past};
use crate::format::{Ending, Entry, Fact, Frame, History, NodeInput, Note, Phase, Prior, RecordedItem, Start, State};
use crate::model::key::StepKey;
use crate::model::value::Value;
use crate::workflow::plan::{Plan, ROOT};
use crate::{Digest, EventKind, Failure, Json, Millis, Status, Term};

pub(crate) use code::Delivery;
pub(super) use records::shape;
pub(crate) use tasks::{Resumption, Task};
pub(crate) use unwind::MAX_CRASHES;
pub(crate) use waits::WaitChoice;
pub use workers::WorkerTask;
pub(crate) use workers::run_of_task;

/// A smaller result is not worth reading again whenever a step asks for it.
const MIN_SHRUNK_RESULT: u64 = 64 << 10;

/// What the machine asks of the engine.
#[derive(Debug, PartialEq)]
pub(crate) enum Command {
    /// Carry out [`Machine::task`] for this step, and apply its outcome as a fact.
    Start(StepKey),
    /// This step's task, if it is still under way, is no longer wanted.
    Stop(StepKey),
    Tell(Notice),
}

pub(crate) struct Machine {
    run_id: Arc<str>,
    version: Digest,
    plan: Arc<Plan>,
    state: State,
    /// Moves still to make for the current fact. Making them in turn keeps the stack flat.
    agenda: VecDeque<Move>,
    commands: Vec<Command>,
    /// What has been decided since this was last taken.
    pub(super) history: History,
    /// The terms that have come to hold, or have ceased to, since this was last taken.
    pub(super) terms: BTreeMap<Term, bool>,
    /// Frames that may have become suspended, or ceased to be, with the current fact.
    touched: Vec<StepKey>,
    /// Steps that begin, in this order, once all that can be reused has been.
    deferred: BTreeMap<(u64, usize), StepKey>,
    /// Set once a retry has diverged from the earlier run in a way that fails it.
    divergence: Option<Failure>,
    /// Used in place of `state.prior` while a run of format 1 is converted.
    past: Option<Box<dyn Past>>,
}

impl Ending {
    fn status(&self) -> Status {
        match self {
            Self::Success(_) => Status::Success,
            Self::Failed(_) => Status::Failed,
            Self::Cancelled => Status::Cancelled,
        }
    }

    fn output(&self) -> Option<Json> {
        if let Self::Success(output) = self { Some(output.clone()) } else { None }
    }

    fn error(&self) -> Option<Failure> {
        if let Self::Failed(failure) = self { Some(failure.clone()) } else { None }
    }
}

enum Move {
    Enter(StepKey),
    Begin(StepKey),
    /// Go on from a closed wait, if there is a slot.
    Wake(StepKey),
    /// Free the slots of elements around this frame that have nothing left to do but wait.
    ReleaseSlots(StepKey),
}

impl Machine {
    /// A machine that has yet to apply [`Fact::Started`].
    pub(crate) fn new(run_id: Arc<str>, version: Digest, plan: Arc<Plan>, start: Start, prior: Option<Prior>) -> Self {
        let state = State {
            start,
            prior: prior.map(Box::new),
            started_at: 0,
            now: 0,
            events: 0,
            frames: Default::default(),
            open: Default::default(),
            counts: Default::default(),
            call_counts: Default::default(),
            coroutines: Default::default(),
            recordings: 0,
            tasks: 0,
            is_under_way: false,
            crashes: 0,
            is_paused: false,
            scopes: Default::default(),
            waits: Default::default(),
            signals: Default::default(),
            timers: Default::default(),
            unwinding: Default::default(),
            ending: None,
            ended_at: None,
            is_queued: false,
            previous: None,
            cancel_reason: None,
            children: 0,
            workers: Default::default(),
            upgrades: Vec::new(),
        };
        Self::restore(run_id, version, plan, state)
    }

    pub(crate) fn restore(run_id: Arc<str>, version: Digest, plan: Arc<Plan>, state: State) -> Self {
        let (agenda, commands, history, terms, touched, deferred, divergence, past) = Default::default();
        Self { run_id, version, plan, state, agenda, commands, history, terms, touched, deferred, divergence, past }
    }

    /// The one place where state changes. A fact that comes too late, such as the outcome of a step that was
    /// cancelled, changes nothing.
    pub(crate) fn apply(&mut self, Entry { at, fact }: Entry) {
        if self.state.ended_at.is_some() || !self.is_possible(&fact) {
            return;
        }
        self.state.now = self.state.now.max(at);
        match fact {
            Fact::Started => self.begin_run(),
            Fact::Returned { step, value } if self.is_abandoned(&step) => {
                self.end_abandoned(&step, Ending::Success(value))
            }
            Fact::Failed { step, code, message, data, .. } if self.is_abandoned(&step) => {
                self.end_abandoned(&step, Ending::Failed(Failure { code, message, data, step: step.path().clone() }));
            }
            Fact::Spawned { step, child } if self.takes_outcome(&step) => self.await_child(&step, child),
            Fact::Offered { step } if self.takes_outcome(&step) => self.offer(&step, 0),
            Fact::Returned { step, value } if self.takes_outcome(&step) => self.returned(&step, value),
            Fact::Failed { step, code, message, data, retry_at } if self.takes_outcome(&step) => {
                let failed_step =
                    self.state.coroutines.get(&step).and_then(|it| it.failed_step.as_ref()).unwrap_or(&step);
                self.try_failed(&step, Failure { code, message, data, step: failed_step.path().clone() }, retry_at);
            }
            Fact::Suspended { step, payload } if self.takes_outcome(&step) => self.suspend(&step, payload),
            Fact::NeedsApproval { step, request, approval } if self.takes_outcome(&step) => {
                self.seek_approval(&step, request, approval)
            }
            Fact::Returned { .. }
            | Fact::Failed { .. }
            | Fact::Suspended { .. }
            | Fact::NeedsApproval { .. }
            | Fact::Spawned { .. }
            | Fact::Offered { .. } => {}
            Fact::Noted { step, note } => self.noted(&step, note),
            Fact::Fired { step } => self.fired(&step),
            Fact::Answered { step, answer, by } => self.answer(&step, answer, by),
            Fact::Signalled { name, data, by, id } => self.signalled(name, data, by, id),
            Fact::Delivered { name, problem } => self.deliver(&name, problem),
            Fact::Cancelled { reason } => self.cancel_run(reason),
            Fact::Queued => self.queue(),
            Fact::Remembered(previous) => self.state.previous = Some(previous),
            Fact::Taken { step, ticket } => self.taken(&step, ticket),
            Fact::Heartbeat { step } => self.renew(&step),
            Fact::PluginUndosStopped => self.stop_plugin_undos(),
            Fact::Paused => self.state.is_paused = true,
            Fact::Recovered => self.recovered(),
            Fact::Turned { step, turned } => self.turned(&step, *turned),
            Fact::Saved { step, image } => self.saved(&step, image),
            Fact::Idled { step, usage } => self.idled(&step, usage),
        }
        self.drain_agenda();
        self.release_closed_waits();
        self.drain_agenda();
        self.update_statuses();
    }

    /// The next fact that follows from the time or from a queued signal alone.
    pub(crate) fn next_due(&self, now: Millis) -> Option<Fact> {
        let fired = || self.state.timers.first().filter(|(at, _)| *at <= now).map(|(_, step)| step.clone());
        self.next_delivery().or_else(|| Some(Fact::Fired { step: fired()? }))
    }

    pub(crate) fn commands(&mut self) -> impl Iterator<Item = Command> {
        self.commands.drain(..)
    }

    /// Replaces large results, which few steps read again, with references to their chunks.
    pub(super) fn shrink_results(&mut self, shrink: impl FnMut(&mut Value)) {
        if !self.plan.has_native_step() {
            self.state.scopes.shrink(MIN_SHRUNK_RESULT, shrink);
        }
    }

    /// Goes on as another version, from a state that was made for it.
    pub(crate) fn upgrade(&mut self, version: Digest, plan: Arc<Plan>, state: State) {
        let from = mem::replace(&mut self.version, version);
        (self.plan, self.state) = (plan, state);
        self.emit(&StepKey::default(), EventKind::RunUpgrade { from, to: version });
        let running = self.state.coroutines.keys().filter(|path| self.state.frames.contains_key(*path));
        for path in Vec::from_iter(running.cloned()) {
            self.set_code_timer(&path);
        }
    }

    pub(crate) fn run_id(&self) -> &Arc<str> {
        &self.run_id
    }

    pub(crate) fn version(&self) -> Digest {
        self.version
    }

    pub(crate) fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    pub(crate) fn start(&self) -> &Start {
        &self.state.start
    }

    pub(crate) fn state(&self) -> &State {
        &self.state
    }

    /// Whether it waits for a child or a worker, either of which may be quick.
    pub(crate) fn awaits_others(&self) -> bool {
        self.state.children > 0 || self.has_workers()
    }

    pub(crate) fn has_workers(&self) -> bool {
        !(self.state.workers.offered.is_empty() && self.state.workers.taken.is_empty())
    }

    pub(crate) fn has_tasks(&self) -> bool {
        self.state.tasks > 0
    }

    pub(crate) fn has_waits(&self) -> bool {
        !self.state.waits.open.is_empty()
    }

    pub(crate) fn wake_at(&self) -> Option<Millis> {
        self.state.timers.first().map(|(at, _)| *at)
    }

    pub(crate) fn status(&self) -> Status {
        match &self.state.ending {
            Some(ending) if self.state.ended_at.is_some() => ending.status(),
            _ if self.is_queued() => Status::Queued,
            _ if self.has_waits() && !self.has_tasks() && !self.has_workers() => Status::Suspended,
            _ => Status::Running,
        }
    }

    fn begin_run(&mut self) {
        if !mem::take(&mut self.state.is_queued) {
            self.accept();
        }
        self.emit(&StepKey::default(), EventKind::RunStart);
        self.reach(StepKey::default(), Frame::new(ROOT, 0, NodeInput::bare(self.state.start.input.clone())));
    }

    fn drain_agenda(&mut self) {
        loop {
            if let Some(failure) = self.divergence.take() {
                (self.agenda, self.deferred) = Default::default();
                self.abort(failure);
            }
            let Some(next) = self.agenda.pop_front().or_else(|| Some(Move::Begin(self.deferred.pop_first()?.1))) else {
                return;
            };
            let (Move::Enter(path) | Move::Begin(path) | Move::Wake(path) | Move::ReleaseSlots(path)) = &next;
            match &next {
                _ if !self.state.frames.contains_key(path) => {}
                Move::Enter(_) => self.enter(path),
                Move::Begin(_) => self.begin(path),
                Move::Wake(_) => self.wake(path),
                Move::ReleaseSlots(_) => self.release_idle_slots(path),
            }
        }
    }

    /// A run starts once, and only a step's own code suspends, asks for approval or is tried again.
    fn is_possible(&self, fact: &Fact) -> bool {
        match fact {
            Fact::Started | Fact::Remembered(_) => self.is_still_to_begin(),
            Fact::Queued => self.state.events == 0 && !self.state.is_queued,
            Fact::Failed { step, .. } if self.awaits_outcome(step) => true,
            Fact::Suspended { step, .. }
            | Fact::Spawned { step, .. }
            | Fact::Offered { step }
            | Fact::NeedsApproval { step, .. }
            | Fact::Failed { step, retry_at: Some(_), .. } => {
                self.state.frames.get(step).is_some_and(|frame| matches!(frame.phase, Phase::Executing))
                    && !self.is_executing_code(step)
            }
            Fact::Turned { step, .. } | Fact::Saved { step, .. } | Fact::Idled { step, .. } => {
                self.is_executing_code(step)
            }
            _ => true,
        }
    }

    /// Whether the step's try is with a child run or a worker.
    fn awaits_outcome(&self, step: &StepKey) -> bool {
        self.is_taken(step)
            || self.state.frames.get(step).is_some_and(|frame| matches!(frame.phase, Phase::AwaitingChild(_)))
    }

    /// Whether the step has a task. If so its outcome is progress, which ends any streak of crashes.
    fn takes_outcome(&mut self, step: &StepKey) -> bool {
        let awaits = self.awaits_outcome(step);
        let Some(frame) = self.state.frames.get(step).filter(|frame| awaits || frame.phase.has_task()) else {
            return false;
        };
        self.state.is_under_way |= matches!(frame.phase, Phase::Executing);
        self.state.crashes = 0;
        true
    }

    fn noted(&mut self, step: &StepKey, note: Note) {
        let Some(frame) = self.state.frames.get_mut(step) else { return };
        match note {
            Note::Log(text) => {
                text.split('\n').for_each(|line| self.emit(step, EventKind::StepLog { message: line.into() }));
            }
            Note::Emit { data, index } => {
                let attempt = frame.tries.failed + 1;
                self.emit(step, EventKind::StepEmit { data, attempt, index });
            }
            Note::Request(request) => self.emit(step, EventKind::HttpRequest(request)),
            Note::Tokens(used) => {
                self.amend_record(step, |record| {
                    let total = record.tokens.get_or_insert_default();
                    total.input = total.input.saturating_add(used.input);
                    total.output = total.output.saturating_add(used.output);
                });
                self.emit(step, EventKind::LlmTokens(used));
            }
            Note::Recording(recording) => frame.tries.recording = Some(recording),
            Note::Expects(schemas) => frame.tries.expects = schemas,
            Note::Recorded(recording) => {
                let attempt = frame.tries.failed + 1;
                self.record_item(step, RecordedItem::Try(attempt, recording));
            }
        }
    }

    fn fired(&mut self, step: &StepKey) {
        let Some(frame) = self.state.frames.get(step).filter(|frame| frame.timer.is_some()) else { return };
        self.state.is_under_way = true;
        match frame.phase {
            Phase::BackingOff => {
                let attempt = frame.tries.failed + 1;
                self.amend_record(step, |record| record.attempts = Some(attempt));
                self.execute(step);
            }
            Phase::Waiting { .. } => self.time_out(step),
            Phase::Idle | Phase::Executing => self.code_timer_fired(step),
            Phase::Offering(_) => self.lapse(step),
            _ => self.succeed(step, Json::null(), false),
        }
    }

    fn frame(&self, path: &str) -> &Frame {
        &self.state.frames[path]
    }

    fn frame_mut(&mut self, path: &str) -> &mut Frame {
        self.state.frames.get_mut(path).expect("the frame is under way")
    }

    /// Ends the frame's phase, with the task, timer and wait that belonged to it, and begins another.
    fn set_phase(&mut self, path: &StepKey, phase: Phase) -> Phase {
        self.touch(path);
        let starts_task = phase.has_task();
        self.state.children += u32::from(matches!(phase, Phase::AwaitingChild(_)));
        self.clear_timer(path);
        let old = mem::replace(&mut self.frame_mut(path).phase, phase);
        if let Phase::Waiting { wait, .. } = old {
            self.terms.extend(self.state.waits.close(wait).map(|term| (term, false)));
            self.state.is_under_way = true;
        }
        match &old {
            Phase::AwaitingChild(_) => self.state.children -= 1,
            Phase::Offering(offer) => self.withdraw(offer),
            _ => {}
        }
        if old.has_task() {
            self.state.tasks -= 1;
            self.commands.push(Command::Stop(path.clone()));
        }
        if starts_task {
            self.state.tasks += 1;
            self.commands.push(Command::Start(path.clone()));
        }
        old
    }

    /// Begins a try of a step.
    fn execute(&mut self, path: &StepKey) {
        match self.frame(path).call {
            Some(_) => self.start_try(path),
            None => drop(self.set_phase(path, Phase::Executing)),
        }
    }

    fn clear_timer(&mut self, path: &StepKey) {
        if let Some(at) = self.frame_mut(path).timer.take() {
            self.state.timers.remove(&(at, path.clone()));
        }
    }

    fn set_timer(&mut self, path: &StepKey, at: Millis) {
        self.frame_mut(path).timer = Some(at);
        self.state.timers.insert((at, path.clone()));
    }

    /// Secret bytes that depend only on the run, the purpose and the subject.
    fn derive(&self, purpose: u8, subject: &[u8]) -> [u8; 16] {
        let mut hasher = blake3::Hasher::new_keyed(&self.state.start.seed);
        Digest(hasher.update(&[purpose]).update(subject).finalize().into()).prefix()
    }
}
