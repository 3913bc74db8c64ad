//! Many tenants on one host, and one tenant beside a bad neighbour.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::json;
use wasmstep::{ErrorCode, Host, Plugin, PluginKind, Quotas, Run, SqliteStore, Status, TenantSettings, Workflow};

use crate::bench::{Bench, closed_loop, guest, json, memory, order, percentile, report, report_time};

const TENANTS: usize = 1000;
const CALLERS: usize = 64;
const SPAN: Duration = Duration::from_secs(5);

#[derive(Clone)]
struct Platform {
    host: Host,
    workflow: Workflow,
}

impl Platform {
    async fn new(bench: &Bench) -> Self {
        let host = Host::builder(SqliteStore::open(bench.path("state.db")).unwrap());
        let host = host.cache(Some(bench.path("cache"))).build();
        let workflow = bench.load(&host, json!([{ "id": "custom", "plugin": "p", "limits": { "time": "2s" } }])).await;
        host.deploy(&workflow, "bench").await.unwrap();
        Self { host, workflow }
    }

    /// With quotas that are kept, and never reached.
    async fn sign_up(&self, tenant: &str, plugin: Plugin) {
        let (runs_per_day, cpu_per_day) = (Some(1 << 30), Some(Duration::from_hours(24)));
        let limits = Quotas { runs_per_day, cpu_per_day, concurrency: Some(CALLERS as u32), storage: Some(1 << 30) };
        self.host.tenant(tenant).put(TenantSettings { limits, http: Vec::new() }).await.unwrap();
        self.host.tenant(tenant).upload("p", plugin).await.unwrap();
    }

    async fn run(&self, tenant: &str) -> wasmstep::Result<Run> {
        self.host.start(&self.workflow, json(&order())).tenant(tenant).settled().await
    }

    /// How long each run takes, with the callers going round the first `tenants`.
    async fn load(&self, tenants: usize, callers: usize, span: Duration) -> Vec<Duration> {
        let (platform, next) = (self.clone(), Arc::new(AtomicUsize::new(0)));
        let work = move || {
            let (platform, tenant) = (platform.clone(), next.fetch_add(1, Relaxed) % tenants);
            async move { assert_eq!(platform.run(&tenant.to_string()).await.unwrap().error, None) }
        };
        closed_loop(callers, span, work).await
    }
}

fn script(index: usize) -> Plugin {
    let source = format!("export default (ctx) => ({{ ...ctx.input, n: ctx.input.n + {index} }});");
    Plugin::new(PluginKind::JavaScript, source)
}

/// A custom section gives it a digest of its own, so it is compiled, cached and loaded by itself.
fn component(file: &str, index: usize) -> Plugin {
    let section = [&[0, 10, 1, b'x'], &(index as u64).to_le_bytes()[..]].concat();
    Plugin::new(PluginKind::Component, [std::fs::read(guest(file)).unwrap(), section].concat())
}

pub async fn scripts() {
    many(script).await;
}

pub async fn components() {
    many(|index| component("add-one.wasm", index)).await;
}

async fn many(plugin: fn(usize) -> Plugin) {
    let bench = Bench::new();
    let platform = &Platform::new(&bench).await;
    let sign_up = |index: usize| async move { platform.sign_up(&index.to_string(), plugin(index)).await };
    stream::iter(0..TENANTS).for_each_concurrent(2, sign_up).await;
    platform.load(TENANTS, CALLERS, SPAN / 5).await;
    let rate = async |tenants| platform.load(tenants, CALLERS, SPAN).await.len() as f64 / SPAN.as_secs_f64();
    let (one, all) = (rate(1).await, rate(TENANTS).await);
    report("one tenant, runs a second", format!("{one:.0}"));
    report("1,000 tenants with different plugins, runs a second", format!("{all:.0}; {:.2} times", all / one));
    report("peak memory, MB", memory("self", "VmHWM"));
}

pub async fn neighbour() {
    let bench = Bench::new();
    let platform = Platform::new(&bench).await;
    platform.sign_up("0", script(0)).await;
    let p99 = async || percentile(&mut platform.load(1, 1, 2 * SPAN).await, 99);
    report_time("p99 of a tenant alone", p99().await);

    let greedy = "export default () => {
        if (Math.random() < 0.5) for (;;);
        for (const kept = []; ; ) kept.push(new Uint8Array(1 << 20).fill(1));
    };";
    platform.sign_up("noisy", Plugin::new(PluginKind::JavaScript, greedy)).await;
    let (runner, uploader, next) = (platform.clone(), platform.clone(), Arc::new(AtomicUsize::new(0)));
    let run = move || {
        let platform = runner.clone();
        async move {
            // Its own backlog has some of its starts refused.
            if let Err(refusal) = platform.run("noisy").await.inspect(|run| assert_eq!(run.status, Status::Failed)) {
                assert_eq!(refusal.code, ErrorCode::Overloaded);
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    };
    let upload = move || {
        let (host, plugin) = (uploader.host.clone(), component("bad/hard-to-compile.wasm", next.fetch_add(1, Relaxed)));
        async move { assert!(host.tenant("noisy").upload("p", plugin).await.unwrap_err().message.contains("to compile")) }
    };
    let (p99, runs, uploads) =
        tokio::join!(p99(), closed_loop(CALLERS, 2 * SPAN, run), closed_loop(4, 2 * SPAN, upload));
    report_time(
        format!("p99 beside {} starts of runs that spin or allocate, and {} hard uploads", runs.len(), uploads.len()),
        p99,
    );
}
