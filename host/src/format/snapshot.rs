//! The machine's state, which is what a run resumes from.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};

use super::{CallFrame, Coroutine, Prior, StoredStep};
use crate::model::hash::RandomState;
use crate::model::key::StepKey;
use crate::model::step::Results;
use crate::workflow::plan::NodeId;
use crate::workflow::schema::Schemas;
use crate::{Digest, Failure, Json, Millis, Status, Term};

/// All that the facts so far have led to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct State {
    pub(crate) start: Start,
    pub(crate) prior: Option<Box<Prior>>,
    pub(crate) started_at: Millis,
    pub(crate) now: Millis,
    /// The `seq` of the last event.
    pub(crate) events: u64,
    pub(crate) frames: IndexMap<StepKey, Frame, RandomState>,
    /// The records of the nodes that have begun and not ended, by number.
    pub(crate) open: BTreeMap<u64, StoredStep>,
    /// For each node, how many of its steps have each of [`Status::ALL`].
    pub(crate) counts: BTreeMap<NodeId, [u64; Status::ALL.len()]>,
    /// The same for the steps of code, by their paths without indexes. Those of too many names share one count.
    pub(crate) call_counts: BTreeMap<StepKey, [u64; Status::ALL.len()]>,
    pub(crate) coroutines: BTreeMap<StepKey, Coroutine>,
    /// The number of the last recorded item.
    pub(crate) recordings: u64,
    /// How many frames have a task.
    pub(crate) tasks: u32,
    /// Whether a step has ended a try, or the run has waited or slept.
    pub(crate) is_under_way: bool,
    /// Crashes since a task last ended.
    pub(crate) crashes: u32,
    /// Whether the last host left the tasks undone on purpose.
    pub(crate) is_paused: bool,
    pub(crate) scopes: Scopes,
    pub(crate) waits: Waits,
    pub(crate) signals: Signals,
    pub(crate) timers: BTreeSet<(Millis, StepKey)>,
    pub(crate) unwinding: Unwinding,
    pub(crate) ending: Option<Ending>,
    pub(crate) ended_at: Option<Millis>,
    /// Whether it has been accepted, and has yet to begin.
    pub(crate) is_queued: bool,
    /// `ctx.previous`.
    pub(crate) previous: Option<Json>,
    pub(crate) cancel_reason: Option<Arc<str>>,
    /// How many of its steps wait for a child run.
    pub(crate) children: u32,
    pub(crate) workers: Workers,
    /// Each upgrade, as the `seq` of the last event before it, and the node that each earlier one became.
    pub(crate) upgrades: Vec<(u64, Vec<NodeId>)>,
}

/// The tasks of a run's `worker` nodes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Workers {
    /// By name, and then by a number that is the order of offering.
    pub(crate) offered: BTreeMap<Arc<str>, BTreeMap<u64, StepKey>>,
    pub(crate) taken: BTreeMap<u64, StepKey>,
    pub(crate) numbered: u64,
}

/// A worker's task, in one try of its step.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Offer {
    pub(crate) name: Arc<str>,
    pub(crate) number: u64,
    pub(crate) lapses: u32,
    /// How often its time has run out while no host was there to hear from its worker.
    pub(crate) outages: u32,
    /// Once a worker has it: the ticket of the call that took it, and when its time is up.
    pub(crate) taken: Option<(u64, Millis)>,
    /// Whether the run has gone on without it, and only waits for it to end.
    pub(crate) is_abandoned: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Start {
    pub(crate) input: Json,
    /// Secret. Wait ids, links and idempotency keys are derived from it.
    pub(crate) seed: [u8; 32],
    pub(crate) tenant: Option<Arc<str>>,
    /// The tenant's plugins as they were at the start.
    pub(crate) plugins: BTreeMap<String, Digest>,
    pub(crate) retry_of: Option<Arc<str>>,
    /// `ctx.trigger`, unless the run was started by a call.
    pub(crate) trigger: Option<Json>,
    pub(crate) key: Option<Arc<str>>,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) parent: Option<Box<Parent>>,
}

