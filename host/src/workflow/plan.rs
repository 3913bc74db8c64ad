//! A checked workflow, with every default filled in and every file resolved: what runs are pinned to.
//!
//! The store keeps a plan as JSON, so a field added later needs a `serde(default)`.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::access::{Allow, Target, Template, vars};
use super::schema::Schemas;
use crate::model::key::{StepKey, name_with_role};
use crate::{Digest, Json, Millis};

/// A node's index in [`Plan::nodes`].
pub(crate) type NodeId = u32;

/// Nodes that run in order. Only optional lists, such as `undo`, are ever empty.
pub(crate) type List = Vec<NodeId>;

/// The workflow itself: a [`Kind::Workflow`], or a [`Kind::Code`] that is a file.
pub(crate) const ROOT: NodeId = 0;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Plan {
    /// Every node, those of nested workflows included.
    pub(crate) nodes: Vec<Node>,
    pub(crate) triggers: Triggers,
    #[serde(default, skip_serializing_if = "Coordination::is_unused")]
    pub(crate) coordination: Coordination,
}

impl Plan {
    pub(crate) fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }

    pub(crate) fn id(&self) -> &Arc<str> {
        &self.node(ROOT).id
    }

    pub(crate) fn steps(&self) -> impl Iterator<Item = &Step> {
        self.nodes.iter().filter_map(Node::step)
    }

    /// What a run's input has to meet.
    pub(crate) fn input(&self) -> &Schemas {
        match &self.node(ROOT).kind {
            Kind::Workflow { input, .. } => input,
            Kind::Code(code) => &code.step.input,
            _ => unreachable!("a plan begins with its workflow"),
        }
    }

    /// The steps that are inside an `undo`.
    pub(crate) fn undo_steps(&self) -> Vec<&Step> {
        let mut pending = Vec::from_iter(self.nodes.iter().flat_map(|node| &node.undo));
        let mut steps = Vec::new();
        while let Some(node) = pending.pop().map(|id| self.node(*id)) {
            steps.extend(node.step());
            pending.extend(node.lists().into_iter().filter(|(role, _)| *role != Role::Undo).flat_map(|(_, list)| list));
        }
        steps
    }

    /// Every node in the order of the file, with its path but for indexes. The workflow's own is empty.
    pub(crate) fn paths(&self) -> Vec<(String, NodeId)> {
        let (mut all, mut pending) = (Vec::new(), vec![(StepKey::default(), ROOT)]);
        while let Some((path, id)) = pending.pop() {
            for (role, list) in self.node(id).lists().into_iter().rev() {
                let key = |child| path.child(None, &self.name_in(self.node(id), role, child));
                pending.extend(list.iter().rev().map(|child| (key(*child), *child)));
            }
            all.push((path.to_string(), id));
        }
        all
    }

    /// What a node is called in paths. Ids are unique only in their file, so one in the `onError` or `undo` of a
    /// `workflow` node can be that of a step in the nested file. It then has its role before it. Code names its
    /// steps as it goes, so it may take any id.
    pub(crate) fn name_in(&self, owner: &Node, role: Role, node: NodeId) -> Arc<str> {
        let id = &self.node(node).id;
        let is_taken = || match &owner.kind {
            Kind::Workflow { steps, .. } => steps.iter().any(|step| self.node(*step).id == *id),
            Kind::Code(_) => true,
            _ => false,
        };
        match role {
            Role::OnError if is_taken() => name_with_role("onError", id),
            Role::Undo if is_taken() => name_with_role("undo", id),
            _ => id.clone(),
        }
    }

    /// The name in each `plugin` node.
    pub(crate) fn plugins(&self) -> impl Iterator<Item = &str> {
        self.steps().filter_map(Step::plugin)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Node {
    pub(crate) id: Arc<str>,
    pub(crate) name: Option<Arc<str>>,
    pub(crate) description: Option<String>,
    pub(crate) kind: Kind,
    pub(crate) with: Option<Expr>,
    pub(crate) on_error: List,
    pub(crate) undo: List,
}

impl Node {
    /// What it executes, with its grants and limits.
    pub(crate) fn step(&self) -> Option<&Step> {
        match &self.kind {
            Kind::Step(step) => Some(step),
            Kind::Code(code) => Some(&code.step),
            _ => None,
        }
    }

    pub(crate) fn code(&self) -> Option<&CodeNode> {
        if let Kind::Code(code) = &self.kind { Some(code) } else { None }
    }

    /// Whether it is a step that can change something. For code, the requests that it sends decide.
    pub(crate) fn is_effect(&self) -> bool {
        matches!(&self.kind, Kind::Step(step) if step.may_change_anything())
    }

    /// The lists directly inside the node, but for empty ones.
    pub(crate) fn lists(&self) -> Vec<(Role, &List)> {
        let mut lists = match &self.kind {
            Kind::Step(_) | Kind::Sleep(_) | Kind::Call => Vec::new(),
            Kind::Code(code) => vec![(Role::Nodes, &code.nodes)],
            Kind::Steps(steps) | Kind::Workflow { steps, .. } => vec![(Role::Steps, steps)],
            Kind::Parallel(members) => vec![(Role::Members, members)],
            Kind::Foreach { body, .. } | Kind::Loop(Loop { body, .. }) => vec![(Role::Body, body)],
            Kind::Branch { arms, otherwise } => {
                let arms = arms.iter().enumerate().map(|(index, arm)| (Role::Arm(index), &arm.body));
                arms.chain([(Role::Otherwise, otherwise)]).collect()
            }
            Kind::Wait(wait) => vec![(Role::Notify, &wait.notify)],
        };
        let approvals = self.step().into_iter().flat_map(|step| &step.approvals);
        lists.extend(approvals.map(|approval| (Role::Notify, &approval.wait.notify)));
        lists.extend([(Role::OnError, &self.on_error), (Role::Undo, &self.undo)]);
        lists.retain(|(_, list)| !list.is_empty());
        lists
    }
}

/// What a list is to the node that holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Steps,
    Members,
    Body,
    Arm(usize),
    Otherwise,
    /// Those that code may call, in any order.
    Nodes,
    Notify,
    OnError,
    Undo,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Kind {
    Step(Box<Step>),
    Steps(List),
    /// A file: the run's own, or one that a `workflow` node names.
    Workflow {
        steps: List,
        input: Schemas,
        output: Schemas,
    },
    Parallel(List),
    Foreach {
        items: Expr,
        body: List,
        concurrency: u32,
    },
    Branch {
        arms: Vec<Arm>,
        otherwise: List,
    },
    Loop(Loop),
    Sleep(Sleep),
    Wait(Box<Wait>),
    Code(Box<CodeNode>),
    /// Stands for every `step.do`, `step.sleep`, `step.wait` and `fetch` of one code node. It is in no list.
    Call,
}

/// A workflow as code: a script whose calls the machine makes steps of.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct CodeNode {
    /// Its action is [`Action::Run`] or [`Action::Plugin`], and it has no `retry` or `suspend`.
    pub(crate) step: Step,
    /// What `step.run` may name.
    pub(crate) nodes: List,
    /// Its [`Kind::Call`].
    pub(crate) calls: NodeId,
    /// Whether it is a file, the run's own or one that a `workflow` node names, and so sees nothing around it.
    pub(crate) is_file: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Step {
    pub(crate) action: Action,
    pub(crate) config: Json,
    pub(crate) input: Schemas,
    pub(crate) output: Schemas,
    /// Never empty for a step that can suspend.
    pub(crate) answer: Schemas,
    pub(crate) suspend: Option<Suspend>,
    pub(crate) retry: Retry,
    pub(crate) limits: Limits,
    pub(crate) allow: Arc<Allow>,
    /// For a sealed step, a plugin included, the ids whose results it may read.
    pub(crate) sees: Option<Vec<Arc<str>>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) record: Record,
    /// The terms of those of its `approve` rules that have any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) approvals: Vec<Approval>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Which of a step's tries keep their requests, replies, clock readings and random bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Record {
    #[default]
    Failed,
    All,
    None,
}

