//! Quotas, and the usage that they are measured against.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};
use wasmstep::{MemoryStore, PostgresStore, SqliteStore, Store};

use super::{Platform, builder, failure, json_of, plugin_node, refusal, result};
use crate::support::postgres::Database;
use crate::support::site::{Site, reply};

fn instant() -> Value {
    json!([{ "id": "nap", "sleep": "0ms" }])
}

/// The quotas start afresh at midnight, which no test may straddle.
pub(super) fn keep_clear_of_midnight() {
    let left = 86_400 - std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() % 86_400;
    if left < 120 {
        std::thread::sleep(Duration::from_secs(left + 1));
    }
}

#[tokio::test]
async fn only_an_accepted_start_uses_up_a_run() {
    keep_clear_of_midnight();
    let platform = Platform::new(instant(), json!({ "limits": { "runsPerDay": 2 } })).await;
    let start = async |id, input| platform.host.start(&platform.flow, json_of(input)).id(id).tenant("acme").await;
    start("a", json!(1)).await.unwrap();
    start("a", json!(1)).await.unwrap();
    refusal(start("a", json!(2)).await, "run_exists");
    start("b", json!(1)).await.unwrap();
    assert!(refusal(start("c", json!(1)).await, "quota_exceeded").contains("runsPerDay"));
    refusal(platform.host.get("c").await, "not_found");
    start("a", json!(1)).await.unwrap();

    platform.host.get("a").settled().await.unwrap();
    platform.host.delete("a").await.unwrap();
    refusal(start("c", json!(1)).await, "quota_exceeded");
    platform.put("acme", json!({ "limits": { "runsPerDay": 3 } })).await.unwrap();
    start("c", json!(1)).await.unwrap();
    refusal(start("d", json!(1)).await, "quota_exceeded");
    let usage = platform.acme().usage().await.unwrap();
    assert_eq!((usage.runs, usage.days.len(), usage.days[0].runs), (3, 1, 3));
}

