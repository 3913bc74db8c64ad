//! What callers ask of a run, and how its driver hears of it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::run::{Start, WaitChoice};
use crate::step::Report;
use crate::{Json, Result, Run, Workflow};

#[derive(Clone)]
pub(crate) enum Order {
    Start(Arc<NewRun>),
    Change(Amendment),
    /// Drive the run, if nobody does.
    Drive,
    /// Carry out the amendment in the letter with this key, unless that has been done.
    Letter(String),
}

impl Order {
    /// Whether the steps that it leads to may as well run on another host.
    pub(super) fn can_be_left(&self) -> bool {
        matches!(self, Self::Start(_) | Self::Change(Amendment::Answer { .. } | Amendment::Signal { .. }))
    }
}

pub(crate) struct NewRun {
    pub(crate) workflow: Workflow,
    pub(crate) start: Start,
    /// Whether the host made the run's id up, so that no run can have it yet.
    pub(crate) has_new_id: bool,
    /// Why its input is refused, unless this only repeats a start that an earlier version took.
    pub(crate) misfit: Option<crate::Error>,
}

/// An order that can travel to another host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Amendment {
    Answer { wait: WaitChoice, answer: Json, by: Arc<str> },
    Signal { name: Arc<str>, data: Json, by: Arc<str> },
    Cancel,
}

/// Until when a caller waits for its run to end or be suspended; `None` for as long as that takes.
pub(crate) type Deadline = Option<Instant>;

pub(super) fn has_passed(deadline: Deadline) -> bool {
    deadline.is_some_and(|deadline| deadline <= Instant::now())
}

pub(super) struct Caller {
    pub(super) deadline: Deadline,
    pub(super) reply: oneshot::Sender<Verdict>,
}

impl Caller {
    pub(super) fn tell(self, verdict: Verdict) {
        // A caller that has gone needs no reply.
        let _ = self.reply.send(verdict);
    }
}

pub(super) enum Verdict {
    /// What this says is on disk.
    Done(Result<Box<Run>>),
    /// Another host owns the run.
    Elsewhere,
    /// The driver was just leaving, and did nothing.
    Again,
}

pub(super) enum Message {
    Order(Order, Caller),
    Report(Report),
    /// Start nothing more, and leave once the steps under way have ended, or else at this time.
    Halt(Instant),
}
