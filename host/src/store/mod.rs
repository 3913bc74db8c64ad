//! Where runs are kept.
//!
//! A store knows nothing of workflows. It holds each run as a row and a journal of opaque segments, the code
//! that runs are pinned to, and a table of keyed entries for everything else.

mod backup;
pub mod conformance;
mod contents;
mod memory;
#[cfg(feature = "postgres")]
mod postgres;
mod sqlite;
mod transfer;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use crate::{Digest, ErrorCode, Millis, Result, Status, Workflow};

pub use crate::sandbox::Rates;
pub(crate) use backup::Backup;
pub(crate) use contents::{decode, encode, read_blob, read_blobs, read_plan, read_row};
pub use memory::MemoryStore;
#[cfg(feature = "postgres")]
pub use postgres::PostgresStore;
pub use sqlite::SqliteStore;
pub use transfer::{Transferred, transfer};

/// One host's connection to a store, which other hosts may be using too.
///
/// A write returns once it would survive a power cut, and is whole or absent. A read sees only such writes.
/// [`conformance::check`] tests an implementation.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Makes this host the only owner of a run id, unless it has a live owner, this host included.
    ///
    /// `is_new` promises that the id was just made up, so that no run can have it and no other host can know it
    /// before its first commit. A call that is dropped before it returns must leave no claim.
    async fn claim(&self, run: &Arc<str>, is_new: bool) -> Result<Claim>;

    /// Gives a claim up. The claims of a host that dies must lapse by themselves.
    async fn release(&self, run: &Arc<str>);

    /// Fails unless a claim still stands and will for some seconds more. Asked before each effect of a step,
    /// and only once the claim has had a commit.
    /// Only a store whose claims can lapse while their host lives has anything to do here.
    async fn confirm(&self, _run: &Arc<str>) -> Result<()> {
        Ok(())
    }

    /// Writes to a run that this host has claimed. Fails if its journal is not `commit.segments_before` long.
    ///
    /// New runs that bring no new code take their positions in the order in which this host began to commit them.
    async fn commit(&self, commit: Commit) -> Result<()>;

    /// Removes a run that this host has claimed, with its journal and chunks.
    async fn delete(&self, run: &Arc<str>) -> Result<()>;

    /// A run's row, and its journal from some point on.
    async fn read(&self, run: &str, from: ReadFrom) -> Result<Option<StoredRun>>;

    /// Those of a run's chunks that have these names, in the same order. A missing one is an error.
    async fn chunks(&self, run: &str, names: &[Digest]) -> Result<Vec<Bytes>>;

    /// The names of all a run's chunks.
    async fn chunks_of(&self, run: &str) -> Result<Vec<Digest>>;

    /// Runs that pass the filter, newest first, each with its position in that order.
    async fn list(&self, filter: &Filter) -> Result<Vec<(u64, Row)>>;

    /// Up to `limit` runs with no live owner that are to be woken no later than `until`, earliest first.
    async fn due(&self, until: Millis, limit: usize) -> Result<Vec<Arc<str>>>;

    /// One of the blobs of a stored workflow version.
    async fn blob(&self, name: Digest) -> Result<Option<Bytes>>;

    /// The names of all the blobs of a workflow version; none if it is not stored.
    async fn blobs_of(&self, version: Digest) -> Result<Vec<Digest>>;

    /// Drops the versions that no run or entry is pinned to, and the blobs that no version has.
    async fn collect_garbage(&self) -> Result<()>;

    /// The entry with that key.
    async fn get(&self, key: &str) -> Result<Option<Bytes>>;

    /// The version that the entry with that key pins.
    async fn pinned_by(&self, key: &str) -> Result<Option<Digest>>;

    /// The keys that begin with `prefix`, in the order of their bytes.
    async fn keys(&self, prefix: &str) -> Result<Vec<String>>;

    /// Makes all the changes and returns true, or, if one's expectation is not met, none.
    async fn update(&self, changes: Vec<Change>) -> Result<bool>;

    /// Whether it is meant for hosts on several machines. They then keep to a tenant's `concurrency` together.
    fn spans_machines(&self) -> bool {
        false
    }

    /// Whether hosts on other machines may be using the store now, so that a busy host should leave work to them.
    fn has_peers(&self) -> bool {
        false
    }

    /// Where the store's hosts take turns under `rate` rules. Without it, each host keeps to a rate on its own.
    fn rates(&self) -> Option<Arc<dyn Rates>> {
        None
    }

    /// Writes a copy of the whole store, as it was at one moment, to a new file.
    async fn backup(&self, _to: &std::path::Path) -> Result<()> {
        Err(ErrorCode::InvalidInput.because("only a SQLite store is backed up this way; use the database's own tools"))
    }

    /// The folder that the store's file is in, if it has one. Private files that go with it are kept there.
    fn folder(&self) -> Option<&std::path::Path> {
        None
    }

    /// Finishes what is being written and lets go of the store and of all claims. Nothing is called after it.
    async fn close(&self) {}
}

/// What came of [`Store::claim`].
#[derive(Debug)]
pub enum Claim {
    /// The id is now this host's, and no run has it yet.
    Vacant,
    /// The run is now this host's. Here it is, read from its checkpoint.
    Held(StoredRun),
    /// It has a live owner.
    Busy,
}

