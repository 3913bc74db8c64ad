//! Joins a commit's writes to the write-ahead log.
//!
//! SQLite makes two system calls for each page, which for a commit of a few runs take longer than all its statements.
//! So while it commits, the log's file has methods that hold its frames back until the sync, or any other use. SQLite
//! shows a commit to nobody before that, and finds a torn frame by its checksum.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::{ptr, slice};

use rusqlite::ffi::{self, SQLITE_OK, sqlite3_file, sqlite3_io_methods};
use rusqlite::{Connection, Result};

/// SQLite's own method writes less than 128 KiB at a time.
const MAX_WRITE: usize = 120 << 10;

/// The size of a frame's header, which SQLite writes after the page that follows it.
const HEADER: usize = 24;

/// A stretch of the log that is still to be written. One serves all commits, so that it stays in the processor's cache.
#[derive(Default)]
pub(super) struct Buffer {
    offset: i64,
    bytes: Vec<u8>,
    /// The part of `bytes` that is only room for a header.
    gap: Range<usize>,
    #[cfg(test)]
    writes: usize,
}

impl Buffer {
    /// False if the bytes neither fill the gap nor follow a new one.
    fn add(&mut self, new: &[u8], at: i64) -> bool {
        let end = self.bytes.len();
        if self.gap.len() == new.len() && at == self.offset + self.gap.start as i64 {
            self.bytes[std::mem::take(&mut self.gap)].copy_from_slice(new);
            return true;
        }
        if end == 0 {
            self.offset = at - HEADER as i64;
        } else if !self.gap.is_empty() || at != self.offset + (end + HEADER) as i64 || end + new.len() > MAX_WRITE {
            return false;
        }
        self.gap = end..end + HEADER;
        self.bytes.resize(self.gap.end, 0);
        self.bytes.extend_from_slice(new);
        true
    }

    /// Leaves it empty, even after an error.
    fn flush(&mut self, write: impl Fn(&[u8], i64) -> c_int) -> c_int {
        let (gap, mut code) = (std::mem::take(&mut self.gap), SQLITE_OK);
        for part in [0..gap.start, gap.end..self.bytes.len()] {
            if code == SQLITE_OK && !part.is_empty() {
                code = write(&self.bytes[part.clone()], self.offset + part.start as i64);
                #[cfg(test)]
                (self.writes += 1);
            }
        }
        self.bytes.clear();
        code
    }
}

/// What the file has in place of its methods.
#[repr(C)]
struct Buffered<'b> {
    /// First, so that a pointer to it is one to the whole.
    methods: sqlite3_io_methods,
    original: sqlite3_io_methods,
    buffer: &'b RefCell<Buffer>,
}

/// Commits the write transaction that is open. The connection has to be in WAL mode, and to sync each commit.
pub(super) fn commit(db: &Connection, buffer: &RefCell<Buffer>) -> Result<()> {
    let (mut commit, mut file) = (db.prepare_cached("COMMIT")?, ptr::null_mut::<sqlite3_file>());
    // SAFETY: this control writes one pointer, to the log's file. That stays open as long as the connection does, and
    // only this thread uses it. It has its own methods back before `buffered` is dropped.
    let committed = unsafe {
        let control = ffi::SQLITE_FCNTL_JOURNAL_POINTER;
        ffi::sqlite3_file_control(db.handle(), c"main".as_ptr(), control, (&raw mut file).cast());
        let original = (*file).pMethods;
        let methods = sqlite3_io_methods {
            xWrite: Some(write),
            xRead: Some(read),
            xSync: Some(sync),
            xTruncate: Some(truncate),
            xFileSize: Some(size),
            ..*original
        };
        let buffered = Buffered { methods, original: *original, buffer };
        (*file).pMethods = (&raw const buffered).cast();
        let committed = commit.execute([]);
        (*file).pMethods = original;
        committed
    };
    // After a failure the log may be another process's, so what is left is dropped.
    let is_written = buffer.borrow_mut().flush(|_, _| ffi::SQLITE_ABORT) == SQLITE_OK;
    committed.map(|_| assert!(is_written, "a commit ends with a sync"))
}

