//! The tree of nodes that are under way.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::scopes::ScopeId;
use crate::run::handoff::Handed;
use crate::step::{Path, Results};
use crate::workflow::plan::{Kind, Node, NodeId};
use crate::workflow::schema::Schemas;
use crate::{Json, Millis};

/// A node that has been reached and has not ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Frame {
    pub(super) node: NodeId,
    /// The frame and lane that it belongs to. The workflow and an undo have none.
    pub(super) parent: Option<(Path, u32)>,
    pub(super) scope: ScopeId,
    pub(super) input: Handed,
    pub(super) resume_data: Option<Json>,
    pub(super) phase: Phase,
    pub(super) tries: Tries,
    pub(super) timer: Option<Millis>,
    /// The lists that run inside it: one for most nodes, and one a member or element for those that fan out.
    pub(super) lanes: BTreeMap<u32, Lane>,
    /// Whether it is inside a `notify`, and so may know the link that answers a wait.
    pub(super) knows_link: bool,
}

impl Frame {
    pub(super) fn new(node: NodeId, scope: ScopeId, input: Handed) -> Self {
        Self {
            node,
            parent: None,
            scope,
            input,
            resume_data: None,
            phase: Phase::Reached,
            tries: Tries::default(),
            timer: None,
            lanes: BTreeMap::new(),
            knows_link: false,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Phase {
    /// On the agenda, to be entered.
    Reached,
    Asking(Question),
    Executing,
    BackingOff,
    Sleeping,
    /// `linking` while the link for its `notify` is being made.
    Waiting {
        wait: u64,
        linking: bool,
    },
    /// Its wait has closed, and it goes on once its `notify` has stopped and its element has a slot.
    Closed(Closure),
    /// Its one lane is running.
    Running,
    Gathering(Box<Gather>),
    /// `testing` while `until` is being evaluated.
    Looping {
        rounds: Box<Rounds>,
        testing: bool,
    },
    /// It has failed, and its `onError` is running.
    Mending,
    /// It ended long ago, and its `undo` is running.
    Undoing,
}

impl Phase {
    /// Whether the frame is waiting for the engine to finish a task.
    pub(super) fn has_task(&self) -> bool {
        matches!(
            self,
            Self::Asking(_)
                | Self::Executing
                | Self::Waiting { linking: true, .. }
                | Self::Looping { testing: true, .. }
        )
    }

    /// Whether the node's beginning has been told, and its end has not.
    pub(super) fn is_announced(&self) -> bool {
        !matches!(self, Self::Reached | Self::Asking(Question::With) | Self::Mending | Self::Undoing)
    }
}

/// Something that a node has to know before it can go on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Question {
    With,
    Items,
    /// Whether this arm holds.
    When(u32),
    Until,
    WakeTime,
    Payload,
    /// Whether a nested workflow's input meets its schema.
    InputFits,
    /// Whether this meets a workflow's output schema.
    OutputFits(Json),
}

/// How a wait closed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Closure {
    Answer { answer: Json, payload: Json },
    Verdict { approved: bool, request: Json },
    TimedOut,
}

/// What a step carries from one execution to the next.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Tries {
    pub(super) failed: u32,
    pub(super) refusal: Option<String>,
    pub(super) suspend_payload: Option<Json>,
    pub(super) tape: Option<Arc<[u8]>>,
    pub(super) approved: Option<Json>,
    pub(super) expects: Schemas,
}

/// The progress of a `parallel` or a `foreach`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Gather {
    /// One for each lane begun, `null` until it ends.
    pub(super) outputs: Vec<Json>,
    /// The results of the members that have ended, which nobody sees before the join.
    pub(super) results: Vec<Results>,
    /// The elements not yet begun.
    pub(super) items: VecDeque<Json>,
    pub(super) slots_taken: u32,
    /// The elements that are in line to get a slot back.
    pub(super) queue: VecDeque<u32>,
}

/// The progress of a `loop`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Rounds {
    pub(super) finished: u32,
    pub(super) collected: Vec<Json>,
    pub(super) output: Json,
    pub(super) results: Results,
    pub(super) next_input: Handed,
}

/// A list of nodes being run in order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Lane {
    pub(super) list: ListName,
    pub(super) position: u32,
    /// The frame of the node at `position`.
    pub(super) current: Path,
    pub(super) scope: ScopeId,
    /// The list's input, where outputs are laid over it.
    pub(super) under: Option<Json>,
    pub(super) has_slot: bool,
    /// Nodes in it whose waits have closed, and that go on once it has a slot again.
    pub(super) stalled: Vec<Path>,
}

/// One of a node's lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum ListName {
    Steps,
    Member(u32),
    Element(u32),
    Round(u32),
    Arm(u32),
    Otherwise,
    OnError,
    Undo,
    Notify,
}

impl ListName {
    pub(super) fn of(self, node: &Node) -> &[NodeId] {
        match (self, &node.kind) {
            (Self::OnError, _) => &node.on_error,
            (Self::Undo, _) => &node.undo,
            (Self::Steps, Kind::Steps(steps) | Kind::Workflow { steps, .. }) => steps,
            (Self::Member(index), Kind::Parallel(members)) => std::slice::from_ref(&members[index as usize]),
            (Self::Element(_), Kind::Foreach { body, .. }) => body,
            (Self::Round(_), Kind::Loop(repeat)) => &repeat.body,
            (Self::Arm(index), Kind::Branch { arms, .. }) => &arms[index as usize].body,
            (Self::Otherwise, Kind::Branch { otherwise, .. }) => otherwise,
            (Self::Notify, Kind::Wait(wait)) => &wait.notify,
            _ => &[],
        }
    }

    /// Its key among its frame's lanes.
    pub(super) fn lane(self) -> u32 {
        match self {
            Self::Member(index) | Self::Element(index) => index,
            _ => 0,
        }
    }

    /// The path of the node `id` in this list of the node at `owner`.
    pub(super) fn path(self, owner: &str, id: &Arc<str>) -> Path {
        match self {
            _ if owner.is_empty() => id.clone(),
            Self::Element(index) | Self::Round(index) => format!("{owner}[{index}]/{id}").into(),
            _ => [owner, id].join("/").into(),
        }
    }
}
