//! What loading a workflow needs of the sandbox, which alone looks inside steps.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use super::plan::Code;
use crate::{Digest, Json};

#[async_trait]
pub(crate) trait Toolchain: Send + Sync {
    /// Compiles a `.wasm` or `.wat` file, checks that it is a step, and has it describe itself.
    /// `name` is for progress reports.
    async fn component(&self, name: &str, bytes: Bytes) -> Result<Built, BuildError>;

    /// Has the script engine prepare a script and, if it is a module, describe it.
    async fn script(&self, script: Script) -> Result<Built, BuildError>;
}

/// A step that is ready to run.
#[derive(Clone)]
pub(crate) struct Built {
    pub(crate) code: Code,
    /// The bytes behind the digests in `code`.
    pub(crate) blobs: Vec<(Digest, Bytes)>,
    /// What its `meta.describe` returned, if it has one.
    pub(crate) description: Option<Json>,
}

#[derive(Clone, Debug)]
pub(crate) struct BuildError {
    pub(crate) message: String,
    pub(crate) place: Option<Place>,
}

pub(crate) struct Script {
    pub(crate) form: ScriptForm,
    pub(crate) text: String,
    /// Where `text` begins in the user's file.
    pub(crate) start: Place,
    pub(crate) read: ReadImport,
}

/// Reads a file that a script imports, by its path from the script's folder, or says why not.
pub(crate) type ReadImport = Arc<dyn Fn(&str) -> Result<String, String> + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ScriptForm {
    Module,
    Body,
    Expression,
}

/// A place in one of the user's files. Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub(crate) file: String,
    pub(crate) line: u32,
    pub(crate) column: u32,
}
