//! Writing a run's facts, and then letting out what was waiting for them.

use std::mem;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::{Driver, MAX_AHEAD};
use crate::engine::order::{Caller, Verdict};
use crate::run::Fact;
use crate::store::{Change, Commit, Row};
use crate::tenant::Ticket;
use crate::{Error, Event, Result};

/// How long a fact that nobody is waiting for stays unwritten.
const LINGER: Duration = Duration::from_millis(20);

/// What waits for the facts that have been recorded since the last write began.
#[derive(Default)]
pub(super) struct Batch {
    pub(super) write_by: Option<Instant>,
    /// Callers to be given the run's record, or this refusal.
    pub(super) replies: Vec<(Caller, Option<Error>)>,
    /// What they are to be given, once the write has begun.
    pub(super) verdicts: Vec<(Caller, Verdict)>,
    pub(super) barriers: Vec<oneshot::Sender<()>>,
    pub(super) events: Vec<Event>,
    pub(super) changes: Vec<Change>,
    /// Holds a start's place in its tenant's quota until the start is on disk.
    _ticket: Option<Ticket>,
    /// No task starts before this batch is on disk.
    pub(super) holds_tasks: bool,
}

impl Batch {
    pub(super) fn note_fact(&mut self) {
        self.write_by.get_or_insert_with(|| Instant::now() + LINGER);
    }

    fn is_awaited(&self) -> bool {
        self.holds_tasks || !(self.replies.is_empty() && self.barriers.is_empty() && self.changes.is_empty())
    }
}

impl Driver {
    pub(super) fn write_if_due(&mut self, now: Instant) {
        let is_due = self.batch.write_by.is_some_and(|by| by <= now) || self.journal.unwritten_bytes() >= MAX_AHEAD;
        if is_due || self.batch.is_awaited() {
            let commit = self.close_batch(false);
            let (engine, run) = (self.engine.clone(), self.machine.run_id().clone());
            let has_effects = !self.landing.barriers.is_empty();
            let write = async move {
                if let Some(commit) = commit {
                    engine.store.commit(commit).await?;
                }
                if has_effects { engine.store.confirm(&run).await } else { Ok(()) }
            };
            self.write = Some(write.boxed());
        }
    }

    pub(super) async fn write_last(&mut self) -> Result<()> {
        if self.setting.is_some() && self.machine.has_tasks() {
            self.record(Fact::Paused);
        }
        self.batch.replies.extend(self.callers.drain(..).map(|caller| (caller, self.trouble.clone())));
        match self.close_batch(true) {
            Some(commit) => self.engine.store.commit(commit).await,
            None => Ok(()),
        }
    }

    /// Makes the current batch the one that is landing. Returns what has to be written for it, if anything.
    fn close_batch(&mut self, is_last: bool) -> Option<Commit> {
        self.landing = mem::take(&mut self.batch);
        for (caller, refusal) in mem::take(&mut self.landing.replies) {
            let reply = refusal.map_or_else(|| Ok(Box::new(self.machine.record())), Err);
            self.landing.verdicts.push((caller, Verdict::Done(reply)));
        }
        let (row, mut changes) = (self.next_row(is_last), mem::take(&mut self.landing.changes));
        let is_rescheduled = self.row.as_ref().is_some_and(|stored| stored.wake_at != row.wake_at);
        let tenancy = self.setting.as_ref().and_then(|setting| setting.tenancy.as_ref());
        let has_loose_ends = is_last && (is_rescheduled || tenancy.is_some_and(|tenancy| tenancy.has_unwritten_cpu()));
        if self.journal.unwritten_bytes() == 0 && changes.is_empty() && !has_loose_ends {
            return None;
        }
        let (segments_before, segment) = (self.journal.length, self.journal.take_segment());
        let is_finished = row.status.is_finished();
        let checkpoint = if is_last { self.journal.take_checkpoint(self.machine.state(), is_finished) } else { None };
        let is_new = self.row.replace(row.clone()).is_none();
        if let Some(tenancy) = tenancy {
            self.landing._ticket = tenancy.add_to_commit(&row, is_new, &mut changes);
        }
        let workflow = self.setting.as_ref().filter(|_| is_new).and_then(|setting| setting.workflow.clone());
        let chunks = self.journal.take_chunks();
        Some(Commit { row, segments_before, workflow, segment, checkpoint, chunks, changes, is_last })
    }

    fn next_row(&self, is_last: bool) -> Row {
        let (machine, status) = (&self.machine, self.machine.status());
        let was_interrupted = self.halt.is_some() && status == crate::Status::Running;
        let wake_at = match &self.row {
            _ if status.is_finished() => None,
            Some(row) if self.setting.is_none() => row.wake_at,
            _ if is_last && !was_interrupted => machine.wake_at(),
            _ => Some(0),
        };
        Row {
            run: machine.run_id().clone(),
            workflow: machine.plan().id().clone(),
            version: machine.version(),
            tenant: machine.start().tenant.clone(),
            status,
            waiting: machine.has_waits(),
            wake_at,
            updated_at: self.engine.now(),
        }
    }

    pub(super) fn landed(&mut self) {
        self.write = None;
        self.announce();
        let Batch { verdicts, barriers, .. } = mem::take(&mut self.landing);
        verdicts.into_iter().for_each(|(caller, verdict)| caller.tell(verdict));
        // A step that has been stopped no longer listens.
        barriers.into_iter().for_each(|barrier| barrier.send(()).unwrap_or_default());
    }

    pub(super) fn announce(&self) {
        if let (Some(watcher), Some(row)) = (&self.engine.options.on_event, &self.row) {
            self.landing.events.iter().for_each(|event| watcher(row, event));
        }
    }
}
