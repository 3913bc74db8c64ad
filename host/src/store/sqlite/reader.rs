//! The queries.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use rusqlite::types::{FromSqlError, Type};
use rusqlite::{Connection, OptionalExtension, Result, ToSql, ffi, params};

use super::segment_key;
use crate::store::{Filter, Row, StoredRun, bigint, page_bounds};
use crate::{Digest, Millis};

/// The columns that [`row`] reads.
macro_rules! select_row {
    ($rest:literal) => {
        concat!(
            "SELECT position, id, workflow, version, tenant, status, waiting, wake_at, queue, blocked, retried_by,
               nonce, started_at, updated_at, timer_at",
            $rest
        )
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
        queue: found.get(8)?,
        // A reason that does not read back is found again when the run is next tried.
        blocked: found.get_ref(9)?.as_bytes_or_null()?.and_then(|json| serde_json::from_slice(json).ok()),
        retried_by: found.get(10)?,
        nonce: found.get::<_, i64>(11)? as u64,
        started_at: found.get::<_, i64>(12)? as Millis,
        updated_at: found.get::<_, i64>(13)? as Millis,
        timer_at: found.get::<_, Option<i64>>(14)?.map(|at| at as Millis),
    };
    Ok((found.get(0)?, row))
}

fn bytes(found: &rusqlite::Row<'_>) -> Result<Bytes> {
    found.get::<_, Vec<u8>>(0).map(Bytes::from)
}

pub(super) fn run(db: &Connection, id: &str, from: u32) -> Result<Option<StoredRun>> {
    let query =
        select_row!(", length, snapshot_number, iif(?2 <= snapshot_number, snapshot, NULL) FROM runs WHERE id = ?1");
    let mut query = db.prepare_cached(query)?;
    // While this statement is open, the one below sees the same moment.
    let mut rows = query.query(params![id, from])?;
    let Some(found) = rows.next()? else { return Ok(None) };
    let ((position, row), length, snapshot_number): (_, u32, u32) = (row(found)?, found.get(15)?, found.get(16)?);
    let mut segments = Vec::from_iter(found.get::<_, Option<Vec<u8>>>(17)?.map(Bytes::from));
    let first = from.max(snapshot_number);
    let wanted = length.saturating_sub(first) as usize;
    if segments.len() < wanted {
        let mut query = db.prepare_cached("SELECT bytes FROM segments WHERE key >= ? AND key < ? ORDER BY key")?;
        for segment in query.query_map([first, length].map(|it| segment_key(position, it - snapshot_number)), bytes)? {
            segments.push(segment?);
        }
    }
    if segments.len() != wanted {
        let message = format!("a part of the journal of run {id} is missing");
        return Err(rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_CORRUPT), Some(message)));
    }
    Ok(Some(StoredRun { row, segments, length }))
}

/// Takes the first column's bytes out of `budget`. `None` if they pass it, or the query left them unread for that.
fn within(budget: &mut usize, found: &rusqlite::Row<'_>) -> Result<Option<Bytes>> {
    /// Finding a value costs about as much as reading this many bytes.
    const LOOKUP: usize = 2048;
    Ok(found.get_ref(0)?.as_blob_or_null()?.and_then(|bytes| {
        *budget = budget.checked_sub(LOOKUP + bytes.len())?;
        Some(Bytes::copy_from_slice(bytes))
    }))
}

/// `None` if they are more than `budget` bytes.
pub(super) fn pages(
    db: &Connection,
    run: &str,
    numbers: &Range<u64>,
    limit: usize,
    mut budget: usize,
) -> Result<Option<Vec<(u64, Bytes)>>> {
    let Some((first, last)) = page_bounds(numbers) else { return Ok(Some(Vec::new())) };
    let mut query = db.prepare_cached(
        "SELECT iif(length(bytes) <= ?, bytes, NULL), number FROM pages
         WHERE run = (SELECT position FROM runs WHERE id = ?) AND number BETWEEN ? AND ? ORDER BY number",
    )?;
    let pages = query.query_map(params![bigint(budget as u64), run, first, last], |found| {
        Ok(Some(found.get::<_, i64>(1)? as u64).zip(within(&mut budget, found)?))
    })?;
    pages.take(limit).collect()
}

