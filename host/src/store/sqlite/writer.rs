//! The one thread that writes. All that waits for it goes into one transaction, and so shares one sync.

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, params};
use tokio::sync::oneshot;

use super::reader::{self, Unused};
use super::{Trouble, segment_key};
use crate::Workflow;
use crate::store::{Change, Commit};

/// Past this, a transaction would keep other processes waiting for too long.
const MAX_BATCH: usize = 1024;

/// After a transaction that several callers shared, the next waits about as long as they need to come back.
/// Otherwise a busy host spends much of its processor on syncs of two or three runs each.
const PAUSE_PER_CALLER: Duration = Duration::from_micros(35);
const LONGEST_PAUSE: Duration = Duration::from_millis(1);

pub(super) enum Write {
    Commit(Box<Commit>),
    Update(Vec<Change>),
    Delete(Arc<str>),
    CollectGarbage(Unused),
}

/// False for a write whose condition was not met, and which changed nothing.
type Written = Result<bool, Arc<Trouble>>;

enum Job {
    Write(Write, oneshot::Sender<Written>),
    Close(oneshot::Sender<()>),
}

pub(super) struct Writer(mpsc::Sender<Job>);

impl Writer {
    pub(super) fn start(db: Connection) -> std::io::Result<Self> {
        let (sender, jobs) = mpsc::channel();
        thread::Builder::new().name("wasmstep-sqlite".into()).spawn(move || serve(db, &jobs))?;
        Ok(Self(sender))
    }

    pub(super) async fn write(&self, write: Write) -> Written {
        let (reply, written) = oneshot::channel();
        // If the thread is gone, the reply's sender is dropped with the job.
        let _ = self.0.send(Job::Write(write, reply));
        written.await.unwrap_or_else(|_| Err(Arc::new(Trouble::Closed)))
    }

    pub(super) async fn close(&self) {
        let (reply, closed) = oneshot::channel();
        let _ = self.0.send(Job::Close(reply));
        let _ = closed.await;
    }
}

fn serve(db: Connection, jobs: &mpsc::Receiver<Job>) {
    let mut closing = None;
    while closing.is_none()
        && let Ok(first) = jobs.recv()
    {
        // Jobs that come while earlier ones are being written still join the transaction.
        let mut batch = std::iter::once(first).chain(jobs.try_iter()).take(MAX_BATCH).map_while(|job| match job {
            Job::Write(write, reply) => Some((write, reply)),
            Job::Close(reply) => {
                closing = Some(reply);
                None
            }
        });
        let Some(first) = batch.next() else { continue };
        let mut replies = Vec::new();
        let outcome = transact(&db, std::iter::once(first).chain(batch), &mut replies).map_err(Arc::new);
        if !db.is_autocommit() {
            let _ = db.execute_batch("ROLLBACK");
        }
        let callers = replies.len() as u32;
        for (reply, was_written) in replies {
            let _ = reply.send(outcome.clone().map(|()| was_written));
        }
        if callers > 2 {
            thread::sleep((PAUSE_PER_CALLER * callers).min(LONGEST_PAUSE));
        }
    }
    drop(db);
    drop(closing);
}

fn transact(
    db: &Connection,
    batch: impl Iterator<Item = (Write, oneshot::Sender<Written>)>,
    replies: &mut Vec<(oneshot::Sender<Written>, bool)>,
) -> Result<(), Trouble> {
    for (write, reply) in batch {
        let begin = || db.prepare_cached("BEGIN IMMEDIATE")?.execute([]).map(drop);
        let written = if replies.is_empty() { begin() } else { Ok(()) }.and_then(|()| apply(db, &write));
        replies.push((reply, written == Ok(true)));
        written?;
    }
    db.prepare_cached("COMMIT")?.execute([])?;
    Ok(())
}

fn apply(db: &Connection, write: &Write) -> rusqlite::Result<bool> {
    match write {
        Write::Commit(commit) => append(db, commit),
        Write::Update(changes) => update(db, changes),
        Write::Delete(run) => delete(db, run).map(|()| true),
        Write::CollectGarbage(unused) => collect_garbage(db, unused).map(|()| true),
    }
}

fn append(db: &Connection, commit: &Commit) -> rusqlite::Result<bool> {
    let Some(position) = write_row(db, commit)? else { return Ok(false) };
    let later_segment = (commit.segments_before > 0).then_some((commit.segments_before, &commit.segment));
    for (number, bytes) in later_segment.into_iter().chain(commit.checkpoint.iter().map(|bytes| (0, bytes))) {
        let insert = "INSERT OR REPLACE INTO segments (key, bytes) VALUES (?, ?)";
        db.prepare_cached(insert)?.execute(params![segment_key(position, number), &bytes[..]])?;
    }
    for (name, bytes) in &commit.chunks {
        let insert = "INSERT OR IGNORE INTO chunks (run, name, bytes) VALUES (?, ?, ?)";
        db.prepare_cached(insert)?.execute(params![position, name.0, &bytes[..]])?;
    }
    if let Some(workflow) = &commit.workflow {
        store_version(db, workflow)?;
    }
    update(db, &commit.changes)
}