/// How a request under one `approve` rule waits.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Approval {
    /// The rule's place in `allow.http`.
    pub(crate) rule: u32,
    /// Only its `timeout` and `notify` apply.
    pub(crate) wait: Wait,
}

impl Step {
    /// The name of the tenant's plugin that it runs.
    pub(crate) fn plugin(&self) -> Option<&str> {
        if let Action::Plugin(name) = &self.action { Some(name) } else { None }
    }

    pub(crate) fn is_plugin(&self) -> bool {
        self.plugin().is_some()
    }

    pub(crate) fn has_rules(&self) -> bool {
        !self.allow.http.is_empty()
    }

    /// Whether it is handed a secret, and so must never be recorded.
    pub(crate) fn has_secrets(&self) -> bool {
        !self.allow.secrets.is_empty()
    }

    /// Whether any of its tries may keep a recording.
    pub(crate) fn is_recorded(&self) -> bool {
        self.record != Record::None && !self.has_secrets() && !matches!(self.action, Action::Native(_))
    }

    /// The texts in which a variable may stand.
    pub(crate) fn texts(&self) -> impl Iterator<Item = &str> {
        let llm = if let Action::Llm(llm) = &self.action { Some([&*llm.url, &*llm.model]) } else { None };
        self.allow.texts().chain(llm.into_iter().flatten())
    }

