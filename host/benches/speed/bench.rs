//! What scenarios share: a folder on a real disk, a host, inputs and ways to measure.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use axum::Router;
use axum::routing::any;
use axum::serve::ListenerExt;
use rand::distr::{Alphanumeric, SampleString};
use serde_json::{Value, json};
use tempfile::TempDir;
use wasmstep::{Host, Json, Run, Source, SqliteStore, Status, Workflow};

pub struct Bench {
    folder: TempDir,
}

impl Bench {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    /// A host with its defaults, on a SQLite file.
    pub fn host(&self) -> Host {
        Host::builder(SqliteStore::open(self.path("state.db")).unwrap()).build()
    }

    pub fn write_flow(&self, steps: Value) {
        self.write("flow.json", json!({ "id": "flow", "steps": steps }).to_string());
    }

    pub async fn load(&self, host: &Host, steps: Value) -> Workflow {
        self.write_flow(steps);
        host.load(Source::file(self.path("flow.json"))).await.unwrap()
    }

    /// The size of the store, once its host has shut down.
    pub fn disk(&self) -> u64 {
        std::fs::metadata(self.path("state.db")).unwrap().len()
    }

    /// The binary, in this folder, with a compile cache of its own.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_wasmstep"));
        command
            .args(args)
            .current_dir(self.folder.path())
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        command.env("XDG_CACHE_HOME", self.path("cache")).env("WASMSTEP_DB", self.path("state.db"));
        command
    }

    /// How long a whole process takes.
    pub fn time_command(&self, args: &[&str]) -> Duration {
        let began = Instant::now();
        assert!(self.command(args).status().unwrap().success(), "wasmstep {args:?}");
        began.elapsed()
    }
}

pub fn guest(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/guests").join(name)
}

/// Starts a server on loopback with the paths `/quick`, `/slow` and that of a model, and gives its URL.
pub async fn site() -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let routes = Router::new()
        .route("/quick", any(async || ([("x-reply", "pong")], "{}")))
        .route("/slow", any(async || tokio::time::sleep(Duration::from_secs(6)).await))
        .route("/chat/completions", any(async |_: String| r#"{"choices":[{"message":{"content":"pong"}}]}"#));
    tokio::spawn(axum::serve(listener.tap_io(|socket| socket.set_nodelay(true).unwrap()), routes).into_future());
    url
}

pub fn client() -> reqwest::Client {
    #[expect(deprecated, reason = "it is the provider that the host has, and no TLS is spoken here")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder().no_proxy().build().unwrap()
}

/// That many steps in a row, each of which adds one to `n`.
pub fn add_ones(count: usize) -> Value {
    (0..count).map(|index| json!({ "id": format!("s{index}"), "run": guest("add-one-wasi.wasm") })).collect()
}

/// Text that is new each time, and does not compress.
pub fn noise(bytes: usize) -> String {
    Alphanumeric.sample_string(&mut rand::rng(), bytes)
}

/// An order of about 200 bytes.
pub fn order() -> Value {
    let items = json!([{ "sku": noise(4), "qty": 2 }, { "sku": noise(4), "qty": 1 }]);
    json!({ "n": 0, "id": noise(32), "customer": { "name": noise(12), "email": noise(16) }, "items": items, "note": noise(18) })
}

pub fn json(value: &Value) -> Json {
    Json::from_value(value).unwrap()
}

/// Runs a workflow to success.
pub async fn succeed(host: &Host, workflow: &Workflow, input: Json) -> Run {
    let run = host.start(workflow, input).settled().await.unwrap();
    assert_eq!(run.status, Status::Success, "{:?}", run.error);
    run
}

pub async fn time<T>(work: impl IntoFuture<Output = T>) -> (Duration, T) {
    let began = Instant::now();
    let result = work.await;
    (began.elapsed(), result)
}

/// What one execution of a step costs, with the host's work around it: its share of a loop of many.
pub async fn time_step(bench: &Bench, host: &Host, step: Value, input: &Json, rounds: u32) -> Duration {
    let workflow = bench.load(host, json!([{ "id": "rounds", "max": rounds, "loop": [step] }])).await;
    let mut times = Vec::new();
    for _ in 0..5 {
        times.push(time(succeed(host, &workflow, input.clone())).await.0 / rounds);
    }
    percentile(&mut times, 50)
}

/// Has each caller begin `work` again when it ends, for that long. Returns how long each call took.
pub async fn closed_loop<F: Future<Output = ()> + Send>(
    callers: usize,
    span: Duration,
    work: impl Fn() -> F + Clone + Send + 'static,
) -> Vec<Duration> {
    let began = Instant::now();
    let tasks = std::iter::repeat_n(work, callers).map(|work| {
        tokio::spawn(async move {
            let mut times = Vec::new();
            while began.elapsed() < span {
                times.push(time(work()).await.0);
            }
            times
        })
    });
    futures::future::try_join_all(tasks).await.unwrap().concat()
}

pub fn percentile(times: &mut [Duration], percent: usize) -> Duration {
    times.sort();
    times[(times.len() - 1) * percent / 100]
}

/// A figure of a process's memory in MB: `VmRSS` for now, `VmHWM` for its peak.
pub fn memory(process: impl Display, figure: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(figure)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() * 1024 / 1_000_000
}

pub fn report(what: impl Display, figure: impl Display) {
    println!("  {:<66} {figure}", what.to_string());
}

pub fn report_time(what: impl Display, time: Duration) {
    report(what, format!("{time:.1?}"));
}

pub fn report_beside(what: impl Display, time: Duration, bare: Duration) {
    report(what, format!("{time:.1?}; bare {bare:.1?}; {:.2} times", time.div_duration_f64(bare)));
}
