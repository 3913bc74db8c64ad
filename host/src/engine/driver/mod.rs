//! The task that owns a run for as long as the run has something to do.
//!
//! It applies facts at once and writes them in batches, so steps run ahead of the disk. Whatever would show the
//! world a fact (a reply, an event, a step's effect) waits in the batch of that fact. If a batch cannot be
//! written, the driver drops all that ran ahead of it.

mod batch;
mod orders;

use std::collections::HashSet;
use std::mem;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::time::Instant;

use super::journal::Journal;
use super::order::{Caller, Message, Order, Verdict, has_passed};
use super::replay::{Replay, no_such_run};
use super::setting::Setting;
use super::sweeper::HORIZON;
use super::tasks::Tasks;
use super::{Engine, stopped};
use crate::run::{Entry, Fact, Machine};
use crate::step::Report;
use crate::store::{Claim, Row};
use crate::{Error, Result, Status};
use batch::Batch;

/// How far, in bytes of facts, a run may get ahead of the disk.
const MAX_AHEAD: usize = 32 << 20;

/// How long a driver keeps its thread from other tasks.
const TURN: Duration = Duration::from_micros(500);

/// The wall clock may jump, so a sleeping driver looks at it this often.
const LONGEST_NAP: Duration = Duration::from_secs(1);

struct Driver {
    engine: Arc<Engine>,
    machine: Machine,
    journal: Journal,
    /// The row as last handed to the store; `None` until the run is created.
    row: Option<Row>,
    /// `None` until an order sets the run going. One that is refused does not.
    setting: Option<Arc<Setting>>,
    tasks: Tasks,
    /// Those who wait for the run to end or be suspended.
    callers: Vec<Caller>,
    /// The keys of the letters that have been dealt with.
    letters: HashSet<String>,
    batch: Batch,
    /// The batch that is being written.
    landing: Batch,
    write: Option<BoxFuture<'static, Result<()>>>,
    halt: Option<Instant>,
    /// Trouble of the host's own, for which it leaves the run to a later try.
    trouble: Option<Error>,
}

/// Claims a run, carries out orders for it from `first` on, and lets it go.
pub(super) async fn drive(
    engine: Arc<Engine>,
    run: Arc<str>,
    first: (Order, Caller),
    (sender, mut inbox): (UnboundedSender<Message>, UnboundedReceiver<Message>),
) {
    let (order, caller) = first;
    let is_new = matches!(&order, Order::Start(new) if new.has_new_id);
    let claim = engine.store.claim(&run, is_new).await;
    let is_claimed = matches!(claim, Ok(Claim::Vacant | Claim::Held(_)));
    let replies = match Driver::load(&engine, &run, claim, &order, sender).await {
        Ok(Some(mut driver)) => {
            let work = async {
                // A run that nobody waits for is written and let go, for a host that has time for it.
                let is_left = order.can_be_left() && has_passed(caller.deadline) && engine.should_share();
                driver.take_order(order, caller).await;
                driver.halt = is_left.then(Instant::now);
                driver.run(&mut inbox).await
            };
            // A fault in one run must not leave it claimed for ever, nor its callers waiting.
            let ended = AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|_| Err(stopped()));
            driver.leave(ended)
        }
        Ok(None) => vec![(caller, Verdict::Elsewhere)],
        Err(error) => vec![(caller, Verdict::Done(Err(error)))],
    };
    if is_claimed {
        engine.store.release(&run).await;
    }
    engine.active.lock().remove(&run);
    while let Ok(message) = inbox.try_recv() {
        if let Message::Order(_, caller) = message {
            caller.tell(Verdict::Again);
        }
    }
    replies.into_iter().for_each(|(caller, verdict)| caller.tell(verdict));
}

impl Driver {
    /// `None` if the run has another owner.
    async fn load(
        engine: &Arc<Engine>,
        run: &Arc<str>,
        claim: Result<Claim>,
        order: &Order,
        inbox: UnboundedSender<Message>,
    ) -> Result<Option<Self>> {
        let (row, Replay { mut machine, journal }) = match (claim?, order) {
            (Claim::Busy, _) => return Ok(None),
            (Claim::Held(stored), _) => (Some(stored.row.clone()), Box::pin(Replay::of(engine, stored)).await?),
            (Claim::Vacant, Order::Start(new)) => {
                let (version, plan) = (new.workflow.version(), new.workflow.plan().clone());
                let machine = Machine::new(run.clone(), version, plan, new.start.clone());
                (None, Replay { machine, journal: Journal::default() })
            }
            (Claim::Vacant, _) => return Err(no_such_run(run)),
        };
        if engine.options.on_progress.is_some() || engine.options.on_event.is_some() {
            machine.watch();
        }
        Ok(Some(Self {
            engine: engine.clone(),
            machine,
            journal,
            row,
            setting: None,
            // Once the driver has gone, its steps have been stopped, and nobody needs their reports.
            tasks: Tasks::new(Arc::new(move |report| drop(inbox.send(Message::Report(report))))),
            callers: Vec::new(),
            letters: HashSet::new(),
            batch: Batch::default(),
            landing: Batch::default(),
            write: None,
            halt: None,
            trouble: None,
        }))
    }

