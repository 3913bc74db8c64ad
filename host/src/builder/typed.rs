//! Steps and chains with Rust types.
//!
//! A file's hand-off wraps text, skips `null` and lays objects over the input, and each of those would give a step
//! something other than what its type promises. So a chain gives each node a `with` that names the output before it.

use std::marker::PhantomData;

use bytes::Bytes;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Builder, Node};
use crate::{Context, Failure, Host, Native, Result, StepError, Workflow};

/// Says that a step whose input is `Self` may follow one whose output is `Previous`.
///
/// Every type takes itself, and [`Message`] takes text. To have a type of your own with a `message` field take text,
/// write `impl Takes<String> for YourType {}`.
#[diagnostic::on_unimplemented(
    message = "this step takes `{Self}`, but the step before it gives `{Previous}`",
    label = "needs `{Self}`, is handed `{Previous}`",
    note = "put a step between them that turns `{Previous}` into `{Self}`"
)]
pub trait Takes<Previous> {
    /// Whether the previous output is the whole input. Otherwise it is the input's `message`.
    #[doc(hidden)]
    const WHOLE: bool = false;
}

#[diagnostic::do_not_recommend]
impl<T> Takes<T> for T {
    const WHOLE: bool = true;
}

/// The input of a step that follows one which gives text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Message {
    /// The text.
    pub message: String,
}

#[diagnostic::do_not_recommend]
impl Takes<String> for Message {}

/// The input of what runs in the place of a step that failed.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Failed<I> {
    /// Why it failed.
    #[schemars(with = "serde_json::Value")]
    pub error: Failure,
    /// What it was handed.
    pub input: I,
}

/// Anything that can stand in a chain.
pub trait Part: Sized {
    /// What it takes.
    type In;
    /// What it gives.
    type Out;

    /// The part as a chain.
    fn chain(self) -> Chain<Self::In, Self::Out>;
}

/// One node that takes `I` and gives `O`.
///
/// ```
/// # use wasmstep::*;
/// use wasmstep::builder::Step;
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let host = Host::builder(MemoryStore::new()).build();
/// let double = Step::native("double", |n: u32, _| async move { Ok(n * 2) });
/// let sum = Step::native("sum", |all: Vec<u32>, _| async move { Ok(all.iter().sum::<u32>()) });
/// let workflow = Step::foreach("each", double).then(sum).load("total", &host).await?;
/// let run = host.start(&workflow, "[1, 2]".parse()?).settled().await?;
/// assert_eq!(run.result.unwrap().to::<u32>()?, 6);
/// # Ok(()) }
/// ```
#[must_use]
pub struct Step<I, O> {
    node: Node,
    types: PhantomData<fn(I) -> O>,
}

/// One or more steps in order, of which the first takes `I` and the last gives `O`.
///
/// ```compile_fail,E0277
/// use wasmstep::builder::Step;
///
/// let count = Step::native("count", |text: String, _| async move { Ok(text.len()) });
/// let shout = Step::native("shout", |text: String, _| async move { Ok(text.to_uppercase()) });
/// // `shout` takes text, and `count` gives a number.
/// let chain = count.then(shout);
/// ```
#[must_use]
pub struct Chain<I, O> {
    /// Never empty.
    pub(super) nodes: Vec<Node>,
    types: PhantomData<fn(I) -> O>,
}

impl<I, O> Step<I, O> {
    pub(super) fn of(node: Node) -> Self {
        Self { node, types: PhantomData }
    }

