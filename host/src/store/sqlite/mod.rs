//! A store in one SQLite file, which several processes on one machine may share.

mod erase;
mod locks;
mod log;
mod open;
mod reader;
mod reserve;
mod statements;
mod writer;

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use rusqlite::Connection;

use super::{Backup, Change, Claim, Commit, Committed, Filter, Row, Store, StoredRun, missing_chunk, search};
use crate::{Digest, Error, ErrorCode, Millis, Result, Term};
use locks::{Lock, Locks};
use reserve::Reserve;
use writer::{Write, Writer, Written};

/// The size of the database's pages, which is SQLite's default.
const PAGE: usize = 4096;

/// Each keeps a page cache, so those of a burst are closed again.
const IDLE_READERS: usize = 4;

/// Reading this many bytes, or rows, takes about as long as handing the query to another thread and back.
const SMALL_READ: usize = 256 << 10;
const FEW_ROWS: usize = 128;

/// Keeps runs in a SQLite file that only its user can read. The file must be on a local disk.
///
/// ```
/// # use wasmstep::*;
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// let host = Host::builder(SqliteStore::open(folder.path().join("state.db"))?).build();
/// host.store().backup(&folder.path().join("copy.db")).await?;
/// host.shutdown().await;
/// # Ok(()) }
/// ```
pub struct SqliteStore {
    file: Arc<DatabaseFile>,
    writer: Writer,
}

struct DatabaseFile {
    path: PathBuf,
    locks: Locks,
    readers: Mutex<Vec<Connection>>,
}

#[derive(Debug, thiserror::Error)]
enum DbError {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is another program's database; name a file that is new, or that wasmstep made")]
    Foreign,
    #[error(
        "it has format version {found}, and this wasmstep reads up to {known}; upgrade to the newer one that wrote it"
    )]
    TooNew { found: i64, known: usize },
    #[error("another host has it open; stop that one first")]
    InUse,
    #[error("it has to be migrated, and a host of an older release has it open; stop that one first")]
    OlderHost,
    #[error("it is being moved to another store")]
    Reserved,
    #[error("it has been closed")]
    Closed,
}

impl DbError {
    fn sqlite_code(&self) -> Option<rusqlite::ErrorCode> {
        if let Self::Sqlite(error) = self { error.sqlite_error_code() } else { None }
    }

    fn may_be_full_disk(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        use rusqlite::ErrorCode::{DiskFull, SystemIoFailure};
        matches!(self.sqlite_code(), Some(DiskFull | SystemIoFailure))
            || matches!(self, Self::Io(error) if matches!(error.kind(), StorageFull | QuotaExceeded))
    }

    fn explain(&self, path: &Path) -> Error {
        use rusqlite::ErrorCode::{DatabaseBusy, DatabaseCorrupt, NotADatabase};
        if let Self::Sqlite(rusqlite::Error::FromSqlConversionFailure(_, _, cause)) = self
            && let Some(damage) = cause.downcast_ref::<Error>()
        {
            return damage.clone();
        }
        let remedy = match self.sqlite_code() {
            _ if self.may_be_full_disk() => {
                "; the disk may be full. What was acknowledged is safe: free some space, or prune old runs"
            }
            Some(DatabaseCorrupt | NotADatabase) => "; it is damaged, or no wasmstep store. Restore it from a backup",
            Some(DatabaseBusy) => "; another program has kept it locked for 30 s",
            _ => "",
        };
        ErrorCode::StoreFailed.because(format!("cannot use the store {}: {self}{remedy}", path.display()))
    }
}

/// `offset` counts from the run's last snapshot.
fn segment_key(position: i64, offset: u32) -> i64 {
    (position << 28) + i64::from(offset)
}

