//! Deleting, a step at a time.
//!
//! What is deleted is overwritten, and that goes through the log. One transaction for all of it would need as much
//! free disk as it frees. So each function here erases about [`STEP`] bytes, returns how many, and is called again.

use rusqlite::{Connection, OptionalExtension, Params, Result, params};

use super::reader::{self, Unused};
use super::{PAGE, segment_key};

/// A call that erases less than this has finished.
pub(super) const STEP: usize = 256 << 10;

/// The least that erasing a row counts for, since its index entries change too.
const ROW: usize = 1024;

/// The run is gone after the first step.
pub(super) fn run(db: &Connection, id: &str) -> Result<usize> {
    let mut delete = db.prepare_cached("DELETE FROM runs WHERE id = ? RETURNING position, length(snapshot)")?;
    match delete.query_row([id], |found| <(i64, Option<u32>)>::try_from(found)).optional()? {
        Some((position, inline)) => parts(db, position, id, ROW + inline.unwrap_or(0) as usize),
        None => deleted_runs(db, Some(id)),
    }
}

/// The rest of runs whose deletion was cut short, and then the blobs that no version has.
pub(super) fn garbage(db: &Connection) -> Result<usize> {
    rows(db, "blobs", "name NOT IN (SELECT name FROM version_blobs)", [], deleted_runs(db, None)?)
}

fn deleted_runs(db: &Connection, only: Option<&str>) -> Result<usize> {
    let mut query = db.prepare_cached("SELECT position, id FROM deleted_runs WHERE id = coalesce(?, id)")?;
    let runs: Vec<(i64, String)> = query.query_map([only], |found| found.try_into())?.collect::<Result<_>>()?;
    runs.iter().try_fold(0, |erased, (position, id)| parts(db, *position, id, erased))
}

/// Erases a deleted run's segments, pages and chunks, and lists it in `deleted_runs` while any may be left.
fn parts(db: &Connection, position: i64, id: &str, mut erased: usize) -> Result<usize> {
    let keys = [segment_key(position, 0), segment_key(position + 1, 0)];
    erased = rows(db, "segments", "key >= ? AND key < ?", keys, erased)?;
    erased = rows(db, "pages", "run = ?", [position], erased)?;
    erased = rows(db, "chunks", "run = ?", [position], erased)?;
    if erased < STEP {
        db.prepare_cached("DELETE FROM deleted_runs WHERE position = ?")?.execute([position])?;
    } else {
        db.prepare_cached("INSERT OR IGNORE INTO deleted_runs VALUES (?, ?)")?.execute(params![position, id])?;
    }
    Ok(erased)
}

/// Deletes rows that meet a condition until `erased` reaches a step, and returns what it has reached.
fn rows(db: &Connection, table: &str, condition: &str, values: impl Params, mut erased: usize) -> Result<usize> {
    let mut query = db.prepare_cached(&format!("SELECT rowid, length(bytes) FROM {table} WHERE {condition}"))?;
    let mut rows = query.query(values)?;
    while erased < STEP
        && let Some(row) = rows.next()?
    {
        erased += ROW.max(row.get::<_, u32>(1)? as usize);
        db.prepare_cached(&format!("DELETE FROM {table} WHERE rowid = ?"))?.execute([row.get::<_, i64>(0)?])?;
    }
    Ok(erased)
}

/// Gives free pages back to the file system, which gets them at the next checkpoint.
pub(super) fn vacuum(db: &Connection) -> Result<usize> {
    let mut pragma = db.prepare(&format!("PRAGMA incremental_vacuum({})", STEP / PAGE))?;
    pragma.query_map([], |_| Ok(PAGE))?.sum()
}

/// Drops those of the versions that are still unused. Their blobs are left to [`garbage`].
pub(super) fn versions(db: &Connection, Unused { versions, newest }: &Unused) -> Result<()> {
    let mut is_there = db.prepare_cached("SELECT 1 FROM runs WHERE position = ? AND id = ? AND nonce = ?")?;
    let seen = match newest {
        Some((position, id, nonce)) if is_there.exists(params![position, id, nonce])? => *position,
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
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::super::open::MIGRATIONS;
    use super::super::statements;
    use super::*;
    use crate::Digest;
    use crate::store::Commit;
    use crate::store::conformance::segment;

    fn database() -> Connection {
        let db = Connection::open_in_memory().unwrap();
        db.execute_batch(&MIGRATIONS.concat()).unwrap();
        db
    }

    #[test]
    fn a_delete_that_is_cut_short_is_finished_as_garbage_and_spares_the_next_run() {
        let db = database();
        let pages = |count| Vec::from_iter((0..count).map(|number| (number, vec![7; STEP / 2].into())));
        let stored = || db.query_row("SELECT count(*) FROM pages", [], |found| found.get::<_, u32>(0)).unwrap();
        statements::commit(&db, &Commit { pages: pages(9), ..segment("r", 0) }).unwrap();
        assert!(run(&db, "r").unwrap() >= STEP);
        assert_eq!((reader::run(&db, "r", 0).unwrap(), stored()), (None, 7));

        statements::commit(&db, &Commit { pages: pages(1), ..segment("r", 0) }).unwrap();
        let of_new_run = || reader::pages(&db, "r", &(0..99), 99, usize::MAX).unwrap();
        assert_eq!(of_new_run(), Some(pages(1)));
        while garbage(&db).unwrap() >= STEP {}
        assert_eq!((of_new_run(), stored()), (Some(pages(1)), 1));
    }

    #[test]
    fn a_version_that_comes_into_use_while_garbage_is_sought_stays() {
        let db = database();
        let start = |id: &str, version: u8| {
            let mut commit = segment(id, 0);
            commit.row.version = Digest([version; 32]);
            statements::commit(&db, &commit).unwrap();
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
        versions(&db, &unused).unwrap();
        assert_eq!(kept(), [1, 2, 3]);

        store(5);
        let unused = reader::unused_versions(&db).unwrap();
        run(&db, "new").unwrap();
        start("in its place", 5);
        versions(&db, &unused).unwrap();
        assert_eq!(kept(), [1, 2, 3, 5]);
    }
}
