//! Runs steps: a fresh instance for each execution, under limits, with only what its node grants.
//!
//! [`code`] turns bytes into something that [`runtime`] can instantiate, [`guest`] is the world as an instance
//! sees it, [`http`] is its one way to the network, and [`schedule`] says when and where it runs.

mod call;
mod code;
mod coroutine;
pub(crate) mod effects;
mod engines;
mod guest;
mod http;
mod intl;
mod live;
mod llm;
pub(crate) mod report;
mod runtime;
mod schedule;
mod script;
mod snapshot;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use bytes::Bytes;

pub(crate) use self::http::{Body, Coverage, TryRecorder, approval_of};
use crate::admission::{Admission, Applicant, Concurrency, Flow, Needs, Permit};
use crate::model::step::{Context, Outcome};
use crate::model::value::Chunks;
use crate::sandbox::effects::Effects;
use crate::sandbox::report::Reporter;
use crate::workflow::access::{Allow, Secrets};
use crate::workflow::plan::{Code, Limits, Llm};
use crate::workflow::schema::Schemas;
use crate::workflow::toolchain::{BuildError, Built, Script, Toolchain};
use crate::{Digest, Error, FailureCode, HttpRule, Json, Result, StepError};
use call::Execute;
use code::Library;
pub(crate) use code::Owner;
pub use code::compile_child;
pub(crate) use coroutine::{Continuation, Exchanges, Transcript};
use guest::Guest;
pub(crate) use live::Live;
use runtime::Runtime;
pub(crate) use schedule::Meter;

#[derive(Clone, Default)]
pub(crate) struct SandboxOptions {
    /// Where compiled code is kept between processes.
    pub(crate) cache: Option<PathBuf>,
    /// The program that compiles, if not the running one.
    pub(crate) compiler: Option<PathBuf>,
    pub(crate) on_compile: Option<CompileWatcher>,
}

/// Told a step's name and `true` when its compilation begins, and `false` when it ends.
pub(crate) type CompileWatcher = Arc<dyn Fn(&str, bool) + Send + Sync>;

/// Where the bytes of components and programs come from when they are in no cache.
#[async_trait]
pub(crate) trait Blobs: Send + Sync {
    async fn get(&self, digest: Digest) -> Result<Bytes>;

    /// The tenant that uploaded those bytes, if one did.
    fn owner(&self, _digest: Digest) -> Option<Owner> {
        None
    }
}

/// All that one execution is given.
pub(crate) struct Execution {
    pub(crate) input: Json,
    pub(crate) context: Context,
    pub(crate) limits: Limits,
    pub(crate) allow: Arc<Allow>,
    pub(crate) secrets: Secrets,
    /// Where the large results in `context` are.
    pub(crate) chunks: Arc<dyn Chunks>,
    /// Its identity in admission's queues.
    pub(crate) applicant: Arc<Applicant>,
    pub(crate) concurrency: Option<Concurrency>,
    /// Told of its processor time, where someone pays for that.
    pub(crate) meter: Option<Meter>,
    pub(crate) reporter: Reporter,
    /// For a workflow as code.
    pub(crate) continuation: Option<Continuation>,
    pub(crate) recorder: Option<Arc<TryRecorder>>,
}

impl Execution {
    /// As much of it as a sender needs.
    fn for_requests(&self) -> Self {
        Self {
            input: Json::null(),
            context: Context::outside_run("", Json::null()),
            limits: self.limits,
            allow: self.allow.clone(),
            secrets: self.secrets.clone(),
            chunks: self.chunks.clone(),
            applicant: self.applicant.clone(),
            concurrency: None,
            meter: None,
            reporter: self.reporter.clone(),
            continuation: None,
            recorder: None,
        }
    }
}

/// Cheap to make, and to clone: wasmtime starts when it is first needed.
#[derive(Clone)]
pub(crate) struct Sandbox {
    shared: Arc<Shared>,
    /// The queue in which it waits as a [`Toolchain`].
    flow: Flow,
    /// Whose code it builds as a [`Toolchain`].
    owner: Option<Owner>,
}

