//! Postgres for tests: a database on the server in `WASMSTEP_TEST_POSTGRES`, or a whole server to crash.

use std::path::PathBuf;
use std::process::{Command, Output};

use tempfile::TempDir;
use url::Url;

use super::repository;

pub const SERVER: &str = "WASMSTEP_TEST_POSTGRES";

fn stdout(Output { status, stdout, stderr }: Output) -> String {
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap().trim().into()
}

fn psql(url: &str, statement: &str) -> Output {
    Command::new("psql").args(["-XAtq", "-c", statement, url]).output().unwrap()
}

/// What a statement prints.
pub fn sql(url: &str, statement: &str) -> String {
    stdout(psql(url, statement))
}

/// An empty database, which is dropped with this.
pub struct Database {
    pub url: String,
    server: String,
    name: String,
}

impl Database {
    pub fn new() -> Self {
        let server = std::env::var(SERVER).expect("WASMSTEP_TEST_POSTGRES names a server");
        let (name, mut url) = (format!("test_{:x}", rand::random::<u64>()), Url::parse(&server).unwrap());
        sql(&server, &format!("CREATE DATABASE {name}"));
        url.set_path(&name);
        Self { url: url.into(), server, name }
    }

    pub fn alter(&self, change: &str) {
        sql(&self.server, &format!("ALTER DATABASE {} {change}", self.name));
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        psql(&self.server, &format!("DROP DATABASE {} WITH (FORCE)", self.name));
    }
}

/// A server of one test's own, which is stopped with this.
pub struct Postgres(TempDir);

impl Postgres {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A file beside its data, such as `extra.conf`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Returns its URL, which is the same at each start.
    pub fn start(&self) -> String {
        stdout(self.script("start", ""))
    }

    /// Starts it as the standby of the server at that URL.
    pub fn follow(&self, primary: &str) -> String {
        stdout(self.script("start", primary))
    }

    /// Puts a transaction pooler with so many connections in front of it, and returns the pooler's URL.
    pub fn pool(&self, connections: u32) -> String {
        stdout(self.script("pool", &connections.to_string()))
    }

    pub fn crash(&self) {
        stdout(self.script("crash", ""));
    }

    fn script(&self, action: &str, argument: &str) -> Output {
        Command::new(repository("scripts/postgres")).arg(action).arg(self.0.path()).arg(argument).output().unwrap()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.script("crash", "");
    }
}
