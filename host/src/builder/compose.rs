//! Typed forms of the nodes that hold other nodes or wait.
//!
//! Where a node's own output is not the Rust value promised, or a choice is made by a Rust closure, a small native
//! step beside it does that work. Its id is the node's with a suffix.

use std::marker::PhantomData;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Chain, Node, Part, Step};
use crate::model::clock;
use crate::{Context, Json, Native, StepError};

/// A native step that reshapes exact JSON.
fn adapter<O: Serialize + Send + 'static>(
    id: &str,
    suffix: &str,
    reshape: impl Fn(Json, Context) -> Result<O, StepError> + Send + Sync + 'static,
) -> Node {
    Node::native(
        format!("{id}-{suffix}"),
        Native::new(move |input, context| std::future::ready(reshape(input, context))),
    )
}

fn read<T: DeserializeOwned>(value: &Json) -> Result<T, StepError> {
    value.to().map_err(|error| StepError::of(crate::FailureCode::InvalidInput, error.to_string()))
}

fn duration(duration: Duration) -> String {
    format!("{}ms", clock::millis(duration))
}

/// A value in an object, which every hand-off leaves as it is, and what closures made of it.
#[derive(Serialize)]
struct Judged<V> {
    value: Json,
    verdict: V,
}

impl<E, R> Step<Vec<E>, Vec<R>> {
    /// Runs `body` on each element. The key `concurrency` says how many run at once.
    pub fn foreach(id: impl Into<String>, body: impl Part<In = E, Out = R>) -> Self {
        Self::of(Node::new(id).set("foreach", "ctx.input").list("do", body.chain().nodes))
    }
}

impl<I, A, B> Step<I, (A, B)> {
    /// Runs two parts at once on the same input. For more, nest it.
    pub fn parallel(id: &str, first: impl Part<In = I, Out = A>, second: impl Part<In = I, Out = B>) -> Self {
        let names = [format!("{id}-0"), format!("{id}-1")];
        let members = names.iter().zip([first.chain().nodes, second.chain().nodes]);
        let fan = Node::new(format!("{id}-fan"))
            .list("parallel", members.map(|(id, nodes)| Node::new(id).list("steps", nodes)));
        let join = adapter(id, "join", move |outputs, _| Ok(names.each_ref().map(|name| outputs.get(name))));
        Self::of(Node::new(id).list("steps", [fan, join]))
    }
}

impl<T> Step<T, T> {
    /// A durable pause, which hands its input on.
    pub fn sleep(id: &str, time: Duration) -> Self {
        let timer = Node::new(format!("{id}-timer")).set("sleep", duration(time));
        Self::of(Node::new(id).list("steps", [timer, adapter(id, "woken", |input, _| Ok(input))]))
    }

    /// Runs `body`, handing each round's output to the next, until `done` holds. It fails after `max` rounds.
    pub fn repeat(
        id: &str,
        max: u32,
        body: impl Part<In = T, Out = T>,
        done: impl Fn(&T) -> bool + Send + Sync + 'static,
    ) -> Self
    where
        T: DeserializeOwned,
    {
        let body = body.chain();
        let test = adapter(id, "test", move |value, _| Ok(Judged { verdict: done(&read(&value)?), value }));
        let test = test.set("with", body.result());
        let rounds = Node::new(format!("{id}-rounds")).list("loop", body.fed("ctx.input.value")).list("loop", [test]);
        let nodes = [
            adapter(id, "start", |value, _| Ok(Judged { value, verdict: false })),
            rounds.set("max", max).set("until", "ctx.output.verdict"),
            adapter(id, "end", |judged, _| Ok(judged.get("value"))),
        ];
        Self::of(Node::new(id).list("steps", nodes))
    }
}

type Condition<I> = Box<dyn Fn(&I) -> bool + Send + Sync>;

/// A choice between parts that all take `I` and give `O`. [`Branch::otherwise`] makes it a step.
///
/// ```
/// # use wasmstep::*;
/// use wasmstep::builder::{Branch, Part, Step};
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let host = Host::builder(MemoryStore::new()).build();
/// let say = |word: &'static str| Step::native(word, move |_: u32, _| async move { Ok(word) });
/// let route = Branch::new("route").when(|euros: &u32| *euros > 100, say("ask")).otherwise(say("pay"));
/// let run = host.start(&route.chain().load("refund", &host).await?, "40".parse()?).settled().await?;
/// assert_eq!(run.result.unwrap().to::<String>()?, "pay");
/// # Ok(()) }
/// ```
#[must_use]
pub struct Branch<I, O> {
    id: String,
    arms: Vec<(Condition<I>, Chain<I, O>)>,
}

