//! Where runs are kept.
//!
//! A store knows nothing of workflows. It holds each run as a row, a journal of opaque segments and the opaque pages of
//! its history; the code that runs are pinned to; and a table of keyed entries for everything else.

mod backup;
mod change;
pub mod conformance;
mod contents;
mod filter;
mod format1;
mod memory;
#[cfg(feature = "postgres")]
mod postgres;
mod rows;
mod search;
mod sqlite;
mod transfer;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use crate::{Blocked, Digest, ErrorCode, Millis, Result, Status, Term, Workflow};

pub(crate) use backup::Backup;
pub use change::Change;
pub(crate) use change::count;
pub(crate) use contents::{decode, encode, read_blob, read_blobs, read_plan, read_row};
pub use filter::Filter;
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
    /// The run comes as [`Store::read`] gives it from the segment `from`. `None` promises that the id was just made
    /// up, so that no run can have it and no other host can know it before its first commit.
    /// A call that is dropped before it returns must leave no claim.
    async fn claim(&self, run: &Arc<str>, from: Option<u32>) -> Result<Claim>;

    /// As [`Store::claim`], for a host that believes it knows what the id holds. False if it has a live owner.
    ///
    /// The next call for the run is a commit or a release. So a store with round trips may say true at once, and claim
    /// the id in one trip with that commit, which is [`Committed::Lost`] if another host has it.
    async fn claim_unread(&self, run: &Arc<str>) -> Result<bool> {
        Ok(!matches!(self.claim(run, Some(u32::MAX)).await?, Claim::Busy))
    }

    /// Gives a claim up. The claims of a host that dies must lapse by themselves.
    async fn release(&self, run: &Arc<str>);

    /// Whether a claim still stands, and will for some seconds more. Asked before each effect of a step, and only once
    /// the claim has had a commit. Only a store whose claims can lapse while their host lives has anything to do here.
    async fn confirm(&self, _run: &Arc<str>) -> Result<bool> {
        Ok(true)
    }

    /// Writes to a run that this host has claimed.
    ///
    /// After an error the claim stands, and the same commit is made again. It takes effect once, and gives the same
    /// outcome, even if the first had landed unseen.
    /// New runs that bring no new code take their positions in the order in which this host began to commit them.
    /// Those with one [`Row::key`] take them in the order of their commits, over all hosts.
    async fn commit(&self, commit: Commit) -> Result<Committed>;

    /// Sets `queue`, `wake_at`, `timer_at` and `blocked` of a run that this host has claimed, and nothing else.
    async fn reschedule(&self, row: &Row) -> Result<()>;

    /// Removes a run that this host has claimed, with its journal, pages, chunks and terms.
    async fn delete(&self, run: &Arc<str>) -> Result<()>;

    /// A run's row, and its journal from the segment numbered `from` or from its last snapshot, whichever is later.
    async fn read(&self, run: &str, from: u32) -> Result<Option<StoredRun>>;

    /// The first `limit` of a run's pages whose numbers are in that range, in order.
    async fn pages(&self, run: &str, numbers: Range<u64>, limit: usize) -> Result<Vec<(u64, Bytes)>>;

    /// Those of a run's chunks that have these names, in the same order. A missing one is an error.
    async fn chunks(&self, run: &str, names: &[Digest]) -> Result<Vec<Bytes>>;

    /// The names of all a run's chunks.
    async fn chunks_of(&self, run: &str) -> Result<Vec<Digest>>;

    /// Runs that pass the filter, newest first, each with its position in that order.
    async fn list(&self, filter: &Filter) -> Result<Vec<(u64, Row)>>;

    /// How many runs pass the filter, whatever its `after` and `limit`.
    async fn count(&self, filter: &Filter) -> Result<u64> {
        Ok(self.list(&Filter { after: None, limit: usize::MAX, ..filter.clone() }).await?.len() as u64)
    }

    /// The versions that runs are pinned to, and perhaps others that are stored, each once and in any order.
    async fn versions(&self) -> Result<Vec<Digest>> {
        let runs = self.list(&Filter { limit: usize::MAX, ..Filter::default() }).await?;
        Ok(BTreeSet::from_iter(runs.iter().map(|(_, row)| row.version)).into_iter().collect())
    }

    /// The versions that a workflow's unfinished runs are pinned to, in any order.
    async fn unfinished_versions(&self, workflow: &str) -> Result<Vec<Digest>> {
        let runs =
            self.list(&Filter { workflow: Some(workflow.into()), limit: usize::MAX, ..Filter::default() }).await?;
        let versions = runs.iter().filter(|(_, row)| !row.status.is_finished()).map(|(_, row)| row.version);
        Ok(BTreeSet::from_iter(versions).into_iter().collect())
    }

    /// The first `limit` unfinished runs with that [`Row::key`], oldest first, each with its position.
    /// The cost must not grow with the finished ones, or with those past the limit.
    async fn with_key(&self, key: &str, limit: usize) -> Result<Vec<(u64, Row)>>;

    /// The first `limit` runs that have that term, oldest first.
    async fn with_term(&self, term: Term, limit: usize) -> Result<Vec<Arc<str>>>;

    /// All a run's terms, in order.
    async fn terms_of(&self, run: &str) -> Result<Vec<Term>>;

    /// The queues that hold a run which is to be woken no later than `until`, in any order. That run may have an owner.
    /// The cost may grow with the number of queues, and must not with their length.
    async fn queues(&self, until: Millis) -> Result<Vec<Arc<str>>>;

    /// Up to `limit` runs of a queue that have no live owner and are to be woken no later than `until`: earliest
    /// first, and of those with one time the oldest.
    async fn due(&self, queue: &str, until: Millis, limit: usize) -> Result<Vec<Arc<str>>>;

    /// As [`Store::due`], for the runs of any queue whose `timer_at` is no later than `until`.
    async fn due_while_queued(&self, until: Millis, limit: usize) -> Result<Vec<Arc<str>>>;

    /// Waits until the claims of hosts that seem dead have lapsed, or those hosts have shown that they live.
    /// Only a store that has to watch a host for a while to tell has anything to do here.
    async fn await_lapses(&self) -> Result<()> {
        Ok(())
    }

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

    /// The entries whose keys begin with `prefix`, in the same order. A store with round trips should read them in one.
    async fn entries(&self, prefix: &str) -> Result<Vec<(String, Bytes)>> {
        let mut entries = Vec::new();
        for key in self.keys(prefix).await? {
            entries.extend(self.get(&key).await?.map(|value| (key, value)));
        }
        Ok(entries)
    }

    /// Makes all the changes and returns true, or, if one's expectation or limit is not met, none.
    async fn update(&self, changes: Vec<Change>) -> Result<bool>;

    /// Takes a lock that one host holds at a time and that lapses as a claim does. False if it is held, even here.
    async fn try_lock(&self, name: &str) -> Result<bool> {
        Ok(!matches!(self.claim(&lock_id(name), Some(u32::MAX)).await?, Claim::Busy))
    }

    /// Gives such a lock up.
    async fn unlock(&self, name: &str) {
        self.release(&lock_id(name)).await;
    }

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

