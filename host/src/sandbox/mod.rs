//! Runs steps: a fresh instance for each execution, under limits, with only what its node grants.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use crate::step::{Context, Outcome, Reporter};
use crate::workflow::access::{Allow, Secrets};
use crate::workflow::plan::{Code, Limits, Llm};
use crate::workflow::schema::Schemas;
use crate::workflow::toolchain::{BuildError, Built, Script, Toolchain};
use crate::{Digest, ErrorCode, Json, Result};

#[derive(Clone, Default)]
pub(crate) struct SandboxOptions {
    /// Where compiled code is kept between processes.
    pub(crate) cache: Option<PathBuf>,
    /// A `wasmstep` binary in which to compile under time and memory caps. Without one, compiles in process.
    pub(crate) compiler: Option<PathBuf>,
    /// How many executions may have an instance at once.
    pub(crate) slots: Option<u32>,
    pub(crate) on_compile: Option<CompileWatcher>,
}

/// Told a step's name and `true` when its compilation begins, and `false` when it ends.
pub(crate) type CompileWatcher = Arc<dyn Fn(&str, bool) + Send + Sync>;

/// Where the bytes of components and programs come from when they are in no cache.
#[async_trait]
pub(crate) trait Blobs: Send + Sync {
    async fn get(&self, digest: Digest) -> Result<Bytes>;
}

/// All that one execution is given.
pub(crate) struct Execution {
    pub(crate) input: Json,
    pub(crate) context: Context,
    pub(crate) limits: Limits,
    pub(crate) allow: Arc<Allow>,
    pub(crate) secrets: Secrets,
    /// Whose turn it takes, and whose rates it uses up.
    pub(crate) tenant: Option<Arc<str>>,
    pub(crate) reporter: Reporter,
}

pub(crate) struct Executed {
    pub(crate) outcome: Outcome,
    /// The time for which the guest had a processor.
    pub(crate) cpu: Duration,
}

/// Cheap to make, and to clone: wasmtime starts when it is first needed.
#[derive(Clone)]
pub(crate) struct Sandbox {}

impl Sandbox {
    pub(crate) fn new(_options: SandboxOptions) -> Self {
        Self {}
    }

    /// Runs a step once. An error is the host's own trouble, and costs the step no attempt.
    pub(crate) async fn execute(&self, _code: Code, _blobs: &dyn Blobs, _execution: Execution) -> Result<Executed> {
        Err(ErrorCode::Unavailable.because("the sandbox is not built yet"))
    }

    /// Makes an `llm` node's call. `prompt` is the value of its `messages` or else its `prompt`, if it has either.
    pub(crate) async fn chat(
        &self,
        _llm: &Llm,
        _output: &Schemas,
        _prompt: Option<Json>,
        _execution: Execution,
    ) -> Outcome {
        Outcome::Failed(crate::StepError::new("llm nodes are not built yet"))
    }
}

#[async_trait]
impl Toolchain for Sandbox {
    async fn component(&self, _name: &str, _bytes: Bytes) -> Result<Built, BuildError> {
        Err(BuildError { message: "the sandbox is not built yet".into(), place: None })
    }

    async fn script(&self, _script: Script) -> Result<Built, BuildError> {
        Err(BuildError { message: "the sandbox is not built yet".into(), place: None })
    }
}