unsafe fn flush(file: *mut sqlite3_file) -> c_int {
    // SAFETY: the callers are methods of a `Buffered`, and the bytes outlive each call.
    unsafe {
        let Buffered { original, buffer, .. } = &*(*file).pMethods.cast();
        let write = original.xWrite.expect("a file has all its methods");
        buffer.borrow_mut().flush(|bytes, at| write(file, bytes.as_ptr().cast(), bytes.len() as c_int, at))
    }
}

unsafe extern "C" fn write(file: *mut sqlite3_file, start: *const c_void, length: c_int, at: i64) -> c_int {
    // SAFETY: this is a method of a `Buffered`, and SQLite passes so many bytes, which are at most a page.
    unsafe {
        let Buffered { buffer, .. } = &*(*file).pMethods.cast();
        while !buffer.borrow_mut().add(slice::from_raw_parts(start.cast(), length as usize), at) {
            match flush(file) {
                SQLITE_OK => {}
                error => return error,
            }
        }
        SQLITE_OK
    }
}

/// Defines methods that flush, and then call the file's own.
macro_rules! flushing {
    ($($name:ident = $method:ident($($argument:ident: $type:ty),*);)*) => {$(
        unsafe extern "C" fn $name(file: *mut sqlite3_file, $($argument: $type),*) -> c_int {
            // SAFETY: this is a method of a `Buffered`, and hands on what SQLite has passed.
            unsafe {
                let Buffered { original, .. } = &*(*file).pMethods.cast();
                match flush(file) {
                    SQLITE_OK => original.$method.expect("a file has all its methods")(file, $($argument),*),
                    error => error,
                }
            }
        }
    )*};
}

flushing! {
    read = xRead(start: *mut c_void, length: c_int, at: i64);
    sync = xSync(flags: c_int);
    truncate = xTruncate(length: i64);
    size = xFileSize(length: *mut i64);
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn a_commit_of_many_pages_is_one_write() {
        let (folder, buffer) = (tempfile::tempdir().unwrap(), RefCell::default());
        let db = Connection::open(folder.path().join("a.db")).unwrap();
        db.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE t (value BLOB);
             BEGIN IMMEDIATE; INSERT INTO t VALUES (zeroblob(80000))",
        )
        .unwrap();
        commit(&db, &buffer).unwrap();
        assert_eq!(buffer.borrow().writes, 1);
    }

    /// With so small a cache, larger transactions spill into the log, and their commits rewrite and read parts of it.
    #[test]
    fn each_commit_is_whole_in_the_log_and_no_rollback_is() {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), SmallRng::seed_from_u64(1));
        let [path, copy] = ["a.db", "copy.db"].map(|name| folder.path().join(name));
        let writers = [(); 2].map(|()| {
            let db = Connection::open(&path).unwrap();
            db.execute_batch(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = 40;
                 PRAGMA wal_autocheckpoint = 300; PRAGMA journal_size_limit = 100000;
                 CREATE TABLE IF NOT EXISTS t (key INTEGER PRIMARY KEY, value BLOB)",
            )
            .unwrap();
            db
        });
        let mut expected = std::collections::BTreeMap::new();
        for round in 0..80_u8 {
            let (db, mut changed) = (&writers[random.random_range(0..2)], expected.clone());
            db.execute_batch("BEGIN IMMEDIATE").unwrap();
            for _ in 0..random.random_range(0..if round % 3 == 0 { 200 } else { 10 }) {
                let (key, value) = (random.random_range(0..100_i64), vec![round; random.random_range(0..9000)]);
                db.execute("REPLACE INTO t VALUES (?, ?)", (key, &value)).unwrap();
                changed.insert(key, value);
            }
            if random.random_ratio(1, 5) {
                db.execute_batch("ROLLBACK").unwrap();
            } else {
                commit(db, &RefCell::default()).unwrap();
                expected = changed;
            }
            // A copy has no index of the log, and so is recovered from its frames as after a power cut.
            std::fs::copy(&path, &copy).unwrap();
            std::fs::copy(path.with_extension("db-wal"), copy.with_extension("db-wal")).unwrap();
            for reader in [&writers[0], &writers[1], &Connection::open(&copy).unwrap()] {
                let mut query = reader.prepare("SELECT * FROM t").unwrap();
                let rows = query.query_map([], |row| <(i64, Vec<u8>)>::try_from(row)).unwrap();
                assert!(rows.map(Result::unwrap).eq(expected.clone()), "in round {round}");
            }
        }
    }
}
