//! A store that lasts as long as the process.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;

use super::{Change, Claim, Commit, Committed, Filter, Row, Store, StoredRun, change, missing_chunk};
use crate::{Digest, Millis, Result, Term, Workflow};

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
    /// The times and positions of the runs in each queue that has any.
    queues: HashMap<Arc<str>, BTreeSet<(Millis, u64)>>,
    timers: BTreeSet<(Millis, u64)>,
    /// The keys of unfinished runs, each with a run's position.
    keys: BTreeSet<(Arc<str>, u64)>,
    terms: BTreeSet<(Term, u64)>,
    owners: HashMap<Arc<str>, u64>,
    hosts: u64,
    versions: HashMap<Digest, Workflow>,
    /// Each entry's value, and the version that it pins.
    entries: BTreeMap<String, (Bytes, Option<Digest>)>,
}

struct Run {
    row: Row,
    /// The journal from its last snapshot on.
    segments: Vec<Bytes>,
    length: u32,
    pages: BTreeMap<u64, Bytes>,
    chunks: HashMap<Digest, Bytes>,
    terms: BTreeSet<Term>,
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

    fn read(&self, id: &str, from: u32) -> Option<StoredRun> {
        let Run { row, segments, length, .. } = self.run(id)?;
        let first = segments.len().saturating_sub(length.saturating_sub(from) as usize);
        Some(StoredRun { row: row.clone(), segments: segments[first..].to_vec(), length: *length })
    }

    fn due(&self, times: &BTreeSet<(Millis, u64)>, until: Millis, limit: usize) -> Vec<Arc<str>> {
        let runs = times.iter().take_while(|(at, _)| *at <= until).map(|(_, position)| &self.runs[position].row.run);
        runs.filter(|run| !self.owners.contains_key(*run)).take(limit).cloned().collect()
    }

    /// Takes a run out, with its place in its queue.
    fn take(&mut self, id: &str) -> Option<(u64, Run)> {
        let (position, run) = self.runs.remove_entry(&self.positions.remove(id)?)?;
        run.row.timer_at.map(|at| self.timers.remove(&(at, position)));
        run.row.key.clone().map(|key| self.keys.remove(&(key, position)));
        if let Some((name, at)) = run.row.queue.as_ref().zip(run.row.wake_at)
            && let Some(queue) = self.queues.get_mut(name)
            && queue.remove(&(at, position))
            && queue.is_empty()
        {
            self.queues.remove(name);
        }
        Some((position, run))
    }

    fn insert(&mut self, position: u64, run: Run) {
        self.timers.extend(run.row.timer_at.map(|at| (at, position)));
        self.keys.extend(run.row.key.clone().filter(|_| !run.row.status.is_finished()).map(|key| (key, position)));
        if let Some((name, at)) = run.row.queue.clone().zip(run.row.wake_at) {
            self.queues.entry(name).or_default().insert((at, position));
        }
        self.positions.insert(run.row.run.clone(), position);
        self.runs.insert(position, run);
    }

    fn edit(&mut self, id: &str, edit: impl FnOnce(&mut Row)) {
        if let Some((position, mut run)) = self.take(id) {
            edit(&mut run.row);
            self.insert(position, run);
        }
    }

    fn with_key(&self, key: &Arc<str>) -> impl Iterator<Item = (u64, &Row)> {
        self.keys
            .range((key.clone(), 0)..=(key.clone(), u64::MAX))
            .map(|(_, position)| (*position, &self.runs[position].row))
    }

    fn holder(&self, key: Option<&Arc<str>>) -> Option<&Row> {
        Some(self.with_key(key?).next()?.1)
    }

    /// Wakes the key's holder, if it waits for the key.
    fn pass_key(&mut self, key: Option<&Arc<str>>) -> bool {
        let Some(run) = self.holder(key).filter(|holder| holder.awaits_key()).map(|holder| holder.run.clone()) else {
            return false;
        };
        self.edit(&run, |row| {
            (row.queue, row.wake_at) = (Some(Row::own_queue(row.tenant.as_deref(), &row.workflow)), Some(0))
        });
        true
    }

