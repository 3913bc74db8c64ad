//! The sandbox on its own, with real components.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::*;
use crate::FailureCode;
use crate::format::Note;
use crate::sandbox::report::Report;
use crate::workflow::access::FileGrant;
use crate::workflow::toolchain::{Place, ScriptForm};

/// Shared, so that each guest is compiled once.
pub(super) static SANDBOX: LazyLock<Sandbox> = LazyLock::new(|| sandbox_with(SandboxOptions::default()));

fn admission() -> Arc<Admission> {
    Admission::new(Arc::new(crate::MemoryStore::new()), Default::default())
}

fn sandbox_with(options: SandboxOptions) -> Sandbox {
    Sandbox::new(options, Arc::new(Live::default()), admission())
}

/// Stands where the engine does: keeps notes, and answers the sync barrier unless it is stalled.
#[derive(Clone, Default)]
pub(super) struct Run {
    pub(super) notes: Arc<Mutex<Vec<Note>>>,
    pub(super) is_stalled: bool,
}

impl Run {
    pub(super) fn reporter(&self) -> Reporter {
        let run = self.clone();
        let receive = move |report| match report {
            Report::Code(..) => unreachable!("no code is continued here"),
            Report::Sending(..) => {}
            Report::Note(_, note) => run.notes.lock().push(note),
            Report::Sync(_) if run.is_stalled => {}
            Report::Sync(synced) => drop(synced.send(())),
        };
        Reporter { step: "step".into(), run: Arc::new(receive) }
    }

    pub(super) fn log(&self) -> Vec<String> {
        let notes = self.notes.lock();
        notes.iter().filter_map(|note| if let Note::Log(text) = note { Some(text.clone()) } else { None }).collect()
    }

    pub(super) fn execution(&self, config: Value) -> Execution {
        let context = Context { config: Json::of(&config), ..Context::outside_run("flow", Json::null()) };
        Execution {
            input: Json::empty_object(),
            continuation: None,
            recorder: None,
            context,
            limits: Limits::default(),
            allow: Arc::default(),
            secrets: Secrets::default(),
            chunks: Arc::new(crate::run::Disk::default()),
            applicant: Applicant::new(&SANDBOX.shared.admission, Flow::default()),
            concurrency: None,
            meter: None,
            reporter: self.reporter(),
        }
    }
}

#[async_trait]
impl Blobs for Built {
    async fn get(&self, digest: Digest) -> Result<Bytes> {
        Ok(self.blobs.iter().find(|(known, _)| *known == digest).unwrap().1.clone())
    }
}

async fn guest(sandbox: &Sandbox, name: &str) -> Result<Built, BuildError> {
    let path = format!("{}/../tests/guests/{name}", env!("CARGO_MANIFEST_DIR"));
    sandbox.component(name, std::fs::read(path).unwrap().into()).await
}

pub(super) async fn script(form: ScriptForm, text: &str, files: &[(&str, &str)]) -> Result<Built, BuildError> {
    SANDBOX.script(unbuilt(form, text, files)).await
}

fn unbuilt(form: ScriptForm, text: &str, files: &[(&str, &str)]) -> Script {
    let add = |source: crate::Source, (name, text): &(&str, &str)| source.with_file(name, text.to_string());
    let source = files.iter().fold(crate::Source::memory("step.js", text.to_owned()), add);
    let read = Arc::new(crate::workflow::imports::Resolver::over(&source));
    let start = Place { file: "step.js".into(), line: 1, column: 1 };
    Script { form, text: text.into(), start, read, variables: None }
}

pub(super) async fn outcome(built: &Built, execution: Execution) -> Outcome {
    SANDBOX.execute(built.code, built, execution).await.unwrap()
}

async fn puppet(execution: Execution) -> Outcome {
    outcome(&guest(&SANDBOX, "puppet.wasm").await.unwrap(), execution).await
}

pub(super) fn returned(outcome: Outcome) -> Value {
    let Outcome::Returned(output) = outcome else { panic!("{outcome:?}") };
    output.to().unwrap()
}

pub(super) fn failed(outcome: Outcome) -> StepError {
    let Outcome::Failed(error) = outcome else { panic!("{outcome:?}") };
    error
}

