//! What takes too long to be seen from outside: freeing old versions.

use crate::{Host, Json, MemoryStore, Plugin, PluginKind, Source, Status, TenantSettings};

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
