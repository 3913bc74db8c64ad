//! Waits: how they open, and how an answer, a signal or a timeout closes them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};

use super::frame::{Closure, ListName, Phase};
use super::{Machine, Move};
use crate::run::handoff::Handed;
use crate::run::{EventKind, Fact, Wait};
use crate::step::Path;
use crate::workflow::plan::{self, Kind, Suspend};
use crate::workflow::schema::{Schema, Schemas};
use crate::{Error, ErrorCode, Failure, FailureCode, Json, Millis, Result, Status, clock};

/// How many signals a run holds for waits that have yet to open.
const MAX_QUEUED_SIGNALS: usize = 10_000;

static VERDICT: LazyLock<Schemas> = LazyLock::new(|| {
    let schema = r#"{"type":"object","required":["approved"],"properties":{"approved":{"type":"boolean"}}}"#;
    Schemas(Vec::from_iter(schema.parse().ok().and_then(|json| Schema::new(json).ok())))
});

/// Which wait an answer is for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum WaitChoice {
    /// The only one that is open.
    Only,
    Id(String),
    Step(String),
}

impl WaitChoice {
    /// The refusal where no open wait is the one chosen.
    pub(crate) fn unmet(&self, run: &str, status: Status) -> Error {
        let which = match self {
            Self::Only => String::new(),
            Self::Id(id) => format!(" with the id {id:?}"),
            Self::Step(step) => format!(" at the step {step:?}"),
        };
        ErrorCode::NotWaiting.because(format!("run {run} has no open wait{which}; its status is {status}"))
    }

