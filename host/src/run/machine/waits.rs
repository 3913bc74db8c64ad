//! Waits: how they open, and how an answer or a timeout closes them.

use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};

use super::{Machine, Move};
use crate::format::{Fact, InputKind, ListName, NodeInput, OpenWait, Phase, WaitOutcome, WaitTerms, Waits};
use crate::model::clock;
use crate::model::key::StepKey;
use crate::workflow::plan::{self, Kind, Suspend};
use crate::workflow::schema::{Schema, Schemas};
use crate::{Error, ErrorCode, EventKind, Failure, FailureCode, Json, Millis, Result, Status, Term, Wait};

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

    /// The refusal where so many steps wait, beginning with these, and none was named.
    pub(crate) fn ambiguous<'s>(run: &str, count: u64, steps: impl Iterator<Item = &'s str>) -> Error {
        let first = Vec::from_iter(steps.take(10)).join(", ");
        ErrorCode::AmbiguousWait
            .because(format!("run {run} has {count} open waits; name one by its id or step: {first}"))
    }
}

impl Waits {
    /// Gives the term that no longer holds, if this was the last wait at its node.
    pub(super) fn close(&mut self, number: u64) -> Option<Term> {
        let wait = self.open.remove(&number)?;
        if let Some(name) = &wait.signal
            && self.by_signal.get_mut(name).is_some_and(|waits| waits.remove(&number) && waits.is_empty())
        {
            self.by_signal.remove(name);
        }
        let term = Term::step(&wait.step);
        *self.by_term.get_mut(&term)? -= 1;
        self.by_term.extract_if(term..=term, |_, open| *open == 0).next().map(|_| term)
    }
}

impl Machine {
    pub(super) fn suspend(&mut self, path: &StepKey, payload: Json) {
        let tries = &mut self.frame_mut(path).tries;
        (tries.recording, tries.approved, tries.approval) = (None, None, None);
        self.open_wait(path, payload, false);
    }

    pub(super) fn seek_approval(&mut self, path: &StepKey, request: Json, approval: Option<u32>) {
        self.frame_mut(path).tries.approval = approval;
        self.open_wait(path, request, true);
    }

    fn open_wait(&mut self, path: &StepKey, payload: Json, is_request: bool) {
        let WaitTerms { signal, timeout, notifies: linking, .. } = self.wait_terms(path);
        let (now, waits) = (self.state.now, &mut self.state.waits);
        waits.opened += 1;
        let number = waits.opened;
        if let Some(name) = &signal {
            waits.by_signal.entry(name.clone()).or_default().insert(number);
        }
        let wait = OpenWait {
            step: path.clone(),
            payload: payload.clone(),
            opened_at: now,
            signal,
            is_request,
            notify_failure: None,
        };
        waits.open.insert(number, wait);
        let term = Term::step(path);
        *waits.by_term.entry(term).or_default() += 1;
        self.terms.insert(term, true);
        self.set_phase(path, Phase::Waiting { wait: number, linking });
        if let Some(timeout) = timeout {
            self.set_timer(path, clock::after(now, timeout));
        }
        if linking {
            self.history.links.insert(number, self.frame(path).began);
        }
        self.amend_record(path, |record| {
            (record.suspend_payload, record.suspended_at) = (Some(payload.into()), Some(now))
        });
        self.emit(path, EventKind::WaitOpen { wait: self.wait_id(number) });
        self.agenda.push_back(Move::ReleaseSlots(path.clone()));
    }

