//! Writing a run's facts, for as long as that takes, and then letting out what was waiting for them.

use std::mem;
use std::time::Duration;

use futures::FutureExt;
use futures::future::OptionFuture;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::schedule::Leaving;
use super::{Driver, MAX_AHEAD};
use crate::engine::notices;
use crate::engine::request::{Caller, Message, Reply};
use crate::engine::view::record;
use crate::format::Fact;
use crate::model::back_off::BackOff;
use crate::run::Notice;
use crate::store::{Change, Commit, Committed, Row};
use crate::{Blocked, Error, ErrorCode, Event, Json, Result, Workflow};

/// How long a fact that nobody is waiting for stays unwritten.
const LINGER: Duration = Duration::from_millis(20);

/// For how long callers wait on a store that fails, before they are told.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(1);

/// What waits for the facts that have been recorded since the last write began.
#[derive(Default)]
pub(super) struct Batch {
    pub(super) write_by: Option<Instant>,
    /// Callers to be given the run's record, or this refusal.
    pub(super) replies: Vec<(Caller, Option<Error>)>,
    /// What they are to be given, once the write has begun.
    pub(super) verdicts: Vec<(Caller, Reply)>,
    pub(super) barriers: Vec<oneshot::Sender<()>>,
    pub(super) changes: Vec<Change>,
    /// No task starts before this batch is on disk.
    pub(super) holds_tasks: bool,
    /// The version that the run has been upgraded to.
    pub(super) workflow: Option<Workflow>,
    /// Each with the key of its entry.
    notices: Vec<(String, Notice)>,
    offers_tasks: bool,
    events: Vec<Event>,
    write: Option<Write>,
    /// Large values, which steps can read from the store only once the write has landed.
    _values: Vec<Json>,
}

#[derive(Clone)]
enum Write {
    Commit(Box<Commit>),
    Reschedule(Box<Row>),
}

/// A write that has failed, and is being tried again.
pub(super) struct Outage {
    pub(super) error: Error,
    began: Instant,
    back_off: BackOff,
}

impl Batch {
    pub(super) fn note_fact(&mut self) {
        self.write_by.get_or_insert_with(|| Instant::now() + LINGER);
    }

    pub(super) fn post(&mut self, notice: Notice) {
        let change = notices::post(&notice);
        self.notices.push((change.key.clone(), notice));
        self.changes.push(change);
    }

    fn is_awaited(&self) -> bool {
        self.holds_tasks || !(self.replies.is_empty() && self.barriers.is_empty() && self.changes.is_empty())
    }
}

impl Driver {
    pub(super) fn write_if_due(&mut self, now: Instant) {
        let is_due = self.batch.write_by.is_some_and(|by| by <= now) || self.journal.unwritten_bytes() >= MAX_AHEAD;
        if is_due || self.batch.is_awaited() {
            self.close_batch(false);
            self.begin_write(Duration::ZERO);
        }
    }

    /// Requests that come meanwhile are left for the next driver, unless the store is failing.
    pub(super) async fn write_last(&mut self, inbox: &mut UnboundedReceiver<Message>) -> Result<()> {
        if self.executor.is_some() && self.machine().has_tasks() && !self.machine().state().is_paused {
            self.record(Fact::Paused);
        }
        self.batch.replies.extend(self.callers.drain(..).map(|caller| (caller, self.schedule.trouble.clone())));
        self.close_batch(true);
        self.begin_write(Duration::ZERO);
        loop {
            tokio::select! {
                biased;
                Some(written) = OptionFuture::from(self.write.as_mut()) => {
                    if self.has_landed(written)? {
                        return Ok(());
                    }
                }
                Some(message) = inbox.recv(), if self.outage.is_some() => match message {
                    Message::Report(_) => {}
                    message => self.take_message(message).await,
                },
            }
        }
    }

