//! What callers ask of a run, and how its driver hears of it.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::format::{Parent, Prior, Start};
use crate::run::WaitChoice;
use crate::sandbox::report::Report;
use crate::{Digest, FailureCode, Json, Result, Run, StepError, WorkerTask, Workflow};

#[derive(Clone)]
pub(crate) enum Request {
    Start(Arc<NewRun>),
    Change(Amendment),
    /// Drive the run, if nobody does.
    Drive,
    /// Carry out the forwarded amendment with this key, unless that has been done.
    Forwarded(String),
}

#[derive(Clone)]
pub(crate) struct NewRun {
    pub(crate) workflow: Workflow,
    pub(crate) start: Start,
    pub(crate) prior: Option<Prior>,
    /// Whether the host made the run's id up, so that no run can have it yet.
    pub(crate) has_new_id: bool,
    /// Why its input is refused, unless this only repeats a start that an earlier version took.
    pub(crate) misfit: Option<crate::Error>,
    /// Whether its key was found taken. At first a run goes ahead as if it were free.
    pub(crate) is_behind: bool,
}

/// A request that can travel to another host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Amendment {
    Answer {
        wait: WaitChoice,
        answer: Json,
        by: Arc<str>,
    },
    Signal {
        name: Arc<str>,
        data: Json,
        by: Arc<str>,
        id: Option<String>,
    },
    Cancel {
        reason: Option<Arc<str>>,
    },
    ChildEnded {
        parent: Parent,
        result: Result<Json, Failed>,
    },
    /// A worker takes tasks. A driver on its own host leaves them in `taken`; otherwise it finds them by its ticket.
    Take {
        names: Vec<Arc<str>>,
        most: usize,
        ticket: u64,
        #[serde(skip)]
        taken: Arc<OnceLock<Vec<WorkerTask>>>,
    },
    /// A worker's heartbeat, or how its task has ended.
    Report {
        task: String,
        result: Option<Result<Json, Failed>>,
    },
    /// A request that has travelled has only the version, which its entry pins.
    Upgrade {
        version: Digest,
        #[serde(skip)]
        workflow: Option<Workflow>,
        is_dry_run: bool,
    },
    /// A cancel, but only of a run that is still queued.
    Withdraw,
    /// For a run that is being undone while its tenant is deleted.
    StopPluginUndos,
}

/// A try that failed outside the run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Failed {
    pub(crate) code: FailureCode,
    pub(crate) message: String,
    pub(crate) permanent: bool,
    pub(crate) data: Option<Json>,
}

impl From<Failed> for StepError {
    fn from(Failed { code, message, permanent, data }: Failed) -> Self {
        Self { permanent, data, ..Self::of(code, message) }
    }
}

/// Until when a caller waits for its run to end or be suspended; `None` for as long as that takes.
pub(crate) type Deadline = Option<Instant>;

pub(super) fn has_passed(deadline: Deadline) -> bool {
    deadline.is_some_and(|deadline| deadline <= Instant::now())
}

pub(super) struct Caller {
    pub(super) deadline: Deadline,
    pub(super) reply: oneshot::Sender<Reply>,
    /// Whether it has been told to ask again, and so must be answered from what the store holds.
    pub(super) is_repeat: bool,
}

impl Caller {
    pub(super) fn nobody() -> Self {
        Self { deadline: Some(Instant::now()), reply: oneshot::channel().0, is_repeat: false }
    }

    pub(super) fn tell(self, reply: Reply) {
        // A caller that has gone needs no reply.
        let _ = self.reply.send(reply);
    }
}

pub(super) enum Reply {
    /// What this says is on disk.
    Done(Result<Box<Run>>),
    /// Another host owns the run, or its driver here cannot write.
    Elsewhere,
    /// The driver did nothing: it was just leaving, or did not know what the store holds.
    Again,
}

pub(super) enum Message {
    Request(Request, Caller),
    Report(Report),
    /// Start nothing more, and leave once the steps under way have ended, or else at this time.
    Halt(Instant),
}
