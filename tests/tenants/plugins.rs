//! Uploading plugins, running them, reading their logs, and deleting their tenant.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use wasmstep::{FailureCode, LogKind, MemoryStore, Native, Plugin, PluginKind, Source, SqliteStore, Status, Store};

use super::{Platform, builder, failure, json_of, plugin_node, refusal, result, script};
use crate::support::{Project, eventually, guest};

fn component(name: &str) -> Plugin {
    Plugin::new(PluginKind::Component, std::fs::read(guest(name)).unwrap())
}

#[tokio::test]
async fn each_tenant_runs_its_own_plugin() {
    let platform = Platform::new(json!([plugin_node()]), json!({})).await;
    platform.put("other", json!({})).await.unwrap();
    platform.upload("\u{feff}export default (ctx: any) =>\r\n({ n: ctx.input.n * 10 });\r\n").await.unwrap();
    platform.host.tenant("other").upload("p", component("add-one.wasm")).await.unwrap();
    assert_eq!(result(platform.run(json!({ "n": 2 })).await), json!({ "n": 20 }));
    assert_eq!(result(platform.start("other", json!({ "n": 2 })).await.unwrap()), json!({ "n": 3 }));
    refusal(platform.start("nobody", json!({})).await, "not_found");
}

#[tokio::test]
async fn a_missing_plugin_fails_its_step_for_good() {
    let fallback = json!([{ "id": "fallback", "js": "return ctx.input.error" }]);
    let node = json!({ "id": "custom", "plugin": "p", "retry": { "attempts": 3, "delay": "1h" }, "onError": fallback });
    let platform = Platform::new(json!([node]), json!({})).await;
    let error = result(platform.run(json!({})).await);
    assert_eq!(error["code"], "step_failed");
    assert!(error["message"].as_str().unwrap().contains("no plugin `p`"), "{error}");
    let without_tenant = platform.host.start(&platform.flow, json_of(json!({}))).settled().await.unwrap();
    assert!(result(without_tenant)["message"].as_str().unwrap().contains("no tenant"));
}

#[tokio::test]
async fn a_refused_upload_says_why_and_leaves_the_last_good_one_live() {
    let order = json!({ "type": "object", "properties": { "total": { "type": "number" } }, "required": ["total"] });
    let before = json!({ "id": "private-node", "js": "return { total: 1 }", "output": order });
    let platform = Platform::new(json!([before, plugin_node()]), json!({})).await;
    platform.upload("export default () => 'good'").await.unwrap();
    for (plugin, cause) in [
        (script("\nexport default () => {{"), "p.ts:2"),
        (script("import './other.js'; export default () => 1"), "can import nothing"),
        (script("export const input = { required: ['orderId'] }; export default () => 1"), "orderId"),
        (script("export const suspend = 'again'; export default () => 1"), "may not suspend"),
        (script("export const config = { required: ['mode'] }; export default () => 1"), "`config`"),
        (script("export const output = { type: 'text' }; export default () => 1"), "no usable JSON Schema"),
        (Plugin::new(PluginKind::JavaScript, std::fs::read(guest("add-one.wasm")).unwrap()), "UTF-8"),
        (component("bad/core-module.wasm"), "core module"),
        (component("bad/unknown-import.wasm"), "imports"),
    ] {
        let message = refusal(platform.acme().upload("p", plugin).await, "invalid_workflow");
        assert!(message.contains(cause) && !message.contains("private-node"), "{message}");
    }
    refusal(platform.acme().upload("../p", script("export default () => 1")).await, "invalid_input");
    assert_eq!(result(platform.run(json!({})).await), "good");
}

#[tokio::test]
async fn a_plugin_is_sealed_and_held_to_its_own_schemas() {
    let before = json!({ "id": "before", "js": "return { n: ctx.input.n }" });
    let platform = Platform::new(json!([before, plugin_node()]), json!({})).await;
    platform
        .upload("export default (ctx) => [ctx.input, ctx.inputData, ctx.getStepResult('before') ?? null]")
        .await
        .unwrap();
    assert_eq!(result(platform.run(json!({ "n": 1, "card": "4242" })).await), json!([{ "n": 1 }, { "n": 1 }, null]));

    let bounded = "export const input = { properties: { n: { maximum: 5 } } };
        export const output = { minimum: 3 }; export default (ctx) => ctx.input.n";
    platform.upload(bounded).await.unwrap();
    assert_eq!(result(platform.run(json!({ "n": 4 })).await), 4);
    failure(platform.run(json!({ "n": 6 })).await, "invalid_input");
    failure(platform.run(json!({ "n": 2 })).await, "invalid_output");

    platform.upload("export default (ctx) => ctx.suspend({})").await.unwrap();
    failure(platform.run(json!({})).await, "undeclared_suspend");
}

