//! The writes that go into a batch, and their form as the composite types of `2-functions.sql`.

use std::sync::Arc;

use bytes::Bytes;

use super::bigint;
use super::parameter::Record;
use crate::store::{Change, Commit};
use crate::{Digest, Workflow};

/// Entries whose keys fall in different stripes can be written by different hosts at once.
const STRIPES: u8 = 64;

pub(super) enum Job {
    Claim(Arc<str>),
    Confirm(Arc<str>),
    Release(Arc<str>),
    Delete(Arc<str>),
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
    Refused,
    /// A claim was granted, and no run has its id.
    Vacant,
    /// A claim on a run was granted.
    Held,
    /// Nothing was done, because a version that the job pins is not stored.
    Undone,
}

impl Outcome {
    pub(super) fn of(letter: char) -> Self {
        match letter {
            'd' => Self::Done,
            'v' => Self::Vacant,
            'h' => Self::Held,
            'u' => Self::Undone,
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

    pub(super) fn stripes(&self) -> impl Iterator<Item = i32> {
        self.changes().iter().map(|change| (Digest::of(change.key.as_bytes()).0[0] % STRIPES).into())
    }

    /// The versions that have to be stored first.
    pub(super) fn pins(&self) -> impl Iterator<Item = &Workflow> {
        let of_run = if let Self::Commit { commit, .. } = self { commit.workflow.as_ref() } else { None };
        self.changes().iter().filter_map(|change| change.pins.as_ref()).chain(of_run)
    }

    /// About how many bytes it takes.
    pub(super) fn size(&self) -> usize {
        let values = self.changes().iter().flat_map(|change| &change.value).map(Bytes::len).sum::<usize>();
        let Self::Commit { commit, .. } = self else { return values };
        let journal = commit.chunks.iter().map(|(_, bytes)| bytes).chain(&commit.checkpoint).chain([&commit.segment]);
        values + journal.map(Bytes::len).sum::<usize>()
    }

    pub(super) fn record(&self) -> Record<'_> {
        let (kind, run) = match self {
            Self::Claim(run) => ("claim", &**run),
            Self::Confirm(run) => ("confirm", &**run),
            Self::Release(run) => ("release", &**run),
            Self::Delete(run) => ("delete", &**run),
            Self::Commit { commit, .. } => ("commit", &*commit.row.run),
            Self::Update(_) => ("update", ""),
        };
        let (commit, is_unclaimed) = match self {
            Self::Commit { commit, is_unclaimed } => (Some(commit), *is_unclaimed),
            _ => (None, false),
        };
        let (row, chunks) = (commit.map(|commit| &commit.row), commit.into_iter().flat_map(|commit| &commit.chunks));
        Record::default()
            .with(kind)
            .with(run)
            .with(self.changes().iter().map(change).collect::<Vec<_>>())
            .with(self.pins().map(|workflow| workflow.version().0.to_vec()).collect::<Vec<_>>())
            .with(is_unclaimed)
            .with(commit.map(|commit| commit.is_last))
            .with(commit.map(|commit| commit.segments_before as i32))
            .with(commit.map(|commit| &commit.segment[..]))
            .with(commit.and_then(|commit| commit.checkpoint.as_deref()))
            .with(chunks.map(|(name, bytes)| chunk(name, bytes)).collect::<Vec<_>>())
            .with(row.map(|row| &*row.workflow))
            .with(row.map(|row| &row.version.0[..]))
            .with(row.and_then(|row| row.tenant.as_deref()))
            .with(row.map(|row| row.status.to_string()))
            .with(row.map(|row| row.waiting))
            .with(row.and_then(|row| row.wake_at).map(bigint))
            .with(row.map(|row| bigint(row.updated_at)))
    }
}

pub(super) fn chunk<'a>(name: &Digest, bytes: &'a [u8]) -> Record<'a> {
    Record::default().with(name.0.to_vec()).with(bytes)
}

fn change(change: &Change) -> Record<'_> {
    Record::default()
        .with(change.key.as_bytes())
        .with(change.value.as_deref())
        .with(change.expected.is_some())
        .with(change.expected.as_ref().and_then(Option::as_deref))
        .with(change.pins.as_ref().map(|workflow| workflow.version().0.to_vec()))
}