struct Shared {
    options: SandboxOptions,
    runtime: OnceLock<Result<Runtime>>,
    library: Library,
    bases: coroutine::Bases,
    admission: Arc<Admission>,
    network: Arc<http::Network>,
}

/// Why code could not be loaded, or a call not be started.
enum SetupError {
    /// The step is at fault.
    Step(String),
    Host(Error),
}

impl From<Error> for SetupError {
    fn from(error: Error) -> Self {
        Self::Host(error)
    }
}

impl From<SetupError> for BuildError {
    fn from(error: SetupError) -> Self {
        let (SetupError::Step(message) | SetupError::Host(Error { message, .. })) = error;
        Self { message, place: None }
    }
}

impl Sandbox {
    pub(crate) fn new(options: SandboxOptions, effects: Arc<dyn Effects>, admission: Arc<Admission>) -> Self {
        let shared = Shared {
            runtime: OnceLock::new(),
            library: Library::new(options.cache.clone()),
            bases: coroutine::Bases::new(),
            admission,
            network: Arc::new(http::Network::new(effects)),
            options,
        };
        Self { shared: Arc::new(shared), flow: Flow::default(), owner: None }
    }

    /// The same sandbox, as a [`Toolchain`] that takes a tenant's turns at the compiler.
    pub(crate) fn for_tenant(&self, name: &str, owner: Owner) -> Self {
        Self { shared: self.shared.clone(), flow: Flow::of_tenant(Some(name.into())), owner: Some(owner) }
    }

    /// Removes all that was made of these owners' code, and keeps no more of it.
    pub(crate) async fn purge(&self, owners: Vec<Owner>) -> Result<()> {
        let (shared, owners) = (self.shared.clone(), owners.into_iter().collect());
        blocking(move || {
            shared.library.purge(&owners);
            shared.bases.purge(&owners);
        })
        .await
    }

    /// Runs a step once. An error is the host's own fault, and costs the step no attempt.
    pub(crate) async fn execute(&self, code: Code, blobs: &dyn Blobs, execution: Execution) -> Result<Outcome> {
        match self.shared.execute(code, blobs, execution).await {
            Ok(outcome) => Ok(outcome),
            Err(SetupError::Step(why)) => Ok(Outcome::Failed(StepError::new(why))),
            Err(SetupError::Host(error)) => Err(error),
        }
    }

    /// The interfaces that a component imports, each with the functions that it takes from it.
    #[cfg(feature = "cli")]
    pub(crate) async fn imports(&self, wasm: &Bytes) -> Result<Vec<(String, Vec<String>)>, BuildError> {
        use wasmtime::component::types::{ComponentExtern, ComponentItem};
        let loaded = self.shared.component(Digest::of(wasm), wasm, "the step", &self.flow).await?;
        let engine = loaded.component().engine();
        let functions = |import: ComponentExtern| match import.ty {
            ComponentItem::ComponentInstance(interface) => {
                let all =
                    interface.exports(engine).filter(|(_, item)| matches!(item.ty, ComponentItem::ComponentFunc(_)));
                all.map(|(name, _)| name.into()).collect()
            }
            _ => Vec::new(),
        };
        Ok(loaded.component().component_type().imports(engine).map(|(name, it)| (name.into(), functions(it))).collect())
    }

    /// Makes an `llm` node's call. `prompt` is the value of its `messages` or else its `prompt`, if it has either.
    pub(crate) async fn chat(
        &self,
        llm: &Llm,
        output: &Schemas,
        prompt: Option<Json>,
        execution: Execution,
    ) -> Outcome {
        let permit =
            execution.applicant.admit(Needs { bytes: execution.input.as_str().len(), ..Needs::default() }).await;
        let answer = Box::pin(llm::chat(&self.shared.network, llm, output, prompt, execution, permit));
        answer.await.map_or_else(Outcome::Failed, Outcome::Returned)
    }
}

