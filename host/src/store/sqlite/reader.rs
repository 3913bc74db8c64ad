//! The queries.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use rusqlite::types::{FromSqlError, Type};
use rusqlite::{Connection, OptionalExtension, Result, ToSql, params};

use super::segment_key;
use crate::store::{Filter, ReadFrom, Row, StoredRun};
use crate::{Digest, Millis};

/// The columns that [`row`] reads.
macro_rules! select_row {
    ($rest:literal) => {
        concat!("SELECT position, id, workflow, version, tenant, status, waiting, wake_at, updated_at", $rest)
    };
}

fn row(found: &rusqlite::Row<'_>) -> Result<(i64, Row)> {
    let unknown_status = |_| rusqlite::Error::FromSqlConversionFailure(5, Type::Text, FromSqlError::InvalidType.into());
    let row = Row {
        run: found.get(1)?,
        workflow: found.get(2)?,
        version: Digest(found.get(3)?),
        tenant: found.get(4)?,
        status: found.get_ref(5)?.as_str()?.parse().map_err(unknown_status)?,
        waiting: found.get(6)?,
        wake_at: found.get::<_, Option<i64>>(7)?.map(|at| at as Millis),
        updated_at: found.get::<_, i64>(8)? as Millis,
    };
    Ok((found.get(0)?, row))
}

fn bytes(found: &rusqlite::Row<'_>) -> Result<Bytes> {
    found.get::<_, Vec<u8>>(0).map(Bytes::from)
}

pub(super) fn run(db: &Connection, id: &str, from: ReadFrom) -> Result<Option<StoredRun>> {
    let mut query = db.prepare_cached(select_row!(", length, checkpointed, first_segment FROM runs WHERE id = ?"))?;
    // While this statement is open, those below see the same moment.
    let mut rows = query.query([id])?;
    let Some(found) = rows.next()? else { return Ok(None) };
    let ((position, row), length, checkpointed): (_, u32, u32) = (row(found)?, found.get(9)?, found.get(10)?);
    let stored = |numbers: std::ops::Range<u32>| -> Result<Vec<Bytes>> {
        if numbers.is_empty() {
            return Ok(Vec::new());
        }
        let mut query = db.prepare_cached("SELECT bytes FROM segments WHERE key >= ? AND key < ? ORDER BY key")?;
        query.query_map([segment_key(position, numbers.start), segment_key(position, numbers.end)], bytes)?.collect()
    };
    let (checkpoint, first) = match from {
        ReadFrom::Checkpoint if checkpointed > 0 => (stored(0..1)?.pop(), checkpointed),
        ReadFrom::Checkpoint => (None, 0),
        ReadFrom::Segment(first) => (None, first),
    };
    let mut segments = if first == 0 { vec![found.get::<_, Vec<u8>>(11)?.into()] } else { Vec::new() };
    segments.extend(stored(first.max(1)..length)?);
    Ok(Some(StoredRun { row, checkpoint, segments, length }))
}

pub(super) fn chunks(db: &Connection, run: &str, names: &[Digest]) -> Result<Option<Vec<Bytes>>> {
    let query = "SELECT bytes FROM chunks WHERE run = (SELECT position FROM runs WHERE id = ?) AND name = ?";
    let mut query = db.prepare_cached(query)?;
    names.iter().map(|name| query.query_row(params![run, name.0], bytes).optional()).collect()
}

pub(super) fn chunks_of(db: &Connection, run: &str) -> Result<Vec<Digest>> {
    let mut query =
        db.prepare_cached("SELECT name FROM chunks WHERE run = (SELECT position FROM runs WHERE id = ?)")?;
    query.query_map([run], |found| found.get(0).map(Digest))?.collect()
}

