//! One execution of a step: what it is told, and how it ends.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::model::hash::RandomState;
use crate::model::key::StepKey;
use crate::model::value::Value;
use crate::{FailureCode, Json};

/// The outputs of finished nodes, by id.
pub(crate) type Results = Arc<IndexMap<Arc<str>, Value, RandomState>>;

/// What a step may ask about its run.
///
/// ```
/// use wasmstep::{Context, Json, Native};
///
/// // For a node with `suspend: again`.
/// let confirm = Native::new(|order: Json, context: Context| async move {
///     match context.resume_data() {
///         Some(answer) => Ok(answer.clone()),
///         None => Err(context.suspend(order)),
///     }
/// });
/// ```
#[derive(Clone, Debug)]
pub struct Context {
    pub(crate) run_id: Arc<str>,
    pub(crate) workflow_id: Arc<str>,
    pub(crate) step_id: StepKey,
    pub(crate) attempt: u32,
    pub(crate) key: [u8; 16],
    pub(crate) input_data: Json,
    pub(crate) config: Json,
    pub(crate) resume_data: Option<Json>,
    pub(crate) suspend_payload: Option<Json>,
    /// From the innermost scope outwards.
    pub(crate) results: Vec<Results>,
    /// The recording that this try last reported, before it was interrupted or asked for approval.
    pub(crate) recording: Option<Arc<[u8]>>,
    /// The request that a person last approved during this try, as they saw it.
    pub(crate) approved: Option<Json>,
    /// Why an output was last refused, if one of an earlier try was.
    pub(crate) refusal: Option<String>,
    /// Whether it is inside a `notify`, and so may know the link that answers a wait.
    pub(crate) knows_link: bool,
    /// `None` for a run that a call started.
    pub(crate) trigger: Option<Json>,
    pub(crate) previous: Option<Json>,
    pub(crate) is_sealed: bool,
    pub(crate) cause: Option<Json>,
    pub(crate) tenant: Option<Arc<str>>,
    /// How many runs are above this one.
    pub(crate) depth: u32,
}

impl Context {
    /// For code that is executed for a workflow, but in no run of it.
    pub(crate) fn outside_run(workflow_id: &str, input_data: Json) -> Self {
        Self {
            run_id: Arc::default(),
            workflow_id: workflow_id.into(),
            step_id: StepKey::default(),
            attempt: 1,
            key: [0; 16],
            input_data,
            config: Json::empty_object(),
            resume_data: None,
            suspend_payload: None,
            results: Vec::new(),
            recording: None,
            approved: None,
            refusal: None,
            knows_link: false,
            trigger: None,
            previous: None,
            is_sealed: false,
            cause: None,
            tenant: None,
            depth: 0,
        }
    }

    /// Leaves a sealed step its input, and the results that it `sees`.
    pub(crate) fn sealed(self, sees: &[Arc<str>], input: Json) -> Self {
        let visible = sees.iter().filter_map(|id| Some((id.clone(), self.result(id)?.clone())));
        Self { results: vec![Arc::new(visible.collect())], input_data: input, is_sealed: true, ..self }
    }

    /// The id of the run.
    pub fn run_id(&self) -> &str {
        &self.run_id
    }

    /// The id of the run's workflow.
    pub fn workflow_id(&self) -> &str {
        &self.workflow_id
    }

    /// The step's path in the run, such as `each[2]/check`.
    pub fn step_id(&self) -> &str {
        &self.step_id
    }

    /// 1 at first, one more after each failed try.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// The same on every try of this step in this run, and different everywhere else.
    pub fn idempotency_key(&self) -> String {
        hex::encode(self.key)
    }

    /// The input that the workflow was started with.
    pub fn input_data(&self) -> &Json {
        &self.input_data
    }

    /// The step's `config`, or `{}`.
    pub fn config(&self) -> &Json {
        &self.config
    }

    /// The answer to a suspension, for the one step that it is meant for.
    pub fn resume_data(&self) -> Option<&Json> {
        self.resume_data.as_ref()
    }

    /// For a step that runs again with its answer: what it suspended with.
    pub fn suspend_payload(&self) -> Option<&Json> {
        self.suspend_payload.as_ref()
    }

    /// The output of an earlier node, if that node has finished and this step may see it.
    pub fn step_result(&self, id: &str) -> Option<&Json> {
        // A workflow with a native step keeps all its results whole.
        self.result(id)?.whole()
    }

    pub(crate) fn result(&self, id: &str) -> Option<&Value> {
        self.results.iter().find_map(|scope| scope.get(id))
    }

