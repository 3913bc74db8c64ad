//! Loading runs and their plans from the store.
//!
//! A run with a large state, such as thousands of open waits, stays in a bounded cache once it has been loaded. The
//! next answer or page then reads only the segments that have been added since. The last few small runs that have begun
//! to wait are kept too, for a reply that comes at once.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use indexmap::IndexSet;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::POLL;
use crate::admission::Admission;
use crate::format::join;
use crate::model::lru::Lru;
use crate::model::value::{Chunked, Chunks};
use crate::model::weak_map::Locks;
use crate::run::{Journal, Source};
use crate::store::{Row, Store, StoredRun, damaged, read_blob, read_blobs, read_plan};
use crate::workflow::plan::Plan;
use crate::{Digest, Error, ErrorCode, Json, Result, Workflow};

/// Cache sizes, counted as stored text, which is about what it takes in memory.
const CACHED_PLAN_BYTES: usize = 64 << 20;
const CACHED_RUN_BYTES: usize = 64 << 20;
const RECENT_RUN_BYTES: usize = 4 << 20;

/// A run that weighs less is read again in about the time of any call.
const MIN_CACHED_RUN: usize = 64 << 10;

/// How long a caller's read of a large value waits for memory, before it goes ahead regardless.
const MAX_MEMORY_WAIT: Duration = Duration::from_secs(2);

pub(crate) struct Runs {
    pub(super) store: Arc<dyn Store>,
    admission: Arc<Admission>,
    plans: Mutex<Lru<Arc<Plan>>>,
    /// Each with its row's nonce.
    cached: Mutex<Lru<(u64, Journal)>>,
    recent: Mutex<Lru<Box<Recent>>>,
    pub(super) readers: Locks<Arc<str>>,
}

/// A small run as its driver left it. Another host may have gone on with it since.
pub(super) struct Recent {
    pub(super) row: Row,
    pub(super) journal: Journal,
}

/// A driver is ahead of the store, so it shares no copy of its run with readers.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Driving,
    Reading,
}

/// One run's chunks.
pub(crate) struct RunChunks {
    runs: Arc<Runs>,
    run: Arc<str>,
    when_short: WhenShort,
}

/// What becomes of the read of a large value while memory is short.
#[derive(Clone, Copy)]
pub(super) enum WhenShort {
    /// For work that can stay in its durable queue.
    Refuse,
    Wait,
    /// For work that admission has let in. All else may be waiting for it to end.
    GoAhead,
}

impl Runs {
    pub(super) fn new(store: Arc<dyn Store>, admission: Arc<Admission>) -> Arc<Self> {
        let (plans, cached) = (Mutex::new(Lru::new(CACHED_PLAN_BYTES)), Mutex::new(Lru::new(CACHED_RUN_BYTES)));
        let recent = Mutex::new(Lru::new(RECENT_RUN_BYTES));
        Arc::new(Self { store, admission, plans, cached, recent, readers: Locks::default() })
    }

    pub(super) fn chunks(self: &Arc<Self>, run: &Arc<str>, when_short: WhenShort) -> RunChunks {
        RunChunks { runs: self.clone(), run: run.clone(), when_short }
    }

    pub(super) fn take_cached(&self, run: &str, purpose: Purpose) -> Option<(u64, Journal)> {
        let mut cached = self.cached.lock();
        if cached.is_empty() { None } else { cached.remove(&key(run, purpose)) }
    }

    /// Keeps a journal that is exactly what the store has, if it is heavy enough to be worth that.
    pub(super) fn cache(&self, nonce: u64, journal: Journal, purpose: Purpose) {
        let weight = journal.weight();
        if weight >= MIN_CACHED_RUN && weight as u64 <= self.admission.max_memory() / 8 {
            let evicted = self.cached.lock().insert(key(journal.machine.run_id(), purpose), (nonce, journal), weight);
            drop(evicted);
        }
    }