    fn commit(&mut self, commit: Commit) -> Committed {
        let (id, length) = (commit.row.run.clone(), commit.segments_before + 1);
        let (stored, key) = (self.run(&id), commit.row.key_to_pass().cloned());
        if !commit.follows(stored.map(|run| (run.length, run.row.nonce))) {
            let is_repeat = stored.is_some_and(|run| {
                (run.length, run.row.nonce, run.segments.last()) == (length, commit.row.nonce, Some(&commit.segment))
            });
            return if is_repeat && !commit.is_presumed {
                Committed::repeated(self.holder(key.as_ref()))
            } else {
                Committed::Lost
            };
        }
        if commit.retries.as_ref().is_some_and(|other| self.run(other).is_none_or(|it| it.row.retried_by.is_some())) {
            return Committed::NotRetried;
        }
        if commit.needs_key && stored.is_none() && self.holder(commit.row.key.as_ref()).is_some() {
            return Committed::KeyTaken;
        }
        if !self.update(&commit.changes) {
            return Committed::Unmet;
        }
        let (position, mut run) = self.take(&id).unwrap_or_else(|| {
            self.created += 1;
            let (segments, length, pages, chunks, terms) = Default::default();
            (self.created, Run { row: commit.row.clone(), segments, length, pages, chunks, terms })
        });
        if commit.is_snapshot {
            run.segments.clear();
        }
        (run.row, run.length) = (Row { retried_by: run.row.retried_by, ..commit.row }, length);
        run.segments.push(commit.segment);
        run.pages.extend(commit.pages);
        run.chunks.extend(commit.chunks);
        for (term, holds) in commit.terms {
            match holds {
                true => (run.terms.insert(term), self.terms.insert((term, position))),
                false => (run.terms.remove(&term), self.terms.remove(&(term, position))),
            };
        }
        self.insert(position, run);
        if let Some(other) = commit.retries {
            self.edit(&other, |row| row.retried_by = Some(id));
        }
        if let Some(workflow) = commit.workflow {
            self.pin(workflow);
        }
        Committed::done(self.pass_key(key.as_ref()))
    }

    fn pin(&mut self, workflow: Workflow) -> Digest {
        self.versions.entry(workflow.version()).or_insert(workflow).version()
    }

    fn entry(&self, key: &str) -> Result<Option<Bytes>, Infallible> {
        Ok(self.entries.get(key).map(|(value, _)| value.clone()))
    }

