//! The JSON that code and host exchange, and what a turn's commands come to.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::Deserialize;
use wasmtime::Result;

use super::Continuation;
use super::requests::Request;
use crate::format::{Blob, Call, Callee, Input, InputKind, Pause, Progress, Undo, Usage, WaitTerms};
use crate::model::clock;
use crate::model::key::StepKey;
use crate::model::step::Outcome;
use crate::sandbox::effects::Effects;
use crate::sandbox::guest::Guest;
use crate::sandbox::http::{Outgoing, approval_of};
use crate::sandbox::{Execution, output_too_large};
use crate::workflow::access::Allow;
use crate::workflow::plan::{CodeNode, NodeId, Plan, Retry, Role};
use crate::workflow::schema::{SchemaCache, Schemas};
use crate::workflow::units::quoted;
use crate::{Digest, Failure, FailureCode, Json, Limits, Millis, StepError};

/// How deep steps may be inside each other. The machine ends them by recursion.
const MAX_DEPTH: usize = 256;

pub(super) struct Command {
    pub(super) step: StepKey,
    pub(super) head: Head,
    pub(super) value: Vec<u8>,
}

/// `js/code/host.d.ts` in the script engine says what each is.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(super) enum Head {
    Begin(String, Beginning),
    Return,
    Fail { thrown: Thrown, attempt: u32, retry: Option<Policy> },
    Again,
    Ask,
    Finish,
    Undone,
    Throw(Thrown),
    Log,
    Emit(u32),
    Send { number: u32, method: String, url: String, headers: String, is_streamed: bool, length: Option<u64> },
    SendApproved(u32),
    Write(u32, bool),
    Read(u32),
    Cancel(u32),
    Pause { timer: Option<(f64, u32)>, has_requests: bool, timers: u32 },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(super) enum Beginning {
    Do(Undo),
    Fetch,
    Run(String),
    SleepFor(f64),
    SleepUntil(f64),
    Wait {
        answer: Option<Json>,
        signal: Option<Arc<str>>,
        timeout: Option<f64>,
        #[serde(default, deserialize_with = "crate::model::json::present")]
        default: Option<Json>,
        notifies: bool,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Thrown {
    code: FailureCode,
    message: String,
    /// The step that failed first, where this only passes its failure on.
    step: Option<Arc<str>>,
    data: Option<String>,
    permanent: bool,
    retry_after: Option<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Policy {
    attempts: Option<u32>,
    delay: Option<f64>,
    factor: Option<f64>,
    max_delay: Option<f64>,
    #[serde(default)]
    is_exact: bool,
}

/// What one turn has the host do.
#[derive(Default)]
pub(super) struct TurnEffects {
    pub(super) calls: Vec<(StepKey, Call)>,
    pub(super) requests: Vec<(StepKey, Request)>,
    /// Hashes of the calls and requests, by which a replay tells whether the code does the same.
    pub(super) made: Vec<(StepKey, u64)>,
    pub(super) pause: Pause,
    pub(super) ending: Option<Outcome>,
}

pub(super) struct Interpreter {
    plan: Arc<Plan>,
    node: NodeId,
    path: StepKey,
    limits: Limits,
    allow: Arc<Allow>,
    effects: Arc<dyn Effects>,
    schemas: SchemaCache,
    pub(super) is_plugin: bool,
    pub(super) usage: Usage,
}

/// An input as the code takes it: JSON, and the bytes of a body.
pub(super) fn event(Input { kind, .. }: &Input, input: &Json) -> (String, Option<Bytes>) {
    let bytes = |body: &Option<Blob>| body.clone().map(|Blob(bytes)| bytes);
    let result = |result: Result<&Json, &Failure>| (result.is_ok(), result.map_or_else(Json::of, Json::clone));
    let (head, body) = match kind {
        InputKind::Start => (Json::of(&("start", input)), None),
        InputKind::Try { attempt, key, approved, stand_in } => {
            let stand_in = stand_in.as_deref().map(|it| result(it.as_ref()));
            (Json::of(&("try", attempt, hex::encode(key), approved.is_some(), stand_in)), None)
        }
        InputKind::Settled(settled) => (Json::of(&("settled", result(settled.as_ref().map_err(|it| &**it)))), None),
        InputKind::Notify(notice) => (Json::of(&("notify", notice)), None),
        InputKind::Timer(number) => (Json::of(&("timer", number)), None),
        InputKind::Restarted => (Json::of(&["restarted"]), None),
        InputKind::Undo(output) => (Json::of(&("undo", Vec::from_iter(output))), None),
        InputKind::Request(number, progress) => match progress {
            Progress::Reply { status, reason, headers, body } => {
                (Json::of(&("request", number, 0, status, reason, headers)), bytes(body))
            }
            Progress::Chunk(chunk) => (Json::of(&("request", number, 1)), bytes(chunk)),
            Progress::Failed { message, code } => (Json::of(&("request", number, 2, message, code)), None),
            Progress::Pull => (Json::of(&("request", number, 3)), None),
            Progress::Unwanted => (Json::of(&("request", number, 4)), None),
            Progress::Unapproved(shown) => (Json::of(&("unapproved", number, shown)), None),
        },
    };
    (head.as_str().into(), body)
}

/// Header lines, less those in which SDKs tell of their own version and timings. They do not make a request another one.
fn without_telemetry(headers: &str) -> String {
    const PREFIXES: [&str; 7] = [
        "user-agent:",
        "x-stripe-client-",
        "x-stainless-",
        "x-amz-user-agent:",
        "amz-sdk-",
        "traceparent:",
        "tracestate:",
    ];
    let is_telemetry =
        |line: &str| PREFIXES.iter().any(|it| line.get(..it.len()).is_some_and(|start| start.eq_ignore_ascii_case(it)));
    Vec::from_iter(headers.split('\n').filter(|line| !is_telemetry(line))).join("\n")
}

fn hash(parts: &[&[u8]]) -> u64 {
    let mut hasher = blake3::Hasher::new();
    parts.iter().for_each(|part| _ = hasher.update(&part.len().to_le_bytes()[..4]).update(part));
    u64::from_le_bytes(Digest(hasher.finalize().into()).prefix())
}

impl Interpreter {
    pub(super) fn new(continuation: &Continuation, execution: &Execution, effects: &Arc<dyn Effects>) -> Self {
        Self {
            plan: continuation.plan.clone(),
            node: continuation.node,
            path: execution.reporter.step.clone(),
            limits: execution.limits,
            allow: execution.allow.clone(),
            effects: effects.clone(),
            schemas: SchemaCache::default(),
            is_plugin: continuation.is_plugin(),
            usage: Usage::default(),
        }
    }

    /// What it has used, with this much time on its clock.
    pub(super) fn used(&self, time: Duration) -> Usage {
        if self.is_plugin { Usage { micros: time.as_micros() as u64, ..self.usage } } else { Usage::default() }
    }

    fn code(&self) -> &CodeNode {
        self.plan.node(self.node).code().expect("only code is continued")
    }

    fn now(&self) -> Millis {
        clock::millis(self.effects.now())
    }

    /// A tenant's limits count a turn only if it `is_new`.
    pub(super) fn interpret(
        &mut self,
        input: &Input,
        commands: Vec<Command>,
        guest: &Guest,
        is_new: bool,
    ) -> Result<TurnEffects> {
        let (mut effects, mut output) = (TurnEffects::default(), 0);
        let mut steps = u32::from(matches!(input.kind, InputKind::Try { attempt: 2.., .. }));
        for Command { step, head, value } in commands {
            let mut json = |value: Vec<u8>, what| {
                output += value.len() as u64;
                Result::<_>::Ok(guest.json(String::from_utf8(value)?, what))
            };
            let mut made = |parts: &[&[u8]]| effects.made.push((step.clone(), hash(parts)));
            let call = match head {
                Head::Begin(parent, beginning) => {
                    self.check_name(step.below(&self.path))?;
                    steps += u32::from(!matches!(beginning, Beginning::Fetch));
                    let parent =
                        if parent.is_empty() { self.path.clone() } else { self.path.child(None, &parent.into()) };
                    let identity: [&[u8]; 2] = match &beginning {
                        Beginning::Do(_) | Beginning::Fetch => [b"do", b""],
                        Beginning::Run(_) => [b"run", &value],
                        Beginning::SleepFor(_) | Beginning::SleepUntil(_) => [b"sleep", b""],
                        Beginning::Wait { .. } => [b"wait", b""],
                    };
                    effects.made.push((parent.clone(), hash(&[step.as_bytes(), identity[0], identity[1]])));
                    let terms: usize = match &beginning {
                        Beginning::Wait { answer, default, .. } => {
                            answer.iter().chain(default).map(|it| it.as_str().len()).sum()
                        }
                        _ => 0,
                    };
                    let (input, callee) = match json(value, "input")? {
                        Ok(input) if step.below(&self.path).matches('/').count() >= MAX_DEPTH => {
                            (input, Callee::Refused(format!("steps are nested more than {MAX_DEPTH} deep; use a loop")))
                        }
                        Ok(input) => (input, self.callee(beginning).unwrap_or_else(Callee::Refused)),
                        Err(error) if self.is_plugin && error.code == FailureCode::OutputTooLarge => {
                            return Err(error.into());
                        }
                        Err(error) => (Json::null(), Callee::Refused(error.message)),
                    };
                    output += (step.len() + terms) as u64;
                    Call::Begin { parent, input, callee }
                }
                Head::Return => match json(value, "output")? {
                    Ok(output) => Call::Return(output),
                    Err(error) if self.is_plugin && error.code == FailureCode::OutputTooLarge => {
                        return Err(error.into());
                    }
                    Err(error) => Call::Fail(Failure::new(error.code, error.message, step.path().clone()), None),
                },
                Head::Fail { thrown, attempt, retry } => {
                    let (error, origin) = thrown.into_error();
                    output += (error.message.len() + error.data.as_ref().map_or(0, |data| data.as_str().len())) as u64;
                    let retry_at = retry.and_then(|policy| {
                        let jitter = if policy.is_exact { 0.0 } else { self.effects.jitter() };
                        policy.into_retry().next_try(attempt, &error, jitter, self.now())
                    });
                    let StepError { code, message, data, .. } = error;
                    Call::Fail(
                        Failure { code, message, data, step: origin.unwrap_or_else(|| step.path().clone()) },
                        retry_at,
                    )
                }
                Head::Again => Call::Again,
                Head::Ask => {
                    let request = json(value, "request")??;
                    let approval = approval_of(&self.code().step, &self.allow, &request);
                    Call::Ask(request, approval)
                }
                Head::Finish => {
                    effects.ending = Some(json(value, "output")?.map_or_else(Outcome::Failed, Outcome::Returned));
                    Call::Finish
                }
                Head::Undone => {
                    effects.ending = Some(Outcome::Undone);
                    Call::Finish
                }
                Head::Throw(thrown) => {
                    let (error, origin) = thrown.into_error();
                    effects.ending =
                        Some(Outcome::Failed(if origin.is_none() { guest.or_out_of_memory(error) } else { error }));
                    effects.calls.push((origin.map_or(step, StepKey::from), Call::Finish));
                    continue;
                }
                Head::Send { number, method, url, headers, is_streamed, length } => {
                    steps += 1;
                    made(&[method.as_bytes(), url.as_bytes(), without_telemetry(&headers).as_bytes(), &value]);
                    let only_reads = ["GET", "HEAD"].iter().any(|safe| method.eq_ignore_ascii_case(safe));
                    effects.calls.extend((!only_reads).then(|| (step.clone(), Call::Change)));
                    let body = if is_streamed { Err(length) } else { Ok(value) };
                    effects.requests.push((step, Request::Send(number, Outgoing { method, url, headers, body })));
                    continue;
                }
                Head::SendApproved(number) => {
                    effects.requests.push((step.clone(), Request::SendApproved(number)));
                    Call::Change
                }
                Head::Write(number, is_end) => {
                    made(&[&value]);
                    effects.requests.push((step, Request::Write(number, (!is_end).then_some(value))));
                    continue;
                }
                Head::Read(number) => {
                    effects.requests.push((step, Request::Read(number)));
                    continue;
                }
                Head::Cancel(number) => {
                    effects.requests.push((step, Request::Cancel(number)));
                    continue;
                }
                Head::Pause { timer, has_requests, timers } => {
                    steps = steps.saturating_add(timers);
                    let timer = timer.map(|(at, number)| (clock::after(0, at.ceil() as Millis), step, number));
                    effects.pause = Pause { timer, has_requests, ..Pause::default() };
                    continue;
                }
                Head::Log | Head::Emit(_) => continue,
            };
            effects.calls.push((step, call));
        }
        if self.is_plugin && guest.is_out_of_memory() {
            return Err(guest.or_out_of_memory(StepError::new("")).into());
        }
        if self.is_plugin && is_new {
            self.charge(steps, output)?;
        }
        Ok(effects)
    }

    /// Code that spells out the path of one of its node's handlers is stopped: even a refused step would have that key.
    fn check_name(&self, name: &str) -> Result<(), StepError> {
        let node = self.plan.node(self.node);
        let is_in = |role, list: &[NodeId]| list.iter().any(|id| *self.plan.name_in(node, role, *id) == *name);
        if is_in(Role::OnError, &node.on_error) || is_in(Role::Undo, &node.undo) {
            return Err(StepError::new(format!("{} is the path of a node; give the step another name", quoted(name))));
        }
        Ok(())
    }

    fn charge(&mut self, steps: u32, output: u64) -> Result<(), StepError> {
        (self.usage.steps, self.usage.output) = (self.usage.steps.saturating_add(steps), self.usage.output + output);
        if self.usage.steps > self.limits.steps {
            let most = self.limits.steps;
            let message = format!(
                "the code made more than {most} tries, requests and timers; make fewer, or raise `limits.steps`"
            );
            return Err(StepError::of(FailureCode::OutputTooLarge, message));
        }
        match self.usage.output > self.limits.output {
            true => Err(output_too_large("results, taken together,", self.limits.output)),
            false => Ok(()),
        }
    }

    fn callee(&mut self, beginning: Beginning) -> Result<Callee, String> {
        Ok(match beginning {
            Beginning::Do(undo) => Callee::Function(undo),
            Beginning::Fetch => Callee::Function(Undo::Never),
            Beginning::Run(id) => {
                let nodes = self.code().nodes.iter().map(|node| (*node, &self.plan.node(*node).id));
                let known = || Vec::from_iter(nodes.clone().map(|(_, id)| &**id)).join(", ");
                let found = nodes.clone().find(|(_, known)| ***known == *id);
                Callee::Node(
                    found
                        .ok_or_else(|| format!("{} is not among the workflow's `nodes` [{}]", quoted(&id), known()))?
                        .0,
                )
            }
            Beginning::SleepFor(time) => Callee::Sleep(clock::after(self.now(), time.ceil() as Millis)),
            Beginning::SleepUntil(time) => Callee::Sleep(clock::after(0, time.ceil() as Millis)),
            Beginning::Wait { signal, notifies, .. } if self.is_plugin && (signal.is_some() || notifies) => {
                return Err("a tenant's code cannot wait with `signal` or `notify`".into());
            }
            Beginning::Wait { answer, signal, timeout, default, notifies } => {
                let schema = answer.map(|answer| self.schemas.get(answer));
                if let Some(why) = schema.as_ref().and_then(|schema| schema.fault()) {
                    return Err(format!("`answer` is no usable JSON Schema: {why}"));
                }
                let schemas = Schemas(Vec::from_iter(schema)).or_any_object();
                default
                    .iter()
                    .try_for_each(|it| schemas.check(it))
                    .map_err(|why| format!("`default` is no valid answer: {why}"))?;
                Callee::Wait(
                    WaitTerms { signal, timeout: timeout.map(|time| time.ceil() as Millis), default, notifies },
                    schemas,
                )
            }
        })
    }
}

impl Thrown {
    fn into_error(self) -> (StepError, Option<Arc<str>>) {
        let error = StepError::of(self.code, crate::sandbox::guest::shortened(self.message));
        let (data, permanent) = (self.data.and_then(|data| Json::parse(data).ok()), error.permanent || self.permanent);
        let retry_after = self.retry_after.map(|delay| Duration::from_millis(delay as u64));
        (StepError { data, permanent, retry_after, ..error }, self.step)
    }
}

impl Policy {
    fn into_retry(self) -> Retry {
        let millis = |time: Option<f64>| time.map(|time| time.ceil() as Millis);
        Retry::with_defaults(self.attempts, millis(self.delay), self.factor, millis(self.max_delay))
    }
}