/// No run can have this id, for its control character.
fn lock_id(name: &str) -> Arc<str> {
    format!("\u{1}{name}").into()
}

/// Where the time of each `rate`'s next turn is kept. Hosts that share one share their rates.
#[async_trait]
pub trait Rates: Send + Sync {
    /// If `key`'s turn has come, takes it, and puts the next one `interval` later. Otherwise changes nothing,
    /// and gives the time until it comes: a request that is cancelled while it waits then holds up no other.
    async fn reserve(&self, key: &str, interval: Duration) -> Result<Option<Duration>>;
}

/// What came of [`Store::claim`].
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "it is taken apart at once")]
pub enum Claim {
    /// The id is now this host's, and no run has it yet.
    Vacant,
    /// The run is now this host's. Here it is.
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
    /// The version of the workflow that it is pinned to. A commit may change it.
    pub version: Digest,
    /// The tenant that it runs for.
    pub tenant: Option<Arc<str>>,
    /// Its tenant, workflow and key in one text of up to 800 bytes, with no NUL. It never changes.
    ///
    /// The oldest unfinished run with a key holds it. The others are `Queued` and in no queue. If the holder is so too,
    /// the store puts it in the queue `TENANT/WORKFLOW` with `wake_at` 0, whoever owns it. It does that as part of each
    /// commit, reschedule or delete of a run with the key, unless that leaves the run running or suspended.
    pub key: Option<Arc<str>>,
    /// Where it stands.
    pub status: Status,
    /// Whether it has an open wait.
    pub waiting: bool,
    /// When it next needs a host. While a host drives it this is 0, so that it is due the moment that host dies.
    pub wake_at: Option<Millis>,
    /// The name of the queue that it is woken from. It has one exactly if it has `wake_at`.
    pub queue: Option<Arc<str>>,
    /// For a run that waits its turn in a queue, which may take long: when its next timer runs out.
    pub timer_at: Option<Millis>,
    /// Why it cannot go on.
    pub blocked: Option<Blocked>,
    /// The run that retries it. A commit takes this from the row only when it creates the run.
    pub retried_by: Option<Arc<str>>,
    /// Tells it from other runs that have had its id.
    pub nonce: u64,
    /// When it began.
    pub started_at: Millis,
    /// When it finished.
    pub ended_at: Option<Millis>,
    /// When it was last committed to.
    pub updated_at: Millis,
}

