//! The least that the same work can cost: a fresh pooled instance and a call, and one grouped insert a run.

use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use rusqlite::Connection;
use tokio::sync::oneshot;
use wasmtime::component::{Component, ComponentExportIndex, ComponentType, InstancePre, Lift, Linker, ResourceTable};
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig, Store};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

#[derive(Default)]
struct State {
    wasi: WasiCtx,
    table: ResourceTable,
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

#[derive(ComponentType, Lift)]
#[component(record)]
struct Failure {
    message: String,
    permanent: bool,
}

#[derive(Clone)]
pub struct BareStep {
    pre: InstancePre<State>,
    execute: ComponentExportIndex,
}

impl BareStep {
    /// Has no time limit, no memory limit and no way to wait, and may not call `ctx`.
    pub fn load(path: &Path) -> Self {
        let mut pool = PoolingAllocationConfig::new();
        pool.max_tables_per_module(4).table_elements(100_000).total_memories(64);
        pool.linear_memory_keep_resident(2 << 20).table_keep_resident(64 << 10).pagemap_scan(Enabled::Auto);
        let engine = Engine::new(Config::new().concurrency_support(false).allocation_strategy(pool)).unwrap();
        let component = Component::from_file(&engine, path).unwrap();
        let mut linker = Linker::new(&engine);
        linker.allow_shadowing(true).define_unknown_imports_as_traps(&component).unwrap();
        wasmtime_wasi::p2::add_to_linker_sync(&mut linker).unwrap();
        let step = component.get_export_index(None, "wasmstep:step/step@0.1.0");
        let execute = component.get_export_index(step.as_ref(), "execute").unwrap();
        Self { pre: linker.instantiate_pre(&component).unwrap(), execute }
    }

    pub fn call(&self, input: &str) -> String {
        let mut store = Store::new(self.pre.engine(), State::default());
        let instance = self.pre.instantiate(&mut store).unwrap();
        let execute = instance.get_typed_func::<(&str,), (Result<String, Failure>,)>(&mut store, self.execute);
        let (output,) = execute.unwrap().call(&mut store, (input,)).unwrap();
        output.unwrap_or_else(|Failure { message, permanent }| panic!("{message} (permanent: {permanent})"))
    }

    /// The mean time of a call, on one thread.
    pub fn time(&self, input: &str, calls: u32) -> Duration {
        self.call(input);
        let began = Instant::now();
        (0..calls).for_each(|_| drop(self.call(input)));
        began.elapsed() / calls
    }
}

#[derive(Clone)]
pub struct BareStore(mpsc::Sender<(String, oneshot::Sender<()>)>);

impl BareStore {
    pub fn open(path: &Path) -> Self {
        let db = Connection::open(path).unwrap();
        db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE runs (journal TEXT)")
            .unwrap();
        let (sender, rows) = mpsc::channel::<(String, oneshot::Sender<()>)>();
        std::thread::spawn(move || {
            let statement = |sql| db.prepare(sql).unwrap();
            let [mut begin, mut insert, mut commit] = ["BEGIN", "INSERT INTO runs VALUES (?)", "COMMIT"].map(statement);
            while let Ok(first) = rows.recv() {
                begin.execute([]).unwrap();
                let batch = std::iter::once(first).chain(rows.try_iter());
                let callers: Vec<_> =
                    batch.map(|(row, caller)| insert.execute([row]).map(|_| caller).unwrap()).collect();
                commit.execute([]).unwrap();
                callers.into_iter().for_each(|caller| caller.send(()).unwrap());
            }
        });
        Self(sender)
    }

    pub async fn insert(&self, row: String) {
        let (caller, synced) = oneshot::channel();
        self.0.send((row, caller)).unwrap();
        synced.await.unwrap();
    }
}