/// What is known of a run without reading its journal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    /// The run's id.
    pub run: Arc<str>,
    /// Its workflow's id.
    pub workflow: Arc<str>,
    /// The version of the workflow that it is pinned to.
    pub version: Digest,
    /// The tenant that it runs for.
    pub tenant: Option<Arc<str>>,
    /// Where it stands.
    pub status: Status,
    /// Whether it has an open wait.
    pub waiting: bool,
    /// When it next needs a host. While a host drives it this is 0, so that it is due the moment that host dies.
    pub wake_at: Option<Millis>,
    /// When it was last written.
    pub updated_at: Millis,
}

/// One atomic write to a run.
#[derive(Clone, Debug)]
pub struct Commit {
    /// The run's row as it is from now on.
    pub row: Row,
    /// How many segments the journal has so far. With 0 the commit creates the run.
    pub segments_before: u32,
    /// With a new run, its workflow, whose blobs are to be stored unless they are there.
    pub workflow: Option<Workflow>,
    /// The segment to append.
    pub segment: Bytes,
    /// Stands for the whole journal up to and including `segment`. Replaces the one before.
    pub checkpoint: Option<Bytes>,
    /// Parts of large values, named by their content. The run may have some of them already.
    pub chunks: Vec<(Digest, Bytes)>,
    /// Entries to write with it. They expect nothing.
    pub changes: Vec<Change>,
    /// [`Store::release`] comes next, so a store may as well do that in the same write.
    pub is_last: bool,
}

impl Commit {
    /// Creates a run with one segment, and does nothing else.
    fn new(row: Row, segment: Bytes) -> Self {
        let (chunks, changes) = (Vec::new(), Vec::new());
        Self { row, segments_before: 0, workflow: None, segment, checkpoint: None, chunks, changes, is_last: false }
    }
}

/// Where [`Store::read`] begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadFrom {
    /// With the checkpoint and the segments after it, or, if there is none, with the first segment.
    Checkpoint,
    /// With the segment of this number, counting from 0.
    Segment(u32),
}

/// A run as [`Store::read`] finds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredRun {
    /// Its row.
    pub row: Row,
    /// Its checkpoint, if one was asked for and it has one.
    pub checkpoint: Option<Bytes>,
    /// The end of its journal.
    pub segments: Vec<Bytes>,
    /// How many segments the whole journal has.
    pub length: u32,
}

/// Which runs to list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Filter {
    /// Only those of this workflow.
    pub workflow: Option<String>,
    /// Only those with this status.
    pub status: Option<Status>,
    /// Only those of this tenant.
    pub tenant: Option<String>,
    /// Only those with an open wait.
    pub waiting: bool,
    /// Only those last written before this time.
    pub updated_before: Option<Millis>,
    /// Only those older than the one at this position: the `next` of the page before.
    pub after: Option<u64>,
    /// At most this many.
    pub limit: usize,
}

impl Default for Filter {
    fn default() -> Self {
        Self {
            workflow: None,
            status: None,
            tenant: None,
            waiting: false,
            updated_before: None,
            after: None,
            limit: 50,
        }
    }
}

impl Filter {
    /// The statuses that a run can have and pass.
    pub fn statuses(&self) -> impl Iterator<Item = Status> {
        let passes = |status: &Status| self.status.is_none_or(|only| only == *status);
        Status::ALL.into_iter().filter(passes).filter(|status| !(self.waiting && status.is_finished()))
    }
}

/// A change to one keyed entry.
///
/// ```
/// # use wasmstep::*;
/// use wasmstep::store::Change;
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let store = MemoryStore::new();
/// let create = || vec![Change::put("my-app/leader", "this host").expecting(None)];
/// assert!(store.update(create()).await?);
/// assert!(!store.update(create()).await?);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Change {
    /// The entry's key.
    pub key: String,
    /// What it is to hold; `None` removes it.
    pub value: Option<Bytes>,
    /// If set, what it has to hold now; `Some(None)` for an entry that must not exist.
    pub expected: Option<Option<Bytes>>,
    /// A workflow whose blobs are stored with the entry, and kept for as long as it is.
    pub pins: Option<Workflow>,
}

impl Change {
    /// Sets an entry.
    pub fn put(key: impl Into<String>, value: impl Into<Bytes>) -> Self {
        Self { value: Some(value.into()), ..Self::remove(key) }
    }

    /// Removes an entry, if it is there.
    pub fn remove(key: impl Into<String>) -> Self {
        Self { key: key.into(), value: None, expected: None, pins: None }
    }

    /// Gives an entry a value that it never had, which tells hosts that their copies of other entries are stale.
    pub(crate) fn stamp(key: &str) -> Self {
        Self::put(key, rand::random::<[u8; 16]>().to_vec())
    }

    /// Makes the change depend on what the entry holds now.
    #[must_use]
    pub fn expecting(self, value: Option<Bytes>) -> Self {
        Self { expected: Some(value), ..self }
    }

    /// Keeps `workflow` in the store for as long as the entry is.
    #[must_use]
    pub fn pinning(self, workflow: &Workflow) -> Self {
        Self { pins: Some(workflow.clone()), ..self }
    }
}

/// The error of a commit that found another's writes in its run's journal.
pub(crate) fn lost(run: &str) -> crate::Error {
    ErrorCode::StoreFailed.because(format!("run {run} has gone to another host, which will finish it"))
}

/// The error for stored data that is missing or does not read back as it was written.
pub(crate) fn damaged(what: impl std::fmt::Display) -> crate::Error {
    ErrorCode::StoreFailed.because(format!("the store is damaged: {what}; restore it from a backup"))
}
