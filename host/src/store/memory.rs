//! A store that lasts as long as the process.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;

use super::{Change, Claim, Commit, Filter, ReadFrom, Row, Store, StoredRun, damaged, lost};
use crate::{Digest, Millis, Result, Workflow};

/// Keeps runs in memory, for tests and for work that need not outlive the process.
///
/// ```
/// # use wasmstep::*;
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let store = MemoryStore::new();
/// let (one, other) = (Host::builder(store.connect()).build(), Host::builder(store).build());
/// one.issue_token(Token::new("shared", Scope::Read)).await?;
/// assert_eq!(other.tokens().await?.len(), 1);
/// # Ok(()) }
/// ```
#[derive(Default)]
pub struct MemoryStore {
    data: Arc<Mutex<Data>>,
    host: u64,
}

#[derive(Default)]
struct Data {
    runs: BTreeMap<u64, Run>,
    positions: HashMap<Arc<str>, u64>,
    created: u64,
    wakes: BTreeSet<(Millis, Arc<str>)>,
    owners: HashMap<Arc<str>, u64>,
    hosts: u64,
    versions: HashMap<Digest, Workflow>,
    /// Each entry's value, and the version that it pins.
    entries: BTreeMap<String, (Bytes, Option<Digest>)>,
}

struct Run {
    row: Row,
    segments: Vec<Bytes>,
    /// With the number of segments that it stands for.
    checkpoint: Option<(Bytes, usize)>,
    chunks: HashMap<Digest, Bytes>,
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    /// Another host's connection to the same store. Dropping a connection is that host's death.
    pub fn connect(&self) -> Self {
        let mut data = self.data.lock();
        data.hosts += 1;
        Self { data: self.data.clone(), host: data.hosts }
    }

    fn release_all(&self) {
        self.data.lock().owners.retain(|_, owner| *owner != self.host);
    }
}

impl Drop for MemoryStore {
    fn drop(&mut self) {
        self.release_all();
    }
}

impl Data {
    fn run(&self, id: &str) -> Option<&Run> {
        self.runs.get(self.positions.get(id)?)
    }

    fn read(&self, id: &str, from: ReadFrom) -> Option<StoredRun> {
        let run = self.run(id)?;
        let (checkpoint, first) = match from {
            ReadFrom::Checkpoint => run.checkpoint.clone().unzip(),
            ReadFrom::Segment(first) => (None, Some(first as usize)),
        };
        let segments = run.segments.get(first.unwrap_or(0)..).unwrap_or_default().to_vec();
        Some(StoredRun { row: run.row.clone(), checkpoint, segments, length: run.segments.len() as u32 })
    }

    fn take(&mut self, id: &Arc<str>) -> Option<(u64, Run)> {
        let (position, run) = self.runs.remove_entry(&self.positions.remove(id)?)?;
        if let Some(at) = run.row.wake_at {
            self.wakes.remove(&(at, id.clone()));
        }
        Some((position, run))
    }

    fn pin(&mut self, workflow: Workflow) -> Digest {
        self.versions.entry(workflow.version()).or_insert(workflow).version()
    }

