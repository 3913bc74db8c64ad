//! The task that owns a run for as long as the run has something to do.
//!
//! It applies facts at once and writes them in batches, so steps run ahead of the disk. Whatever would show the
//! world a fact (a reply, an event, a step's effect) waits in the batch of that fact. A batch that cannot be written is
//! kept and tried again. Only if the run has gone to another host does the driver drop all that ran ahead of it.

mod batch;
mod begin;
mod claim;
mod ownership;
mod requests;
mod schedule;
mod upgrade;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::time::Instant;

use super::executor::Executor;
use super::request::{Caller, Message};
use super::sweeper::HORIZON;
use super::tasks::Tasks;
use super::{Engine, NEVER};
use crate::admission::{Applicant, Flow, Isolation, Place};
use crate::format::{Entry, Fact, InputKind, Note};
use crate::model::key::StepKey;
use crate::run::{Command, Delivery, Journal, Machine};
use crate::sandbox::report::{Question, Report};
use crate::store::{Change, Committed, Row};
use crate::{Json, Result};
use batch::{Batch, Outage};
use schedule::Schedule;

pub(super) use ownership::drive;

/// How far, in bytes of facts, a run may get ahead of the disk.
const MAX_AHEAD: usize = 32 << 20;

/// How long a driver keeps its thread from other tasks.
const TURN: Duration = Duration::from_micros(500);

/// The wall clock may jump, so a sleeping driver looks at it this often.
const LONGEST_NAP: Duration = Duration::from_secs(1);

struct Driver {
    engine: Arc<Engine>,
    journal: Journal,
    /// The row as last handed to the store; `None` until the run is created.
    row: Option<Row>,
    /// Whether no commit has yet shown that the store holds what the driver began from, and who came meanwhile.
    is_presuming: bool,
    put_off: Vec<Caller>,
    applicant: Arc<Applicant>,
    /// `None` until a request sets the run going. One that is refused does not.
    executor: Option<Arc<Executor>>,
    tasks: Tasks,
    /// For a run that may be what crashes the host: its wait for leave to go on, and then that leave.
    quarantine: Option<BoxFuture<'static, Option<Isolation>>>,
    isolation: Option<Isolation>,
    /// Those who wait for the run to end or be suspended.
    callers: Vec<Caller>,
    /// The code that waits to hear of its next input.
    questions: Vec<(StepKey, Question)>,
    /// The HTTP requests that have left, and that their steps have yet to note.
    in_flight: BTreeMap<StepKey, Vec<(crate::Request, Instant)>>,
    /// The keys of the forwarded requests that have been dealt with.
    forwarded: HashSet<String>,
    batch: Batch,
    /// The batch that is being written.
    landing: Batch,
    write: Option<BoxFuture<'static, Result<Committed>>>,
    outage: Option<Outage>,
    /// Once set, no task starts, and those under way are stopped at that time.
    halt: Option<Instant>,
    schedule: Schedule,
    /// Until then no step begins, as an upgrade waits for those under way.
    hold: Option<Instant>,
    /// Whether it has its key, or needs none; and whether its first commit is to make sure that nobody else has.
    has_key: bool,
    needs_key: bool,
    /// Under a workflow's `concurrency`: its wait for a place, and then that place.
    placing: Option<BoxFuture<'static, Place>>,
    place: Option<Place>,
    /// Under `remember`: the entry for its result, what that held, and the condition that it still does.
    memory: Option<String>,
    previous: Option<Json>,
    recalled: Option<Change>,
    /// Whether a commit has woken the next run with its key.
    has_passed_key: bool,
}

impl Driver {
    fn new(engine: &Arc<Engine>, journal: Journal, row: Option<Row>, inbox: UnboundedSender<Message>) -> Self {
        let machine = &journal.machine;
        let flow = Flow { tenant: machine.start().tenant.clone(), workflow: machine.plan().id().clone() };
        Self {
            engine: engine.clone(),
            has_key: begin::has_key(machine, row.as_ref().is_some_and(|row| row.queue.is_some())),
            journal,
            schedule: Schedule::from(row.as_ref()),
            row,
            is_presuming: false,
            put_off: Vec::new(),
            applicant: Applicant::new(&engine.admission, flow),
            executor: None,
            // Once the driver has gone, its steps have been stopped, and nobody needs their reports.
            tasks: Tasks::new(Arc::new(move |report| drop(inbox.send(Message::Report(report))))),
            quarantine: None,
            isolation: None,
            callers: Vec::new(),
            questions: Vec::new(),
            in_flight: BTreeMap::new(),
            forwarded: HashSet::new(),
            batch: Batch::default(),
            landing: Batch::default(),
            write: None,
            outage: None,
            halt: None,
            hold: None,
            needs_key: false,
            placing: None,
            place: None,
            memory: None,
            previous: None,
            recalled: None,
            has_passed_key: false,
        }
    }

    fn machine(&self) -> &Machine {
        &self.journal.machine
    }

