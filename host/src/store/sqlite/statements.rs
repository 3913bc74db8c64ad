//! Writing runs and entries. Each function checks its conditions first, so one that refuses has changed nothing.

use rusqlite::{Connection, OptionalExtension, Result, params};

use super::{reader, segment_key};
use crate::Workflow;
use crate::store::{Change, Commit, Committed, Row, bigint, change};

/// What a commit has to know of the run that it finds.
struct Found {
    position: i64,
    length: u32,
    nonce: u64,
    snapshot_number: u32,
    /// Whether any of the journal is outside the row.
    has_segments: bool,
    /// Whether the commit changes a column that is in an index.
    changes_index: bool,
}

pub(super) fn commit(db: &Connection, commit: &Commit) -> Result<Committed> {
    let (found, key) = (find(db, &commit.row)?, commit.row.key_to_pass().map(|key| &**key));
    if !commit.follows(found.as_ref().map(|found| (found.length, found.nonce))) {
        return Ok(if !commit.is_presumed && is_written(db, commit)? {
            Committed::repeated(holder(db, key)?.as_ref())
        } else {
            Committed::Lost
        });
    }
    if let Some(other) = &commit.retries
        && !db.prepare_cached("SELECT 1 FROM runs WHERE id = ? AND retried_by IS NULL")?.exists([other])?
    {
        return Ok(Committed::NotRetried);
    }
    if commit.needs_key && found.is_none() && holder(db, commit.row.key.as_deref())?.is_some() {
        return Ok(Committed::KeyTaken);
    }
    if update(db, &commit.changes)? == Committed::Unmet {
        return Ok(Committed::Unmet);
    }
    let (position, offset) = match found {
        Some(found) => (found.position, update_row(db, commit, &found)?),
        None => (insert_row(db, commit)?, 0),
    };
    if !commit.is_inline() {
        let insert = "INSERT INTO segments (key, bytes) VALUES (?, ?)";
        db.prepare_cached(insert)?.execute(params![segment_key(position, offset), &commit.segment[..]])?;
    }
    for (number, bytes) in &commit.pages {
        let insert = "INSERT OR REPLACE INTO pages (run, number, bytes) VALUES (?, ?, ?)";
        db.prepare_cached(insert)?.execute(params![position, bigint(*number), &bytes[..]])?;
    }
    for (name, bytes) in &commit.chunks {
        let insert = "INSERT OR IGNORE INTO chunks (run, name, bytes) VALUES (?, ?, ?)";
        db.prepare_cached(insert)?.execute(params![position, name.0, &bytes[..]])?;
    }
    for (term, holds) in &commit.terms {
        let statement = if *holds {
            "INSERT OR IGNORE INTO terms VALUES (?, ?)"
        } else {
            "DELETE FROM terms WHERE term = ? AND run = ?"
        };
        db.prepare_cached(statement)?.execute([term.0, position])?;
    }
    if let Some(other) = &commit.retries {
        db.prepare_cached("UPDATE runs SET retried_by = ? WHERE id = ?")?.execute([&commit.row.run, other])?;
    }
    if let Some(workflow) = &commit.workflow {
        store_version(db, workflow)?;
    }
    pass_key(db, key).map(Committed::done)
}

fn holder(db: &Connection, key: Option<&str>) -> Result<Option<Row>> {
    let Some(key) = key else { return Ok(None) };
    Ok(reader::with_key(db, key, 1)?.pop().map(|(_, row)| row))
}

/// Wakes the key's holder, if it waits for the key.
pub(super) fn pass_key(db: &Connection, key: Option<&str>) -> Result<bool> {
    let Some(Row { run, tenant, workflow, .. }) = holder(db, key)?.filter(Row::awaits_key) else { return Ok(false) };
    let mut wake = db.prepare_cached("UPDATE runs SET queue = ?, wake_at = 0 WHERE id = ?")?;
    wake.execute([Row::own_queue(tenant.as_deref(), &workflow), run]).map(|_| true)
}

fn find(db: &Connection, row: &Row) -> Result<Option<Found>> {
    let mut query = db.prepare_cached(
        "SELECT position, length, nonce, snapshot_number, snapshot IS NULL OR length > snapshot_number + 1,
                (status, wake_at, queue, timer_at, waiting, version, ended_at) IS NOT (?, ?, ?, ?, ?, ?, ?)
         FROM runs WHERE id = ?",
    )?;
    let values = params![
        row.status.to_string(),
        row.wake_at.map(bigint),
        row.queue,
        row.timer_at.map(bigint),
        row.waiting,
        row.version.0,
        row.ended_at.map(bigint),
        row.run
    ];
    let found = query.query_row(values, |found| found.try_into()).optional()?;
    Ok(found.map(|(position, length, nonce, snapshot_number, has_segments, changes_index): (_, _, i64, _, _, _)| {
        Found { position, length, nonce: nonce as u64, snapshot_number, has_segments, changes_index }
    }))
}

/// Whether the run's last commit was this one.
fn is_written(db: &Connection, Commit { row, segments_before, segment, .. }: &Commit) -> Result<bool> {
    Ok(reader::run(db, &row.run, *segments_before)?.is_some_and(|stored| {
        (stored.length, stored.row.nonce, stored.segments.last()) == (segments_before + 1, row.nonce, Some(segment))
    }))
}

