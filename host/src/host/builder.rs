//! Setting a host up.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;

use super::Host;
use crate::admission::{self, Admission};
use crate::engine::{Engine, Environment, Options};
use crate::sandbox::effects::Effects;
use crate::sandbox::{Live, Sandbox, SandboxOptions};
use crate::store::{Row, Store};
use crate::tenant::{KeySource, Tenants, Vault};
use crate::workflow::access::{Secrets, vars};
use crate::{Event, Native};

const SECRET_PREFIX: &str = "WASMSTEP_SECRET_";
const TENANT_KEY: &str = "WASMSTEP_TENANT_KEY";
const PROXY: &str = "WASMSTEP_PROXY";

/// Keeps a watcher's panic from unwinding through the host, which may hold a run's claim.
fn contain(watch: impl FnOnce()) {
    if catch_unwind(AssertUnwindSafe(watch)).is_err() {
        tracing::warn!("a watcher has panicked");
    }
}

/// The settings of a [`Host`] that is yet to be built.
///
/// ```
/// # use wasmstep::*;
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let host = Host::builder(MemoryStore::new())
///     .secrets_from_env()
///     .public_url("https://flows.example.com")
///     .on_event(|row, event| println!("{} {:?}", row.run, event.kind))
///     .build();
/// host.shutdown().await;
/// # Ok(()) }
/// ```
#[must_use]
pub struct HostBuilder {
    store: Arc<dyn Store>,
    options: Options,
    admission: admission::Options,
    secrets: HashMap<String, String>,
    vars: HashMap<String, String>,
    proxy: Option<String>,
    public_url: String,
    sandbox: SandboxOptions,
    /// In place of the live ones.
    effects: Option<Arc<dyn Effects>>,
    natives: HashMap<String, Native>,
    tenant_key: Option<KeySource>,
}

impl HostBuilder {
    pub(super) fn new(store: Arc<dyn Store>) -> Self {
        let options = Options { sweeps: true, on_progress: None, on_event: None };
        let cache = dirs::cache_dir().map(|cache| cache.join("wasmstep"));
        let sandbox = SandboxOptions { cache, ..Default::default() };
        let (admission, secrets, natives) = Default::default();
        Self {
            store,
            options,
            admission,
            secrets,
            vars: HashMap::new(),
            proxy: None,
            public_url: "http://127.0.0.1:7878".into(),
            sandbox,
            effects: None,
            natives,
            tenant_key: None,
        }
    }

    /// Gives `${secrets.NAME}` a value. An empty value counts as none.
    pub fn secret(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let secret = Some((name.into(), value.into())).filter(|(_, value)| !value.is_empty());
        self.secrets.extend(secret);
        self
    }

    /// Gives `${vars.NAME}` a value. An empty value counts as none.
    pub fn var(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.vars.extend(Some((name.into(), value.into())).filter(|(_, value)| !value.trim().is_empty()));
        self
    }

    /// Sends all of steps' requests by way of the proxy at this `http://` URL, which may hold a user and a password.
    pub fn proxy(mut self, url: impl Into<String>) -> Self {
        self.proxy = Some(url.into());
        self
    }

    /// Takes each environment variable `WASMSTEP_SECRET_NAME` as the secret `NAME` and each `WASMSTEP_VAR_NAME` as
    /// that [variable](Self::var), `WASMSTEP_TENANT_KEY` as the [key](Self::tenant_key) to tenants' secrets, and
    /// `WASMSTEP_PROXY` as the [proxy](Self::proxy).
    pub fn secrets_from_env(self) -> Self {
        let set = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        set.filter(|(_, value)| !value.is_empty()).fold(self, |builder, (name, value)| {
            match (name.strip_prefix(SECRET_PREFIX), name.strip_prefix(vars::PREFIX)) {
                (Some(name), _) => builder.secret(name, value),
                (_, Some(name)) => builder.var(name, value),
                _ if name == TENANT_KEY => builder.tenant_key(value),
                _ if name == PROXY => builder.proxy(value),
                _ => builder,
            }
        })
    }

    /// The key that tenants' secrets are encrypted with: 32 or more random characters, the same on every host.
    pub fn tenant_key(mut self, key: impl Into<String>) -> Self {
        self.tenant_key = Some(KeySource::Text(key.into()));
        self
    }

