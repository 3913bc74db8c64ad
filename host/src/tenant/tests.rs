//! What cannot be seen from outside in a test's time: freeing old versions, and uploads under way.

use crate::{ErrorCode, Host, Json, MemoryStore, Plugin, PluginKind, Quotas, Source, Status, TenantSettings};

#[tokio::test]
async fn an_old_version_goes_once_no_unfinished_run_has_it() {
    let host = Host::builder(MemoryStore::new()).build();
    let file = "{ id: flow, steps: [{ id: ask, wait: {} }, { id: custom, plugin: p }] }";
    let flow = host.load(Source::memory("flow.yaml", file)).await.unwrap();
    let acme = host.tenant("acme");
    acme.put(TenantSettings::default()).await.unwrap();
    let mut runs = Vec::new();
    for version in 0..4 {
        acme.upload("p", Plugin::new(PluginKind::JavaScript, format!("export default () => {version}"))).await.unwrap();
        if version < 2 {
            runs.push(host.start(&flow, Json::null()).tenant("acme").settled().await.unwrap().run_id);
        }
    }
    let kept_after = async |grace| {
        host.engine.tenants.sweep("acme", grace).await.unwrap();
        let keys = host.store().keys("tenant-data/").await.unwrap();
        ["/code/", "/pin/"].map(|part| keys.iter().filter(|key| key.contains(part)).count())
    };
    assert_eq!(kept_after(super::plugins::GRACE).await, [4, 2]);
    assert_eq!(kept_after(0).await, [3, 2]);

    let first = host.answer(&runs[0], Json::empty_object()).settled().await.unwrap();
    assert_eq!((first.status, first.result), (Status::Success, Some(Json::of(&0))));
    assert_eq!(kept_after(0).await, [2, 1]);
    host.delete(&runs[1]).await.unwrap();
    assert_eq!(kept_after(0).await, [1, 0]);
}

#[tokio::test]
async fn a_tenant_has_only_a_few_uploads_under_way() {
    let host = Host::builder(MemoryStore::new()).build();
    let [acme, other] = ["acme", "other"].map(|name| host.tenant(name));
    for tenant in [&acme, &other] {
        tenant.put(TenantSettings::default()).await.unwrap();
    }
    let plugin = || Plugin::new(PluginKind::JavaScript, "export default () => 1");
    let mut under_way = futures::future::try_join_all([(); 4].map(|()| acme.begin_upload())).await.unwrap();
    assert_eq!(acme.upload("p", plugin()).await.unwrap_err().code, ErrorCode::Overloaded);
    other.upload("p", plugin()).await.unwrap();
    under_way.pop();
    acme.upload("p", plugin()).await.unwrap();
}

#[tokio::test]
async fn a_refused_start_has_the_next_refused_before_it_begins() {
    let host = Host::builder(MemoryStore::new()).build();
    let limits = Quotas { runs_per_day: Some(1), ..Quotas::default() };
    host.tenant("acme").put(TenantSettings { limits, ..TenantSettings::default() }).await.unwrap();
    let (tenants, store) = (&host.engine.tenants, host.store());
    let acme = tenants.open("acme").await.unwrap();
    tenants.admit(&acme).await.unwrap();
    let start = acme.count_start();
    assert!(store.update(vec![start.clone()]).await.unwrap());
    assert!(!store.update(vec![start.clone()]).await.unwrap());
    assert_eq!(acme.refuse_start().code, ErrorCode::QuotaExceeded);
    let admitted = tenants.admit(&acme).await;
    let is_same_day = acme.count_start().key == start.key;
    assert!(!is_same_day || admitted == Err(acme.refuse_start()), "{admitted:?}");
}
