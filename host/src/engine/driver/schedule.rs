//! Which queue a run's row is in, and from when.

use std::sync::Arc;

use crate::admission::{Flow, Queue};
use crate::engine::sweeper::HORIZON;
use crate::store::Row;
use crate::{Blocked, Error, Millis};

/// A blocked run is tried again after half the time that it has been blocked, within these bounds.
const SHORTEST_BACK_OFF: Millis = 1000;
const LONGEST_BACK_OFF: Millis = 20_000;

/// What a driver knows of why its run would have to wait.
#[derive(Default)]
pub(super) struct Schedule {
    /// Trouble of the host's own, for which it leaves the run to a later try.
    pub(super) trouble: Option<Error>,
    /// What the row said, until the run gets somewhere.
    blocked: Option<Blocked>,
    /// The queue that the run was found in, and the gate's queue that it goes to, each with its time there.
    found_in: Option<(Arc<str>, Millis)>,
    queued: Option<(Arc<str>, Millis)>,
}

/// How a driver leaves a run that has not ended.
pub(super) struct Leaving {
    pub(super) timer: Option<Millis>,
    /// Whether it has work to go on with at once.
    pub(super) is_interrupted: bool,
}

impl Schedule {
    pub(super) fn from(row: Option<&Row>) -> Self {
        let (blocked, found_in) =
            (row.and_then(|row| row.blocked.clone()), row.and_then(|row| row.queue.clone().zip(row.wake_at)));
        Self { blocked, found_in, ..Self::default() }
    }

    pub(super) fn block(&mut self, trouble: Error) {
        self.trouble = Some(trouble);
    }

    pub(super) fn unblock(&mut self) {
        self.blocked = None;
        self.found_in = None;
    }

    /// A run that was only taken out of this queue to be answered keeps its place.
    pub(super) fn enqueue(&mut self, queue: Arc<str>, since: Millis) {
        self.queued = self.found_in.clone().filter(|(before, _)| *before == queue).or(Some((queue, since)));
    }

    /// Fills in the row of a run that has not ended, and that is being driven unless it is being left.
    pub(super) fn apply(&self, row: &mut Row, leaving: Option<Leaving>, now: Millis) {
        let flow = Flow { tenant: row.tenant.clone(), workflow: row.workflow.clone() };
        (row.blocked, row.timer_at) = (None, None);
        let (queue, wake_at) = match (leaving, &self.trouble, &self.queued) {
            (None, ..) => {
                row.blocked = self.blocked.clone();
                (Queue::Driven.of(&flow), Some(0))
            }
            (_, Some(Error { code, message }), _) => {
                let since = self.blocked.as_ref().map_or(now, |blocked| blocked.since);
                row.blocked = Some(Blocked { code: *code, message: message.clone(), since });
                // Another host may have what this one lacks, and must get its chance.
                let pause = (now.saturating_sub(since) / 2).clamp(SHORTEST_BACK_OFF, LONGEST_BACK_OFF);
                (Queue::Blocked.of(&flow), Some(now + HORIZON + pause + rand::random_range(0..pause / 4)))
            }
            (Some(Leaving { timer, is_interrupted: true }), _, Some((queue, since))) => {
                row.timer_at = timer;
                (queue.clone(), Some(*since))
            }
            (Some(Leaving { is_interrupted: true, .. }), ..) => (Queue::Timers.of(&flow), Some(0)),
            (Some(Leaving { timer, .. }), ..) => (Queue::Timers.of(&flow), timer),
        };
        (row.queue, row.wake_at) = (wake_at.map(|_| queue), wake_at);
    }
}