#[tokio::test]
async fn a_plugin_that_may_suspend_gets_only_answers_that_it_described() {
    let platform = Platform::new(json!([{ "id": "custom", "plugin": "p", "suspend": "again" }]), json!({})).await;
    let asks = "export const answer = { required: ['colour'] };
        export default (ctx) => ctx.resumeData?.colour ?? ctx.suspend({})";
    platform.upload(asks).await.unwrap();
    let run = platform.run(json!({})).await;
    assert!(run.waits[0].schema.as_str().contains("colour"));
    refusal(platform.host.answer(&run.run_id, json_of(json!({}))).await, "invalid_answer");
    let answered = platform.host.answer(&run.run_id, json_of(json!({ "colour": "red" }))).settled().await;
    assert_eq!(result(answered.unwrap()), "red");

    // A workflow that came after the upload is held to it as well.
    platform.upload("export const suspend = 'again'; export default () => 1").await.unwrap();
    let later = Source::memory("later.json", json!({ "id": "later", "steps": [plugin_node()] }).to_string());
    let later = platform.host.load(later).await.unwrap();
    let run = platform.host.start(&later, json_of(json!({}))).tenant("acme").settled().await.unwrap();
    assert!(failure(run, "step_failed").contains("may not suspend"));
}

#[tokio::test]
async fn a_waiting_run_keeps_its_version_on_any_host_and_a_retry_gets_the_live_one() {
    let store = MemoryStore::new();
    let platform =
        Platform::on(builder(store.connect()), json!([{ "id": "ask", "wait": {} }, plugin_node()]), json!({})).await;
    platform.upload("export default () => { throw new Error('first') }").await.unwrap();
    let run = platform.run(json!({})).await.run_id;
    platform.upload("export default () => 'second'").await.unwrap();

    let other = builder(store.connect()).build();
    let answered = other.answer(&run, json_of(json!({}))).settled().await.unwrap();
    assert!(failure(answered, "step_failed").contains("first"));
    assert_eq!(result(other.retry(&run).settled().await.unwrap()), "second");
    assert_eq!(platform.acme().usage().await.unwrap().runs, 2);
}

#[tokio::test]
async fn a_host_sees_what_another_changes() {
    let store = MemoryStore::new();
    let platform = Platform::on(builder(store.connect()), json!([plugin_node()]), json!({})).await;
    platform.upload("export default () => 'first'").await.unwrap();
    assert_eq!(result(platform.run(json!({})).await), "first");
    builder(store.connect()).build().tenant("acme").upload("p", script("export default () => 'second'")).await.unwrap();
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(result(platform.run(json!({})).await), "second");
}

#[tokio::test]
async fn the_log_has_what_the_plugin_printed_and_nothing_else_of_the_run() {
    let before = json!({ "id": "before", "js": "console.log('private'); return {}" });
    let custom = json!({ "id": "custom", "plugin": "p", "retry": { "attempts": 2, "delay": "0ms" } });
    let after = json!({ "id": "after", "js": "throw new Error('private')" });
    let platform = Platform::new(json!([before, custom, after]), json!({})).await;
    platform.put("other", json!({})).await.unwrap();
    let flaky = "export default (ctx) => { console.log('try', ctx.attempt); if (ctx.attempt < 2) throw 'not yet' }";
    platform.upload(flaky).await.unwrap();
    let run = platform.run(json!({ "card": "private" })).await;

    let log = platform.acme().logs(10).await.unwrap();
    let seen: Vec<_> = log.iter().map(|entry| (entry.kind, entry.message.as_str())).collect();
    assert_eq!((seen.len(), seen[0], seen[2]), (3, (LogKind::Log, "try 1"), (LogKind::Log, "try 2")));
    assert!(seen[1].0 == LogKind::Failure { code: FailureCode::StepFailed } && seen[1].1.contains("not yet"));
    assert!(log.iter().all(|entry| entry.run_id == run.run_id && &*entry.plugin == "p"));
    assert_eq!(platform.acme().logs(1).await.unwrap(), log[2..]);
    assert!(platform.messages("other").await.is_empty());
}

#[tokio::test]
async fn the_log_has_nothing_of_a_plugin_that_knows_a_link() {
    let platform = Platform::new(json!([{ "id": "ask", "wait": { "notify": [plugin_node()] } }]), json!({})).await;
    platform.upload("export default (ctx) => { console.log(ctx.input.url); throw ctx.input.url }").await.unwrap();
    let run = platform.run(json!({})).await;
    let events = platform.host.events(&run.run_id).await.unwrap();
    assert!(format!("{events:?}").contains("/answer/") && platform.messages("acme").await.is_empty());
}

async fn stored_bytes(store: &dyn Store, keys_with: &str) -> usize {
    let mut bytes = 0;
    for key in store.keys("").await.unwrap().iter().filter(|key| key.contains(keys_with)) {
        bytes += key.len() + store.get(key).await.unwrap().map_or(0, |value| value.len());
    }
    bytes
}

