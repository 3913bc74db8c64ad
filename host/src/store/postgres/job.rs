//! The writes that go into a batch, and their form as the composite types of `2-functions.sql`.

use std::sync::Arc;

use bytes::{BufMut, Bytes, BytesMut};
use tokio_postgres::types::{IsNull, Kind, ToSql, Type, to_sql_checked};

use super::bigint;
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
        let record = Record::default()
            .with(kind)
            .with(run)
            .with(self.changes().iter().map(change).collect::<Vec<_>>())
            .with(self.pins().map(|workflow| workflow.version().0.to_vec()).collect::<Vec<_>>());
        let Self::Commit { commit, is_unclaimed } = self else { return record };
        let row = &commit.row;
        record
            .with(is_unclaimed)
            .with(commit.is_last)
            .with(commit.segments_before as i32)
            .with(&commit.segment[..])
            .with(commit.checkpoint.as_deref())
            .with(commit.chunks.iter().map(|(name, bytes)| chunk(name, bytes)).collect::<Vec<_>>())
            .with(&*row.workflow)
            .with(row.version.0.to_vec())
            .with(row.tenant.as_deref())
            .with(row.status.to_string())
            .with(row.waiting)
            .with(row.wake_at.map(bigint))
            .with(bigint(row.updated_at))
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

/// A value of a composite type: its first fields, in order. The rest are null.
#[derive(Debug, Default)]
pub(super) struct Record<'a>(Vec<Box<dyn ToSql + Send + Sync + 'a>>);

impl<'a> Record<'a> {
    fn with(mut self, field: impl ToSql + Send + Sync + 'a) -> Self {
        self.0.push(Box::new(field));
        self
    }
}

impl ToSql for Record<'_> {
    fn to_sql(&self, of: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        let Kind::Composite(fields) = of.kind() else { return Err(format!("{of} is not a composite type").into()) };
        out.put_i32(fields.len().try_into()?);
        for (index, field) in fields.iter().enumerate() {
            out.put_u32(field.type_().oid());
            out.put_i32(-1);
            let start = out.len();
            if let Some(value) = self.0.get(index)
                && let IsNull::No = value.to_sql_checked(field.type_(), out)?
            {
                let length = i32::try_from(out.len() - start)?;
                out[start - 4..start].copy_from_slice(&length.to_be_bytes());
            }
        }
        Ok(IsNull::No)
    }

    fn accepts(of: &Type) -> bool {
        matches!(of.kind(), Kind::Composite(_))
    }

    to_sql_checked!();
}