impl<I: DeserializeOwned + 'static, O> Branch<I, O> {
    /// A branch with no arms yet.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), arms: Vec::new() }
    }

    /// Adds an arm. The first whose condition holds is the one that runs.
    pub fn when(mut self, holds: impl Fn(&I) -> bool + Send + Sync + 'static, arm: impl Part<In = I, Out = O>) -> Self {
        self.arms.push((Box::new(holds), arm.chain()));
        self
    }

    /// Says what runs when no condition holds.
    pub fn otherwise(self, arm: impl Part<In = I, Out = O>) -> Step<I, O> {
        let (conditions, arms): (Vec<_>, Vec<_>) = self.arms.into_iter().unzip();
        let choose = adapter(&self.id, "choose", move |value, _| {
            let input = read(&value)?;
            let chosen = conditions.iter().position(|holds| holds(&input));
            Ok(Judged {
                value,
                verdict: chosen.map_or_else(|| json!({}), |index| json!({ format!("arm{index}"): true })),
            })
        });
        let branch = arms.into_iter().enumerate().fold(Node::new(format!("{}-arms", self.id)), |node, (index, arm)| {
            node.when(&format!("ctx.input.verdict.arm{index}"), arm.fed("ctx.input.value"))
        });
        Step::of(
            Node::new(self.id).list("steps", [choose, branch.list("otherwise", arm.chain().fed("ctx.input.value"))]),
        )
    }
}

/// A suspension that shows its input `I` and is answered with an `A`. An answer of another shape is refused.
///
/// ```
/// # use wasmstep::*;
/// use std::time::Duration;
/// use wasmstep::builder::{Answered, Part, Wait};
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let host = Host::builder(MemoryStore::new()).build();
/// let approve = Wait::<u32, bool>::new("approve").timeout(Duration::from_hours(48), Some(false));
/// let run = host.start(&approve.chain().load("refund", &host).await?, "40".parse()?).settled().await?;
/// let run = host.answer(&run.run_id, "true".parse()?).settled().await?;
/// assert_eq!(run.result.unwrap().to::<Answered<u32, bool>>()?, Answered { input: 40, answer: true });
/// # Ok(()) }
/// ```
#[must_use]
pub struct Wait<I, A> {
    node: Node,
    types: PhantomData<fn(I) -> A>,
}

/// What a [`Wait`] gives: its input, which no answer can change, and the answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Answered<I, A> {
    /// What the wait was handed.
    pub input: I,
    /// The answer.
    pub answer: A,
}

impl<I, A: JsonSchema> Wait<I, A> {
    /// A wait with no timeout.
    pub fn new(id: impl Into<String>) -> Self {
        Self::of(Node::new(id).set("wait.payload", "ctx.input").set("answer", schemars::schema_for!(A)))
    }
}

impl<I, A> Wait<I, A> {
    fn of(node: Node) -> Self {
        Self { node, types: PhantomData }
    }

    /// Ends the wait after this long: with `default` as its answer, or else by failing.
    pub fn timeout(self, time: Duration, default: Option<A>) -> Self
    where
        A: Serialize,
    {
        let node = self.node.set("wait.timeout", duration(time));
        Self::of(default.into_iter().fold(node, |node, answer| node.set("wait.default", answer)))
    }

    /// Has the signal of this name answer it too.
    pub fn signal(self, name: &str) -> Self {
        Self::of(self.node.set("wait.signal", name))
    }

    /// Runs `notify` once the wait is durable.
    pub fn notify(self, notify: impl Part<In = Notice<I>>) -> Self {
        Self::of(self.node.list("wait.notify", notify.chain().nodes))
    }
}

/// What a wait's `notify` is handed.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Notice<I> {
    /// The link that answers the wait, where the host has a public URL.
    pub url: Option<String>,
    /// The wait's input.
    pub payload: I,
}

impl<I, A> Part for Wait<I, A> {
    type In = I;
    type Out = Answered<I, A>;

    fn chain(self) -> Chain<I, Answered<I, A>> {
        let pair = adapter(&self.node.id, "answered", |input, context| {
            Ok(Answered { input, answer: context.resume_data().cloned() })
        });
        Chain::of(vec![self.node, pair])
    }
}