    /// Makes the current batch the one that is landing.
    fn close_batch(&mut self, is_last: bool) {
        self.landing = mem::take(&mut self.batch);
        let (row, mut changes) = (self.next_row(is_last), mem::take(&mut self.landing.changes));
        for (caller, refusal) in mem::take(&mut self.landing.replies) {
            if !caller.reply.is_closed() {
                let reply = refusal.map_or_else(|| Ok(Box::new(record(&self.journal.machine, &row))), Err);
                self.landing.verdicts.push((caller, Reply::Done(reply)));
            }
        }
        let tenancy = self.executor.as_ref().and_then(|executor| executor.tenancy.as_ref());
        let owes_cpu = is_last && tenancy.is_some_and(|tenancy| tenancy.has_unwritten_cpu());
        if self.journal.unwritten_bytes() == 0 && changes.is_empty() && !owes_cpu {
            let place = |row: &Row| (row.queue.clone(), row.wake_at, row.timer_at, row.blocked.clone());
            if is_last && self.row.as_ref().is_some_and(|stored| place(stored) != place(&row)) {
                self.landing.write = Some(Write::Reschedule(Box::new(self.row.insert(row).clone())));
            }
            return;
        }
        let is_new = self.row.replace(row.clone()).is_none();
        self.landing.offers_tasks = !self.machine().state().workers.offered.is_empty();
        tenancy.iter().for_each(|tenancy| tenancy.add_to_commit(&row, is_new, &mut changes));
        if self.engine.options.on_event.is_some() {
            self.landing.events = self.journal.machine.new_events().to_vec();
        }
        changes.extend(self.remember());
        let mut appendix = if is_last { self.journal.append_last() } else { self.journal.append() };
        self.landing._values = mem::take(&mut appendix.values);
        let workflow = self.executor.as_ref().filter(|_| is_new).and_then(|executor| executor.workflow.clone());
        let retries = self.journal.machine.start().retry_of.clone().filter(|_| is_new);
        let (workflow, needs_key) = (self.landing.workflow.take().or(workflow), is_new && self.needs_key);
        let is_presumed = self.is_presuming;
        let commit =
            Commit { workflow, retries, needs_key, is_presumed, changes, is_last, ..Commit::of(row, appendix) };
        self.landing.write = Some(Write::Commit(Box::new(commit)));
    }

    fn next_row(&self, is_last: bool) -> Row {
        let (machine, now) = (self.machine(), self.engine.now());
        let mut row = match &self.row {
            Some(row) if self.executor.is_none() && self.schedule.trouble.is_none() && !row.status.is_finished() => {
                return row.clone();
            }
            stored => Row::of(machine, stored.as_ref(), now),
        };
        // One that waits for its key is in no queue, until the store gives it that.
        if !row.status.is_finished() && (self.has_key || !machine.is_queued()) {
            let is_interrupted = self.halt.is_some() && !row.status.is_settled();
            self.schedule.apply(&mut row, is_last.then(|| Leaving { timer: machine.wake_at(), is_interrupted }), now);
        }
        row
    }

    fn begin_write(&mut self, pause: Duration) {
        let (store, run, write) =
            (self.engine.store.clone(), self.machine().run_id().clone(), self.landing.write.clone());
        let (has_effects, is_presumed) = (!self.landing.barriers.is_empty(), self.is_presuming);
        let write = async move {
            if !pause.is_zero() {
                sleep(pause).await;
            }
            let committed = match write {
                Some(Write::Commit(commit)) => store.commit(*commit).await?,
                Some(Write::Reschedule(row)) => store.reschedule(&row).await.map(|()| Committed::Done)?,
                None => Committed::Done,
            };
            match committed.is_done() && has_effects && !store.confirm(&run).await? {
                // Its request is written, so it must not be made again.
                true if is_presumed => Err(gone(&run)),
                true => Ok(Committed::Lost),
                false => Ok(committed),
            }
        };
        self.write = Some(write.boxed());
    }

