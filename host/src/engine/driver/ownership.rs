//! A driver's life: from claiming its run to letting it go.

use std::mem;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::Driver;
use super::claim::{Claimed, claim};
use super::schedule::{Leaving, Schedule};
use crate::admission::Pickup;
use crate::engine::request::{Caller, Message, Reply, Request};
use crate::engine::sweeper::HORIZON;
use crate::engine::{Engine, stopped};
use crate::store::Row;
use crate::{Error, ErrorCode, Result};

type Inbox = (UnboundedSender<Message>, UnboundedReceiver<Message>);

/// Claims a run, carries out requests for it from `first` on, and lets it go.
pub(in crate::engine) async fn drive(
    engine: Arc<Engine>,
    run: Arc<str>,
    (request, caller): (Request, Caller),
    mut pickup: Option<Pickup>,
    (sender, mut inbox): Inbox,
    _tracked: TaskTrackerToken,
) {
    let source = pickup.as_ref().map(|pickup| pickup.queue.clone());
    let Claimed { is_claimed, is_presumed, row, journal } = claim(&engine, &run, &request, &caller, &pickup).await;
    let (mut left, mut fault, mut passed_key) = (None, None, None);
    let replies = match journal {
        Ok(Some(journal)) => {
            let mut driver = Driver::new(&engine, journal, row.clone(), sender);
            driver.is_presuming = is_presumed;
            if let Some(pickup) = pickup.take() {
                driver.applicant.picked_up(pickup, row.as_ref().and_then(|row| row.wake_at).unwrap_or(0));
            }
            let work = async {
                driver.take_request(request, caller).await;
                // Only a commit shows whether the driver is right, so it can neither refuse nor do nothing.
                if driver.is_presuming && driver.journal.unwritten_bytes() == 0 {
                    return Err(stopped());
                }
                driver.run(&mut inbox).await
            };
            // A fault in one run must not leave it claimed for ever, nor its callers waiting.
            let ended = AssertUnwindSafe(work).catch_unwind().await;
            let ended = ended.unwrap_or_else(|_| Err(fault.insert(stopped()).clone()));
            left = driver.row.as_ref().filter(|_| ended.is_ok()).and_then(|row| row.queue.clone());
            passed_key = driver.machine().scoped_key().filter(|_| driver.has_passed_key && engine.options.sweeps);
            driver.leave(ended)
        }
        Ok(None) => vec![(caller, Reply::Elsewhere)],
        Err(error) => vec![(caller, Reply::Done(Err(fault.insert(error).clone())))],
    };
    if let Some(fault) = fault {
        Box::pin(set_aside(&engine, row, fault, source)).await;
    }
    if is_claimed {
        engine.store.release(&run).await;
    }
    engine.active.lock().remove(&run);
    left.iter().for_each(|queue| engine.admission.queues.note_parked(queue));
    drop(pickup);
    while let Ok(message) = inbox.try_recv() {
        if let Message::Request(_, caller) = message {
            caller.tell(Reply::Again);
        }
    }
    replies.into_iter().for_each(|(caller, reply)| caller.tell(reply));
    if let Some(key) = passed_key {
        engine.pass_key(key);
    }
}

/// Keeps a run that is due and cannot be driven from holding up its queue: blocks it, or else rests the queue.
async fn set_aside(engine: &Engine, row: Option<Row>, fault: Error, queue: Option<Arc<str>>) {
    let now = engine.now();
    if let Some(mut row) = row.filter(|row| is_due(row, engine) && fault.code != ErrorCode::Overloaded) {
        tracing::warn!(run = &*row.run, error = %fault, "a run is blocked");
        let mut schedule = Schedule::from(Some(&row));
        schedule.block(fault);
        schedule.apply(&mut row, Some(Leaving { timer: None, is_interrupted: true }), now);
        if engine.store.reschedule(&row).await.is_ok() {
            return;
        }
    }
    queue.iter().for_each(|queue| engine.admission.queues.rest(queue));
}

pub(super) fn is_due(row: &Row, engine: &Engine) -> bool {
    row.wake_at.is_some_and(|at| at <= engine.now() + HORIZON)
}

impl Driver {
    /// Stops what is left, and returns the replies that are still owed.
    fn leave(mut self, ended: Result<()>) -> Vec<(Caller, Reply)> {
        self.end_outage();
        if self.is_presuming {
            return self.take_callers().map(|caller| (caller, Reply::Again)).collect();
        }
        let Err(error) = ended else {
            self.announce();
            let (run, state) = (&**self.machine().run_id(), self.machine().state());
            if self.executor.is_some() && state.ended_at.is_some() {
                for (_, undo) in &state.unwinding.failures {
                    tracing::warn!(run, step = &*undo.step, code = %undo.code, "an undo has failed");
                }
            }
            let replies = mem::take(&mut self.landing.verdicts);
            if let Some(row) = self.row.filter(|row| !row.status.is_finished()) {
                self.engine.runs.keep(row, self.journal);
            }
            return replies;
        };
        if self.journal.length > 1 || error.code == ErrorCode::StoreFailed {
            let run = &**self.machine().run_id();
            tracing::warn!(run, %error, "a run was dropped, and goes on from what is stored");
        }
        self.take_callers().map(|caller| (caller, Reply::Done(Err(error.clone())))).collect()
    }
}