impl Shared {
    fn runtime(&self) -> Result<&Runtime> {
        self.runtime.get_or_init(Runtime::start).as_ref().map_err(Error::clone)
    }

    async fn execute(
        self: &Arc<Self>,
        code: Code,
        blobs: &dyn Blobs,
        mut execution: Execution,
    ) -> Result<Outcome, SetupError> {
        let (input, meter) = (execution.input.clone(), execution.meter.clone());
        let (name, flow) = (&execution.context.step_id, &execution.applicant.flow);
        let (component, program) = match code.program {
            Some(program) => {
                let (engine, program) = self.script(code.component, program, blobs, flow).await?;
                (engine, Some(program))
            }
            None => (self.component(code.component, blobs, name, flow).await?, None),
        };
        let continuation = match execution.continuation.take() {
            Some(_) if program.is_none() || !component.linked().takes_turns() => {
                return Err(SetupError::Step(
                    "a `code` node runs JavaScript or TypeScript, and this is neither".into(),
                ));
            }
            Some(continuation) => Some((continuation, self.bases.get(code, blobs).await?)),
            None => None,
        };
        let permit =
            self.admit(&execution, program.as_ref().map_or(&component.profile, |it| &it.profile).computes()).await;
        if let Some((continuation, base)) = continuation {
            let (session, channel, interrupted) =
                coroutine::Session::new(self, continuation, &execution, &permit, base);
            let ended =
                Box::pin(self.call(permit, &component, Guest::for_code(execution, program, channel), session, meter))
                    .await?;
            return Ok(ended.inspect_err(|_| interrupted.report()).unwrap_or_else(|stopped| stopped));
        }
        let writes = execution.allow.files.iter().any(|grant| grant.write);
        let synced = if writes { Some(permit.off_the_clock(execution.reporter.sync()).await) } else { None };
        let guest = Guest::for_step(execution, program, &self.network, &permit, synced)?;
        Ok(self.call(permit, &component, guest, Execute(input), meter).await?.unwrap_or_else(|stopped| stopped))
    }

    async fn admit(&self, execution: &Execution, core: bool) -> Arc<Permit> {
        let mut rates = self.network.effects.rates(execution.allow.http.iter().filter_map(HttpRule::rate).collect());
        let concurrency = execution.concurrency.as_ref();
        rates.sort_by_key(|rate| &rate.key);
        rates.dedup();
        execution
            .applicant
            .admit(Needs { rates, concurrency, core, bytes: execution.input.as_str().len(), sandbox: true })
            .await
    }
}

#[async_trait]
impl Toolchain for Sandbox {
    async fn component(&self, name: &str, bytes: Bytes) -> Result<Built, BuildError> {
        Ok(self.shared.build_component(name, bytes, &self.flow, self.owner).await?)
    }

    async fn script(&self, script: Script) -> Result<Built, BuildError> {
        self.shared.build_script(script, &self.flow, self.owner).await
    }
}

/// Does `work` where it holds up no other task.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let interrupted =
        |error| crate::ErrorCode::Unavailable.because(format!("the sandbox's work was cut short: {error}"));
    tokio::task::spawn_blocking(work).await.map_err(interrupted)
}

fn output_too_large(what: &str, limit: u64) -> StepError {
    let message = format!("the step's {what} is larger than {}; return less, or raise `limits.output`", size(limit));
    StepError::of(FailureCode::OutputTooLarge, message)
}

/// At most so many bytes of a text. The mark of a cut lets the secret that it may have split be found.
fn cut(text: &str, bytes: usize) -> String {
    let kept = &text[..text.floor_char_boundary(bytes)];
    if kept.len() < text.len() { format!("{kept}…") } else { text.into() }
}

/// A size as people write it in `limits`.
pub(crate) fn size(bytes: u64) -> impl std::fmt::Display {
    bytesize::ByteSize(bytes).display().iec()
}