    /// Keeps a run that its driver leaves unfinished, if it is large or may soon get a reply.
    pub(super) fn keep(&self, row: Row, journal: Journal) {
        let (weight, machine) = (journal.weight(), &journal.machine);
        if weight >= MIN_CACHED_RUN {
            self.cache(row.nonce, journal, Purpose::Driving);
        } else if (machine.has_waits() || machine.awaits_others()) && !machine.has_tasks() {
            let key = Digest::of(row.run.as_bytes());
            let evicted = self.recent.lock().insert(key, Box::new(Recent { row, journal }), weight);
            drop(evicted);
        }
    }

    pub(super) fn take_recent(&self, run: &str) -> Option<Box<Recent>> {
        let key = Digest::of(run.as_bytes());
        self.recent.lock().remove(&key)
    }

    pub(super) fn forget(&self, run: &str) {
        drop(self.take_recent(run));
        drop([Purpose::Driving, Purpose::Reading].map(|purpose| self.take_cached(run, purpose)));
    }

    pub(super) async fn read(&self, run: &str, from: u32) -> Result<StoredRun> {
        self.store.read(run, from).await?.ok_or_else(|| no_such_run(run))
    }

    /// The run that the store gave from the end of `known` on, or else from its snapshot.
    pub(super) async fn load(
        &self,
        stored: &mut StoredRun,
        mut known: Option<(u64, Journal)>,
        chunks: &RunChunks,
    ) -> Result<Journal> {
        if known.take_if(|(nonce, known)| *nonce != stored.row.nonce || known.length > stored.length).is_some() {
            *stored = self.read(&stored.row.run, 0).await?;
        }
        let StoredRun { row, segments, length } = &*stored;
        let source = Source { run: &row.run, version: row.version, plan: &self.plan(row.version).await?, chunks };
        let journal = Journal::read(known.map(|(_, known)| known), source, segments, *length).await?;
        journal.filter(|journal| journal.machine.status() == row.status).ok_or_else(|| unreadable(&row.run))
    }

    pub(crate) async fn plan(&self, version: Digest) -> Result<Arc<Plan>> {
        if let Some(plan) = self.plans.lock().get(&version) {
            return Ok(plan);
        }
        let text = read_blob(&*self.store, version).await?;
        let plan = read_plan(version, &text)?;
        self.plans.lock().insert(version, plan.clone(), text.len());
        Ok(plan)
    }

    pub(crate) fn remember(&self, workflow: &Workflow) {
        let version = workflow.version();
        self.plans.lock().insert(version, workflow.plan().clone(), workflow.blobs()[&version].len());
    }

    /// A version that the store holds, with all its code.
    pub(crate) async fn workflow(&self, version: Digest) -> Result<Workflow> {
        let blobs = read_blobs(&*self.store, version).await?;
        Ok(Workflow::stored(self.plan(version).await?, version, blobs))
    }
}

fn key(run: &str, purpose: Purpose) -> Digest {
    Digest::of(&[&[purpose as u8], run.as_bytes()].concat())
}

#[async_trait]
impl Chunks for RunChunks {
    async fn join(&self, value: &Chunked) -> Result<Json> {
        let began = Instant::now();
        while let Err(refusal) = self.runs.admission.check_memory(value.bytes as usize) {
            match self.when_short {
                WhenShort::Refuse => return Err(refusal),
                WhenShort::Wait if began.elapsed() < MAX_MEMORY_WAIT => sleep(POLL).await,
                _ => break,
            }
        }
        let names: IndexSet<_> = value.names.iter().copied().collect();
        let stored = self.runs.store.chunks(&self.run, &Vec::from_iter(names.iter().copied())).await?;
        join(value.names.iter().filter_map(|name| stored.get(names.get_index_of(name)?)))
            .filter(|json| json.as_str().len() as u64 == value.bytes)
            .ok_or_else(|| unreadable(&self.run))
    }
}

pub(super) fn unreadable(run: &str) -> Error {
    damaged(format!("the journal of run {run} does not read back"))
}

pub(crate) fn no_such_run(run: &str) -> Error {
    ErrorCode::NotFound.because(format!("there is no run {run:?} in this store"))
}