impl Row {
    /// The queue of a run that waits only for its time, or for a host.
    pub(crate) fn own_queue(tenant: Option<&str>, workflow: &str) -> Arc<str> {
        [tenant.unwrap_or_default(), workflow].join("/").into()
    }

    /// Its key, if writing this row may leave the key's holder to be woken.
    fn key_to_pass(&self) -> Option<&Arc<str>> {
        self.key.as_ref().filter(|_| self.status == Status::Queued || self.status.is_finished())
    }

    /// Whether it has yet to be woken, if it holds its key.
    fn awaits_key(&self) -> bool {
        self.status == Status::Queued && self.queue.is_none()
    }

    /// `blocked` as a database keeps it.
    fn blocked_json(&self) -> Option<String> {
        self.blocked.as_ref().and_then(|blocked| serde_json::to_string(blocked).ok())
    }
}

/// One atomic write to a run.
#[derive(Clone, Debug)]
pub struct Commit {
    /// The run's row as it is from now on.
    pub row: Row,
    /// How many segments have been appended to the journal so far. With 0 the commit creates the run.
    pub segments_before: u32,
    /// With a new run or a new version, its workflow, whose blobs are to be stored unless they are there.
    pub workflow: Option<Workflow>,
    /// With a new run, another run, which has to be there with no `retried_by`, and gets this one's id there.
    pub retries: Option<Arc<str>>,
    /// With a new run, whether no unfinished run may have its key.
    pub needs_key: bool,
    /// Whether it is the first after [`Store::claim_unread`]. It is then never repeated, and so has to be lost even if
    /// the run's last segment is the same: another host has written that one.
    pub is_presumed: bool,
    /// The segment to append.
    pub segment: Bytes,
    /// Whether the segment stands for all before it, which are then dropped. The first one always does.
    pub is_snapshot: bool,
    /// Pages of the run's history, under numbers below 2^63 that it has not used yet.
    pub pages: Vec<(u64, Bytes)>,
    /// Parts of large values, named by their content. The run may have some of them already.
    pub chunks: Vec<(Digest, Bytes)>,
    /// Terms that the run has from now on (`true`), or no longer has. Either may be so already.
    pub terms: Vec<(Term, bool)>,
    /// Entries to write with it.
    pub changes: Vec<Change>,
    /// [`Store::release`] comes next, so a store may as well do that in the same write.
    pub is_last: bool,
}