#[tokio::test]
async fn the_log_keeps_only_its_newest_part() {
    let platform = Platform::new(json!([plugin_node()]), json!({})).await;
    let chatty = "export default (ctx) => { for (let i = 0; i < 40; i++) console.log(ctx.input.n, 'x'.repeat(9000)) }";
    platform.upload(chatty).await.unwrap();
    for n in 0..30 {
        platform.run(json!({ "n": n })).await;
    }
    platform.host.drain(Duration::ZERO).await;
    let messages = platform.messages("acme").await;
    assert!(messages.last().unwrap().starts_with("29 x") && !messages[0].starts_with("0 x"));
    assert!(messages.concat().len() < 2 << 20);
    assert!(stored_bytes(&**platform.host.store(), "/log/").await < 3 << 20);
}

#[tokio::test]
async fn deleting_a_tenant_leaves_nothing_for_its_namesake() {
    let (undone, undos) = std::sync::mpsc::channel();
    let undo = Native::new(move |_: serde_json::Value, _| std::future::ready(Ok(undone.send(()).is_ok())));
    let nap = json!([{ "id": "nap", "sleep": "1h" }]);
    let steps = json!([
        { "id": "custom", "plugin": "p", "undo": [{ "id": "undo", "native": "undo" }] },
        { "id": "then", "branch": [
            { "when": "ctx.inputData.waits", "do": [{ "id": "ask", "wait": {} }] },
            { "when": "ctx.inputData.sleeps", "do": nap },
        ] },
    ]);
    let platform =
        Platform::on(builder(MemoryStore::new()).native("undo", undo), steps, json!({ "limits": { "runsPerDay": 3 } }))
            .await;
    let (host, store): (_, &Arc<dyn Store>) = (&platform.host, platform.host.store());
    platform.put("other", json!({})).await.unwrap();
    let kept = platform.start("other", json!({})).await.unwrap().run_id;

    platform.upload("export default () => 'old'").await.unwrap();
    platform.upload("export default () => { console.log('hello'); return {} }").await.unwrap();
    platform.acme().set_secret("KEY", "value").await.unwrap();
    platform.acme().issue_token(None).await.unwrap();
    let sleeper = host.start(&platform.flow, json_of(json!({ "sleeps": true }))).tenant("acme").await.unwrap();
    assert_eq!(platform.run(json!({ "waits": true })).await.status, Status::Suspended);
    platform.run(json!({})).await;
    while host.get(&sleeper.run_id).await.unwrap().wake_at.is_none() {
        tokio::task::yield_now().await;
    }

    platform.acme().delete().await.unwrap();
    assert_eq!(undos.try_iter().count(), 2);
    assert_eq!(stored_bytes(&**store, "acme").await, 0);
    assert_eq!(
        host.list(&Default::default()).await.unwrap().runs.iter().map(|run| &run.run_id).collect::<Vec<_>>(),
        [&kept]
    );
    assert_eq!((host.tokens().await.unwrap(), host.tenants().await.unwrap()), (vec![], vec!["other".into()]));
    refusal(platform.start("acme", json!({})).await, "not_found");

    platform.put("acme", json!({ "limits": { "runsPerDay": 3 } })).await.unwrap();
    let (info, usage) = (platform.acme().get().await.unwrap(), platform.acme().usage().await.unwrap());
    assert!(info.plugins.is_empty() && info.secrets.is_empty() && platform.messages("acme").await.is_empty());
    assert_eq!((usage.runs, usage.cpu_ms, usage.storage), (0, 0.0, 0));
    assert!(failure(platform.run(json!({})).await, "step_failed").contains("no plugin"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deleted_tenants_code_leaves_the_cache_of_every_host() {
    let project = Project::new();
    let on = |cache| builder(SqliteStore::open(project.path("state.db")).unwrap()).cache(Some(project.path(cache)));
    let entries = |cache| std::fs::read_dir(project.path(cache).join("compiled")).unwrap().count();
    let platform = Platform::on(on("deleting"), json!([plugin_node()]), json!({})).await;
    platform.put("other", json!({})).await.unwrap();
    platform.host.tenant("other").upload("p", component("empty-object.wat")).await.unwrap();
    let others = entries("deleting");

    for name in ["add-one-wasi.wasm", "add-one.wasm"] {
        platform.acme().upload("p", component(name)).await.unwrap();
    }
    let [up, down] = ["up", "down"].map(|cache| on(cache).build());
    for host in [&up, &down] {
        host.start(&platform.flow, json_of(json!({ "n": 1 }))).tenant("acme").settled().await.unwrap();
    }
    down.shutdown().await;
    assert!(entries("deleting") > others && entries("up") == 1 && entries("down") == 1);

    platform.acme().delete().await.unwrap();
    assert_eq!(entries("deleting"), others);
    let _restarted = on("down").build();
    eventually("the other hosts to purge", || (entries("up") + entries("down") == 0).then_some(()));
}