    fn change(&mut self, Change { key, value, pins, .. }: Change) {
        let pins = pins.map(|workflow| self.pin(workflow));
        match value {
            Some(value) => self.entries.insert(key, (value, pins)),
            None => self.entries.remove(&key),
        };
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn claim(&self, run: &Arc<str>, _is_new: bool) -> Result<Claim> {
        let mut data = self.data.lock();
        if data.owners.contains_key(run) {
            return Ok(Claim::Busy);
        }
        data.owners.insert(run.clone(), self.host);
        Ok(data.read(run, ReadFrom::Checkpoint).map_or(Claim::Vacant, Claim::Held))
    }

    async fn release(&self, run: &Arc<str>) {
        let mut data = self.data.lock();
        if data.owners.get(run) == Some(&self.host) {
            data.owners.remove(run);
        }
    }

    async fn commit(&self, commit: Commit) -> Result<()> {
        let (mut data, id) = (self.data.lock(), commit.row.run.clone());
        if data.run(&id).map_or(0, |run| run.segments.len()) != commit.segments_before as usize {
            return Err(lost(&id));
        }
        let (position, mut run) = data.take(&id).unwrap_or_else(|| {
            data.created += 1;
            (
                data.created,
                Run { row: commit.row.clone(), segments: Vec::new(), checkpoint: None, chunks: HashMap::new() },
            )
        });
        run.row = commit.row;
        run.segments.push(commit.segment);
        run.checkpoint = commit.checkpoint.map(|checkpoint| (checkpoint, run.segments.len())).or(run.checkpoint);
        run.chunks.extend(commit.chunks);
        data.wakes.extend(run.row.wake_at.map(|at| (at, id.clone())));
        data.positions.insert(id, position);
        data.runs.insert(position, run);
        if let Some(workflow) = commit.workflow {
            data.pin(workflow);
        }
        commit.changes.into_iter().for_each(|change| data.change(change));
        Ok(())
    }

    async fn delete(&self, run: &Arc<str>) -> Result<()> {
        self.data.lock().take(run);
        Ok(())
    }

    async fn read(&self, run: &str, from: ReadFrom) -> Result<Option<StoredRun>> {
        Ok(self.data.lock().read(run, from))
    }

    async fn chunks(&self, run: &str, names: &[Digest]) -> Result<Vec<Bytes>> {
        let data = self.data.lock();
        let chunks: Option<_> = names.iter().map(|name| data.run(run)?.chunks.get(name).cloned()).collect();
        chunks.ok_or_else(|| damaged(format!("a value of run {run} is missing")))
    }

    async fn chunks_of(&self, run: &str) -> Result<Vec<Digest>> {
        Ok(self.data.lock().run(run).iter().flat_map(|run| run.chunks.keys()).copied().collect())
    }

    async fn list(&self, filter: &Filter) -> Result<Vec<(u64, Row)>> {
        let passes = |row: &Row| {
            filter.workflow.as_deref().is_none_or(|only| only == &*row.workflow)
                && filter.status.is_none_or(|only| only == row.status)
                && (filter.tenant.is_none() || filter.tenant.as_deref() == row.tenant.as_deref())
                && (row.waiting || !filter.waiting)
                && filter.updated_before.is_none_or(|time| row.updated_at < time)
        };
        let data = self.data.lock();
        let runs = data.runs.range(..filter.after.unwrap_or(u64::MAX)).rev().filter(|(_, run)| passes(&run.row));
        Ok(runs.take(filter.limit).map(|(position, run)| (*position, run.row.clone())).collect())
    }

    async fn due(&self, until: Millis, limit: usize) -> Result<Vec<Arc<str>>> {
        let data = self.data.lock();
        let due = data.wakes.iter().take_while(|(at, _)| *at <= until).map(|(_, run)| run);
        Ok(due.filter(|run| !data.owners.contains_key(*run)).take(limit).cloned().collect())
    }

    async fn blob(&self, name: Digest) -> Result<Option<Bytes>> {
        Ok(self.data.lock().versions.values().find_map(|workflow| workflow.blobs().get(&name)).cloned())
    }

    async fn blobs_of(&self, version: Digest) -> Result<Vec<Digest>> {
        Ok(self.data.lock().versions.get(&version).iter().flat_map(|it| it.blobs().keys()).copied().collect())
    }

    async fn collect_garbage(&self) -> Result<()> {
        let mut data = self.data.lock();
        let pinned = data.entries.values().filter_map(|(_, pins)| *pins);
        let used: HashSet<_> = data.runs.values().map(|run| run.row.version).chain(pinned).collect();
        data.versions.retain(|version, _| used.contains(version));
        Ok(())
    }

    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        Ok(self.data.lock().entries.get(key).map(|(value, _)| value.clone()))
    }

    async fn pinned_by(&self, key: &str) -> Result<Option<Digest>> {
        Ok(self.data.lock().entries.get(key).and_then(|(_, pins)| *pins))
    }

    async fn keys(&self, prefix: &str) -> Result<Vec<String>> {
        let data = self.data.lock();
        let keys = data.entries.range(prefix.to_owned()..).map(|(key, _)| key);
        Ok(keys.take_while(|key| key.starts_with(prefix)).cloned().collect())
    }

    async fn update(&self, changes: Vec<Change>) -> Result<bool> {
        let mut data = self.data.lock();
        let is_expected = |change: &Change| {
            let current = data.entries.get(&change.key).map(|(value, _)| value);
            change.expected.as_ref().is_none_or(|expected| expected.as_ref() == current)
        };
        let holds = changes.iter().all(is_expected);
        if holds {
            changes.into_iter().for_each(|change| data.change(change));
        }
        Ok(holds)
    }

    async fn close(&self) {
        self.release_all();
    }
}
