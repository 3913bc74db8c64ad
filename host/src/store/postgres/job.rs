//! The writes that go into a batch, and their form as the composite types that the migrations define.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use super::parameter::Record;
use crate::store::{Change, Commit, Row, bigint};
use crate::{Digest, Workflow};

/// Entries whose keys fall in different stripes can be written by different hosts at once.
const STRIPES: u8 = 64;

pub(super) enum Job {
    Claim(Arc<str>),
    Confirm(Arc<str>),
    Release(Arc<str>),
    /// With the run's key, if it is known to have one.
    Delete(Arc<str>, Option<Arc<str>>),
    Reschedule(Box<Row>),
    /// `is_unclaimed` is for the first commit of a run whose id nobody else knows, and which has no claim yet.
    Commit {
        commit: Box<Commit>,
        is_unclaimed: bool,
    },
    Update(Vec<Change>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    Done,
    /// A commit is done, and has woken the holder of its run's key.
    KeyPassed,
    KeyTaken,
    Refused,
    /// The expectation or limit of one of a commit's changes was not met.
    Unmet,
    /// The run that a commit retries is gone, or has a retry.
    NotRetried,
    /// A claim was granted, and no run has its id.
    Vacant,
    /// A claim on a run was granted.
    Held,
    /// Nothing was done, because a version that the job pins is not stored, or a delete does not name its run's key.
    Skipped,
}

impl Outcome {
    pub(super) fn of(letter: char) -> Self {
        match letter {
            'd' => Self::Done,
            'p' => Self::KeyPassed,
            't' => Self::KeyTaken,
            'c' => Self::Unmet,
            'n' => Self::NotRetried,
            'v' => Self::Vacant,
            'h' => Self::Held,
            'u' => Self::Skipped,
            _ => Self::Refused,
        }
    }
}

impl Job {
    /// A claim or a renewed lease that a crash of the database takes back only makes its owner's next commit fail,
    /// and the first commit that succeeds syncs them too.
    pub(super) fn needs_sync(&self) -> bool {
        !matches!(self, Self::Claim(_) | Self::Confirm(_))
    }

    pub(super) fn changes(&self) -> &[Change] {
        match self {
            Self::Commit { commit, .. } => &commit.changes,
            Self::Update(changes) => changes,
            _ => &[],
        }
    }

    fn commit(&self) -> Option<&Commit> {
        if let Self::Commit { commit, .. } = self { Some(commit) } else { None }
    }

    /// The run's key, if the job may change who holds it.
    fn key(&self) -> Option<&str> {
        let key = match self {
            Self::Commit { commit, .. } if commit.segments_before == 0 => commit.row.key.as_ref(),
            Self::Commit { commit, .. } => commit.row.key_to_pass(),
            Self::Reschedule(row) => row.key.as_ref(),
            Self::Delete(_, key) => key.as_ref(),
            _ => None,
        };
        key.map(|key| &**key)
    }

    /// A run that is being retried takes a stripe too, and so does a key, as rows are then written by a host that does
    /// not own them.
    pub(super) fn stripes(&self) -> impl Iterator<Item = i32> {
        let retried = self.commit().and_then(|commit| commit.retries.as_deref());
        let keys = self.changes().iter().map(|change| change.key.as_str()).chain(retried).chain(self.key());
        keys.map(|key| (Digest::of(key.as_bytes()).0[0] % STRIPES).into())
    }

    /// The versions that have to be stored first.
    pub(super) fn pins(&self) -> impl Iterator<Item = &Workflow> {
        let of_run = self.commit().and_then(|commit| commit.workflow.as_ref());
        self.changes().iter().filter_map(|change| change.pins.as_ref()).chain(of_run)
    }

    /// About how many bytes it takes.
    pub(super) fn size(&self) -> usize {
        let values = self.changes().iter().flat_map(|change| &change.value).map(Bytes::len).sum::<usize>();
        values + self.commit().map_or(0, Commit::size)
    }

    pub(super) fn record(&self) -> Record<'_> {
        let (kind, run) = match self {
            Self::Claim(run) => ("claim", &**run),
            Self::Confirm(run) => ("confirm", &**run),
            Self::Release(run) => ("release", &**run),
            Self::Delete(run, _) => ("delete", &**run),
            Self::Reschedule(row) => ("reschedule", &*row.run),
            Self::Commit { commit, .. } => ("commit", &*commit.row.run),
            Self::Update(_) => ("update", ""),
        };
        let commit = self.commit();
        let row = if let Self::Reschedule(row) = self { Some(&**row) } else { commit.map(|commit| &commit.row) };
        let chunks = commit.into_iter().flat_map(|commit| &commit.chunks);
        // Of two changes to one term, the later counts.
        let terms = BTreeMap::from_iter(commit.into_iter().flat_map(|commit| commit.terms.iter().copied()));
        let terms = |holds| Vec::from_iter(terms.iter().filter(|(_, it)| **it == holds).map(|(term, _)| term.0));
        Record::default()
            .with(kind)
            .with(run)
            .with(self.changes().iter().map(change).collect::<Vec<_>>())
            .with(self.pins().map(|workflow| workflow.version().0.to_vec()).collect::<Vec<_>>())
            .with(matches!(self, Self::Commit { is_unclaimed: true, .. }))
            .with(commit.map(|commit| commit.is_last))
            .with(commit.map(|commit| commit.segments_before as i32))
            .with(commit.map(|commit| &commit.segment[..]))
            .with(chunks.map(|(name, bytes)| chunk(name, bytes)).collect::<Vec<_>>())
            .with(row.map(|row| &*row.workflow))
            .with(row.map(|row| &row.version.0[..]))
            .with(row.and_then(|row| row.tenant.as_deref()))
            .with(row.map(|row| row.status.to_string()))
            .with(row.map(|row| row.waiting))
            .with(row.and_then(|row| row.wake_at).map(bigint))
            .with(row.map(|row| bigint(row.updated_at)))
            .with(row.and_then(|row| row.queue.as_deref()))
            .with(row.and_then(Row::blocked_json))
            .with(row.and_then(|row| row.retried_by.as_deref()))
            .with(row.map(|row| row.nonce as i64))
            .with(row.map(|row| bigint(row.started_at)))
            .with(commit.and_then(|commit| commit.retries.as_deref()))
            .with(commit.map(|commit| commit.is_snapshot))
            .with(commit.map(Commit::is_inline))
            .with(commit.into_iter().flat_map(|commit| &commit.pages).map(page).collect::<Vec<_>>())
            .with(row.and_then(|row| row.timer_at).map(bigint))
            .with(self.key())
            .with(row.and_then(|row| row.ended_at).map(bigint))
            .with(commit.map(|commit| commit.needs_key))
            .with(terms(true))
            .with(terms(false))
            .with(commit.map(|commit| commit.is_presumed))
    }
}

pub(super) fn chunk<'a>(name: &Digest, bytes: &'a [u8]) -> Record<'a> {
    Record::default().with(name.0.to_vec()).with(bytes)
}

fn page((number, bytes): &(u64, Bytes)) -> Record<'_> {
    Record::default().with(bigint(*number)).with(&bytes[..])
}

fn change(change: &Change) -> Record<'_> {
    Record::default()
        .with(change.key.as_bytes())
        .with(change.value.as_deref())
        .with(change.expected.is_some())
        .with(change.expected.as_ref().and_then(Option::as_deref))
        .with(change.pins.as_ref().map(|workflow| workflow.version().0.to_vec()))
        .with(change.amount.map(bigint))
        .with(change.limit.map(bigint))
}
