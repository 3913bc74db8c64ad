//! The machine itself: its state, and what each fact does to it.

mod flow;
mod frame;
mod gather;
mod legacy;
mod scopes;
mod tasks;
mod unwind;
mod waits;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::mem;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::handoff::Handed;
use super::{Entry, Event, EventKind, Fact, Happening, Run, Start, Status};
use crate::step::{Note, Path};
use crate::workflow::plan::{Plan, ROOT};
use crate::{Digest, Failure, Json, Millis};
use frame::{Frame, Phase};
use scopes::Scopes;
use unwind::Unwinding;
use waits::Waits;

pub(crate) use frame::Question;
pub(crate) use tasks::Task;
pub(crate) use waits::WaitChoice;

/// What the machine asks of the engine.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Command {
    /// Carry out [`Machine::task`] for this step, and apply its outcome as a fact.
    Start(Path),
    /// This step's task, if it is still under way, is no longer wanted.
    Stop(Path),
}

pub(crate) struct Machine {
    run_id: Arc<str>,
    version: Digest,
    plan: Arc<Plan>,
    state: State,
    /// Moves still to make for the current fact. Making them in turn keeps the stack flat.
    agenda: VecDeque<Move>,
    commands: Vec<Command>,
    /// `None` while nobody is watching.
    happenings: Option<Vec<Happening>>,
}

/// All that the facts so far have led to. A checkpoint is a copy of this.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct State {
    start: Start,
    started_at: Millis,
    now: Millis,
    events: u64,
    frames: HashMap<Path, Frame>,
    /// How many frames have a task.
    tasks: u32,
    scopes: Scopes,
    waits: Waits,
    timers: BTreeSet<(Millis, Path)>,
    unwinding: Unwinding,
    /// Whether, in a retry, something has turned out differently than before.
    has_diverged: bool,
    ending: Option<Ending>,
    ended_at: Option<Millis>,
}

impl State {
    /// Raise this with any change to the types inside `State`, or to their encoding. Other checkpoints are passed
    /// over for the journal.
    pub(crate) const FORMAT: u32 = 3;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Ending {
    Success(Json),
    Failed(Failure),
    Cancelled,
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
    Enter(Path),
    /// Go on from a closed wait, if there is a slot.
    Wake(Path),
    /// Free the slots of elements around this frame that have nothing left to do but wait.
    Settle(Path),
}

impl Machine {
    /// A machine that has yet to apply its first fact, which carries `start`.
    pub(crate) fn new(run_id: Arc<str>, version: Digest, plan: Arc<Plan>, start: Start) -> Self {
        let state = State {
            start,
            started_at: 0,
            now: 0,
            events: 0,
            frames: HashMap::new(),
            tasks: 0,
            scopes: Scopes::default(),
            waits: Waits::default(),
            timers: BTreeSet::new(),
            unwinding: Unwinding::default(),
            has_diverged: false,
            ending: None,
            ended_at: None,
        };
        Self::restore(run_id, version, plan, state)
    }

    pub(crate) fn restore(run_id: Arc<str>, version: Digest, plan: Arc<Plan>, state: State) -> Self {
        Self { run_id, version, plan, state, agenda: VecDeque::new(), commands: Vec::new(), happenings: None }
    }

    /// Keeps events from now on, for [`Machine::happenings`].
    pub(crate) fn watch(&mut self) {
        self.happenings.get_or_insert_default();
    }

    /// The one place where state changes. A fact that comes too late, such as the outcome of a step that was
    /// cancelled, changes nothing.
    pub(crate) fn apply(&mut self, Entry { at, fact }: Entry) {
        if self.state.ended_at.is_some() || !self.is_possible(&fact) {
            return;
        }
        self.state.now = self.state.now.max(at);
        match fact {
            Fact::Started(_) => self.begin_run(),
            Fact::Returned { step, value } if self.takes_outcome(&step) => self.returned(&step, value),
            Fact::Failed { step, code, message, retry_at } if self.takes_outcome(&step) => {
                self.try_failed(Failure { code, message, step }, retry_at);
            }
            Fact::Suspended { step, payload } if self.takes_outcome(&step) => self.suspend(&step, payload),
            Fact::NeedsApproval { step, request } if self.takes_outcome(&step) => self.seek_approval(&step, request),
            Fact::Returned { .. } | Fact::Failed { .. } | Fact::Suspended { .. } | Fact::NeedsApproval { .. } => {}
            Fact::Noted { step, note } => self.noted(&step, note),
            Fact::Fired { step } => self.fired(&step),
            Fact::Answered { step, answer, by } => self.answer(&step, answer, by),
            Fact::Signalled { name, data, by } => self.state.waits.queue_signal(name, data, by),
            Fact::Delivered { name, problem } => self.deliver(&name, problem),
            Fact::Cancelled => self.cancel_run(),
            Fact::Paused => self.state.unwinding.paused = true,
            Fact::Recovered => self.recovered(),
        }
        self.work_off_agenda();
        self.release_closed_waits();
        self.work_off_agenda();
    }

    /// The next fact that follows from the time or from a queued signal alone.
    pub(crate) fn next_due(&self, now: Millis) -> Option<Fact> {
        let fired = || self.state.timers.first().filter(|(at, _)| *at <= now).map(|(_, step)| step.clone());
        self.next_delivery().or_else(|| Some(Fact::Fired { step: fired()? }))
    }

    pub(crate) fn commands(&mut self) -> impl Iterator<Item = Command> {
        self.commands.drain(..)
    }