/// The run, and the try of its `start` node, that started this one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Parent {
    pub(crate) run: Arc<str>,
    pub(crate) step: StepKey,
    pub(crate) key: [u8; 16],
    pub(crate) attempt: u32,
    pub(crate) waits: bool,
    /// How many runs are above this one.
    pub(crate) depth: u32,
}

impl Start {
    /// For a run that has nothing but its input.
    pub(crate) fn new(input: Json, seed: [u8; 32]) -> Self {
        let (tenant, plugins, retry_of, trigger, key, labels, parent) = Default::default();
        Self { input, seed, tenant, plugins, retry_of, trigger, key, labels, parent }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Ending {
    Success(Json),
    Failed(Failure),
    Cancelled,
}

/// A node that has been reached and has not ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Frame {
    pub(crate) node: NodeId,
    /// The frame and cursor that it belongs to. The workflow and an undo have none.
    pub(crate) parent: Option<(StepKey, u32)>,
    pub(crate) scope: ScopeId,
    pub(crate) input: NodeInput,
    pub(crate) resume_data: Option<Json>,
    pub(crate) phase: Phase,
    pub(crate) tries: Tries,
    pub(crate) timer: Option<Millis>,
    /// The lists that run inside it: one for most nodes, and one a member or element for those that fan out.
    pub(crate) cursors: BTreeMap<u32, Cursor>,
    /// The number of its record, once it has begun.
    pub(crate) began: u64,
    /// Whether it is inside a `notify`, and so may know the link that answers a wait.
    pub(crate) knows_link: bool,
    /// Whether it holds a result of a run that succeeded, and so must not be undone.
    pub(crate) is_final: bool,
    /// For a step of code.
    pub(crate) call: Option<Box<CallFrame>>,
}

/// A node's input. Its two layers are joined only when someone looks, and a sealed step sees only the top.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct NodeInput {
    pub(crate) top: Json,
    pub(crate) under: Option<Json>,
    /// What a sealed step gets in place of `top`, where that quotes an input with both its layers.
    pub(crate) sealed: Option<Json>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Phase {
    /// On the agenda, to be entered.
    Reached,
    Evaluating(Evaluation),
    Executing,
    BackingOff,
    Sleeping,
    /// `linking` while the link for its `notify` is being made.
    Waiting {
        wait: u64,
        linking: bool,
    },
    /// Its wait has closed, and it goes on once its `notify` has stopped and its element has a slot.
    Closed(WaitOutcome),
    /// Its one list is running.
    Running,
    Gathering(Box<Gather>),
    /// `testing` while `until` is being evaluated.
    Looping {
        rounds: Box<Rounds>,
        testing: bool,
    },
    /// It has failed, and its `onError` is running.
    HandlingError,
    /// It ended long ago, and its `undo` is running.
    Undoing,
    /// Its code waits for an input.
    Idle,
    /// Code is calling its function.
    Trying,
    /// Code is going through the turns that an earlier run recorded for it.
    Replaying,
    /// It has started the run with this id, and waits for its end.
    AwaitingChild(Arc<str>),
    Offering(Box<Offer>),
}

/// Something that a node has to know before it can go on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Evaluation {
    With,
    Items,
    /// Whether this arm holds.
    When(u32),
    /// Whether the loop ends after this many rounds.
    Until(u32),
    WakeTime,
    Payload,
    /// Whether a nested workflow's input meets its schema.
    InputFits,
    /// Whether this meets a workflow's output schema.
    OutputFits(Json),
}

/// How a wait closed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum WaitOutcome {
    Answer { answer: Json, payload: Json },
    Verdict { answer: Json, request: Json },
    TimedOut,
}