    fn update(&mut self, changes: &[Change]) -> bool {
        let Ok(true) = change::are_met(changes, |key| self.entry(key)) else { return false };
        for change in changes {
            let pins = change.pins.clone().map(|workflow| self.pin(workflow));
            match change.new_value(|key| self.entry(key)) {
                Ok(Some(value)) => self.entries.insert(change.key.clone(), (value, pins)),
                Ok(None) => self.entries.remove(&change.key),
            };
        }
        true
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn claim(&self, run: &Arc<str>, from: Option<u32>) -> Result<Claim> {
        let mut data = self.data.lock();
        if data.owners.contains_key(run) {
            return Ok(Claim::Busy);
        }
        data.owners.insert(run.clone(), self.host);
        Ok(from.and_then(|from| data.read(run, from)).map_or(Claim::Vacant, Claim::Held))
    }

    async fn release(&self, run: &Arc<str>) {
        let mut data = self.data.lock();
        if data.owners.get(run) == Some(&self.host) {
            data.owners.remove(run);
        }
    }

    async fn commit(&self, commit: Commit) -> Result<Committed> {
        Ok(self.data.lock().commit(commit))
    }

    async fn reschedule(&self, row: &Row) -> Result<()> {
        let Row { run, key, queue, wake_at, timer_at, blocked, .. } = row.clone();
        let mut data = self.data.lock();
        data.edit(&run, |row| {
            (row.queue, row.wake_at, row.timer_at, row.blocked) = (queue, wake_at, timer_at, blocked)
        });
        data.pass_key(key.as_ref());
        Ok(())
    }

    async fn delete(&self, run: &Arc<str>) -> Result<()> {
        let mut data = self.data.lock();
        if let Some((position, Run { row, terms, .. })) = data.take(run) {
            terms.into_iter().for_each(|term| _ = data.terms.remove(&(term, position)));
            data.pass_key(row.key.as_ref());
        }
        Ok(())
    }

    async fn read(&self, run: &str, from: u32) -> Result<Option<StoredRun>> {
        Ok(self.data.lock().read(run, from))
    }

    async fn pages(&self, run: &str, numbers: Range<u64>, limit: usize) -> Result<Vec<(u64, Bytes)>> {
        let data = self.data.lock();
        let pages = data.run(run).into_iter().flat_map(|run| run.pages.range(numbers.start..));
        let pages = pages.take_while(|(number, _)| **number < numbers.end).take(limit);
        Ok(pages.map(|(number, page)| (*number, page.clone())).collect())
    }

    async fn chunks(&self, run: &str, names: &[Digest]) -> Result<Vec<Bytes>> {
        let data = self.data.lock();
        let chunks: Option<_> = names.iter().map(|name| data.run(run)?.chunks.get(name).cloned()).collect();
        chunks.ok_or_else(|| missing_chunk(run))
    }

    async fn chunks_of(&self, run: &str) -> Result<Vec<Digest>> {
        Ok(self.data.lock().run(run).iter().flat_map(|run| run.chunks.keys()).copied().collect())
    }

    async fn list(&self, filter: &Filter) -> Result<Vec<(u64, Row)>> {
        let passes = |run: &Run| filter.passes(&run.row) && filter.terms.iter().all(|term| run.terms.contains(term));
        let data = self.data.lock();
        let runs = data.runs.range(..filter.after.unwrap_or(u64::MAX)).rev().filter(|(_, run)| passes(run));
        Ok(runs.take(filter.limit).map(|(position, run)| (*position, run.row.clone())).collect())
    }

    async fn with_key(&self, key: &str, limit: usize) -> Result<Vec<(u64, Row)>> {
        Ok(self.data.lock().with_key(&key.into()).take(limit).map(|(position, row)| (position, row.clone())).collect())
    }

    async fn with_term(&self, term: Term, limit: usize) -> Result<Vec<Arc<str>>> {
        let data = self.data.lock();
        let positions = data.terms.range((term, 0)..=(term, u64::MAX)).take(limit);
        Ok(positions.map(|(_, position)| data.runs[position].row.run.clone()).collect())
    }

    async fn terms_of(&self, run: &str) -> Result<Vec<Term>> {
        Ok(self.data.lock().run(run).iter().flat_map(|run| &run.terms).copied().collect())
    }

    async fn queues(&self, until: Millis) -> Result<Vec<Arc<str>>> {
        let data = self.data.lock();
        let due = data.queues.iter().filter(|(_, runs)| runs.first().is_some_and(|(at, _)| *at <= until));
        Ok(due.map(|(name, _)| name.clone()).collect())
    }

    async fn due(&self, queue: &str, until: Millis, limit: usize) -> Result<Vec<Arc<str>>> {
        let data = self.data.lock();
        Ok(data.queues.get(queue).map(|runs| data.due(runs, until, limit)).unwrap_or_default())
    }

    async fn due_while_queued(&self, until: Millis, limit: usize) -> Result<Vec<Arc<str>>> {
        let data = self.data.lock();
        Ok(data.due(&data.timers, until, limit))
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
        Ok(self.data.lock().update(&changes))
    }

    async fn close(&self) {
        self.release_all();
    }
}