    /// Whether running it twice could do something twice, beyond reading and asking a model.
    pub(crate) fn may_change_anything(&self) -> bool {
        let Allow { http, tenant_http, files, .. } = &*self.allow;
        match self.action {
            Action::Llm(_) => false,
            Action::Native(_) | Action::Worker(_) | Action::Start(_) | Action::Signal(_) => true,
            Action::Run { .. } | Action::Plugin(_) => {
                *tenant_http || !http.iter().all(|rule| rule.only_reads()) || files.iter().any(|grant| grant.write)
            }
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Action {
    /// A `run` or `js` node. `source` is the path as written, for people to read.
    Run {
        code: Code,
        source: Option<String>,
        /// The text of a `js` node, for people to read.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        body: Option<String>,
    },
    Plugin(String),
    Native(String),
    Llm(Box<Llm>),
    /// A task for one of the operator's own processes.
    Worker(Arc<str>),
    Start(Box<StartRun>),
    Signal(Box<SendSignal>),
}

/// A `start` node. Without `input`, the child gets the node's.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct StartRun {
    pub(crate) workflow: Arc<str>,
    pub(crate) input: Option<Expr>,
    pub(crate) labels: Option<Expr>,
    pub(crate) wait: bool,
}

/// A `signal` node. Without `data`, the signal has the node's input.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SendSignal {
    pub(crate) workflow: Arc<str>,
    pub(crate) key: Expr,
    pub(crate) name: Arc<str>,
    pub(crate) data: Option<Expr>,
    pub(crate) all: bool,
}

/// What the sandbox runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Code {
    /// The step's component; for a script, the script engine.
    pub(crate) component: Digest,
    /// For a script, what that engine prepared from it.
    pub(crate) program: Option<Digest>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Expr {
    pub(crate) text: String,
    pub(crate) form: ExprForm,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum ExprForm {
    /// A plain path such as `ctx.input.items`, which the host follows itself, keeping every digit.
    Path {
        root: ExprRoot,
        keys: Vec<String>,
    },
    Script(Code),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum ExprRoot {
    Input,
    InputData,
    Output,
    ResumeData,
    /// `ctx.getStepResult('id')`
    Result(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Llm {
    pub(crate) url: String,
    pub(crate) model: String,
    pub(crate) system: Option<String>,
    pub(crate) prompt: Option<Expr>,
    pub(crate) messages: Option<Expr>,
    pub(crate) tools: Option<Json>,
    pub(crate) key: Option<Template>,
    /// An object that is laid over the request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) options: Option<Json>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) stream: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) private: bool,
}

impl Llm {
    /// Where it posts to, with these variables. The error says what it needs.
    pub(crate) fn endpoint(&self, values: &HashMap<String, String>) -> Result<Target, String> {
        const PATH: &str = "/chat/completions";
        let unusable = |why| format!("needs another value in {}: {why}", self.url);
        let mut url = Target::parse(&vars::fill(&self.url, values)?).map_err(unusable)?.url().clone();
        url.set_path(&format!("{}{PATH}", url.path().trim_end_matches('/').trim_end_matches(PATH)));
        Target::parse(url.as_str()).map_err(unusable)
    }
}

/// What happens to a suspended step when it is answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Suspend {
    /// It is finished, and the next step gets the answer.
    Next,
    /// It runs again from its top, with the answer.
    Again,
}

impl std::fmt::Display for Suspend {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Retry {
    /// Counts the first try.
    pub(crate) attempts: u32,
    pub(crate) delay: Millis,
    pub(crate) factor: f64,
    pub(crate) max_delay: Millis,
}

impl Default for Retry {
    fn default() -> Self {
        Self { attempts: 1, delay: 1000, factor: 2.0, max_delay: 3_600_000 }
    }
}

/// What one execution of a step may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// Milliseconds, instantiation and blocked host calls included.
    pub time: Millis,
    /// Bytes, over all memories and tables.
    pub memory: u64,
    /// Bytes of output.
    pub output: u64,
    /// Bytes of log text; the rest is dropped.
    pub log: u64,
    /// Bytes that its writable folders may hold together.
    // The default is not written, so a plan from before this limit keeps its version.
    #[serde(default = "default_disk", skip_serializing_if = "is_default_disk")]
    pub disk: u64,
    /// For a tenant's code: its tries, requests and timers together.
    #[serde(default = "default_steps", skip_serializing_if = "is_default_steps")]
    pub steps: u32,
}

const fn default_steps() -> u32 {
    1000
}

fn is_default_steps(steps: &u32) -> bool {
    *steps == default_steps()
}

const fn default_disk() -> u64 {
    1 << 30
}

fn is_default_disk(disk: &u64) -> bool {
    *disk == default_disk()
}

impl Limits {
    pub(crate) const DEFAULT: Self = Self {
        time: 30_000,
        memory: 256 << 20,
        output: 16 << 20,
        log: 1 << 20,
        disk: default_disk(),
        steps: default_steps(),
    };
}

impl Default for Limits {
    fn default() -> Self {
        Self::DEFAULT
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Arm {
    pub(crate) when: Expr,
    pub(crate) body: List,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Loop {
    pub(crate) body: List,
    pub(crate) until: Option<Expr>,
    /// At least 1.
    pub(crate) max: u32,
    pub(crate) collect: bool,
    pub(crate) continue_when_exhausted: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Sleep {
    For(Millis),
    Until(Expr),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Wait {
    pub(crate) payload: Option<Expr>,
    pub(crate) signal: Option<Arc<str>>,
    pub(crate) timeout: Option<Millis>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "crate::model::json::present")]
    pub(crate) default: Option<Json>,
    pub(crate) notify: List,
    /// Never empty.
    pub(crate) answer: Schemas,
}

/// How a workflow's runs stand to each other.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Coordination {
    pub(crate) key: Option<Expr>,
    pub(crate) overlap: Overlap,
    pub(crate) concurrency: Option<u32>,
    pub(crate) remember: bool,
    pub(crate) cancel_on: Vec<Arc<str>>,
    pub(crate) labels: Option<Expr>,
}

impl Coordination {
    fn is_unused(&self) -> bool {
        self.key.is_none() && self.concurrency.is_none() && self.cancel_on.is_empty() && self.labels.is_none()
    }
}

/// What becomes of a start while its key is taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Overlap {
    #[default]
    Queue,
    Skip,
    Replace,
}

/// What starts runs of a served workflow unasked.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Triggers {
    pub(crate) webhook: Option<Webhook>,
    pub(crate) schedule: Option<Schedule>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Webhook {
    pub(crate) verify: Signature,
    pub(crate) secret: Template,
    pub(crate) run_id: Option<Expr>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) when: Option<Expr>,
    /// Those that go into `ctx.trigger`, in lower case.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) headers: Vec<String>,
}

/// Whose way of signing a webhook uses. Header names are in lower case.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Signature {
    Github,
    Stripe,
    Standard,
    Slack,
    /// HMAC-SHA256 of the body.
    Hmac {
        header: String,
        encoding: Encoding,
        prefix: String,
    },
    /// The secret itself.
    Token {
        header: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Encoding {
    Hex,
    Base64,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Schedule {
    pub(crate) cron: String,
    pub(crate) zone: String,
    pub(crate) input: Json,
}

impl Schedule {
    /// The zones built into the program. Machines' own files differ, and hosts have to agree on when a time is due.
    pub(crate) fn zones() -> jiff::tz::TimeZoneDatabase {
        jiff::tz::TimeZoneDatabase::bundled()
    }

    #[cfg(feature = "server")]
    pub(crate) fn pattern(cron: &str) -> Result<croner::Cron, croner::errors::CronError> {
        use croner::parser::{CronParser, FixedTimeRule, Year};
        // As in crontab(5), either the day or the weekday will do, unless one of them starts with `*`.
        let needs_both = cron.split_whitespace().rev().step_by(2).take(2).any(|field| field.starts_with(['*', '?']));
        let parser = CronParser::builder().year(Year::Disallowed).fixed_time_rule(FixedTimeRule::NoWildcard);
        parser.dom_and_dow(needs_both).build().parse(cron)
    }
}