    /// The refusal where these steps all wait, and none was named.
    pub(crate) fn ambiguous<'s>(run: &str, steps: impl ExactSizeIterator<Item = &'s str>) -> Error {
        let (count, first) = (steps.len(), Vec::from_iter(steps.take(10)).join(", "));
        ErrorCode::AmbiguousWait
            .because(format!("run {run} has {count} open waits; name one by its id or step: {first}"))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Waits {
    /// By number, which is the order of opening.
    open: BTreeMap<u64, OpenWait>,
    opened: u64,
    channels: BTreeMap<Arc<str>, Channel>,
    /// Waits that have just closed, each with the step of its `notify` that was under way.
    closing: Vec<(Path, Option<Path>)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct OpenWait {
    step: Path,
    payload: Json,
    opened_at: Millis,
    signal: Option<Arc<str>>,
    is_request: bool,
}

/// The signals and waits of one name that have yet to meet.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Channel {
    /// Data and sender.
    signals: VecDeque<(Json, Arc<str>)>,
    waits: BTreeSet<u64>,
}

impl Waits {
    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub(super) fn close(&mut self, number: u64) {
        let signal = self.open.remove(&number).and_then(|wait| wait.signal);
        if let Some(channel) = signal.and_then(|name| self.channels.get_mut(&name)) {
            channel.waits.remove(&number);
        }
    }

    pub(super) fn queue_signal(&mut self, name: Arc<str>, data: Json, by: Arc<str>) {
        self.channels.entry(name).or_default().signals.push_back((data, by));
    }

    fn oldest_for(&self, signal: &str) -> Option<&OpenWait> {
        self.open.get(self.channels.get(signal)?.waits.first()?)
    }
}

impl Machine {
    pub(super) fn suspend(&mut self, path: &Path, payload: Json) {
        let tries = &mut self.frame_mut(path).tries;
        (tries.tape, tries.approved) = (None, None);
        self.open_wait(path, payload, false);
    }

    pub(super) fn seek_approval(&mut self, path: &Path, request: Json) {
        self.open_wait(path, request, true);
    }

    fn open_wait(&mut self, path: &Path, payload: Json, is_request: bool) {
        let (signal, timeout, linking) = match self.wait_node(path) {
            Some(wait) => (wait.signal.clone(), wait.timeout, !wait.notify.is_empty()),
            None => (None, None, false),
        };
        let (now, waits) = (self.state.now, &mut self.state.waits);
        waits.opened += 1;
        let number = waits.opened;
        if let Some(name) = &signal {
            waits.channels.entry(name.clone()).or_default().waits.insert(number);
        }
        let wait = OpenWait { step: path.clone(), payload: payload.clone(), opened_at: now, signal, is_request };
        waits.open.insert(number, wait);
        self.set_phase(path, Phase::Waiting { wait: number, linking });
        if let Some(timeout) = timeout {
            self.set_timer(path, clock::after(now, timeout));
        }
        let wait = self.wait_id(number);
        self.emit(path, || EventKind::WaitOpen { wait }, || Some(Handed::bare(payload)));
        self.agenda.push_back(Move::Settle(path.clone()));
    }

    pub(super) fn notify(&mut self, path: &Path, url: &Json) {
        #[derive(Serialize)]
        struct Notice<'a> {
            url: &'a Json,
            payload: &'a Json,
        }
        let Some((_, wait)) = self.wait_at(path) else { return };
        let input = Json::of(&Notice { url, payload: &wait.payload });
        self.open_scoped_lane(path, ListName::Notify, Handed::bare(input));
    }

    pub(super) fn answer(&mut self, path: &Path, answer: Json, answered_by: Arc<str>) {
        let Some((number, wait)) = self.wait_at(path) else { return };
        let payload = wait.payload.clone();
        let closure = match wait.is_request {
            true => {
                Closure::Verdict { approved: answer.get("approved").is_some_and(|it| it.is_truthy()), request: payload }
            }
            false => Closure::Answer { answer, payload },
        };
        let wait = self.wait_id(number);
        self.emit(path, || EventKind::WaitAnswer { wait, answered_by }, || None);
        self.close_wait(path, closure);
    }

    pub(super) fn time_out(&mut self, path: &Path) {
        match self.wait_node(path).and_then(|wait| wait.default.clone()) {
            Some(default) => self.answer(path, default, "timeout".into()),
            None => self.close_wait(path, Closure::TimedOut),
        }
    }

    pub(super) fn next_delivery(&self) -> Option<Fact> {
        self.state.waits.channels.iter().find_map(|(name, channel)| {
            let ((data, _), wait) = (channel.signals.front()?, self.state.waits.oldest_for(name)?);
            // A wait whose time ran out before the signal came has to time out first.
            let is_late = self.state.now > wait.opened_at && self.is_overdue(wait, self.state.now);
            (!is_late)
                .then(|| Fact::Delivered { name: name.clone(), problem: self.answer_schemas(wait).check(data).err() })
        })
    }

    pub(super) fn deliver(&mut self, name: &Arc<str>, problem: Option<String>) {
        let waits = &mut self.state.waits;
        let Some(path) = waits.oldest_for(name).map(|wait| wait.step.clone()) else { return };
        let Some((data, by)) = waits.channels.get_mut(name).and_then(|channel| channel.signals.pop_front()) else {
            return;
        };
        match problem {
            None => self.answer(&path, data, by),
            Some(message) => self.emit(&path, || EventKind::SignalDrop { name: name.clone(), message }, || None),
        }
    }

    /// The wait's `notify` may finish the step that it is executing, and no more.
    fn close_wait(&mut self, path: &Path, closure: Closure) {
        self.set_phase(path, Phase::Closed(closure));
        let notifier = self.frame(path).lanes.values().next().map(|lane| lane.current.clone());
        self.state.waits.closing.push((path.clone(), notifier));
    }

    /// Lets closed waits go on whose `notify` is no longer in the way.
    pub(super) fn release_closed_waits(&mut self) {
        for (path, notifier) in std::mem::take(&mut self.state.waits.closing) {
            let phase = |path: &Path| self.state.frames.get(path).map(|frame| &frame.phase);
            if let Some(Phase::Executing) = notifier.as_ref().and_then(phase) {
                self.state.waits.closing.push((path, notifier));
            } else if let Some(Phase::Closed(_)) = phase(&path) {
                self.cancel_lanes(&path);
                self.agenda.push_back(Move::Wake(path));
            }
        }
    }

    pub(super) fn wake(&mut self, path: &Path) {
        if !matches!(self.frame(path).phase, Phase::Closed(_)) || !self.take_slots(path) {
            return;
        }
        let Phase::Closed(closure) = self.set_phase(path, Phase::Running) else { return };
        let runs_again =
            self.plan.node(self.frame(path).node).step().and_then(|step| step.suspend) == Some(Suspend::Again);
        let failure = |code, message: &str| Failure { code, message: message.into(), step: path.clone() };
        let frame = self.frame_mut(path);
        match closure {
            Closure::Answer { answer, payload } if runs_again => {
                (frame.resume_data, frame.tries.suspend_payload) = (Some(answer), Some(payload));
                self.set_phase(path, Phase::Executing);
            }
            Closure::Answer { answer, .. } => self.succeed(path, answer, true),
            Closure::Verdict { approved: true, request } => {
                frame.tries.approved = Some(request);
                self.set_phase(path, Phase::Executing);
            }
            Closure::Verdict { .. } => self.fail(path, failure(FailureCode::Denied, "the request was not approved")),
            Closure::TimedOut => {
                let message = "nobody answered in time; give the wait a `default` to go on without an answer";
                self.fail(path, failure(FailureCode::WaitTimeout, message));
            }
        }
    }

    /// The fact that an answer makes, or why it is refused.
    pub(crate) fn accept_answer(&self, choice: &WaitChoice, answer: Json, by: Arc<str>, now: Millis) -> Result<Fact> {
        let (open, run) = (&self.state.waits.open, &self.run_id);
        let wait = match choice {
            WaitChoice::Only if open.len() > 1 => {
                return Err(WaitChoice::ambiguous(run, open.values().map(|wait| &*wait.step)));
            }
            WaitChoice::Only => open.values().next(),
            WaitChoice::Id(id) => self.wait_number(id).and_then(|number| open.get(&number)),
            WaitChoice::Step(step) => self.wait_at(step).map(|(_, wait)| wait),
        };
        let wait = wait.ok_or_else(|| choice.unmet(run, self.status()))?;
        if self.is_overdue(wait, now) {
            return Err(ErrorCode::NotWaiting.because(format!("the wait at {} of run {run} has timed out", wait.step)));
        }
        self.check_answer(wait, &answer)?;
        Ok(Fact::Answered { step: wait.step.clone(), answer, by })
    }

    /// The fact that a signal makes, or why it is refused.
    pub(crate) fn accept_signal(&self, name: Arc<str>, data: Json, by: Arc<str>, now: Millis) -> Result<Fact> {
        let (waits, run) = (&self.state.waits, &self.run_id);
        if self.state.ending.is_some() {
            return Err(ErrorCode::NotWaiting.because(format!("run {run} has ended, and takes no more signals")));
        }
        if waits.channels.values().map(|channel| channel.signals.len()).sum::<usize>() >= MAX_QUEUED_SIGNALS {
            let message = format!("run {run} already holds {MAX_QUEUED_SIGNALS} signals that no wait has taken");
            return Err(ErrorCode::Overloaded.because(message));
        }
        if let Some(wait) = waits.oldest_for(&name).filter(|wait| !self.is_overdue(wait, now)) {
            self.check_answer(wait, &data)?;
        }
        Ok(Fact::Signalled { name, data, by })
    }

    fn is_overdue(&self, wait: &OpenWait, now: Millis) -> bool {
        self.frame(&wait.step).timer.is_some_and(|timeout| timeout <= now)
    }

    fn check_answer(&self, wait: &OpenWait, answer: &Json) -> Result<()> {
        self.answer_schemas(wait).check(answer).map_err(|problem| {
            let message = format!("the answer misses the schema of {}, which is still waiting: {problem}", wait.step);
            ErrorCode::InvalidAnswer.because(message)
        })
    }

    pub(super) fn open_waits(&self) -> Vec<Wait> {
        let describe = |(number, wait): (&u64, &OpenWait)| Wait {
            id: self.wait_id(*number),
            step: wait.step.clone(),
            payload: wait.payload.clone(),
            schema: self.answer_schemas(wait).as_json(),
            suspended_at: wait.opened_at,
            timeout_at: self.frame(&wait.step).timer,
            signal: wait.signal.clone(),
            request: wait.is_request,
        };
        self.state.waits.open.iter().map(describe).collect()
    }

    /// The wait's number, so that it is found at once, and a part that nobody can guess.
    pub(super) fn wait_id(&self, number: u64) -> String {
        format!("w{number}-{}", hex::encode(self.derive(b'w', &number.to_le_bytes())))
    }

    fn wait_number(&self, id: &str) -> Option<u64> {
        let number = id.strip_prefix('w')?.split_once('-')?.0.parse().ok()?;
        is_same_secret(id, &self.wait_id(number)).then_some(number)
    }

    /// What a link needs beside the wait's id, which those who may only read the run know too.
    pub(super) fn link_key(&self, wait_id: &str) -> String {
        hex::encode(self.derive(b'l', wait_id.as_bytes()))
    }

    pub(crate) fn is_link(&self, wait_id: &str, key: &str) -> bool {
        is_same_secret(key, &self.link_key(wait_id))
    }

    fn wait_at(&self, path: &str) -> Option<(u64, &OpenWait)> {
        let Phase::Waiting { wait, .. } = self.state.frames.get(path)?.phase else { return None };
        Some((wait, self.state.waits.open.get(&wait)?))
    }

    fn wait_node(&self, path: &Path) -> Option<&plan::Wait> {
        if let Kind::Wait(wait) = &self.plan.node(self.frame(path).node).kind { Some(wait) } else { None }
    }

    fn answer_schemas(&self, wait: &OpenWait) -> Schemas {
        let frame = self.frame(&wait.step);
        let mut schemas = match &self.plan.node(frame.node).kind {
            Kind::Wait(node) => node.answer.clone(),
            Kind::Step(step) if !wait.is_request => step.answer.clone(),
            _ => return VERDICT.clone(),
        };
        schemas.add(&frame.tries.expects);
        schemas
    }
}

/// Hashes are compared in constant time.
fn is_same_secret(given: &str, real: &str) -> bool {
    blake3::hash(given.as_bytes()) == blake3::hash(real.as_bytes())
}