/// Each index is in order within one status, so this asks for each status in turn and merges what it gets.
pub(super) fn list(db: &Connection, filter: &Filter) -> Result<Vec<(u64, Row)>> {
    let (index, narrowing) = match (&filter.tenant, &filter.workflow) {
        (Some(_), _) => ("runs_by_tenant", "tenant = ?1 AND (?2 IS NULL OR workflow = ?2)"),
        (None, Some(_)) => ("runs_by_workflow", "workflow = ?2"),
        (None, None) => ("runs_by_status", "TRUE"),
    };
    let mut query = db.prepare_cached(&format!(
        "{} INDEXED BY {index} WHERE {narrowing} AND status = ?3 AND position < ?4 AND waiting >= ?5 AND updated_at < ?6
         ORDER BY position DESC LIMIT ?7",
        select_row!(" FROM runs")
    ))?;
    let bound = |bound: Option<u64>| bound.and_then(|bound| i64::try_from(bound).ok()).unwrap_or(i64::MAX);
    let (after, before, limit) = (bound(filter.after), bound(filter.updated_before), bound(Some(filter.limit as u64)));
    let (_one_moment, mut rows) = (db.unchecked_transaction()?, Vec::new());
    for status in filter.statuses().map(|status| status.to_string()) {
        let values: [&dyn ToSql; 7] =
            [&filter.tenant, &filter.workflow, &status, &after, &filter.waiting, &before, &limit];
        for found in query.query_map(values, row)? {
            rows.push(found.map(|(position, row)| (position as u64, row))?);
        }
    }
    rows.sort_by_key(|(position, _)| std::cmp::Reverse(*position));
    rows.truncate(filter.limit);
    Ok(rows)
}

pub(super) fn due(
    db: &Connection,
    until: Millis,
    limit: usize,
    is_free: impl Fn(&str) -> bool,
) -> Result<Vec<Arc<str>>> {
    let mut query = db.prepare_cached("SELECT id FROM runs WHERE wake_at <= ? ORDER BY wake_at")?;
    let runs = query.query_map([i64::try_from(until).unwrap_or(i64::MAX)], |found| found.get::<_, Arc<str>>(0))?;
    runs.filter(|run| run.as_ref().map_or(true, |run| is_free(run))).take(limit).collect()
}

pub(super) fn blob(db: &Connection, name: Digest) -> Result<Option<Bytes>> {
    db.prepare_cached("SELECT bytes FROM blobs WHERE name = ?")?.query_row([name.0], bytes).optional()
}

pub(super) fn blobs_of(db: &Connection, version: Digest) -> Result<Vec<Digest>> {
    let mut query = db.prepare_cached("SELECT name FROM version_blobs WHERE version = ?")?;
    query.query_map([version.0], |found| found.get(0).map(Digest))?.collect()
}

/// The versions that no run had at one moment.
pub(super) struct Unused {
    pub(super) versions: HashSet<[u8; 32]>,
    /// The position and first segment of the newest run then. While it stays, later runs have later positions.
    pub(super) newest: Option<(i64, Vec<u8>)>,
}

pub(super) fn unused_versions(db: &Connection) -> Result<Unused> {
    let _one_moment = db.unchecked_transaction()?;
    let unpinned = "SELECT version FROM version_blobs EXCEPT SELECT pins FROM entries";
    let mut versions = db.prepare_cached(unpinned)?.query_map([], |found| found.get(0))?.collect::<Result<_>>()?;
    strike_used(db, &mut versions, 0)?;
    let newest = "SELECT position, first_segment FROM runs ORDER BY position DESC LIMIT 1";
    Ok(Unused { versions, newest: db.prepare_cached(newest)?.query_row([], |found| found.try_into()).optional()? })
}

/// Takes out of `versions` those of the runs after that position.
pub(super) fn strike_used(db: &Connection, versions: &mut HashSet<[u8; 32]>, after: i64) -> Result<()> {
    let mut query = db.prepare_cached("SELECT version FROM runs WHERE position > ?")?;
    let mut runs = query.query([after])?;
    while !versions.is_empty()
        && let Some(run) = runs.next()?
    {
        versions.remove(&run.get::<_, [u8; 32]>(0)?);
    }
    Ok(())
}

pub(super) fn entry(db: &Connection, key: &str) -> Result<Option<Bytes>> {
    db.prepare_cached("SELECT value FROM entries WHERE key = ?")?.query_row([key], bytes).optional()
}

pub(super) fn pinned_by(db: &Connection, key: &str) -> Result<Option<Digest>> {
    let mut query = db.prepare_cached("SELECT pins FROM entries WHERE key = ? AND pins IS NOT NULL")?;
    query.query_row([key], |found| found.get(0).map(Digest)).optional()
}

pub(super) fn keys(db: &Connection, prefix: &str) -> Result<Vec<String>> {
    let mut query = db.prepare_cached("SELECT key FROM entries WHERE key >= ? ORDER BY key")?;
    let keys = query.query_map([prefix], |found| found.get::<_, String>(0))?;
    keys.take_while(|key| key.as_ref().map_or(true, |key| key.starts_with(prefix))).collect()
}