#[tokio::test(flavor = "multi_thread")]
async fn hosts_that_share_a_file_accept_exactly_the_quota() {
    let folder = tempfile::tempdir().unwrap();
    share_a_quota(async || SqliteStore::open(folder.path().join("state.db")).unwrap()).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn hosts_that_share_a_database_accept_exactly_the_quota() {
    let database = Database::new();
    share_a_quota(async || PostgresStore::connect(&database.url).await.unwrap()).await;
}

async fn share_a_quota<S: Store>(connect: impl AsyncFn() -> S) {
    const QUOTA: usize = 400;
    keep_clear_of_midnight();
    let mut hosts = Vec::new();
    for _ in 0..4 {
        let store = connect().await;
        hosts.push(Platform::on(builder(store), instant(), json!({ "limits": { "runsPerDay": QUOTA } })).await);
    }
    // This one goes quiet, and learns that the quota is spent only from its next start.
    hosts[0].run(json!({})).await;
    let accepted = AtomicUsize::new(1);
    let until_refused = async |platform: &Platform| loop {
        match platform.start("acme", json!({})).await {
            Ok(_) => accepted.fetch_add(1, SeqCst),
            refused => {
                refusal(refused, "quota_exceeded");
                return assert_eq!(platform.acme().usage().await.unwrap().runs, QUOTA as u64);
            }
        };
    };
    join_all(hosts[1..].iter().cycle().take(24).map(until_refused)).await;
    until_refused(&hosts[0]).await;
    assert_eq!(accepted.into_inner(), QUOTA);

    hosts[1].acme().delete().await.unwrap();
    for platform in &hosts {
        refusal(platform.start("acme", json!({})).await, "not_found");
    }
    let keys = hosts[0].host.store().keys("").await.unwrap();
    assert!(!keys.iter().any(|key| key.contains("acme")), "{keys:?}");
}

#[tokio::test]
async fn processor_time_is_billed_and_then_refuses_starts() {
    keep_clear_of_midnight();
    let platform = Platform::new(json!([{ "id": "custom", "plugin": "p" }]), json!({})).await;
    platform.upload("export default () => new Promise((done) => setTimeout(done, 1000))").await.unwrap();
    result(platform.run(json!({})).await);
    let asleep = platform.acme().usage().await.unwrap().cpu_ms;
    assert!(asleep > 0.0 && asleep < 900.0, "{asleep}");

    platform.put("acme", json!({ "limits": { "cpuPerDay": asleep as u64 + 2 } })).await.unwrap();
    platform.upload("export default () => { for (let i = 0; i < 2e6; i++); throw 'even so' }").await.unwrap();
    failure(platform.run(json!({})).await, "step_failed");
    assert!(platform.acme().usage().await.unwrap().cpu_ms > asleep + 2.0);
    assert!(refusal(platform.start("acme", json!({})).await, "quota_exceeded").contains("cpuPerDay"));
}

#[tokio::test]
async fn a_step_that_is_cancelled_is_billed_for_what_it_used() {
    let platform = Platform::new(json!([plugin_node()]), json!({})).await;
    platform
        .upload("export default () => { for (let i = 0; i < 2e6; i++); console.log('going'); for (;;); }")
        .await
        .unwrap();
    let run = platform.host.start(&platform.flow, json_of(json!({}))).tenant("acme").await.unwrap();
    while platform.messages("acme").await.is_empty() {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    platform.host.cancel(&run.run_id).settled().await.unwrap();
    // This waits for the run's driver to leave.
    platform.host.delete(&run.run_id).await.unwrap();
    assert!(platform.acme().usage().await.unwrap().cpu_ms > 2.0);
}

#[tokio::test]
async fn storage_counts_live_plugins_and_secrets() {
    let platform = Platform::new(json!([plugin_node()]), json!({ "limits": { "storage": "1kb" } })).await;
    let sized = |bytes: usize| format!("{:bytes$}", format!("export default () => {bytes}"));
    let storage = async || platform.acme().usage().await.unwrap().storage;
    platform.upload(&sized(900)).await.unwrap();
    platform.upload(&sized(1000)).await.unwrap();
    assert!(refusal(platform.upload(&sized(1025)).await, "quota_exceeded").contains("storage"));
    platform.acme().set_secret("A", &"x".repeat(24)).await.unwrap();
    refusal(platform.acme().set_secret("B", "x").await, "quota_exceeded");
    assert_eq!((storage().await, result(platform.run(json!({})).await)), (1024, json!(1000)));

    platform.put("acme", json!({ "limits": { "storage": 10 } })).await.unwrap();
    platform.acme().remove_plugin("p").await.unwrap();
    assert_eq!(storage().await, 24);
}

#[tokio::test]
async fn steps_past_the_concurrency_wait_their_turn() {
    keep_to_the_concurrency(vec![MemoryStore::new()]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn hosts_that_share_a_database_share_the_concurrency() {
    let database = Database::new();
    let stores = join_all([(); 3].map(|()| PostgresStore::connect(&database.url))).await;
    keep_to_the_concurrency(stores.into_iter().map(Result::unwrap).collect()).await;
}

async fn keep_to_the_concurrency(stores: Vec<impl Store>) {
    let (now, most) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let seen = most.clone();
    let site = Site::new(move |_| {
        seen.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::sleep(Duration::from_millis(50));
        now.fetch_sub(1, SeqCst);
        reply(200, &[], "ok")
    });
    let settings = json!({ "http": [site.url], "limits": { "concurrency": 2 } });
    let (steps, mut hosts) = (json!([{ "id": "custom", "plugin": "p", "allow": { "http": "tenant" } }]), Vec::new());
    for store in stores {
        let platform = Platform::on(builder(store), steps.clone(), settings.clone()).await;
        platform.upload("export default async (ctx) => (await fetch(ctx.input.url)).text()").await.unwrap();
        hosts.push(platform);
    }
    for run in join_all(hosts.iter().cycle().take(18).map(|host| host.run(json!({ "url": site.url })))).await {
        assert_eq!(result(run), "ok");
    }
    assert!(most.load(SeqCst) <= 2);
}

#[tokio::test]
async fn one_tenant_cannot_fill_the_host() {
    let platform =
        Platform::on(builder(MemoryStore::new()).max_active_runs(8), json!([plugin_node()]), json!({})).await;
    platform.put("other", json!({})).await.unwrap();
    platform.upload("export default () => new Promise((done) => setTimeout(done, 60000))").await.unwrap();
    let start = async |tenant| platform.host.start(&platform.flow, json_of(json!({}))).tenant(tenant).await;
    for _ in 0..4 {
        start("acme").await.unwrap();
    }
    refusal(start("acme").await, "overloaded");
    start("other").await.unwrap();
}
