//! A chain of steps through the library, on a SQLite file.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use serde_json::json;

use crate::bare::{BareStep, BareStore};
use crate::bench::{Bench, add_ones, closed_loop, guest, json, noise, order, percentile, report, succeed, time};

static SYNCS: AtomicUsize = AtomicUsize::new(0);

/// SQLite is linked into this program, so it calls this in place of the C library's.
#[cfg(target_os = "linux")]
#[unsafe(no_mangle)]
extern "C" fn fdatasync(descriptor: libc::c_int) -> libc::c_int {
    SYNCS.fetch_add(1, Relaxed);
    // SAFETY: the system call takes a number, and touches no memory.
    unsafe { libc::syscall(libc::SYS_fdatasync, descriptor) as libc::c_int }
}

pub fn syncs() -> usize {
    SYNCS.load(Relaxed)
}

pub async fn five_steps() {
    const SPAN: Duration = Duration::from_secs(1);
    const TURNS: usize = 5;
    for callers in [1, 64] {
        let bench = Bench::new();
        let (step, store) = (BareStep::load(&guest("add-one-wasi.wasm")), BareStore::open(&bench.path("bare.db")));
        let inputs: &[_] = Vec::from_iter((0..1000).map(|_| json(&order()))).leak();
        let input = move || &inputs[rand::random_range(0..inputs.len())];
        let bare = move || {
            let (step, store) = (step.clone(), store.clone());
            let values = std::iter::successors(Some(input().to_string()), move |value| Some(step.call(value)));
            async move { store.insert(values.take(6).collect()).await }
        };
        let host = bench.host();
        let (workflow, caller) = (bench.load(&host, add_ones(5)).await, host.clone());
        let hosted = move || {
            let (host, workflow) = (caller.clone(), workflow.clone());
            async move {
                assert_eq!(
                    succeed(&host, &workflow, input().clone()).await.result.unwrap().get("n").unwrap().as_str(),
                    "5"
                )
            }
        };
        closed_loop(callers, SPAN, bare.clone()).await;
        let warm_up = closed_loop(callers, SPAN, hosted.clone()).await.len();

        // The two take turns, so that a change in the machine's mood falls on both.
        let (mut bare_runs, mut times, mut synced) = (0, Vec::new(), 0);
        for _ in 0..TURNS {
            bare_runs += closed_loop(callers, SPAN, bare.clone()).await.len();
            let before = syncs();
            times.extend(closed_loop(callers, SPAN, hosted.clone()).await);
            synced += syncs() - before;
        }
        host.shutdown().await;
        let runs = times.len();
        let rates = format!("{}; bare {}; {}%", runs / TURNS, bare_runs / TURNS, 100 * runs / bare_runs);
        report(format!("five steps, {callers} at a time: runs a second"), rates);
        report("  p99", format!("{:.1?}", percentile(&mut times, 99)));
        report("  syncs a run", format!("{:.2}", synced as f64 / runs as f64));
        report("  bytes of disk a run", bench.disk() / (runs + warm_up) as u64);
    }
}

pub async fn growth() {
    for (steps, bytes) in [(100, 200), (1000, 200), (10_000, 200), (100, 1_000_000), (100, 10_000_000)] {
        let bench = Bench::new();
        let host = bench.host();
        let (loading, workflow) = time(bench.load(&host, add_ones(steps))).await;
        let input = json(&json!({ "n": 0, "text": noise(bytes) }));
        let (running, _) = time(succeed(&host, &workflow, input)).await;
        host.shutdown().await;
        let figures = format!("load {loading:.1?}; run {running:.1?}; {} KB of disk", bench.disk() / 1000);
        report(format!("{bytes} bytes through {steps} steps, changed by each"), figures);
    }
}