/// Returns the run's position, unless its journal is not as long as the commit expects.
fn write_row(db: &Connection, commit: &Commit) -> rusqlite::Result<Option<i64>> {
    let (row, length) = (&commit.row, commit.segments_before + 1);
    let (status, checkpointed) = (row.status.to_string(), commit.checkpoint.as_ref().map(|_| length));
    let (wake_at, updated_at) = (row.wake_at.map(|at| at as i64), row.updated_at as i64);
    if commit.segments_before == 0 {
        let mut insert = db.prepare_cached(
            "INSERT OR IGNORE INTO runs
               (id, workflow, version, tenant, status, waiting, wake_at, updated_at, length, checkpointed, first_segment)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, 1, ?, ?)",
        )?;
        let (id, segment, checkpointed) = (&row.run, &commit.segment[..], checkpointed.unwrap_or(0));
        let inserted = insert.execute(params![
            id,
            row.workflow,
            row.version.0,
            row.tenant,
            status,
            row.waiting,
            wake_at,
            updated_at,
            checkpointed,
            segment
        ])?;
        return Ok((inserted == 1).then(|| db.last_insert_rowid()));
    }
    let mut find = db.prepare_cached("SELECT position FROM runs WHERE id = ? AND length = ?")?;
    let position = find.query_row(params![row.run, commit.segments_before], |found| found.get(0)).optional()?;
    let mut update = db.prepare_cached(
        "UPDATE runs SET status = ?, waiting = ?, wake_at = ?, updated_at = ?, length = ?,
           checkpointed = coalesce(?, checkpointed)
         WHERE position = ?",
    )?;
    update.execute(params![status, row.waiting, wake_at, updated_at, length, checkpointed, position])?;
    Ok(position)
}

fn store_version(db: &Connection, workflow: &Workflow) -> rusqlite::Result<()> {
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

fn update(db: &Connection, changes: &[Change]) -> rusqlite::Result<bool> {
    for change in changes {
        if let Some(expected) = &change.expected
            && reader::entry(db, &change.key)? != *expected
        {
            return Ok(false);
        }
    }
    for Change { key, value, pins, .. } in changes {
        let Some(value) = value else {
            db.prepare_cached("DELETE FROM entries WHERE key = ?")?.execute([key])?;
            continue;
        };
        if let Some(workflow) = pins {
            store_version(db, workflow)?;
        }
        let mut put = db.prepare_cached("INSERT OR REPLACE INTO entries (key, pins, value) VALUES (?, ?, ?)")?;
        put.execute(params![key, pins.as_ref().map(|workflow| workflow.version().0), &value[..]])?;
    }
    Ok(true)
}

fn delete(db: &Connection, run: &str) -> rusqlite::Result<()> {
    let mut delete = db.prepare_cached("DELETE FROM runs WHERE id = ? RETURNING position")?;
    let Some(position) = delete.query_row([run], |row| row.get(0)).optional()? else { return Ok(()) };
    let keys = [segment_key(position, 0), segment_key(position + 1, 0)];
    db.prepare_cached("DELETE FROM segments WHERE key >= ? AND key < ?")?.execute(keys)?;
    db.prepare_cached("DELETE FROM chunks WHERE run = ?")?.execute([position])?;
    Ok(())
}

fn collect_garbage(db: &Connection, Unused { versions, newest }: &Unused) -> rusqlite::Result<()> {
    let mut is_there = db.prepare_cached("SELECT 1 FROM runs WHERE position = ? AND first_segment = ?")?;
    let seen = match newest {
        Some((position, segment)) if is_there.exists(params![position, segment])? => *position,
        _ => 0,
    };
    let mut versions = versions.clone();
    reader::strike_used(db, &mut versions, seen)?;
    if !versions.is_empty() {
        let pinned = "SELECT pins FROM entries WHERE pins IS NOT NULL";
        for version in db.prepare_cached(pinned)?.query_map([], |found| found.get::<_, [u8; 32]>(0))? {
            versions.remove(&version?);
        }
        let mut delete = db.prepare_cached("DELETE FROM version_blobs WHERE version = ?")?;
        versions.iter().try_for_each(|version| delete.execute([version]).map(drop))?;
        db.execute("DELETE FROM blobs WHERE name NOT IN (SELECT name FROM version_blobs)", [])?;
    }
    // Each step of this gives one free page back to the file system.
    db.prepare("PRAGMA incremental_vacuum")?.query_map([], |_| Ok(()))?.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_that_comes_into_use_while_garbage_is_sought_stays() {
        let db = Connection::open_in_memory().unwrap();
        db.execute_batch(include_str!("1-runs.sql")).unwrap();
        let start = |id: &str, version: u8| {
            let insert = "INSERT INTO runs VALUES (NULL, ?1, 'w', ?2, NULL, 'success', 0, NULL, 0, 1, 0, ?3)";
            db.execute(insert, params![id, [version; 32], id.as_bytes()]).unwrap();
        };
        let kept = || {
            let mut query = db.prepare("SELECT version FROM version_blobs").unwrap();
            query
                .query_map([], |found| found.get(0))
                .unwrap()
                .map(|it| it.map(|[first, ..]: [u8; 32]| first).unwrap())
                .collect::<Vec<_>>()
        };
        let store = |version: u8| db.execute("INSERT INTO version_blobs VALUES (?1, ?1)", [[version; 32]]).unwrap();
        (1..=4).for_each(|version| _ = store(version));
        start("old", 1);

        let unused = reader::unused_versions(&db).unwrap();
        start("new", 2);
        db.execute("INSERT INTO entries VALUES ('deployed', ?, x'')", [[3_u8; 32]]).unwrap();
        collect_garbage(&db, &unused).unwrap();
        assert_eq!(kept(), [1, 2, 3]);

        store(5);
        let unused = reader::unused_versions(&db).unwrap();
        delete(&db, "new").unwrap();
        start("in its place", 5);
        collect_garbage(&db, &unused).unwrap();
        assert_eq!(kept(), [1, 2, 3, 5]);
    }
}