    pub(crate) fn happenings(&mut self) -> impl Iterator<Item = Happening> {
        self.happenings.iter_mut().flat_map(|happenings| happenings.drain(..))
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

    pub(crate) fn has_tasks(&self) -> bool {
        self.state.tasks > 0
    }

    pub(crate) fn has_waits(&self) -> bool {
        !self.state.waits.is_empty()
    }

    pub(crate) fn wake_at(&self) -> Option<Millis> {
        self.state.timers.first().map(|(at, _)| *at)
    }

    pub(crate) fn status(&self) -> Status {
        match &self.state.ending {
            Some(ending) if self.state.ended_at.is_some() => ending.status(),
            _ if self.has_waits() && !self.has_tasks() => Status::Suspended,
            _ => Status::Running,
        }
    }

    /// The run's record, without its steps.
    pub(crate) fn record(&self) -> Run {
        let State { start, started_at, ended_at, .. } = &self.state;
        let ending = ended_at.and(self.state.ending.as_ref());
        let waits = self.open_waits();
        Run {
            run_id: self.run_id.clone(),
            workflow_id: self.plan.id().clone(),
            version: self.version,
            status: self.status(),
            input_data: start.input.clone(),
            result: ending.and_then(Ending::output),
            error: ending.and_then(Ending::error),
            undo_failed: self.state.unwinding.failures.clone(),
            suspended_step: waits.first().map(|wait| wait.step.clone()),
            suspend_payload: waits.first().map(|wait| wait.payload.clone()),
            waits,
            steps: None,
            tenant: start.tenant.clone(),
            retry_of: start.legacy.run_id.clone(),
            started_at: *started_at,
            wake_at: self.wake_at(),
            ended_at: *ended_at,
        }
    }

    fn begin_run(&mut self) {
        self.state.started_at = self.state.now;
        self.emit("", || EventKind::RunStart, || None);
        self.reach(Path::default(), Frame::new(ROOT, 0, Handed::bare(self.state.start.input.clone())));
    }

    fn work_off_agenda(&mut self) {
        while let Some(next) = self.agenda.pop_front() {
            match next {
                Move::Enter(path) | Move::Wake(path) | Move::Settle(path) if !self.state.frames.contains_key(&path) => {
                }
                Move::Enter(path) => self.enter(&path),
                Move::Wake(path) => self.wake(&path),
                Move::Settle(path) => self.settle(&path),
            }
        }
    }

    /// A run starts once, and only a step's own code suspends, asks for approval or is tried again.
    fn is_possible(&self, fact: &Fact) -> bool {
        match fact {
            Fact::Started(_) => self.state.events == 0,
            Fact::Suspended { step, .. }
            | Fact::NeedsApproval { step, .. }
            | Fact::Failed { step, retry_at: Some(_), .. } => {
                self.state.frames.get(step).is_some_and(|frame| matches!(frame.phase, Phase::Executing))
            }
            _ => true,
        }
    }

    /// Whether the step has a task. If so its outcome is progress, which ends any streak of crashes.
    fn takes_outcome(&mut self, step: &Path) -> bool {
        let has_task = self.state.frames.get(step).is_some_and(|frame| frame.phase.has_task());
        if has_task {
            self.state.unwinding.crashes = 0;
        }
        has_task
    }

    fn noted(&mut self, step: &Path, note: Note) {
        let Some(frame) = self.state.frames.get_mut(step) else { return };
        match note {
            Note::Log(text) => {
                for line in text.split('\n') {
                    self.emit(step, || EventKind::StepLog { message: line.into() }, || None);
                }
            }
            Note::Request(request) => self.emit(step, || EventKind::HttpRequest(request), || None),
            Note::Tokens(tokens) => self.emit(step, || EventKind::LlmTokens(tokens), || None),
            Note::Tape(tape) => frame.tries.tape = Some(tape),
            Note::Expects(schemas) => frame.tries.expects = schemas,
        }
    }

    fn fired(&mut self, step: &Path) {
        let Some(frame) = self.state.frames.get(step).filter(|frame| frame.timer.is_some()) else { return };
        match frame.phase {
            Phase::BackingOff => drop(self.set_phase(step, Phase::Executing)),
            Phase::Waiting { .. } => self.time_out(step),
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
    fn set_phase(&mut self, path: &Path, phase: Phase) -> Phase {
        let starts_task = phase.has_task();
        let frame = self.frame_mut(path);
        let (old, timer) = (mem::replace(&mut frame.phase, phase), frame.timer.take());
        if let Some(at) = timer {
            self.state.timers.remove(&(at, path.clone()));
        }
        if let Phase::Waiting { wait, .. } = old {
            self.state.waits.close(wait);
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

    fn set_timer(&mut self, path: &Path, at: Millis) {
        self.frame_mut(path).timer = Some(at);
        self.state.timers.insert((at, path.clone()));
    }

    /// Counts an event, and builds it if anyone is watching. The empty path stands for the whole run.
    fn emit(&mut self, step: &str, kind: impl FnOnce() -> EventKind, value: impl FnOnce() -> Option<Handed>) {
        self.state.events += 1;
        let Some(happenings) = &mut self.happenings else { return };
        let frame = self.state.frames.get_key_value(step).filter(|_| !step.is_empty());
        let event = Event {
            seq: self.state.events,
            at: self.state.now,
            kind: kind(),
            step: frame.map(|(path, _)| path.clone()),
            knows_link: frame.is_some_and(|(_, frame)| frame.knows_link),
        };
        happenings.push(Happening { event, value: value() });
    }

    /// Secret bytes that depend only on the run, the purpose and the subject.
    fn derive(&self, purpose: u8, subject: &[u8]) -> [u8; 16] {
        let mut bytes = [0; 16];
        let mut hasher = blake3::Hasher::new_keyed(&self.state.start.seed);
        bytes.copy_from_slice(&hasher.update(&[purpose]).update(subject).finalize().as_bytes()[..16]);
        bytes
    }
}
