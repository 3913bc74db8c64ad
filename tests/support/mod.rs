//! A folder with a store of its own, and the `wasmstep` binary to run in it.

pub mod postgres;
pub mod server;
pub mod site;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;
use wasmstep::{Host, HostBuilder, Store};

pub const BINARY: &str = env!("CARGO_BIN_EXE_wasmstep");

/// Exit statuses.
pub const DONE: i32 = 0;
pub const FAILED: i32 = 1;
pub const REFUSED: i32 = 2;
pub const SUSPENDED: i32 = 3;

/// A path from the top of the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(path)
}

/// One of the built steps in `tests/guests`.
pub fn guest(name: &str) -> PathBuf {
    repository("tests/guests").join(name)
}

/// Shared by all tests, so that each component is compiled once.
pub fn cache_home() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache")
}

/// A host in this process that uses the shared cache.
pub fn host(store: impl Store) -> HostBuilder {
    Host::builder(store).cache(Some(cache_home().join("wasmstep")))
}

/// A node that runs the puppet step, which does what its `config.do` says.
pub fn puppet(id: &str, config: Value) -> Value {
    json!({ "id": id, "run": guest("puppet.wasm"), "config": config })
}

/// Polls until `probe` finds something. The limit is far above what a loaded machine needs.
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(began.elapsed() < Duration::from_secs(90), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub struct Project {
    folder: TempDir,
    env: Vec<(String, String)>,
}

impl Project {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), env: Vec::new() }
    }

    /// Sets a variable for every later command.
    pub fn env(&mut self, name: &str, value: impl ToString) -> &mut Self {
        self.env.push((name.into(), value.to_string()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    /// The binary with these arguments, in this folder, on the store `state.db`.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(BINARY);
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("WASMSTEP_")) {
            command.env_remove(name);
        }
        command.args(args).current_dir(self.folder.path()).stdin(Stdio::null());
        command.env("XDG_CACHE_HOME", cache_home()).env("WASMSTEP_DB", self.path("state.db")).envs(self.env.clone());
        command
    }

    /// Runs a command as a person would.
    pub fn text(&self, args: &[&str]) -> Reply {
        self.command(args).output().unwrap().into()
    }

    /// Runs a command with `--json`.
    pub fn cli(&self, args: &[&str]) -> Reply {
        self.command(args).arg("--json").output().unwrap().into()
    }

    /// Writes `flow.json` with these nodes, and runs it on `input` as the run `r`.
    pub fn run(&self, steps: Value, input: Value) -> Reply {
        self.write("flow.json", json!({ "id": "flow", "steps": steps }).to_string());
        self.cli(&["run", "flow.json", "--id", "r", "--input", &input.to_string()])
    }
}

#[derive(Debug)]
pub struct Reply {
    /// -1 if a signal ended it.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Reply {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Reply {
    /// Standard output, of a command that has to have ended with `status`.
    #[track_caller]
    pub fn json(&self, status: i32) -> Value {
        assert_eq!(self.status, status, "stdout: {:.2000}\nstderr: {:.2000}", self.stdout, self.stderr);
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// The message, of a command that has to have been refused with `code`.
    #[track_caller]
    pub fn refused(&self, code: &str) -> String {
        self.error(REFUSED, code)
    }

    /// The message, of a run that has to have failed with `code`.
    #[track_caller]
    pub fn failed(&self, code: &str) -> String {
        self.error(FAILED, code)
    }

    #[track_caller]
    fn error(&self, status: i32, code: &str) -> String {
        let error = self.json(status)["error"].take();
        assert_eq!(error["code"], code, "{error}");
        error["message"].as_str().unwrap().into()
    }
}