impl SqliteStore {
    /// Opens the store in that file, making it and its folder if need be, and migrating an older format.
    /// That blocks until it is done, and reports its progress through `tracing`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::try_open(path.as_ref(), Lock::Shared).map_err(|error| error.explain(path.as_ref()))
    }

    /// As [`SqliteStore::open`], but refuses a store that another host has open, and keeps all others out.
    pub fn open_alone(path: impl AsRef<Path>) -> Result<Self> {
        Self::try_open(path.as_ref(), Lock::Exclusive).map_err(|error| error.explain(path.as_ref()))
    }

    fn try_open(path: &Path, presence: Lock) -> Result<Self, DbError> {
        open::create_private(path)?;
        // Every process has to arrive at the same lock file, by whatever link it names the store.
        let path = path.canonicalize()?;
        let locks = Locks::open(&path)?;
        let reserve = Reserve::open(&path)?;
        let db = match open::connect_writer(&path, &locks) {
            // Even reading takes room, for SQLite's index of the log.
            Err(error) if error.may_be_full_disk() => {
                reserve.release();
                open::connect_writer(&path, &locks)?
            }
            connected => connected?,
        };
        if !locks.try_lock_presence(presence)? {
            return Err(if presence == Lock::Exclusive { DbError::InUse } else { DbError::Reserved });
        }
        let writer = Writer::start(db, reserve)?;
        Ok(Self { file: Arc::new(DatabaseFile { path, locks, readers: Mutex::default() }), writer })
    }

    async fn write(&self, write: Write) -> Result<Written> {
        self.writer.write(write).await.map_err(|error| error.explain(&self.file.path))
    }

    /// Repeats a write that erases a step at a time, until it has nothing left.
    async fn erase(&self, step: impl Fn() -> Write) -> Result<()> {
        while self.write(step()).await?.erased >= erase::STEP {}
        Ok(())
    }

    /// As [`Self::erase`]. One value may be larger than the room on the disk, until free pages have been given back.
    async fn erase_making_room(&self, step: impl Fn() -> Write) -> Result<()> {
        if self.erase(&step).await.is_err() {
            self.erase(|| Write::Vacuum).await?;
            self.erase(&step).await?;
        }
        Ok(())
    }

    /// Tries a query on this thread with a budget of bytes, and if that gives `None`, on another with no limit.
    async fn read_sized<T: Default + Send + 'static>(
        &self,
        query: impl Fn(&Connection, usize) -> rusqlite::Result<Option<T>> + Send + 'static,
    ) -> Result<T> {
        match self.file.read(|db| query(db, SMALL_READ))? {
            Some(small) => Ok(small),
            None => Ok(self.read_on_blocking_thread(move |db| query(db, usize::MAX)).await?.unwrap_or_default()),
        }
    }

    /// Runs a query for up to `limit` rows, on this thread if those are few.
    async fn read_rows<T: Send + 'static>(
        &self,
        limit: usize,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        if limit <= FEW_ROWS { self.file.read(query) } else { self.read_on_blocking_thread(query).await }
    }

    /// For a query that may take long enough to hold up other tasks.
    async fn read_on_blocking_thread<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let file = self.file.clone();
        let task = tokio::task::spawn_blocking(move || file.read(query));
        task.await.unwrap_or_else(|_| Err(DbError::Closed.explain(&self.file.path)))
    }
}

impl DatabaseFile {
    /// Runs a query on this thread: a short one takes less time than handing it to another.
    fn read<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let idle = self.readers.lock().pop();
        let result = idle.map_or_else(|| open::connect(&self.path), Ok).and_then(|db| {
            let result = query(&db)?;
            let mut readers = self.readers.lock();
            if readers.len() < IDLE_READERS {
                readers.push(db);
            }
            Ok(result)
        });
        result.map_err(|error| error.explain(&self.path))
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn claim(&self, run: &Arc<str>, from: Option<u32>) -> Result<Claim> {
        if !self.claim_unread(run).await? {
            return Ok(Claim::Busy);
        }
        let stored = from.map_or(Ok(None), |from| self.file.read(|db| reader::run(db, run, from)));
        Ok(stored.inspect_err(|_| self.file.locks.release(run))?.map_or(Claim::Vacant, Claim::Held))
    }

    async fn claim_unread(&self, run: &Arc<str>) -> Result<bool> {
        self.file.locks.try_claim(run).map_err(|error| DbError::Io(error).explain(&self.file.path))
    }

    async fn release(&self, run: &Arc<str>) {
        self.file.locks.release(run);
    }

    async fn commit(&self, commit: Commit) -> Result<Committed> {
        Ok(self.write(Write::Commit(Box::new(commit))).await?.outcome)
    }

    async fn reschedule(&self, row: &Row) -> Result<()> {
        self.write(Write::Reschedule(Box::new(row.clone()))).await.map(drop)
    }

    async fn delete(&self, run: &Arc<str>) -> Result<()> {
        self.erase_making_room(|| Write::Delete(run.clone())).await
    }

    async fn read(&self, run: &str, from: u32) -> Result<Option<StoredRun>> {
        self.file.read(|db| reader::run(db, run, from))
    }