/// Returns the new run's position.
fn insert_row(db: &Connection, commit @ Commit { row, .. }: &Commit) -> Result<i64> {
    // While no deleted run is being erased the position is null, for which SQLite takes the next.
    let mut insert = db.prepare_cached(
        "INSERT INTO runs (position, id, workflow, version, tenant, status, waiting, wake_at, queue, blocked, retried_by,
                           nonce, started_at, updated_at, timer_at, key, ended_at, length, snapshot_number, snapshot)
         VALUES ((SELECT max(position, (SELECT coalesce(max(position), 0) FROM runs)) + 1
                  FROM deleted_runs ORDER BY position DESC LIMIT 1),
                 ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 1, 0, ?)",
    )?;
    insert.insert(params![
        row.run,
        row.workflow,
        row.version.0,
        row.tenant,
        row.status.to_string(),
        row.waiting,
        row.wake_at.map(bigint),
        row.queue,
        row.blocked_json(),
        row.retried_by,
        row.nonce as i64,
        bigint(row.started_at),
        bigint(row.updated_at),
        row.timer_at.map(bigint),
        row.key,
        row.ended_at.map(bigint),
        commit.is_inline().then_some(&commit.segment[..]),
    ])
}

/// Returns the new segment's number, counted from the last snapshot.
fn update_row(db: &Connection, commit @ Commit { row, .. }: &Commit, found: &Found) -> Result<u32> {
    let snapshot_number = if commit.is_snapshot { found.length } else { found.snapshot_number };
    if commit.is_snapshot && found.has_segments {
        let keys = [segment_key(found.position, 0), segment_key(found.position + 1, 0)];
        db.prepare_cached("DELETE FROM segments WHERE key >= ? AND key < ?")?.execute(keys)?;
    }
    // SQLite rewrites the indexes of each column that is set, even to the value that it has.
    macro_rules! statement {
        ($indexed:literal) => {
            concat!(
                "UPDATE runs SET ",
                $indexed,
                "blocked = ?5, updated_at = ?6, length = length + 1, snapshot_number = ?8,
                   snapshot = iif(?9, ?10, snapshot)
                 WHERE position = ?13"
            )
        };
    }
    let mut update = db.prepare_cached(match found.changes_index {
        true => statement!(
            "status = ?1, waiting = ?2, wake_at = ?3, queue = ?4, timer_at = ?7, version = ?11, ended_at = ?12, "
        ),
        false => statement!(""),
    })?;
    update.execute(params![
        row.status.to_string(),
        row.waiting,
        row.wake_at.map(bigint),
        row.queue,
        row.blocked_json(),
        bigint(row.updated_at),
        row.timer_at.map(bigint),
        snapshot_number,
        commit.is_snapshot,
        commit.is_inline().then_some(&commit.segment[..]),
        row.version.0,
        row.ended_at.map(bigint),
        found.position,
    ])?;
    Ok(found.length - snapshot_number)
}

pub(super) fn reschedule(db: &Connection, row: &Row) -> Result<()> {
    let mut update =
        db.prepare_cached("UPDATE runs SET wake_at = ?, queue = ?, timer_at = ?, blocked = ? WHERE id = ?")?;
    update.execute(params![
        row.wake_at.map(bigint),
        row.queue,
        row.timer_at.map(bigint),
        row.blocked_json(),
        row.run
    ])?;
    pass_key(db, row.key.as_deref()).map(drop)
}

fn store_version(db: &Connection, workflow: &Workflow) -> Result<()> {
    let version = workflow.version().0;
    if db.prepare_cached("SELECT 1 FROM version_blobs WHERE version = ?")?.exists([version])? {
        return Ok(());
    }
    for (name, bytes) in workflow.blobs() {
        db.prepare_cached("INSERT INTO version_blobs (version, name) VALUES (?, ?)")?.execute([version, name.0])?;
        if !db.prepare_cached("SELECT 1 FROM blobs WHERE name = ?")?.exists([name.0])? {
            db.prepare_cached("INSERT INTO blobs (name, bytes) VALUES (?, ?)")?.execute(params![name.0, &bytes[..]])?;
        }
    }
    Ok(())
}

pub(super) fn update(db: &Connection, changes: &[Change]) -> Result<Committed> {
    let get = |key: &str| reader::entry(db, key);
    if !change::are_met(changes, get)? {
        return Ok(Committed::Unmet);
    }
    for change @ Change { key, pins, .. } in changes {
        let Some(value) = change.new_value(get)? else {
            db.prepare_cached("DELETE FROM entries WHERE key = ?")?.execute([key])?;
            continue;
        };
        if let Some(workflow) = pins {
            store_version(db, workflow)?;
        }
        let mut put = db.prepare_cached(
            "INSERT INTO entries (key, pins, value) VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET pins = ?2, value = ?3",
        )?;
        put.execute(params![key, pins.as_ref().map(|workflow| workflow.version().0), &value[..]])?;
    }
    Ok(Committed::Done)
}