#[tokio::test]
async fn each_way_to_misbehave_has_its_code() {
    use FailureCode::*;
    for (config, time, code, words) in [
        (json!({ "do": "fail" }), 60_000, StepFailed, "told to fail"),
        (json!({ "do": "panic" }), 60_000, Trap, "told to panic\nbacktrace:"),
        (json!({ "do": "exit" }), 60_000, Trap, "exited with status 0"),
        (json!({ "do": "recurse" }), 60_000, Trap, "overflowed its stack"),
        (json!({ "do": "pollables" }), 60_000, Trap, "more than 4096 WASI resources open"),
        (json!({ "do": "random" }), 60_000, Trap, "exceeds limit"),
        (json!({ "do": "spin" }), 50, Timeout, "50ms"),
        (json!({ "do": "sleep", "ms": 3_600_000 }), 50, Timeout, "`limits.time`"),
        (json!({ "do": "allocate" }), 60_000, OutOfMemory, "`limits.memory`"),
        (json!({ "do": "big", "n": 17 }), 60_000, OutputTooLarge, "`limits.output`"),
        (json!({ "do": "big", "n": 40 }), 60_000, OutputTooLarge, "`limits.output`"),
        (json!({ "do": "nest", "n": 65 }), 60_000, InvalidOutput, "nested deeper"),
        (json!({ "do": "suspend-not-json" }), 60_000, InvalidOutput, "suspend payload"),
    ] {
        let limits = Limits { time, memory: 64 << 20, ..Limits::default() };
        let error = failed(puppet(Execution { limits, ..Run::default().execution(config) }).await);
        assert!(error.code == code && error.message.contains(words), "{error:?}");
    }
}

#[tokio::test]
async fn memories_and_tables_are_summed() {
    for name in ["bad/many-memories.wasm", "bad/huge-table.wasm"] {
        let built = guest(&SANDBOX, name).await.unwrap();
        assert_eq!(failed(outcome(&built, Run::default().execution(json!({}))).await).code, FailureCode::OutOfMemory);
    }
}

#[tokio::test]
async fn a_slot_keeps_nothing_of_the_component_that_had_it_before() {
    // It traps unless its memory is as new, and then writes all over it.
    let littering = |own: u32| {
        let body = format!(
            r#"(data (i32.const {own}) "mine")
            (func (export "execute") (param i32 i32) (result i32) (local $at i32)
              (if (i32.ne (i32.load (i32.const {own})) (i32.const 0x656e696d)) (then unreachable))
              (i32.store (i32.const {own}) (i32.const 0))
              (drop (memory.grow (i32.const 46)))
              (local.set $at (i32.const 2048))
              (loop $next
                (if (i32.load (local.get $at)) (then unreachable))
                (i32.store (local.get $at) (i32.const -1))
                (br_if $next (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 4))) (i32.const 0x300000))))
              (i32.const 0))"#
        );
        let plain = r#"(func (export "execute") (param i32 i32) (result i32)  (i32.const 0))"#;
        let text = include_str!("../../../tests/guests/empty-object.wat");
        assert!(text.contains(plain));
        Bytes::from(text.replace(plain, &body))
    };
    // More than the pool keeps slots warm for.
    let sandbox = sandbox_with(SandboxOptions::default());
    for own in (0..80).map(|number| 4096 + 1024 * number) {
        let built = sandbox.component("step.wat", littering(own)).await.unwrap();
        for _ in 0..2 {
            let executed = sandbox.execute(built.code, &built, Run::default().execution(json!({}))).await;
            assert_eq!(returned(executed.unwrap()), json!({}));
        }
    }
}

#[tokio::test]
async fn a_file_that_is_no_step_is_refused_with_the_reason() {
    for (name, reason) in [
        ("bad/truncated.wasm", "not a valid component"),
        ("bad/core-module.wasm", "core module"),
        ("bad/wrong-export.wasm", "does not export"),
        ("bad/unknown-import.wasm", "acme:unknown/thing"),
        ("README.md", "not WebAssembly"),
    ] {
        let message = guest(&SANDBOX, name).await.err().unwrap().message;
        assert!(message.contains(reason), "{message}");
    }
}

#[tokio::test]
async fn nothing_is_written_before_the_run_is_on_disk() {
    let folder = tempfile::tempdir().unwrap();
    let write = |is_stalled| {
        let files = vec![FileGrant { host: folder.path().into(), guest: "/data".into(), write: true }];
        let execution = Run { is_stalled, ..Run::default() }.execution(json!({ "do": "write", "path": "/data/file" }));
        puppet(Execution { allow: Arc::new(Allow { files, ..Allow::default() }), ..execution })
    };
    guest(&SANDBOX, "puppet.wasm").await.unwrap();
    assert!(tokio::time::timeout(Duration::from_millis(300), write(true)).await.is_err());
    assert!(!folder.path().join("file").exists());
    returned(write(false).await);
    assert!(folder.path().join("file").exists());
}

