//! What a run's journal holds: only what the machine cannot work out for itself.
//!
//! These types are the stored format, encoded by position. Add variants at the end, and change none.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::step::{Note, Path};
use crate::{Digest, Failure, FailureCode, Json, Millis};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) at: Millis,
    pub(crate) fact: Fact,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Fact {
    /// Always the first.
    Started(Box<Start>),
    /// A task gave its value: a step's output, or that of an expression, a check or a link.
    Returned {
        step: Path,
        value: Json,
    },
    /// A task failed; for good, unless there is a time to try again.
    Failed {
        step: Path,
        code: FailureCode,
        message: String,
        retry_at: Option<Millis>,
    },
    Suspended {
        step: Path,
        payload: Json,
    },
    NeedsApproval {
        step: Path,
        request: Json,
    },
    Noted {
        step: Path,
        note: Note,
    },
    /// The step's timer ran out.
    Fired {
        step: Path,
    },
    Answered {
        step: Path,
        answer: Json,
        by: Arc<str>,
    },
    /// A signal joined the queue of its name.
    Signalled {
        name: Arc<str>,
        data: Json,
        by: Arc<str>,
    },
    /// The oldest queued signal of that name answered the oldest wait for it, or was dropped for this reason.
    Delivered {
        name: Arc<str>,
        problem: Option<String>,
    },
    Cancelled,
    /// The host stopped on purpose while tasks were under way.
    Paused,
    /// A host took over tasks that another had left unfinished.
    Recovered,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Start {
    pub(crate) input: Json,
    /// Secret. Wait ids, links and idempotency keys are derived from it.
    pub(crate) seed: [u8; 32],
    pub(crate) tenant: Option<Arc<str>>,
    /// The tenant's plugins as they were at the start.
    pub(crate) plugins: BTreeMap<String, Digest>,
    pub(crate) legacy: Legacy,
}

/// What a retry takes over from the run that it repeats.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Legacy {
    pub(crate) run_id: Option<Arc<str>>,
    /// Also, under `each?`, the list of a `foreach` or the first node of the arm that a `branch` took, and under
    /// `each[2]` an element, of which only the `input` counts.
    pub(crate) results: BTreeMap<Path, Reused>,
    pub(crate) keys: BTreeMap<Path, [u8; 16]>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Reused {
    /// Where set, the result holds only for this input.
    pub(crate) input: Option<Digest>,
    pub(crate) standing: Standing,
    pub(crate) result: Result<Json, Failure>,
    /// An answer is handed on differently.
    pub(crate) answered: Option<Answered>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Standing {
    /// It holds until something before it turns out differently.
    Good,
    /// That has happened, in an earlier retry that did not come this far.
    Stale,
    /// Its step runs again. It is kept to tell whether that turns out differently.
    Void,
}

/// The wait that a step last had answered.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Answered {
    pub(crate) wait: String,
    pub(crate) payload: Json,
    pub(crate) by: Arc<str>,
}