impl Commit {
    /// Appends a run's first segment, and does nothing else.
    pub fn new(row: Row, segment: Bytes) -> Self {
        Self {
            row,
            segments_before: 0,
            workflow: None,
            retries: None,
            needs_key: false,
            is_presumed: false,
            segment,
            is_snapshot: false,
            pages: Vec::new(),
            chunks: Vec::new(),
            terms: Vec::new(),
            changes: Vec::new(),
            is_last: false,
        }
    }

    /// Whether it goes on from what its id holds: nothing, or a run with this length and nonce.
    fn follows(&self, stored: Option<(u32, u64)>) -> bool {
        stored.map_or(self.segments_before == 0, |stored| stored == (self.segments_before, self.row.nonce))
    }

    /// Whether the journal begins anew with this segment.
    fn begins_journal(&self) -> bool {
        self.is_snapshot || self.segments_before == 0
    }

    /// Whether a database keeps the segment in the run's row. That saves a write, but each later commit rewrites it.
    fn is_inline(&self) -> bool {
        const MAX_INLINE: usize = 2048;
        let is_whole_run = self.segments_before == 0 && self.is_last && self.row.status.is_finished();
        self.begins_journal() && (self.segment.len() <= MAX_INLINE || is_whole_run)
    }

    /// The bytes of its segment, pages and chunks.
    fn size(&self) -> usize {
        let parts = self.pages.iter().map(|(_, page)| page).chain(self.chunks.iter().map(|(_, chunk)| chunk));
        parts.chain([&self.segment]).map(Bytes::len).sum()
    }
}

/// What came of [`Store::commit`]. Only the first two have changed anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Committed {
    /// It is written.
    Done,
    /// It is written, and has woken the holder of the run's key. A repeat says so while that run is still to begin.
    KeyPassed,
    /// The claim has lapsed, or the stored run has another nonce, or not `segments_before` segments.
    Lost,
    /// The expectation or limit of one of `changes` was not met.
    Unmet,
    /// The run named in `retries` is gone, or has a retry.
    NotRetried,
    /// The commit `needs_key`, and an unfinished run has that key.
    KeyTaken,
}

impl Committed {
    /// Whether the commit is written.
    pub fn is_done(self) -> bool {
        matches!(self, Self::Done | Self::KeyPassed)
    }

    /// The outcome of a commit that is written.
    fn done(has_passed_key: bool) -> Self {
        if has_passed_key { Self::KeyPassed } else { Self::Done }
    }

    /// The outcome of a repeat. `holder` is that of the row's [`Row::key_to_pass`].
    fn repeated(holder: Option<&Row>) -> Self {
        Self::done(holder.is_some_and(|holder| (holder.status, holder.wake_at) == (Status::Queued, Some(0))))
    }
}

/// A run as [`Store::read`] finds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredRun {
    /// Its row.
    pub row: Row,
    /// The end of its journal.
    pub segments: Vec<Bytes>,
    /// How many segments have ever been appended to the journal.
    pub length: u32,
}

/// A number as a database's signed integer, which the largest times and limits would not fit.
fn bigint(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// The first and last page numbers in a range, as a database has them. `None` if no page can be in it.
fn page_bounds(numbers: &Range<u64>) -> Option<(i64, i64)> {
    Some((numbers.start.try_into().ok()?, bigint(numbers.clone().next_back()?)))
}

fn missing_chunk(run: &str) -> crate::Error {
    damaged(format!("a value of run {run} is missing"))
}

fn missing_segment(run: &str) -> crate::Error {
    damaged(format!("a part of the journal of run {run} is missing"))
}

const DAMAGED: &str = "the store is damaged";

/// The error for stored data that is missing or does not read back as it was written.
pub(crate) fn damaged(what: impl std::fmt::Display) -> crate::Error {
    ErrorCode::StoreFailed.because(format!("{DAMAGED}: {what}; restore it from a backup"))
}

/// Whether a message is that of [`damaged`]. An outage, which passes, has the same code.
pub(crate) fn tells_of_damage(message: &str) -> bool {
    message.starts_with(DAMAGED)
}