    /// Ends with the last batch landed.
    async fn run(&mut self, inbox: &mut UnboundedReceiver<Message>) -> Result<()> {
        let (mut turn_began, applicant) = (Instant::now(), self.applicant.clone());
        loop {
            let now = Instant::now();
            // An offer is made at once, and so shares the write of what led to it, such as another worker's report.
            let is_offering = self.tasks.is_lone_offer(self.machine());
            self.advance(now);
            if is_offering && let Some(ended) = self.tasks.next().now_or_never() {
                self.take_outcome(ended);
                self.advance(now);
            }
            if self.write.is_none() {
                if self.has_nothing_to_do() {
                    return self.write_last(inbox).await;
                }
                self.write_if_due(now);
            }
            if now > turn_began + TURN {
                tokio::task::yield_now().await;
                turn_began = Instant::now();
            }
            let alarm = self.alarm(now);
            tokio::select! {
                biased;
                Some(written) = OptionFuture::from(self.write.as_mut()) => {
                    if self.has_landed(written)? {
                        self.release_landed();
                    }
                }
                Some(message) = inbox.recv() => self.take_message(message).await,
                ended = self.tasks.next() => {
                    // What a step printed comes before its end.
                    for _ in 0..inbox.len() {
                        if let Ok(message) = inbox.try_recv() {
                            self.take_message(message).await;
                        }
                    }
                    self.take_outcome(ended);
                }
                Some(isolation) = OptionFuture::from(self.quarantine.as_mut()) => {
                    (self.quarantine, self.isolation) = (None, isolation);
                    self.record_recovery();
                }
                Some(place) = OptionFuture::from(self.placing.as_mut()) => {
                    (self.placing, self.place) = (None, Some(place));
                }
                () = applicant.changed.notified() => {}
                Some(()) = async { OptionFuture::from(alarm.map(tokio::time::sleep_until)).await } => {}
            }
        }
    }

    /// Does what needs no waiting: fires timers, delivers signals and starts tasks.
    fn advance(&mut self, now: Instant) {
        let Some(executor) = self.executor.clone() else { return };
        self.hold.take_if(|until| *until <= now);
        self.take_turn();
        let mut is_behind = false;
        while let Some(fact) = self.machine().next_due(self.engine.now()) {
            // Timers can run out one after another for a long time, and must leave room for a cancel.
            if matches!(fact, Fact::Fired { .. }) && (self.halt.is_some() || now.elapsed() > TURN) {
                is_behind = true;
                break;
            }
            self.record(fact);
        }
        self.take_turn();
        if self.machine().state().crashes == 0 || !self.machine().has_tasks() {
            (self.quarantine, self.isolation) = (None, None);
        }
        let is_settled = self.machine().status().is_settled() && !is_behind;
        let is_served =
            |caller: &mut Caller| is_settled || caller.reply.is_closed() || caller.deadline.is_some_and(|at| at <= now);
        self.batch.replies.extend(self.callers.extract_if(.., is_served).map(|caller| (caller, None)));

        let is_held_back =
            self.batch.holds_tasks || self.landing.holds_tasks || self.quarantine.is_some() || !self.has_place();
        let may_launch = self.halt.is_none() && !is_held_back && self.journal.unwritten_bytes() < MAX_AHEAD;
        // A request waits for a sync, which can be under way while its step gets ready.
        if may_launch && self.tasks.launch(&self.journal.machine, &executor, self.engine.peers(), self.hold.is_some()) {
            self.batch.write_by = self.batch.write_by.map(|_| now);
        }
        if self.journal.unwritten_bytes() < MAX_AHEAD {
            self.answer_questions();
        }
        self.leave_if_queued(now);
        if self.halt.is_some_and(|halt| halt <= now) {
            self.tasks.stop_all();
            (self.quarantine, self.placing) = (None, None);
        }
    }

    /// Gives code its next input. While the run is halting or held, it begins no further try.
    fn answer_questions(&mut self) {
        for (step, question) in std::mem::take(&mut self.questions) {
            let is_wanted =
                |it: &Delivery| self.halt.or(self.hold).is_none() || !matches!(it.input.kind, InputKind::Try { .. });
            match self.machine().next_input(&step).filter(is_wanted) {
                _ if question.answer.is_closed() => {}
                None if question.is_patient => self.questions.push((step, question)),
                delivery => drop(question.answer.send(delivery)),
            }
        }
    }

    /// Tells admission how the run stands, and has it become a row if all that it would do is wait in a long line.
    fn leave_if_queued(&mut self, now: Instant) {
        let state = self.machine().state();
        let tasks = if self.quarantine.is_some() || self.placing.is_some() {
            1
        } else {
            self.tasks.count().max(self.machine().has_tasks().into())
        };
        let Some((queue, since, is_far_back)) = self.applicant.update(tasks, state.is_under_way) else { return };
        let may_leave = is_far_back && self.callers.is_empty() && self.engine.options.sweeps;
        if may_leave || self.halt.is_some() {
            self.schedule.enqueue(queue, since);
            self.halt_at(now);
        }
    }