    async fn run(&mut self, inbox: &mut UnboundedReceiver<Message>) -> Result<()> {
        let mut turn_began = Instant::now();
        loop {
            let now = Instant::now();
            self.advance(now);
            if self.write.is_none() {
                if self.has_nothing_to_do() {
                    return self.write_last().await;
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
                    written?;
                    self.landed();
                }
                Some(message) = inbox.recv() => self.take_message(message).await,
                outcome = self.tasks.next() => {
                    // What a step printed comes before its end.
                    for _ in 0..inbox.len() {
                        if let Ok(message) = inbox.try_recv() {
                            self.take_message(message).await;
                        }
                    }
                    self.take_outcome(outcome);
                }
                Some(()) = async { OptionFuture::from(alarm.map(tokio::time::sleep_until)).await } => {}
            }
        }
    }

    /// Does what needs no waiting: fires timers, delivers signals and starts tasks.
    fn advance(&mut self, now: Instant) {
        let Some(setting) = self.setting.clone() else { return };
        let mut is_behind = false;
        while let Some(fact) = self.machine.next_due(self.engine.now()) {
            // Timers can run out one after another for a long time, and must leave room for a cancel.
            if matches!(fact, Fact::Fired { .. }) && (self.halt.is_some() || now.elapsed() > TURN) {
                is_behind = true;
                break;
            }
            self.record(fact);
        }
        let is_held_back = self.batch.holds_tasks || self.landing.holds_tasks;
        match self.halt {
            Some(halt) if halt <= now => self.tasks.stop_all(),
            None if !is_held_back && self.journal.unwritten_bytes() < MAX_AHEAD => {
                self.tasks.launch(&self.machine, &setting);
            }
            _ => {}
        }
        let is_settled = self.machine.status() != Status::Running && !is_behind;
        let is_served =
            |caller: &mut Caller| is_settled || caller.reply.is_closed() || caller.deadline.is_some_and(|at| at <= now);
        self.batch.replies.extend(self.callers.extract_if(.., is_served).map(|caller| (caller, None)));
    }

    /// Whether the run can go back to being a row in the store, which costs no memory.
    fn has_nothing_to_do(&self) -> bool {
        if self.setting.is_none() || self.halt.is_some() {
            return self.tasks.is_idle();
        }
        let is_near = |at| self.engine.options.sweeps && at <= self.engine.now() + 2 * HORIZON;
        let keeps_time = self.machine.wake_at().is_some_and(|at| !self.callers.is_empty() || is_near(at));
        self.tasks.is_idle() && !self.machine.has_tasks() && !keeps_time
    }

    /// When to look up, should nothing else happen.
    fn alarm(&self, now: Instant) -> Option<Instant> {
        let timer = self.machine.wake_at().filter(|_| self.halt.is_none() && self.setting.is_some());
        let timer = timer.map(|at| now + Duration::from_millis(at.saturating_sub(self.engine.now())).min(LONGEST_NAP));
        let write = self.batch.write_by.filter(|_| self.write.is_none());
        let halt = self.halt.filter(|halt| *halt > now);
        self.callers.iter().filter_map(|caller| caller.deadline).chain(timer).chain(write).chain(halt).min()
    }

    fn record(&mut self, fact: Fact) {
        let entry = Entry { at: self.engine.now(), fact };
        self.journal.push(&entry);
        self.batch.note_fact();
        self.machine.apply(entry);
        self.machine.commands().for_each(|command| self.tasks.obey(command));
        let (options, run) = (&self.engine.options, self.machine.run_id().clone());
        for happening in self.machine.happenings() {
            if let Some(watcher) = &options.on_progress {
                watcher(&run, &happening.event);
            }
            self.batch.events.extend(options.on_event.is_some().then_some(happening.event));
        }
    }

    async fn take_message(&mut self, message: Message) {
        match message {
            Message::Order(order, caller) => Box::pin(self.take_order(order, caller)).await,
            Message::Report(Report::Note(step, note)) => self.record(Fact::Noted { step, note }),
            Message::Report(Report::Sync(barrier)) => self.batch.barriers.push(barrier),
            Message::Halt(at) => self.halt = Some(self.halt.map_or(at, |earlier| earlier.min(at))),
        }
    }

    fn take_outcome(&mut self, outcome: Option<Result<Fact>>) {
        match outcome {
            Some(Ok(fact)) => self.record(fact),
            Some(Err(trouble)) => (self.trouble, self.halt) = (Some(trouble), Some(Instant::now())),
            None => {}
        }
    }

    /// Stops what is left, and returns the replies that are still owed.
    fn leave(mut self, ended: Result<()>) -> Vec<(Caller, Verdict)> {
        let Err(error) = ended else {
            self.announce();
            return mem::take(&mut self.landing.verdicts);
        };
        tracing::warn!(run = &**self.machine.run_id(), %error, "a run was dropped, and goes on from what is stored");
        let written = self.landing.verdicts.drain(..).map(|(caller, _)| caller);
        let callers =
            written.chain(self.batch.replies.drain(..).map(|(caller, _)| caller)).chain(self.callers.drain(..));
        callers.map(|caller| (caller, Verdict::Done(Err(error.clone())))).collect()
    }
}