    /// Runs a closure, outside the sandbox.
    pub fn native<F>(id: impl Into<String>, run: impl Fn(I, Context) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<O, StepError>> + Send + 'static,
        I: DeserializeOwned,
        O: Serialize,
    {
        Self::of(Node::native(id, Native::new(run)))
    }

    /// Sets a key of the node, such as `config`, `retry.attempts` or `allow.http`.
    pub fn set(self, key: &str, value: impl Serialize) -> Self {
        Self::of(self.node.set(key, value))
    }

    /// Runs `handler` in this step's place when it has failed for good.
    pub fn on_error(self, handler: impl Part<In = Failed<I>, Out = O>) -> Self {
        Self::of(self.node.list("onError", handler.chain().nodes))
    }

    /// Runs `undo` on this step's output when the run later fails or is cancelled.
    pub fn undo(self, undo: impl Part<In = O>) -> Self {
        Self::of(self.node.list("undo", undo.chain().nodes))
    }

    /// This step, then `next`.
    pub fn then<Next: Part<In: Takes<O>>>(self, next: Next) -> Chain<I, Next::Out> {
        self.chain().then(next)
    }
}

/// The compiler cannot see into these steps, so their types become their schemas, and the host enforces those.
impl<I: JsonSchema, O: JsonSchema> Step<I, O> {
    /// Runs the body of an async JavaScript function of `ctx`.
    pub fn js(id: impl Into<String>, body: &str) -> Self {
        Self::declared(Node::js(id, body))
    }

    /// Runs a component or a script. The extension of `name` says which it is.
    pub fn run(id: impl Into<String>, name: &str, bytes: impl Into<Bytes>) -> Self {
        Self::declared(Node::run(id, name, bytes))
    }

    /// Any `run`, `js`, `plugin`, `native` or `llm` node.
    pub fn declared(node: Node) -> Self {
        Self::of(node.set("input", schemars::schema_for!(I)).set("output", schemars::schema_for!(O)))
    }
}

impl<I, O> Chain<I, O> {
    pub(super) fn of(nodes: Vec<Node>) -> Self {
        Self { nodes, types: PhantomData }
    }

    /// This chain, then `next`.
    pub fn then<Next: Part<In: Takes<O>>>(mut self, next: Next) -> Chain<I, Next::Out> {
        let next = next.chain();
        // The file's own hand-off is what makes `{message}` of text.
        let next = if <Next::In as Takes<O>>::WHOLE { next.fed(&self.result()) } else { next.nodes };
        self.nodes.extend(next);
        Chain::of(self.nodes)
    }

    /// The chain as a workflow that is one step of another. The ids inside it are its own.
    pub fn workflow(self, id: &str) -> Step<I, O> {
        Step::of(Node::workflow(id, Builder::new(id).steps(self.nodes)))
    }

    /// An expression for the chain's output.
    pub(super) fn result(&self) -> String {
        format!("ctx.getStepResult('{}')", self.nodes.last().map_or("", |node| &node.id))
    }

    /// Its nodes, with the first taking the value of `expression`, unless it names an input of its own.
    pub(super) fn fed(self, expression: &str) -> Vec<Node> {
        let mut nodes = self.nodes.into_iter();
        let first = nodes.next().map(|node| if node.has("with") { node } else { node.set("with", expression) });
        first.into_iter().chain(nodes).collect()
    }
}

impl<I: JsonSchema, O> Chain<I, O> {
    /// The chain as a workflow whose input must be an `I`, on which more keys can be set.
    pub fn builder(self, id: impl Into<String>) -> Builder {
        Builder::new(id).set("input", schemars::schema_for!(I)).steps(self.nodes)
    }

    /// Loads the chain on `host` as a workflow whose input must be an `I`.
    pub async fn load(self, id: impl Into<String>, host: &Host) -> Result<Workflow> {
        self.builder(id).load(host).await
    }
}

impl<I, O> Part for Step<I, O> {
    type In = I;
    type Out = O;

    fn chain(self) -> Chain<I, O> {
        Chain::of(vec![self.node])
    }
}

impl<I, O> Part for Chain<I, O> {
    type In = I;
    type Out = O;

    fn chain(self) -> Self {
        self
    }
}

impl<I, O> Clone for Step<I, O> {
    fn clone(&self) -> Self {
        Self::of(self.node.clone())
    }
}

impl<I, O> Clone for Chain<I, O> {
    fn clone(&self) -> Self {
        Self::of(self.nodes.clone())
    }
}
