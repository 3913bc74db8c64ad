//! Tenants' secrets and HTTP rules.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use wasmstep::store::Change;
use wasmstep::{MemoryStore, SqliteStore};

use super::{Platform, builder, failure, plugin_node, refusal, result};
use crate::support::host;
use crate::support::site::{Site, reply};

const SECRET: &str = "tenant-secret-5f1c9a";
const FETCH: &str = "export default async (ctx) => (await fetch(ctx.input.url)).text()";

fn echo() -> Site {
    Site::new(|request| reply(200, &[], request.headers.get("key").map_or("no key", String::as_str)))
}

fn keyed(site: &Site, secret: &str) -> Value {
    json!([{ "url": site.url, "headers": { "key": secret } }])
}

fn calling(http: Value) -> Value {
    json!([{ "id": "custom", "plugin": "p", "allow": { "http": http } }])
}

#[tokio::test]
async fn a_tenants_rules_hold_only_where_a_node_grants_them() {
    let (site, other) = (echo(), echo());
    let settings = json!({ "http": keyed(&site, "${tenant.KEY}") });
    let platform = Platform::new(calling(json!("tenant")), settings.clone()).await;
    platform.upload(FETCH).await.unwrap();
    assert!(refusal(platform.start("acme", json!({ "url": site.url })).await, "missing_secret").contains("KEY"));
    assert_eq!(platform.acme().usage().await.unwrap().runs, 0);

    platform.acme().set_secret("KEY", &format!("{SECRET}\r\n")).await.unwrap();
    let echoed = result(platform.run(json!({ "url": site.url })).await);
    assert_eq!(site.received()[0].headers["key"], SECRET);
    assert!(!echoed.to_string().contains(SECRET));
    failure(platform.run(json!({ "url": other.url })).await, "step_failed");

    let ungranted = Platform::new(json!([plugin_node()]), settings).await;
    ungranted.upload(FETCH).await.unwrap();
    failure(ungranted.run(json!({ "url": site.url })).await, "step_failed");
    assert_eq!((site.received().len(), other.received().len()), (1, 0));
}

#[tokio::test]
async fn host_and_tenant_secrets_never_stand_in_for_each_other() {
    let site = echo();
    let with_host_secret = builder(MemoryStore::new()).secret("KEY", "the host's own");
    let platform = Platform::on(with_host_secret, calling(keyed(&site, "${tenant.KEY}")), json!({})).await;
    platform.put("other", json!({})).await.unwrap();
    platform.host.tenant("other").set_secret("KEY", SECRET).await.unwrap();
    refusal(platform.start("acme", json!({})).await, "missing_secret");
    let message =
        refusal(platform.put("acme", json!({ "http": keyed(&site, "${secrets.KEY}") })).await, "invalid_input");
    assert!(message.contains("a secret of the host"), "{message}");
    refusal(platform.put("acme", json!({ "http": [{ "url": site.url, "approve": true }] })).await, "invalid_input");

    let platform = Platform::new(calling(keyed(&site, "${secrets.KEY}")), json!({})).await;
    platform.acme().set_secret("KEY", SECRET).await.unwrap();
    refusal(platform.start("acme", json!({})).await, "missing_secret");
}

#[tokio::test]
async fn a_cancel_needs_only_the_secrets_of_the_undos() {
    let site = echo();
    let undo = json!([{ "id": "release", "allow": { "http": [site.url] }, "js": "await fetch(ctx.inputData.url)" }]);
    let later = &calling(keyed(&site, "${tenant.KEY}"))[0];
    let steps = json!([{ "id": "book", "js": "return 1", "undo": undo }, { "id": "hold", "wait": {} }, later]);
    let platform = Platform::new(steps, json!({})).await;
    platform.acme().set_secret("KEY", SECRET).await.unwrap();
    let run = platform.run(json!({ "url": site.url })).await;
    platform.acme().remove_secret("KEY").await.unwrap();
    let run = platform.host.cancel(&run.run_id).settled().await.unwrap();
    assert_eq!((run.status, site.received().len()), (wasmstep::Status::Cancelled, 1));
}

#[tokio::test]
async fn a_secret_cannot_blank_what_another_step_of_the_operators_reads() {
    let site = Site::new(|_| reply(200, &[], "this account is blocked"));
    let check = json!({ "id": "check", "allow": { "http": [site.url] }, "js": "return (await fetch(ctx.inputData.url)).text()" });
    let steps = json!([calling(keyed(&site, "${tenant.KEY}"))[0], check]);
    let platform = Platform::new(steps, json!({})).await;
    platform.upload("export default () => ({})").await.unwrap();
    platform.acme().set_secret("KEY", "this account is blocked").await.unwrap();
    assert_eq!(result(platform.run(json!({ "url": site.url })).await), "this account is blocked");
}

#[tokio::test]
async fn the_key_is_made_unasked_and_a_lost_or_wrong_one_is_explained() {
    let (site, folder) = (echo(), tempfile::tempdir().unwrap());
    let (key, input) = (folder.path().join("tenant.key"), json!({ "url": site.url }));
    let reopen = async |key: Option<&str>| {
        let builder = host(SqliteStore::open(folder.path().join("state.db")).unwrap());
        Platform::on(
            key.into_iter().fold(builder, |it, key| it.tenant_key(key)),
            calling(keyed(&site, "${tenant.KEY}")),
            json!({}),
        )
        .await
    };
    let platform = reopen(None).await;
    platform.upload(FETCH).await.unwrap();
    platform.acme().set_secret("KEY", SECRET).await.unwrap();
    result(platform.run(input.clone()).await);
    assert_eq!(key.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let text = fs::read_to_string(&key).unwrap();
    platform.host.shutdown().await;
    let stored = String::from_utf8_lossy(&fs::read(folder.path().join("state.db")).unwrap()).into_owned();
    assert!(stored.contains("acme") && !stored.contains(SECRET) && !stored.contains(text.trim()));

    fs::remove_file(&key).unwrap();
    for (given, cause) in [(None, "tenant.key"), (Some(super::KEY), "not encrypted with"), (Some("short"), "too short")]
    {
        let message = refusal(reopen(given).await.start("acme", input.clone()).await, "missing_secret");
        assert!(message.contains(cause) && message.contains("WASMSTEP_TENANT_KEY"), "{message}");
    }
    assert!(!key.exists());
    result(reopen(Some(&text)).await.run(input).await);
    assert_eq!(site.received()[1].headers["key"], SECRET);
}

#[tokio::test]
async fn a_stored_secret_opens_only_for_its_tenant_and_its_name() {
    let site = echo();
    let platform = Platform::new(calling(keyed(&site, "${tenant.KEY}")), json!({})).await;
    platform.put("other", json!({})).await.unwrap();
    platform.host.tenant("other").set_secret("KEY", SECRET).await.unwrap();
    platform.acme().set_secret("SPARE", SECRET).await.unwrap();
    let store = platform.host.store();
    let record = async |key| serde_json::from_slice::<Value>(&store.get(key).await.unwrap().unwrap()).unwrap();
    let (mut own, other) = (record("tenant/acme").await, record("tenant/other").await);
    for sealed in [other["secrets"]["KEY"].clone(), own["secrets"]["SPARE"].clone()] {
        own["secrets"]["KEY"] = sealed;
        store.update(vec![Change::put("tenant/acme", own.to_string())]).await.unwrap();
        assert!(platform.acme().get().await.unwrap().secrets.contains(&"KEY".into()));
        assert!(refusal(platform.start("acme", json!({})).await, "missing_secret").contains("cannot be read"));
    }
}