    pub(super) fn notify(&mut self, path: &StepKey, url: &Json) {
        #[derive(Serialize)]
        struct Notice<'a> {
            url: &'a Json,
            payload: &'a Json,
        }
        let Some((_, wait)) = self.wait_at(path) else { return };
        let input = Json::of(&Notice { url, payload: &wait.payload });
        let frame = self.frame(path);
        match (frame.tries.approval, &frame.call) {
            (Some(index), _) => self.open_scoped_list(path, ListName::NotifyOf(index), NodeInput::bare(input)),
            (None, Some(_)) => self.push_input(&self.code_around(path), path, InputKind::Notify(input)),
            (None, None) => self.open_scoped_list(path, ListName::Notify, NodeInput::bare(input)),
        }
    }

    /// A wait outlives a failed attempt to tell someone of it, and shows that from then on.
    pub(super) fn notify_failed(&mut self, path: StepKey, failure: Failure) {
        if let Some(wait) =
            self.wait_at(&path).map(|(number, _)| number).and_then(|it| self.state.waits.open.get_mut(&it))
        {
            wait.notify_failure = Some(Box::new(failure));
        }
        self.agenda.push_back(Move::ReleaseSlots(path));
    }

    pub(super) fn answer(&mut self, path: &StepKey, answer: Json, answered_by: Arc<str>) {
        let Some((number, wait)) = self.wait_at(path) else { return };
        let payload = wait.payload.clone();
        let outcome = match wait.is_request {
            true => WaitOutcome::Verdict { answer, request: payload },
            false => WaitOutcome::Answer { answer, payload },
        };
        self.record_answer(path, self.wait_id(number), answered_by);
        self.close_wait(path, outcome);
    }

    pub(super) fn time_out(&mut self, path: &StepKey) {
        match self.wait_terms(path).default {
            Some(default) => self.answer(path, default, "timeout".into()),
            None => self.close_wait(path, WaitOutcome::TimedOut),
        }
    }

    /// The wait's `notify` may finish the step that it is executing, and no more.
    fn close_wait(&mut self, path: &StepKey, outcome: WaitOutcome) {
        self.set_phase(path, Phase::Closed(outcome));
        let notifier = self.frame(path).cursors.values().next().map(|cursor| cursor.current.clone());
        self.state.waits.closing.push((path.clone(), notifier));
    }

    /// Lets closed waits go on whose `notify` is no longer in the way.
    pub(super) fn release_closed_waits(&mut self) {
        for (path, notifier) in std::mem::take(&mut self.state.waits.closing) {
            let phase = |path: &StepKey| self.state.frames.get(path).map(|frame| &frame.phase);
            if let Some(Phase::Executing | Phase::Trying) = notifier.as_ref().and_then(phase) {
                self.state.waits.closing.push((path, notifier));
            } else if let Some(Phase::Closed(_)) = phase(&path) {
                self.cancel_lists(&path);
                self.agenda.push_back(Move::Wake(path));
            }
        }
    }

    pub(super) fn wake(&mut self, path: &StepKey) {
        if !matches!(self.frame(path).phase, Phase::Closed(_)) || !self.take_slots(path) {
            return;
        }
        let Phase::Closed(outcome) = self.set_phase(path, Phase::Running) else { return };
        let runs_again =
            self.plan.node(self.frame(path).node).step().and_then(|step| step.suspend) == Some(Suspend::Again);
        let failure = |code, message: &str| Failure::new(code, message, path.path().clone());
        let frame = self.frame_mut(path);
        match outcome {
            WaitOutcome::Answer { answer, payload } if runs_again => {
                (frame.resume_data, frame.tries.suspend_payload) = (Some(answer), Some(payload));
                self.set_phase(path, Phase::Executing);
            }
            WaitOutcome::Answer { answer, .. } => self.succeed(path, answer, true),
            WaitOutcome::Verdict { answer, request } if answer.get("approved").is_some_and(|it| it.is_truthy()) => {
                frame.tries.approved = Some(request);
                self.execute(path);
            }
            WaitOutcome::Verdict { answer, .. } => {
                let denied = failure(FailureCode::Denied, "the request was not approved");
                self.fail(path, Failure { data: Some(answer), ..denied });
            }
            WaitOutcome::TimedOut if frame.tries.approval.is_some() => {
                self.fail(path, failure(FailureCode::WaitTimeout, "nobody approved the request in time"));
            }
            WaitOutcome::TimedOut => {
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
                return Err(WaitChoice::ambiguous(run, open.len() as u64, open.values().map(|wait| &*wait.step)));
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

    pub(super) fn is_overdue(&self, wait: &OpenWait, now: Millis) -> bool {
        self.frame(&wait.step).timer.is_some_and(|timeout| timeout <= now)
    }

    pub(super) fn check_answer(&self, wait: &OpenWait, answer: &Json) -> Result<()> {
        self.answer_schemas(wait).check(answer).map_err(|problem| {
            let message = format!("the answer misses the schema of {}, which is still waiting: {problem}", wait.step);
            ErrorCode::InvalidAnswer.because(message)
        })
    }

    /// The open waits after the one with that number, each with its own.
    pub(crate) fn open_waits(&self, after: u64) -> impl Iterator<Item = (u64, Wait)> {
        let describe = |number: &u64, wait: &OpenWait| Wait {
            id: self.wait_id(*number),
            step: wait.step.path().clone(),
            payload: wait.payload.clone(),
            schema: self.answer_schemas(wait).as_json(),
            suspended_at: wait.opened_at,
            timeout_at: self.frame(&wait.step).timer,
            signal: wait.signal.clone(),
            request: wait.is_request,
            notify_failed: wait.notify_failure.as_deref().cloned(),
        };
        let later = self.state.waits.open.range(after.saturating_add(1)..);
        later.map(move |(number, wait)| (*number, describe(number, wait)))
    }

    /// The wait's number, so that it is found at once, and a part that nobody can guess.
    pub(super) fn wait_id(&self, number: u64) -> String {
        format!("w{number}-{:032x}", u128::from_be_bytes(self.derive(b'w', &number.to_le_bytes())))
    }

    pub(crate) fn wait_number(&self, id: &str) -> Option<u64> {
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

    pub(crate) fn wait_at(&self, path: &str) -> Option<(u64, &OpenWait)> {
        let Phase::Waiting { wait, .. } = self.state.frames.get(path)?.phase else { return None };
        Some((wait, self.state.waits.open.get(&wait)?))
    }

    fn wait_terms(&self, path: &StepKey) -> WaitTerms {
        let (frame, node) = (self.frame(path), self.plan.holder(self.frame(path).node));
        let approval = frame.tries.approval.and_then(|index| node.step()?.approvals.get(index as usize));
        let plan::Wait { signal, timeout, default, notify, .. } = match (approval, &frame.call, &node.kind) {
            (Some(approval), ..) => &approval.wait,
            (_, Some(call), _) => return call.wait.clone(),
            (_, _, Kind::Wait(wait)) => wait,
            _ => return WaitTerms::default(),
        };
        WaitTerms { signal: signal.clone(), timeout: *timeout, default: default.clone(), notifies: !notify.is_empty() }
    }

    pub(super) fn answer_schemas(&self, wait: &OpenWait) -> Schemas {
        let frame = self.frame(&wait.step);
        let mut schemas = match &self.plan.node(frame.node).kind {
            Kind::Wait(node) => node.answer.clone(),
            Kind::Step(step) if !wait.is_request => step.answer.clone(),
            Kind::Call if !wait.is_request => Schemas::default(),
            _ => return VERDICT.clone(),
        };
        schemas.add(&frame.tries.expects);
        schemas
    }
}

/// Hashes are compared in constant time.
pub(super) fn is_same_secret(given: &str, real: &str) -> bool {
    blake3::hash(given.as_bytes()) == blake3::hash(real.as_bytes())
}
