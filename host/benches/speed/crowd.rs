//! A store that fills with runs that wait or sleep.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures::{StreamExt, stream};
use serde_json::json;
use wasmstep::{Filter, Host, Json, Status, Workflow};

use crate::bench::{Bench, json, memory, percentile, report, report_time, time};

pub async fn run() {
    let bench = Bench::new();
    let host = bench.host();
    let waits = bench.load(&host, json!([{ "id": "hold", "wait": { "timeout": "7d" } }])).await;
    let sleeps = bench.load(&host, json!([{ "id": "rest", "sleep": "7d" }])).await;
    let wakes = bench.load(&host, json!([{ "id": "rest", "sleep": { "until": "ctx.input" } }])).await;
    for added in [0..10_000, 10_000..1_000_000] {
        let start = |index: usize| {
            let start = host.start([&waits, &sleeps][index % 2], Json::empty_object()).id(&index.to_string());
            async { drop(start.await.unwrap()) }
        };
        stream::iter(added.clone()).for_each_concurrent(256, start).await;
        report(format!("{} runs that wait or sleep: memory", added.end), format!("{} MB", memory("self", "VmRSS")));

        let (mut listing, mut resuming) = (Vec::new(), Vec::new());
        for index in added.clone().step_by(added.len() / 100) {
            let filter = Filter { status: Some(Status::Suspended), ..Filter::default() };
            listing.push(time(async { assert_eq!(host.list(&filter).await.unwrap().runs.len(), 50) }).await.0);
            let answer = host.answer(&index.to_string(), Json::empty_object()).settled();
            resuming.push(time(async { assert_eq!(answer.await.unwrap().status, Status::Success) }).await.0);
        }
        report_time("  listing a page", percentile(&mut listing, 50));
        report_time("  resuming one", percentile(&mut resuming, 50));
        report_time("  the latest of 1,000 timers in one second, after its time", latest_timer(&host, &wakes).await);
    }
}

async fn latest_timer(host: &Host, workflow: &Workflow) -> Duration {
    // Far enough ahead that each run leaves memory, and has to be found again.
    let first = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as u64 + 3000;
    let start = |at| async move { (host.start(workflow, json(&json!(at))).await.unwrap().run_id, at) };
    let runs = futures::future::join_all((first..first + 1000).map(start)).await;
    tokio::time::sleep(Duration::from_secs(5)).await;
    let mut latest = 0;
    for (run, at) in runs {
        latest = latest.max(host.get(&run).await.unwrap().ended_at.unwrap() - at);
    }
    Duration::from_millis(latest)
}
