//! Moving everything from one store to another.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::{join_all, try_join_all};

use super::{Change, Claim, Commit, Filter, ReadFrom, Row, Store, read_blob, read_blobs, read_plan};
use crate::{Digest, Error, ErrorCode, Result, Workflow};

/// The target's entry that says which store is being moved into it, or has been.
const MARK: &str = "transfer";

/// How many runs are copied at once, and about how many bytes of them.
const PAGE: usize = 256;
const MAX_BYTES: usize = 64 << 20;

/// What a [`transfer`] found in its source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transferred {
    /// How many runs.
    pub runs: u64,
    /// How many entries: deployments, tokens, tenants and the like.
    pub entries: u64,
    /// Whether an earlier transfer had brought them all, so that this one wrote nothing.
    pub was_done: bool,
}

/// Copies all of `from` into the empty store `to`: runs in their order, entries, and the code that both pin.
///
/// `from` is left as it is. No host may be using either store, and none may use `from` afterwards, or runs would go
/// on in both. A transfer that was cut short goes on when it is repeated, and one that was finished does nothing.
///
/// ```
/// # use wasmstep::*;
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// let (from, to) = (SqliteStore::open_alone(folder.path().join("state.db"))?, MemoryStore::new());
/// assert!(!store::transfer(&from, &to).await?.was_done);
/// assert!(store::transfer(&from, &to).await?.was_done);
/// # Ok(()) }
/// ```
pub async fn transfer(from: &dyn Store, to: &dyn Store) -> Result<Transferred> {
    let survey = Survey::of(from).await?;
    let [begun, done] = ["begun", "done"].map(|stage| Bytes::from(format!("{stage} {}", survey.digest)));
    let transferred = |was_done| Transferred { runs: survey.runs, entries: survey.keys.len() as u64, was_done };
    match to.get(MARK).await? {
        Some(mark) if mark == done => return Ok(transferred(true)),
        Some(mark) if mark == begun => {}
        None if is_empty(to).await? && to.update(vec![Change::put(MARK, begun).expecting(None)]).await? => {}
        _ => {
            let message = "the target holds other data, or the source has changed since it was moved there; \
                           move it into an empty database";
            return Err(ErrorCode::InvalidInput.because(message));
        }
    }
    let mut copier = Copier { from, to, versions: HashSet::new() };
    for after in survey.pages.iter().rev() {
        let runs: Vec<_> = page(from, *after).await?.into_iter().rev().map(|(_, row)| row.run).collect();
        copier.copy_runs(&runs).await?;
    }
    for keys in survey.keys.chunks(PAGE) {
        copier.copy_entries(keys).await?;
    }
    if Survey::of(from).await?.digest != survey.digest {
        return Err(in_use("the source changed while it was being moved"));
    }
    to.update(vec![Change::put(MARK, done)]).await?;
    Ok(transferred(false))
}

fn in_use(sign: &str) -> Error {
    ErrorCode::RunActive.because(format!("{sign}; stop every host that uses either store, and try again"))
}

async fn is_empty(store: &dyn Store) -> Result<bool> {
    Ok(store.list(&Filter::default()).await?.is_empty() && store.keys("").await?.is_empty())
}

async fn page(store: &dyn Store, after: Option<u64>) -> Result<Vec<(u64, Row)>> {
    store.list(&Filter { after, limit: PAGE, ..Filter::default() }).await
}

struct Survey {
    /// Where each page of runs begins, newest first.
    pages: Vec<Option<u64>>,
    runs: u64,
    keys: Vec<String>,
    /// Changes whenever the store does.
    digest: Digest,
}

impl Survey {
    async fn of(store: &dyn Store) -> Result<Self> {
        let (mut pages, mut runs, mut hasher, mut after) = (Vec::new(), 0, blake3::Hasher::new(), None);
        while let rows @ [.., (last, _)] = &page(store, after).await?[..] {
            pages.push(after.replace(*last));
            runs += rows.len() as u64;
            for (_, row) in rows {
                hasher.update(format!("{} {} {}\n", row.run, row.status, row.updated_at).as_bytes());
                if !row.status.is_finished() {
                    check_is_free(store, &row.run).await?;
                }
            }
        }
        let mut keys = store.keys("").await?;
        keys.retain(|key| key != MARK);
        for key in &keys {
            hasher.update(key.as_bytes()).update(&Digest::of(&store.get(key).await?.unwrap_or_default()).0);
        }
        Ok(Self { pages, runs, keys, digest: Digest(hasher.finalize().into()) })
    }
}

async fn check_is_free(store: &dyn Store, run: &Arc<str>) -> Result<()> {
    if let Claim::Busy = store.claim(run, false).await? {
        return Err(in_use(&format!("a host is driving run {run}")));
    }
    store.release(run).await;
    Ok(())
}