    /// What started the run, as `{"kind": "call"}` or its like. A sealed step is not told.
    pub fn trigger(&self) -> Option<Json> {
        let call = || Json::of(&serde_json::json!({ "kind": "call" }));
        (!self.is_sealed).then(|| self.trigger.clone().unwrap_or_else(call))
    }

    /// Under `remember`, the result of the last run with this key that succeeded. A sealed step is not told.
    pub fn previous(&self) -> Option<&Json> {
        self.previous.as_ref().filter(|_| !self.is_sealed)
    }

    /// In an undo: the run's error, or `{"code": "cancelled", "reason": …}`. A sealed step gets only the `code`.
    pub fn cause(&self) -> Option<Json> {
        let only_code = |cause: &Json| Json::of(&IndexMap::<_, _>::from([("code", cause.get("code"))]));
        self.cause.as_ref().map(|cause| if self.is_sealed { only_code(cause) } else { cause.clone() })
    }

    /// `ctx.trigger`, `ctx.previous` or `ctx.cause`, by name.
    pub(crate) fn variable(&self, name: &str) -> Option<Json> {
        match name {
            "trigger" => self.trigger(),
            "previous" => self.previous().cloned(),
            "cause" => self.cause(),
            _ => None,
        }
    }

    /// For a native step to return as its error: parks the run until someone answers.
    pub fn suspend(&self, payload: Json) -> StepError {
        StepError { suspension: Some(payload), ..StepError::new("the step suspended") }
    }
}

/// How an execution ended.
#[derive(Debug)]
pub(crate) enum Outcome {
    Returned(Json),
    /// With this payload; `null` where the step gave none.
    Suspended(Json),
    /// It wants to send this request, which a person has to see first.
    NeedsApproval(Json),
    /// It is code that has nothing to do but wait, and has used this much so far.
    Idle(Usage),
    /// It is code that has run one of its `undo` functions.
    Undone,
    /// It has started this run, and waits for it.
    Spawned(Arc<str>),
    /// A worker is to run it.
    Offered,
    Failed(StepError),
}

/// What a tenant's code has used of the limits that count over the whole node.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Usage {
    pub(crate) micros: u64,
    pub(crate) log: u64,
    pub(crate) steps: u32,
    pub(crate) output: u64,
}

/// A failed try of a step.
///
/// ```
/// use std::time::Duration;
/// use wasmstep::StepError;
///
/// let later = StepError::new("the bank is busy").retry_after(Duration::from_secs(30));
/// let never = StepError::new("the account is closed").permanent();
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct StepError {
    pub(crate) code: FailureCode,
    pub(crate) message: String,
    pub(crate) permanent: bool,
    pub(crate) retry_after: Option<Duration>,
    pub(crate) data: Option<Json>,
    /// Set where a native step has not failed, but suspends with this payload.
    pub(crate) suspension: Option<Json>,
}

impl StepError {
    /// A failure that another try may get past.
    pub fn new(message: impl Into<String>) -> Self {
        Self::of(FailureCode::StepFailed, message)
    }

    /// Marks the failure as one that another try cannot help.
    #[must_use]
    pub fn permanent(self) -> Self {
        Self { permanent: true, ..self }
    }

    /// Has the next try start no sooner than this.
    #[must_use]
    pub fn retry_after(self, delay: Duration) -> Self {
        Self { retry_after: Some(delay), ..self }
    }

    /// Gives the failure its `data`, for an `onError` or a caller to act on.
    #[must_use]
    pub fn with_data(self, data: Json) -> Self {
        Self { data: Some(data), ..self }
    }

    pub(crate) fn of(code: FailureCode, message: impl Into<String>) -> Self {
        use FailureCode::{Denied, Diverged, InvalidInput, UndeclaredSuspend};
        let permanent = matches!(code, InvalidInput | UndeclaredSuspend | Denied | Diverged);
        Self { code, message: message.into(), permanent, retry_after: None, data: None, suspension: None }
    }
}

/// An HTTP request that a step made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Request {
    /// Its method.
    pub method: String,
    /// Its URL, without secrets.
    pub url: String,
    /// The reply's status, if one came.
    pub status: Option<u16>,
    /// Why no reply came.
    pub error: Option<String>,
    /// How long it took, in milliseconds.
    pub ms: u64,
}

/// What a call to a language model used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Tokens {
    /// Tokens read.
    pub input: u64,
    /// Tokens written.
    pub output: u64,
}
