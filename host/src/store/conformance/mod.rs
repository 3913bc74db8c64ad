//! Checks that a [`Store`] does all that the trait says. Run it in a test of a store of your own:
//!
//! ```
//! use wasmstep::MemoryStore;
//!
//! # #[tokio::main]
//! # async fn main() -> wasmstep::Result<()> {
//! let store = MemoryStore::new();
//! wasmstep::store::conformance::check(async || Ok(store.connect())).await
//! # }
//! ```

mod claims;
mod commits;
mod entries;
mod keys;
mod queues;
mod runs;
mod search;

use std::sync::Arc;

use bytes::Bytes;

use super::{Claim, Commit, Committed, Filter, Row, Store};
use crate::workflow::plan::Plan;
use crate::{Digest, Millis, Result, Status, Workflow};

const QUEUE: &str = "/flow";

/// Puts a store through every check. Each call of `connect` has to give another host's connection to one and the
/// same store, which is empty at first. Dropping a connection without closing it stands for that host's death.
///
/// # Errors
///
/// With the store's own error, if it fails a call that should succeed.
///
/// # Panics
///
/// If the store gives a wrong result, with a message that says what was expected.
///
/// ```
/// # use wasmstep::*;
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let shared = MemoryStore::new();
/// store::conformance::check(async || Ok(shared.connect())).await?;
/// # Ok(()) }
/// ```
pub async fn check<S: Store>(connect: impl AsyncFn() -> Result<S>) -> Result<()> {
    let hosts = Hosts { a: Box::new(connect().await?), b: Box::new(connect().await?) };
    macro_rules! check {
        ($($case:path),* $(,)?) => {$(
            $case(&hosts).await?;
            hosts.clear().await?;
        )*};
    }
    check!(
        runs::journals_read_back_from_any_point,
        runs::a_snapshot_of_any_size_drops_what_came_before,
        runs::pages_are_read_by_range,
        runs::chunks_belong_to_their_run,
        runs::a_deleted_run_leaves_nothing,
        runs::lists_are_filtered_and_paged,
        runs::runs_are_listed_in_the_order_begun,
        runs::any_name_can_be_asked_for,
        commits::a_commit_out_of_step_changes_nothing,
        commits::a_repeated_commit_takes_effect_once,
        commits::an_unmet_commit_changes_nothing,
        commits::a_run_is_retried_once,
        commits::of_racing_retries_one_wins,
        claims::a_run_has_one_owner,
        claims::a_new_id_is_claimed_too,
        claims::an_unread_claim_is_settled_by_its_first_commit,
        claims::of_racing_claims_one_wins,
        claims::a_lock_has_one_holder,
        queues::due_runs_have_no_owner,
        queues::queues_are_kept_apart,
        queues::rescheduling_changes_nothing_else,
        keys::a_key_passes_to_its_oldest_run,
        keys::a_holder_is_never_left_out_of_a_queue,
        keys::a_taken_key_refuses_a_run_that_needs_it,
        keys::racing_hosts_leave_a_key_one_holder,
        search::terms_come_and_go,
        search::filters_agree_with_a_scan,
        search::a_commit_may_change_the_version,
        entries::entries_are_kept_in_byte_order,
        entries::an_update_is_whole_or_absent,
        entries::of_racing_updates_one_wins,
        entries::counters_keep_to_their_limits,
        entries::racing_additions_all_count,
        entries::versions_stay_while_pinned,
        entries::collection_spares_what_is_being_pinned,
    );
    claims::closing_frees_claims_at_once(&hosts, connect().await?).await?;
    hosts.clear().await?;
    claims::only_a_dead_hosts_claims_lapse(&hosts, connect().await?).await?;
    hosts.clear().await?;
    hosts.a.close().await;
    hosts.b.close().await;
    Ok(())
}

/// Two hosts' connections.
struct Hosts {
    a: Box<dyn Store>,
    b: Box<dyn Store>,
}

/// A version with these blobs, named after the first. A store never looks inside them.
fn version(blobs: &[&str]) -> Workflow {
    let named = blobs.iter().map(|blob| (name(blob), bytes(blob))).collect();
    Workflow::stored(
        Arc::new(Plan { nodes: Vec::new(), triggers: Default::default(), coordination: Default::default() }),
        name(blobs[0]),
        named,
    )
}

impl Hosts {
    async fn clear(&self) -> Result<()> {
        for (_, row) in self.a.list(&Filter { limit: usize::MAX, ..Filter::default() }).await? {
            remove(&*self.a, &row.run).await?;
        }
        self.a.update(self.a.keys("").await?.into_iter().map(super::Change::remove).collect()).await?;
        self.a.collect_garbage().await
    }
}

fn bytes(text: &str) -> Bytes {
    Bytes::copy_from_slice(text.as_bytes())
}

fn name(content: &str) -> Digest {
    Digest::of(content.as_bytes())
}

/// A commit of the segment with that number, which holds the number as text.
pub(super) fn segment(run: &str, number: u32) -> Commit {
    let row = Row {
        run: run.into(),
        workflow: "flow".into(),
        version: name("plan"),
        tenant: None,
        key: None,
        status: Status::Running,
        waiting: false,
        wake_at: None,
        queue: None,
        timer_at: None,
        blocked: None,
        retried_by: None,
        nonce: u64::MAX - 1,
        started_at: 1,
        ended_at: None,
        updated_at: 1,
    };
    Commit { segments_before: number, ..Commit::new(row, bytes(&number.to_string())) }
}

/// As [`segment`], for a run that is to be woken at that time.
fn waking(run: &str, number: u32, at: Option<Millis>) -> Commit {
    let mut commit = segment(run, number);
    (commit.row.wake_at, commit.row.queue) = (at, at.map(|_| QUEUE.into()));
    commit
}

/// Claims a run that has to be free.
async fn take(store: &dyn Store, run: &str) -> Result<Arc<str>> {
    let run = run.into();
    assert!(!matches!(store.claim(&run, Some(0)).await?, Claim::Busy), "{run} has been released, so it must be free");
    Ok(run)
}

/// Makes a commit that has to be written.
async fn write(store: &dyn Store, commit: Commit) -> Result<()> {
    assert_eq!(store.commit(commit).await?, Committed::Done, "an owner's next commit is written");
    Ok(())
}

/// As [`try_put`], for a commit that has to be written.
async fn put(store: &dyn Store, commit: Commit) -> Result<()> {
    assert_eq!(try_put(store, commit).await?, Committed::Done, "an owner's next commit is written");
    Ok(())
}

/// Claims, commits and releases.
async fn try_put(store: &dyn Store, commit: Commit) -> Result<Committed> {
    let run = take(store, &commit.row.run).await?;
    let committed = store.commit(Commit { is_last: true, ..commit }).await;
    store.release(&run).await;
    committed
}

async fn remove(store: &dyn Store, run: &str) -> Result<()> {
    let run = take(store, run).await?;
    store.delete(&run).await?;
    store.release(&run).await;
    Ok(())
}
