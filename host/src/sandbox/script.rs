//! Scripts, which the script engine prepares once and then runs like any other step.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::call::Prepare;
use super::code::{Key, Owner};
use super::guest::Guest;
use super::guest::bindings::{self, Form, Problem};
use super::{Shared, Trouble};
use crate::admission::Flow;
use crate::workflow::plan::Code;
use crate::workflow::toolchain::{BuildError, Built, Place, ReadImport, Script, ScriptForm};
use crate::{Digest, Json};

pub(super) const ENGINE_NAME: &str = "the script engine";

/// New scripts get this engine. A run that began under another finds that one in the store.
pub(super) fn built_in_engine() -> (Digest, Bytes) {
    static WASM: &[u8] = include_bytes!("../../assets/script-engine.wasm");
    static DIGEST: LazyLock<Digest> = LazyLock::new(|| Digest::of(WASM));
    (*DIGEST, Bytes::from_static(WASM))
}

#[derive(Serialize, Deserialize)]
struct Prepared {
    /// Each file that the engine asked for, with the digest of its text if there was one.
    imports: Vec<(String, Option<Digest>)>,
    program: Vec<u8>,
    description: Option<Json>,
}

impl Prepared {
    fn is_current(&self, read: &ReadImport) -> bool {
        self.imports.iter().all(|(path, digest)| digest_of(&read(path)) == *digest)
    }
}

fn digest_of(file: &Result<String, String>) -> Option<Digest> {
    file.as_ref().ok().map(|text| Digest::of(text.as_bytes()))
}

impl Shared {
    pub(super) async fn build_script(
        self: &Arc<Self>,
        script: Script,
        flow: &Flow,
        owner: Option<Owner>,
    ) -> Result<Built, BuildError> {
        let (engine, wasm) = built_in_engine();
        let Place { file, line, column } = &script.start;
        let key = Key::new("script", &(engine, script.form as u8, &script.text, file, line, column)).owned_by(owner);
        let cache = &self.library.cache;
        let Prepared { program, description, .. } = match cache.read::<Prepared>(key) {
            Some(prepared) if prepared.is_current(&script.read) => prepared,
            _ => {
                let prepared = self.prepare(script, flow).await?;
                cache.write(key, &prepared).await;
                prepared
            }
        };
        let digest = Digest::of(&program);
        let code = Code { component: engine, program: Some(digest) };
        Ok(Built { code, blobs: vec![(engine, wasm), (digest, program.into())], description })
    }

    async fn prepare(self: &Arc<Self>, script: Script, flow: &Flow) -> Result<Prepared, BuildError> {
        let Script { form, text, start: Place { file, line, column }, read } = script;
        let (digest, wasm) = built_in_engine();
        let engine = self.component(digest, &wasm, ENGINE_NAME, flow).await?;

        let imports = Arc::new(Mutex::new(Vec::new()));
        let asked = imports.clone();
        let guest = Guest::for_preparing(Arc::new(move |path| {
            let file = read(path);
            asked.lock().push((path.to_owned(), digest_of(&file)));
            file
        }));
        let call = Prepare { form: form.into(), text, start: bindings::Place { file, line, column } };
        let program = Bytes::from(self.ask(&engine, guest, call, "being loaded", flow).await??);

        let mut description = None;
        if form == ScriptForm::Module {
            let program = self.library.program(Digest::of(&program), &program).await.map_err(Trouble::Host)?;
            description = Some(self.describe(&engine, Guest::for_describing(Some(program)), flow).await?);
        }
        Ok(Prepared { imports: std::mem::take(&mut imports.lock()), program: program.into(), description })
    }
}

impl From<ScriptForm> for Form {
    fn from(form: ScriptForm) -> Self {
        match form {
            ScriptForm::Module => Self::Module,
            ScriptForm::Body => Self::Body,
            ScriptForm::Expression => Self::Expression,
        }
    }
}

impl From<Problem> for BuildError {
    fn from(Problem { message, place }: Problem) -> Self {
        Self { message, place: place.map(|bindings::Place { file, line, column }| Place { file, line, column }) }
    }
}
