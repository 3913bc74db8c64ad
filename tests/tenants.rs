//! Tenants: their plugins, secrets, quotas and logs, and what their tokens reach.

mod api;
mod plugins;
mod quotas;
mod secrets;

use serde_json::{Value, json};
use wasmstep::{Host, HostBuilder, Json, MemoryStore, Plugin, PluginKind, Result, Run, Source, Store, Workflow};

use crate::support::host;

const KEY: &str = "a key that is long enough for the tests";

fn builder(store: impl Store) -> HostBuilder {
    host(store).tenant_key(KEY)
}

/// A host with one deployed workflow, and the tenant `acme`.
struct Platform {
    host: Host,
    flow: Workflow,
}

impl Platform {
    async fn new(steps: Value, settings: Value) -> Self {
        Self::on(builder(MemoryStore::new()), steps, settings).await
    }

    async fn on(builder: HostBuilder, steps: Value, settings: Value) -> Self {
        let host = builder.build();
        let file = json!({ "id": "flow", "steps": steps }).to_string();
        let flow = host.load(Source::memory("flow.json", file)).await.unwrap();
        host.deploy(&flow, "test").await.unwrap();
        let platform = Self { host, flow };
        platform.put("acme", settings).await.unwrap();
        platform
    }

    async fn put(&self, tenant: &str, settings: Value) -> Result<()> {
        self.host.tenant(tenant).put(serde_json::from_value(settings).unwrap()).await.map(drop)
    }

    fn acme(&self) -> wasmstep::Tenant<'_> {
        self.host.tenant("acme")
    }

    /// Uploads a script as the plugin `p` of `acme`.
    async fn upload(&self, source: &str) -> Result<()> {
        self.acme().upload("p", script(source)).await.map(drop)
    }

    async fn start(&self, tenant: &str, input: Value) -> Result<Run> {
        self.host.start(&self.flow, json_of(input)).tenant(tenant).settled().await
    }

    async fn run(&self, input: Value) -> Run {
        self.start("acme", input).await.unwrap()
    }

    async fn messages(&self, tenant: &str) -> Vec<String> {
        self.host.tenant(tenant).logs(usize::MAX).await.unwrap().into_iter().map(|entry| entry.message).collect()
    }
}

fn plugin_node() -> Value {
    json!({ "id": "custom", "plugin": "p" })
}

fn script(source: &str) -> Plugin {
    Plugin::new(PluginKind::TypeScript, source.to_owned())
}

fn json_of(value: Value) -> Json {
    Json::from_value(&value).unwrap()
}

#[track_caller]
fn result(run: Run) -> Value {
    run.result.unwrap_or_else(|| panic!("{}: {:?}", run.status, run.error)).to().unwrap()
}

/// The message, of a run that has to have failed with `code`.
#[track_caller]
fn failure(run: Run, code: &str) -> String {
    let error = run.error.unwrap_or_else(|| panic!("{}: {:?}", run.status, run.result));
    assert_eq!(error.code.to_string(), code, "{}", error.message);
    error.message
}

/// The message, of a call that has to have been refused with `code`.
#[track_caller]
fn refusal<T: std::fmt::Debug>(outcome: Result<T>, code: &str) -> String {
    let error = outcome.unwrap_err();
    assert_eq!(error.code.to_string(), code, "{error}");
    error.message
}