    /// The file that holds that key, which is made with the first secret. By default it is `tenant.key`, beside a
    /// SQLite store, and otherwise under `wasmstep` in the user's data folder.
    pub fn tenant_key_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.tenant_key = Some(KeySource::File(path.into()));
        self
    }

    /// Gives `native: NAME` its step. Runs that need one that is missing are refused, or left to another host.
    pub fn native(mut self, name: impl Into<String>, step: Native) -> Self {
        self.natives.insert(name.into(), step);
        self
    }

    /// Where compiled code is kept between processes; `None` for nowhere. By default, the user's cache folder.
    pub fn cache(mut self, folder: Option<PathBuf>) -> Self {
        self.sandbox.cache = folder;
        self
    }

    /// The program that compiles components, in a child process and under time and memory caps: a `wasmstep` binary of
    /// this version, or one that calls [`crate::compile_child`].
    ///
    /// By default it is the running program, which turns into the compiler before its `main` begins. Only a host in a
    /// shared library has to name one.
    pub fn compiler(mut self, program: impl Into<PathBuf>) -> Self {
        self.sandbox.compiler = Some(program.into());
        self
    }

    /// How many steps may have a sandbox at once. Others wait their turn.
    pub fn max_sandboxes(mut self, count: u32) -> Self {
        self.admission.sandboxes = count.max(1);
        self
    }

    /// How many runs the host drives at once, 10,000 by default. Past that, a start is refused as `overloaded`.
    /// Runs that only wait, sleep, or are behind a `rate` or a tenant's `concurrency` do not count.
    pub fn max_active_runs(mut self, count: usize) -> Self {
        self.admission.max_active = count.max(1);
        self
    }

    /// The memory that the whole process may take. Near it, work waits and starts are refused as `overloaded`.
    /// By default it is three quarters of what the machine, or the process's cgroup, allows.
    pub fn max_memory(mut self, bytes: u64) -> Self {
        self.admission.max_memory = Some(bytes);
        self
    }

    /// Whether the host fires timers and takes over dead hosts' runs unasked, as it does by default.
    /// Otherwise only [`Host::recover`] does.
    pub fn recover_unasked(mut self, unasked: bool) -> Self {
        self.options.sweeps = unasked;
        self
    }

    /// Where the links that `notify` steps are given point to.
    pub fn public_url(mut self, url: &str) -> Self {
        self.public_url = url.trim_end_matches('/').into();
        self
    }

    /// Calls `watcher` with each event of the runs that this host drives, once it is on disk. It must be quick.
    /// A panic in this or any other watcher is logged, and changes nothing for the run.
    pub fn on_event(mut self, watcher: impl Fn(&Row, &Event) + Send + Sync + 'static) -> Self {
        self.options.on_event = Some(Arc::new(move |row, event| contain(|| watcher(row, event))));
        self
    }

    /// Calls `watcher` with a run's id and each of its events as it happens, for display. It must be quick.
    /// Such an event is provisional: a crash may take it back.
    pub fn on_progress(mut self, watcher: impl Fn(&str, &Event) + Send + Sync + 'static) -> Self {
        self.options.on_progress = Some(Arc::new(move |run, event| contain(|| watcher(run, event))));
        self
    }

    /// Calls `watcher` with a step's name and `true` when its compilation begins, and `false` when that ends.
    pub fn on_compile(mut self, watcher: impl Fn(&str, bool) + Send + Sync + 'static) -> Self {
        self.sandbox.on_compile = Some(Arc::new(move |name, has_begun| contain(|| watcher(name, has_begun))));
        self
    }

    #[cfg(feature = "cli")]
    pub(crate) fn effects(mut self, effects: Arc<dyn Effects>) -> Self {
        self.effects = Some(effects);
        self
    }

    #[cfg(test)]
    pub(super) fn measuring_memory(mut self, resident: impl Fn() -> u64 + Send + Sync + 'static) -> Self {
        self.admission.resident = Arc::new(resident);
        self
    }

    /// Starts the host on the current Tokio runtime.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    pub fn build(self) -> Host {
        let key = self.tenant_key.unwrap_or_else(|| KeySource::default_for(&*self.store));
        let admission = Admission::new(self.store.clone(), self.admission);
        let secrets = Secrets { host: self.secrets.into(), vars: self.vars.into(), ..Secrets::default() };
        let effects = self.effects.unwrap_or_else(|| Arc::new(Live::new(secrets, self.proxy.as_deref())));
        let sandbox = Sandbox::new(self.sandbox, effects.clone(), admission.clone());
        let tenants = Tenants::new(self.store.clone(), Vault::new(key), sandbox.clone());
        if self.options.sweeps {
            tenants.begin_purge();
        }
        let environment = Environment {
            store: self.store,
            effects,
            sandbox,
            tenants,
            natives: self.natives.into(),
            public_url: self.public_url,
            is_closed: false.into(),
        };
        Host::on(Engine::new(environment, admission, self.options))
    }
}