struct Copier<'a> {
    from: &'a dyn Store,
    to: &'a dyn Store,
    /// The versions that the target has been given.
    versions: HashSet<Digest>,
}

impl Copier<'_> {
    /// Copies runs in this order.
    async fn copy_runs(&mut self, runs: &[Arc<str>]) -> Result<()> {
        let claims = join_all(runs.iter().map(|run| self.to.claim(run, false))).await;
        let copied = self.copy_claimed(runs, &claims).await;
        let claimed = runs.iter().zip(&claims).filter(|(_, claim)| matches!(claim, Ok(Claim::Vacant | Claim::Held(_))));
        join_all(claimed.map(|(run, _)| self.to.release(run))).await;
        copied
    }

    async fn copy_claimed(&mut self, runs: &[Arc<str>], claims: &[Result<Claim>]) -> Result<()> {
        let (mut journals, mut bytes) = (Vec::new(), 0);
        for (run, claim) in runs.iter().zip(claims) {
            let copied = match claim.as_ref().map_err(Error::clone)? {
                Claim::Vacant => 0,
                Claim::Held(stored) => stored.length,
                Claim::Busy => {
                    return Err(in_use(&format!("run {run} is claimed in the target, perhaps for 15 s more")));
                }
            };
            let mut commits = self.commits(run, copied).await?;
            let parts = commits.iter().flat_map(|it| it.chunks.iter().map(|(_, chunk)| chunk).chain([&it.segment]));
            bytes += parts.map(Bytes::len).sum::<usize>();
            let new = commits.first_mut().filter(|it| copied == 0 && !self.versions.contains(&it.row.version));
            let brings_code = new.is_some();
            if let Some(first) = new {
                first.workflow = Some(self.version(first.row.version).await?);
                self.versions.insert(first.row.version);
                // Storing code may take a store a while, in which a later run could overtake this one.
                self.write(std::mem::take(&mut journals)).await?;
            }
            journals.push(commits);
            if brings_code || bytes > MAX_BYTES {
                self.write(std::mem::take(&mut journals)).await?;
                bytes = 0;
            }
        }
        self.write(journals).await
    }

    async fn write(&self, journals: Vec<Vec<Commit>>) -> Result<()> {
        let append = |commits: Vec<Commit>| async {
            for commit in commits {
                self.to.commit(commit).await?;
            }
            Ok(())
        };
        try_join_all(journals.into_iter().map(append)).await.map(drop)
    }

    /// The commits that make a run in the target, which has `copied` of its segments so far.
    async fn commits(&self, run: &str, copied: u32) -> Result<Vec<Commit>> {
        let read = async |from| self.from.read(run, from).await?.ok_or_else(|| in_use(&format!("run {run} has gone")));
        let (rest, latest) = (read(ReadFrom::Segment(copied)).await?, read(ReadFrom::Checkpoint).await?);
        let checkpointed = latest.length - latest.segments.len() as u32;
        let commit = |(number, segment): (u32, Bytes)| {
            let is_last = number + 1 == rest.length;
            // A run that is only partly there must not be woken.
            let row = Row { wake_at: rest.row.wake_at.filter(|_| is_last), ..rest.row.clone() };
            let checkpoint = latest.checkpoint.clone().filter(|_| number + 1 == checkpointed);
            Commit { segments_before: number, checkpoint, is_last, ..Commit::new(row, segment) }
        };
        let mut commits: Vec<_> = (copied..).zip(rest.segments.iter().cloned()).map(commit).collect();
        let names = self.from.chunks_of(run).await?;
        // A long run's chunks are spread over its commits, so that none is larger than they were at first.
        let share = names.len().div_ceil(commits.len().max(1)).max(1);
        for (commit, names) in commits.iter_mut().zip(names.chunks(share)) {
            commit.chunks = names.iter().copied().zip(self.from.chunks(run, names).await?).collect();
        }
        Ok(commits)
    }

    async fn copy_entries(&self, keys: &[String]) -> Result<()> {
        let mut changes = Vec::new();
        for key in keys {
            let change = Change { value: self.from.get(key).await?, ..Change::remove(key) };
            match self.from.pinned_by(key).await? {
                Some(version) => drop(self.to.update(vec![change.pinning(&self.version(version).await?)]).await?),
                None => changes.push(self.to.update(vec![change])),
            }
        }
        try_join_all(changes).await.map(drop)
    }

    async fn version(&self, version: Digest) -> Result<Workflow> {
        let plan = read_plan(version, &read_blob(self.from, version).await?)?;
        Ok(Workflow::stored(plan, version, read_blobs(self.from, version).await?))
    }
}