/// What a step carries from one execution to the next.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Tries {
    pub(crate) failed: u32,
    pub(crate) refusal: Option<String>,
    pub(crate) suspend_payload: Option<Json>,
    pub(crate) recording: Option<Arc<[u8]>>,
    pub(crate) approved: Option<Json>,
    pub(crate) expects: Schemas,
    /// While a request waits for a person: the place of its terms among the node's `approvals`.
    pub(crate) approval: Option<u32>,
}

/// The progress of a `parallel` or a `foreach`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Gather {
    /// One for each list begun, `null` until it ends.
    pub(crate) outputs: Vec<Json>,
    /// The results of the members that have ended, which nobody sees before the join.
    pub(crate) results: Vec<Results>,
    /// The elements not yet begun.
    pub(crate) items: VecDeque<Json>,
    pub(crate) slots_taken: u32,
    /// The elements that are in line to get a slot back.
    pub(crate) queue: VecDeque<u32>,
}

/// The progress of a `loop`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Rounds {
    pub(crate) finished: u32,
    pub(crate) collected: Vec<Json>,
    pub(crate) output: Json,
    pub(crate) results: Results,
    pub(crate) next_input: NodeInput,
}

/// The place that has been reached in a list of nodes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Cursor {
    pub(crate) list: ListName,
    pub(crate) position: u32,
    /// The frame of the node at `position`.
    pub(crate) current: StepKey,
    pub(crate) scope: ScopeId,
    /// The list's input, where outputs are laid over it.
    pub(crate) under: Option<Json>,
    pub(crate) has_slot: bool,
    /// Nodes in it whose waits have closed, and that go on once it has a slot again.
    pub(crate) stalled: Vec<StepKey>,
}

/// One of a node's lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum ListName {
    Steps,
    Member(u32),
    Element(u32),
    Round(u32),
    Arm(u32),
    Otherwise,
    OnError,
    Undo,
    Notify,
    /// The `notify` of one of the node's `approvals`.
    NotifyOf(u32),
    /// One call that code has made.
    Call,
}

pub(crate) type ScopeId = u64;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Scopes {
    pub(crate) open: IndexMap<ScopeId, Scope, RandomState>,
    pub(crate) opened: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Scope {
    pub(crate) outer: Outer,
    pub(crate) results: Results,
    /// Kept to the end of the run, because an undo may look into it.
    pub(crate) pinned: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Outer {
    Scope(ScopeId),
    /// The scope is a file's, which was handed this and sees nothing beyond.
    File(Json),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Waits {
    /// By number, which is the order of opening.
    pub(crate) open: BTreeMap<u64, OpenWait>,
    pub(crate) opened: u64,
    /// The open waits for each signal.
    pub(crate) by_signal: BTreeMap<Arc<str>, BTreeSet<u64>>,
    /// How many are open at each node.
    pub(crate) by_term: BTreeMap<Term, u32>,
    /// Waits that have just closed, each with the step of its `notify` that was under way.
    pub(crate) closing: Vec<(StepKey, Option<StepKey>)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct OpenWait {
    pub(crate) step: StepKey,
    pub(crate) payload: Json,
    pub(crate) opened_at: Millis,
    pub(crate) signal: Option<Arc<str>>,
    pub(crate) is_request: bool,
    pub(crate) notify_failure: Option<Box<Failure>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Signals {
    /// Those that no wait has taken yet, by name, each as its data and its sender.
    pub(crate) queued: BTreeMap<Arc<str>, VecDeque<(Json, Arc<str>)>>,
    pub(crate) count: u64,
    pub(crate) bytes: u64,
    /// The ids of all that were ever taken.
    pub(crate) ids: IndexSet<[u8; 16]>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Unwinding {
    /// The undos still to run, oldest first, each as the frame that it will run in.
    pub(crate) pending: Vec<(StepKey, Frame)>,
    /// The `seq` of the last event before the undos.
    pub(crate) began: u64,
    pub(crate) undone: Vec<StepKey>,
    /// The nodes whose undo failed, and how.
    pub(crate) failures: Vec<(StepKey, Failure)>,
}