    async fn pages(&self, run: &str, numbers: Range<u64>, limit: usize) -> Result<Vec<(u64, Bytes)>> {
        let id = run.to_owned();
        self.read_sized(move |db, budget| reader::pages(db, &id, &numbers, limit, budget)).await
    }

    async fn chunks(&self, run: &str, names: &[Digest]) -> Result<Vec<Bytes>> {
        let (id, wanted) = (run.to_owned(), names.to_vec());
        let chunks = self.read_sized(move |db, budget| reader::chunks(db, &id, &wanted, budget)).await?;
        if chunks.len() == names.len() { Ok(chunks) } else { Err(missing_chunk(run)) }
    }

    async fn chunks_of(&self, run: &str) -> Result<Vec<Digest>> {
        self.file.read(|db| reader::chunks_of(db, run))
    }

    async fn list(&self, filter: &Filter) -> Result<Vec<(u64, Row)>> {
        let filter = filter.clone();
        self.read_on_blocking_thread(move |db| reader::search(db, search::list(db, &filter))).await
    }

    async fn count(&self, filter: &Filter) -> Result<u64> {
        let filter = filter.clone();
        self.read_on_blocking_thread(move |db| reader::search(db, search::count(db, &filter))).await
    }

    async fn versions(&self) -> Result<Vec<Digest>> {
        self.read_on_blocking_thread(reader::versions).await
    }

    async fn unfinished_versions(&self, workflow: &str) -> Result<Vec<Digest>> {
        let workflow = workflow.to_owned();
        self.read_on_blocking_thread(move |db| reader::unfinished_versions(db, &workflow)).await
    }

    async fn with_key(&self, key: &str, limit: usize) -> Result<Vec<(u64, Row)>> {
        let key = key.to_owned();
        self.read_rows(limit, move |db| reader::with_key(db, &key, limit)).await
    }

    async fn with_term(&self, term: Term, limit: usize) -> Result<Vec<Arc<str>>> {
        self.read_rows(limit, move |db| reader::with_term(db, term, limit)).await
    }

    async fn terms_of(&self, run: &str) -> Result<Vec<Term>> {
        self.file.read(|db| reader::terms_of(db, run))
    }

    async fn queues(&self, until: Millis) -> Result<Vec<Arc<str>>> {
        self.read_on_blocking_thread(move |db| reader::queues(db, until)).await
    }

    async fn due(&self, queue: &str, until: Millis, limit: usize) -> Result<Vec<Arc<str>>> {
        let (file, queue) = (self.file.clone(), queue.to_owned());
        self.read_on_blocking_thread(move |db| {
            reader::due(db, Some(&queue), until, limit, |run| !file.locks.is_claimed(run))
        })
        .await
    }

    async fn due_while_queued(&self, until: Millis, limit: usize) -> Result<Vec<Arc<str>>> {
        self.file.read(|db| reader::due(db, None, until, limit, |run| !self.file.locks.is_claimed(run)))
    }

    async fn blob(&self, name: Digest) -> Result<Option<Bytes>> {
        self.read_on_blocking_thread(move |db| reader::blob(db, name)).await
    }

    async fn blobs_of(&self, version: Digest) -> Result<Vec<Digest>> {
        self.file.read(|db| reader::blobs_of(db, version))
    }

    async fn collect_garbage(&self) -> Result<()> {
        self.write(Write::DropVersions).await?;
        self.erase_making_room(|| Write::EraseGarbage).await?;
        self.erase(|| Write::Vacuum).await
    }

    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        self.file.read(|db| reader::entry(db, key))
    }

    async fn pinned_by(&self, key: &str) -> Result<Option<Digest>> {
        self.file.read(|db| reader::pinned_by(db, key))
    }

    async fn keys(&self, prefix: &str) -> Result<Vec<String>> {
        self.file.read(|db| reader::keys(db, prefix))
    }

    async fn update(&self, changes: Vec<Change>) -> Result<bool> {
        Ok(self.write(Write::Update(changes)).await?.outcome == Committed::Done)
    }

    async fn backup(&self, to: &Path) -> Result<()> {
        let copy = Backup::begin(to)?;
        let name = copy.draft.file.path().to_string_lossy().into_owned();
        self.read_on_blocking_thread(move |db| db.execute("VACUUM INTO ?", [name])).await?;
        copy.finish()
    }

    fn folder(&self) -> Option<&Path> {
        self.file.path.parent()
    }

    async fn close(&self) {
        // The last connection to close folds the log into the file, which is then the whole store.
        self.file.readers.lock().clear();
        self.writer.close().await;
        self.file.locks.release_all();
    }
}