    fn halt_at(&mut self, at: Instant) {
        self.halt = Some(self.halt.map_or(at, |earlier| earlier.min(at)));
        self.applicant.halt();
    }

    /// Whether the run can go back to being a row in the store, which costs no memory.
    fn has_nothing_to_do(&self) -> bool {
        if self.executor.is_none() || self.halt.is_some() {
            return self.tasks.is_idle();
        }
        let is_near = |at| self.engine.options.sweeps && at <= self.engine.now() + 2 * HORIZON;
        let keeps_time = self.machine().wake_at().is_some_and(|at| !self.callers.is_empty() || is_near(at));
        // Staying saves a caller from polling, and keeps a place for as long as a worker has a step.
        let is_watched = self.engine.options.sweeps && !self.callers.is_empty();
        let awaits_others = self.machine().awaits_others() && is_watched || self.place.is_some();
        self.tasks.is_idle() && !self.machine().has_tasks() && !keeps_time && !awaits_others && self.placing.is_none()
    }

    /// When to look up, should nothing else happen.
    fn alarm(&self, now: Instant) -> Option<Instant> {
        let timer = self.machine().wake_at().filter(|_| self.halt.is_none() && self.executor.is_some());
        let timer = timer.map(|at| now + Duration::from_millis(at.saturating_sub(self.engine.now())).min(LONGEST_NAP));
        let write = self.batch.write_by.filter(|_| self.write.is_none());
        let halt = self.halt.filter(|halt| *halt > now);
        self.callers
            .iter()
            .filter_map(|caller| caller.deadline)
            .chain(timer)
            .chain(write)
            .chain(halt)
            .chain(self.hold)
            .min()
    }

    fn record(&mut self, fact: Fact) {
        if let Some(previous) = self.previous.take_if(|_| matches!(fact, Fact::Started)) {
            self.record(Fact::Remembered(previous));
        }
        // A worker finds its task only once that is written.
        let may_offer = matches!(fact, Fact::Offered { .. } | Fact::Fired { .. });
        let (told, options) = (self.machine().new_events().len(), &self.engine.options);
        self.journal.apply(Entry { at: self.engine.now(), fact });
        self.batch.note_fact();
        let machine = &mut self.journal.machine;
        for command in machine.commands() {
            match command {
                Command::Start(step) => self.tasks.start(step),
                Command::Stop(step) => self.tasks.stop(&step),
                Command::Tell(notice) => self.batch.post(notice),
            }
        }
        if may_offer && !machine.state().workers.offered.is_empty() {
            self.batch.write_by = Some(Instant::now());
        }
        if let Some(watcher) = &options.on_progress {
            machine.new_events()[told..].iter().for_each(|event| watcher(machine.run_id(), event));
        }
    }

    /// Should the run's tasks bring this host down too, the next must be able to count that.
    fn record_recovery(&mut self) {
        self.record(Fact::Recovered);
        self.batch.holds_tasks = true;
    }

    async fn take_message(&mut self, message: Message) {
        match message {
            Message::Request(_, caller) if self.is_presuming => {
                self.batch.write_by = self.batch.write_by.map(|_| Instant::now());
                self.put_off.push(caller);
            }
            Message::Request(request, caller) => Box::pin(self.take_request(request, caller)).await,
            Message::Report(Report::Sending(step, request)) => {
                self.in_flight.entry(step).or_default().push((request, Instant::now()))
            }
            Message::Report(Report::Note(step, note)) => {
                if let (Note::Request(ended), Some(sent)) = (&note, self.in_flight.get_mut(&step)) {
                    let place = sent.iter().position(|(it, _)| (&it.method, &it.url) == (&ended.method, &ended.url));
                    place.map(|place| sent.remove(place));
                    sent.is_empty().then(|| self.in_flight.remove(&step));
                }
                self.record(Fact::Noted { step, note });
            }
            Message::Report(Report::Sync(barrier)) => {
                self.schedule.unblock();
                self.batch.barriers.push(barrier);
            }
            // A task that has been stopped speaks of code as it no longer is.
            Message::Report(Report::Code(step, ..)) if !self.tasks.wants(&step) => {}
            Message::Report(Report::Code(step, facts, question)) => {
                self.schedule.unblock();
                facts.into_iter().for_each(|fact| self.record(fact));
                self.questions.extend(question.map(|question| (step, question)));
            }
            Message::Halt(at) => self.halt_at(at),
        }
    }

    fn take_outcome(&mut self, (step, outcome): (StepKey, Option<Result<Fact>>)) {
        let is_wanted = self.tasks.end(&step);
        match outcome.filter(|_| is_wanted) {
            Some(Ok(fact)) => {
                self.schedule.unblock();
                self.record(fact);
            }
            // The other steps may be halfway through an effect, so they are left to end.
            Some(Err(trouble)) => {
                self.schedule.block(trouble);
                self.halt_at(Instant::now() + NEVER);
            }
            None => {}
        }
    }
}