/// Those of the chunks that are there. `None` if they are more than `budget` bytes.
pub(super) fn chunks(db: &Connection, run: &str, names: &[Digest], mut budget: usize) -> Result<Option<Vec<Bytes>>> {
    let mut query = db.prepare_cached(
        "SELECT iif(length(bytes) <= ?, bytes, NULL) FROM chunks
         WHERE run = (SELECT position FROM runs WHERE id = ?) AND name = ?",
    )?;
    let chunk = |name: &Digest| {
        let values = params![bigint(budget as u64), run, name.0];
        query.query_row(values, |found| within(&mut budget, found)).optional().transpose()
    };
    names.iter().filter_map(chunk).collect()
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
           AND (?8 IS NULL OR ?8 = (retried_by IS NOT NULL))
         ORDER BY position DESC LIMIT ?7",
        select_row!(" FROM runs")
    ))?;
    let bound = |bound: Option<u64>| bound.map_or(i64::MAX, bigint);
    let (after, before, limit) = (bound(filter.after), bound(filter.updated_before), bigint(filter.limit as u64));
    let (_one_moment, mut rows) = (db.unchecked_transaction()?, Vec::new());
    for status in filter.statuses().map(|status| status.to_string()) {
        let values: [&dyn ToSql; 8] =
            [&filter.tenant, &filter.workflow, &status, &after, &filter.waiting, &before, &limit, &filter.retried];
        for found in query.query_map(values, row)? {
            rows.push(found.map(|(position, row)| (position as u64, row))?);
        }
    }
    rows.sort_by_key(|(position, _)| std::cmp::Reverse(*position));
    rows.truncate(filter.limit);
    Ok(rows)
}

/// Goes from each queue's name straight to the next in the index.
pub(super) fn queues(db: &Connection, until: Millis) -> Result<Vec<Arc<str>>> {
    let mut query = db.prepare_cached(
        "WITH RECURSIVE queues (name) AS (
           SELECT (SELECT queue FROM runs WHERE queue IS NOT NULL ORDER BY queue LIMIT 1)
           UNION ALL
           SELECT (SELECT queue FROM runs WHERE queue > name ORDER BY queue LIMIT 1) FROM queues WHERE name IS NOT NULL
         )
         SELECT name FROM queues WHERE (SELECT wake_at FROM runs WHERE queue = name ORDER BY wake_at LIMIT 1) <= ?",
    )?;
    query.query_map([bigint(until)], |found| found.get(0))?.collect()
}

/// With no queue, by `timer_at`.
pub(super) fn due(
    db: &Connection,
    queue: Option<&str>,
    until: Millis,
    limit: usize,
    is_free: impl Fn(&str) -> bool,
) -> Result<Vec<Arc<str>>> {
    let mut query = db.prepare_cached(match queue {
        Some(_) => "SELECT id FROM runs WHERE queue = ?1 AND wake_at <= ?2 ORDER BY wake_at, position",
        None => "SELECT id FROM runs WHERE timer_at <= ?2 ORDER BY timer_at, position",
    })?;
    let runs = query.query_map(params![queue, bigint(until)], |found| found.get::<_, Arc<str>>(0))?;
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
    /// The position, id and nonce of the newest run then. While it stays, later runs have later positions.
    pub(super) newest: Option<(i64, String, i64)>,
}

pub(super) fn unused_versions(db: &Connection) -> Result<Unused> {
    let _one_moment = db.unchecked_transaction()?;
    let unpinned = "SELECT version FROM version_blobs EXCEPT SELECT pins FROM entries";
    let mut versions = db.prepare_cached(unpinned)?.query_map([], |found| found.get(0))?.collect::<Result<_>>()?;
    strike_used(db, &mut versions, 0)?;
    let newest = "SELECT position, id, nonce FROM runs ORDER BY position DESC LIMIT 1";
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