    /// Takes the outcome of a write. False if it is being tried again, and an error if the run has to be dropped.
    pub(super) fn has_landed(&mut self, written: Result<Committed>) -> Result<bool> {
        self.write = None;
        if self.landing.write.is_some() {
            self.engine.note_write(written.is_ok());
            if !matches!(written, Ok(Committed::Lost)) {
                self.is_presuming = false;
                self.put_off.drain(..).for_each(|caller| caller.tell(Reply::Again));
            }
        }
        let (machine, tenancy) = (self.machine(), self.executor.as_ref().and_then(|it| it.tenancy.as_ref()));
        let (run, original) = (machine.run_id(), machine.start().retry_of.as_deref().unwrap_or_default());
        let is_optimistic =
            self.has_key && matches!(&self.landing.write, Some(Write::Commit(commit)) if commit.needs_key);
        match (written, tenancy) {
            (Ok(done @ (Committed::Done | Committed::KeyPassed)), _) => {
                self.has_passed_key |= done == Committed::KeyPassed;
                self.end_outage();
            }
            (Ok(Committed::KeyTaken), _) => return Err(key_taken()),
            // What it remembered may be what was not met, which its start as a queued run shows.
            (Ok(Committed::Unmet), _) if is_optimistic && machine.plan().coordination.remember => {
                return Err(key_taken());
            }
            (Ok(Committed::Unmet), Some(tenancy)) => return Err(tenancy.refuse_start()),
            (Ok(Committed::NotRetried), _) => {
                return Err(
                    ErrorCode::AlreadyRetried.because(format!("run {original} has a retry already, or is gone"))
                );
            }
            (Ok(_), _) => return Err(gone(run)),
            (Err(error), _) => self.try_again(error)?,
        }
        Ok(self.write.is_none())
    }

    /// A run that is not stored yet, or only presumed to be, has had no effect here, and its request is simply refused.
    fn try_again(&mut self, error: Error) -> Result<()> {
        let is_first =
            matches!(&self.landing.write, Some(Write::Commit(it)) if it.segments_before == 0 || it.is_presumed);
        let is_out_of_time = self.engine.is_closed() && self.engine.is_past_grace();
        if is_first || is_out_of_time || error.code != ErrorCode::StoreFailed {
            return Err(error);
        }
        let run = self.machine().run_id().clone();
        let mut outage = self.outage.take().unwrap_or_else(|| {
            tracing::warn!(run = &*run, %error, "a run is blocked until it can be written");
            let blocked = Blocked { code: error.code, message: error.message.clone(), since: self.engine.now() };
            self.engine.unwritten.lock().insert(run, blocked);
            Outage { error: error.clone(), began: Instant::now(), back_off: BackOff::default() }
        });
        if outage.began.elapsed() >= OUTAGE_PATIENCE {
            self.take_callers().for_each(|caller| caller.tell(Reply::Done(Err(error.clone()))));
        }
        self.begin_write(outage.back_off.next());
        self.outage = Some(Outage { error, ..outage });
        Ok(())
    }

    pub(super) fn end_outage(&mut self) {
        if self.outage.take().is_some() {
            self.engine.unwritten.lock().remove(self.machine().run_id());
        }
    }

    /// All who are waiting for a reply.
    pub(super) fn take_callers(&mut self) -> impl Iterator<Item = Caller> {
        let written = self.landing.verdicts.drain(..).map(|(caller, _)| caller);
        let unwritten = self.batch.replies.drain(..).map(|(caller, _)| caller);
        written.chain(unwritten).chain(self.callers.drain(..)).chain(self.put_off.drain(..))
    }

    pub(super) fn release_landed(&mut self) {
        self.announce();
        let Batch { verdicts, barriers, .. } = mem::take(&mut self.landing);
        verdicts.into_iter().for_each(|(caller, reply)| caller.tell(reply));
        // A step that has been stopped no longer listens.
        barriers.into_iter().for_each(|barrier| barrier.send(()).unwrap_or_default());
    }

    pub(super) fn announce(&mut self) {
        self.engine.deliver_soon(mem::take(&mut self.landing.notices));
        if self.landing.offers_tasks {
            self.engine.offers.notify_waiters();
        }
        self.engine.commits.announce(self.machine().run_id());
        if let (Some(watcher), Some(row)) = (&self.engine.options.on_event, &self.row) {
            self.landing.events.iter().for_each(|event| watcher(row, event));
        }
    }
}

fn gone(run: &str) -> Error {
    ErrorCode::StoreFailed.because(format!("run {run} has gone to another host, which will finish it"))
}

/// The one refusal of a start with this code.
fn key_taken() -> Error {
    ErrorCode::RunActive.because("another run has the key")
}