#[tokio::test]
async fn steps_that_spin_or_sleep_hold_up_no_other_and_stop_when_dropped() {
    let built = guest(&SANDBOX, "puppet.wasm").await.unwrap();
    let run = Run::default();
    let start = |config| {
        let (built, mut execution) = (built.clone(), run.execution(config));
        execution.limits.time = 3_600_000;
        tokio::spawn(async move { outcome(&built, execution).await })
    };
    let configs = (0..1004).map(|n| json!({ "do": if n < 4 { "spin" } else { "sleep" }, "ms": 3_600_000 }));
    let hogs: Vec<_> = configs.map(start).collect();
    while run.log().len() < hogs.len() {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    for _ in 0..3 {
        assert_eq!(returned(start(json!({ "do": "count" })).await.unwrap()), json!({ "calls": 1 }));
    }
    hogs.iter().for_each(|hog| hog.abort());
    // Every execution that is still alive has a line to the run.
    while Arc::strong_count(&run.notes) > 1 {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

#[tokio::test]
async fn a_component_is_compiled_once_and_again_if_its_cache_is_damaged() {
    let (home, compiles) = (tempfile::tempdir().unwrap(), Arc::new(AtomicUsize::new(0)));
    let run_on_a_new_host = async || {
        let counter = compiles.clone();
        let count: CompileWatcher = Arc::new(move |_, begins| _ = counter.fetch_add(begins.into(), SeqCst));
        let cache = Some(home.path().into());
        let sandbox = sandbox_with(SandboxOptions { cache, on_compile: Some(count), ..SandboxOptions::default() });
        let built = join_all([(); 4].map(|()| guest(&sandbox, "empty-object.wat"))).await.remove(0).unwrap();
        let executed = sandbox.execute(built.code, &built, Run::default().execution(json!({}))).await.unwrap();
        assert_eq!(returned(executed), json!({}));
        compiles.load(SeqCst)
    };
    assert_eq!([run_on_a_new_host().await, run_on_a_new_host().await], [1, 1]);
    for entry in std::fs::read_dir(home.path().join("compiled")).unwrap() {
        let path = entry.unwrap().path();
        let mut bytes = std::fs::read(&path).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        std::fs::remove_file(&path).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
    assert_eq!([run_on_a_new_host().await, run_on_a_new_host().await], [2, 2]);
}

#[tokio::test]
async fn a_script_is_prepared_again_when_a_file_that_it_imports_changes() {
    let text = "import n from './n.js'; export const description = 'counts'; export default () => n";
    for n in [1, 2, 2] {
        let built = script(ScriptForm::Module, text, &[("n.js", &format!("export default {n}"))]).await.unwrap();
        assert_eq!(built.description.as_ref().unwrap().as_str(), r#"{"description":"counts"}"#);
        assert_eq!(returned(outcome(&built, Run::default().execution(json!({}))).await), n);
    }
}

#[tokio::test]
async fn a_script_fails_as_a_component_does() {
    let place = script(ScriptForm::Body, "\nreturn )", &[]).await.err().unwrap().place.unwrap();
    assert_eq!((place.file.as_str(), place.line), ("step.js", 2));
    for (text, code) in [
        ("return { a: new Map() }", FailureCode::InvalidOutput),
        ("ctx.suspend(NaN)", FailureCode::InvalidOutput),
        ("const f = () => f() + 1; f()", FailureCode::StepFailed),
        ("const all = []; for (;;) all.push(new Uint8Array(1e7))", FailureCode::OutOfMemory),
    ] {
        let built = script(ScriptForm::Body, text, &[]).await.unwrap();
        assert_eq!(failed(outcome(&built, Run::default().execution(json!({}))).await).code, code, "{text}");
    }
}

#[tokio::test]
async fn a_purge_frees_what_was_loaded_of_an_owners_script() {
    struct Owned(Built);
    #[async_trait::async_trait]
    impl Blobs for Owned {
        async fn get(&self, digest: Digest) -> Result<Bytes> {
            self.0.get(digest).await
        }

        fn owner(&self, _: Digest) -> Option<Owner> {
            Some(7)
        }
    }
    let upload = unbuilt(ScriptForm::Module, "export default () => 'owned'", &[]);
    let blobs = Owned(SANDBOX.for_tenant("acme", 7).script(upload).await.unwrap());
    let (code, shared) = (blobs.0.code, &SANDBOX.shared);
    let loaded = shared.script(code.component, code.program.unwrap(), &blobs, &Flow::default()).await;
    let (program, base) = (loaded.ok().unwrap().1, shared.bases.get(code, &blobs).await.unwrap());
    let holders = || [Arc::strong_count(&program), Arc::strong_count(&base)];
    assert_eq!(holders(), [2, 2]);
    SANDBOX.purge(vec![7]).await.unwrap();
    assert_eq!(holders(), [1, 1]);
}
