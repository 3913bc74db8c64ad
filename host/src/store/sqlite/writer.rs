//! The one thread that writes. All that waits for it goes into one transaction, and so shares one sync.

use std::cell::RefCell;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use rusqlite::Connection;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::open::BUSY_TIMEOUT;
use super::reserve::Reserve;
use super::{DbError, erase, log, statements};
use crate::store::{Change, Commit, Committed, Row};

/// Past this, a transaction would keep other processes waiting for too long.
const MAX_BATCH: usize = 1024;

/// A transaction waits for this many callers, in so many pauses of this length, while the host is busy.
const ENOUGH_CALLERS: usize = 24;
const MAX_PAUSES: usize = 10;
const PAUSE: Duration = Duration::from_micros(250);

/// But for no more than one in so many of the host's tasks, so that the others keep the cores busy during the sync.
const TASKS_PER_CALLER: usize = 4;

/// With fewer tasks, one pause outlasts the work that they have.
const MIN_TASKS: usize = 16;

/// How long a checkpoint that is to make room waits for readers.
const CHECKPOINT_TIMEOUT: Duration = Duration::from_millis(200);

pub(super) enum Write {
    Commit(Box<Commit>),
    Reschedule(Box<Row>),
    Update(Vec<Change>),
    Delete(Arc<str>),
    DropVersions,
    EraseGarbage,
    Vacuum,
}

#[derive(Clone, Copy)]
pub(super) struct Written {
    pub(super) outcome: Committed,
    /// How many bytes it erased.
    pub(super) erased: usize,
}

impl Write {
    /// Whether it is done to free space, and so may use up the reserve.
    fn frees_space(&self) -> bool {
        !matches!(self, Self::Commit(_) | Self::Reschedule(_) | Self::Update(_))
    }

    fn apply(&self, db: &Connection) -> rusqlite::Result<Written> {
        let mut written = Written { outcome: Committed::Done, erased: 0 };
        match self {
            Self::Commit(commit) => written.outcome = statements::commit(db, commit)?,
            Self::Reschedule(row) => statements::reschedule(db, row)?,
            Self::Update(changes) => written.outcome = statements::update(db, changes)?,
            Self::Delete(run) => written.erased = erase::run(db, run)?,
            Self::DropVersions => erase::versions(db)?,
            Self::EraseGarbage => written.erased = erase::garbage(db)?,
            Self::Vacuum => written.erased = erase::vacuum(db)?,
        }
        Ok(written)
    }
}

struct Request {
    write: Write,
    reply: oneshot::Sender<Result<Written, DbError>>,
    /// The one that its caller is on.
    runtime: Option<Handle>,
}

enum Job {
    Write(Request),
    Close(oneshot::Sender<()>),
}

pub(super) struct Writer(mpsc::Sender<Job>);

impl Writer {
    pub(super) fn start(db: Connection, reserve: Reserve) -> std::io::Result<Self> {
        let (sender, jobs) = mpsc::channel();
        thread::Builder::new()
            .name("wasmstep-sqlite".into())
            .spawn(move || Session { db, reserve, buffer: RefCell::default() }.serve(&jobs))?;
        Ok(Self(sender))
    }

    pub(super) async fn write(&self, write: Write) -> Result<Written, DbError> {
        let (reply, written) = oneshot::channel();
        // If the thread is gone, the reply's sender is dropped with the job.
        let _ = self.0.send(Job::Write(Request { write, reply, runtime: Handle::try_current().ok() }));
        written.await.unwrap_or(Err(DbError::Closed))
    }

    pub(super) async fn close(&self) {
        let (reply, closed) = oneshot::channel();
        let _ = self.0.send(Job::Close(reply));
        let _ = closed.await;
    }
}

/// Waits for more callers while all of the host's threads have work, as those it has could not go on anyway.
/// Otherwise a busy host spends much of its processor on syncs of two or three runs each.
fn gather(first: Request, waiting: &mut dyn Iterator<Item = Request>) -> Vec<Request> {
    let metrics = first.runtime.as_ref().map(Handle::metrics);
    let is_busy = || {
        // The count is odd while a thread is parked.
        metrics
            .as_ref()
            .is_some_and(|it| (0..it.num_workers()).all(|thread| it.worker_park_unpark_count(thread) % 2 == 0))
    };
    let tasks = metrics.as_ref().map(|it| it.num_alive_tasks()).filter(|tasks| *tasks >= MIN_TASKS);
    let enough = tasks.map_or(0, |tasks| tasks / TASKS_PER_CALLER).min(ENOUGH_CALLERS);
    let (mut batch, mut pauses) = (vec![first], 0..MAX_PAUSES);
    // What may follow a deletion depends on how much that erases.
    while batch.len() < enough && !batch.last().is_some_and(|last| last.write.frees_space()) {
        match waiting.next() {
            Some(request) => batch.push(request),
            None if is_busy() && pauses.next().is_some() => thread::sleep(PAUSE),
            None => break,
        }
    }
    batch
}

/// What the writing thread owns.
struct Session {
    db: Connection,
    reserve: Reserve,
    buffer: RefCell<log::Buffer>,
}

impl Session {
    fn serve(self, jobs: &mpsc::Receiver<Job>) {
        let (mut closing, mut callers) = (None, 0);
        while closing.is_none()
            && let Ok(first) = jobs.recv()
        {
            let mut waiting = std::iter::once(first).chain(jobs.try_iter()).map_while(|job| match job {
                Job::Write(request) => Some(request),
                Job::Close(reply) => {
                    closing = Some(reply);
                    None
                }
            });
            let Some(first) = waiting.next() else { continue };
            let batch = if callers > 1 { gather(first, &mut waiting) } else { vec![first] };
            callers = self.write(batch, &mut waiting);
        }
        let Self { db, reserve, .. } = self;
        reserve.close(db);
        drop(closing);
    }

    /// Writes `batch` and what joins it from `waiting`. Returns how many callers it has replied to.
    fn write(&self, mut batch: Vec<Request>, waiting: &mut dyn Iterator<Item = Request>) -> usize {
        let mut outcomes = self.transact(&mut batch, waiting);
        if batch.len() == 1 && outcomes.as_ref().is_err_and(DbError::may_be_full_disk) {
            self.make_room();
            outcomes = self.transact(&mut batch, &mut std::iter::empty());
            // A write that is too large must not keep the room that it took from smaller ones.
            if outcomes.is_err() {
                self.make_room();
                let _ = self.reserve.fill(&self.db);
            }
        }
        let callers = batch.len();
        match outcomes {
            Ok(outcomes) => {
                for (Request { write, reply, .. }, written) in batch.into_iter().zip(outcomes) {
                    if matches!(write, Write::Vacuum) && written.erased < erase::STEP {
                        // The log may still hold what has been erased.
                        self.checkpoint("TRUNCATE");
                        let _ = self.reserve.fill(&self.db);
                    }
                    drop(reply.send(Ok(written)));
                }
            }
            Err(error) if callers == 1 => drop(batch.remove(0).reply.send(Err(error))),
            // One write that cannot be made must not fail the others.
            Err(_) => batch.into_iter().for_each(|request| _ = self.write(vec![request], &mut std::iter::empty())),
        }
        callers
    }

    /// Makes all the writes, or none. Those that come while earlier ones are being applied still join `batch`.
    fn transact(
        &self,
        batch: &mut Vec<Request>,
        waiting: &mut dyn Iterator<Item = Request>,
    ) -> Result<Vec<Written>, DbError> {
        let mut transaction = || {
            self.db.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
            let (mut outcomes, mut erased) = (Vec::new(), 0);
            while let Some(Request { write, .. }) = batch.get(outcomes.len()) {
                let written = write.apply(&self.db)?;
                erased += written.erased;
                outcomes.push(written);
                if batch.len() < MAX_BATCH && erased < erase::STEP {
                    batch.extend(waiting.next());
                }
            }
            if !batch.iter().all(|request| request.write.frees_space()) {
                self.reserve.fill(&self.db)?;
            }
            log::commit(&self.db, &self.buffer)?;
            Ok(outcomes)
        };
        let outcomes = transaction();
        if !self.db.is_autocommit() {
            let _ = self.db.execute_batch("ROLLBACK");
        }
        outcomes
    }

    /// Gives the disk back the reserve, and the log once the database has taken it in.
    fn make_room(&self) {
        self.reserve.release();
        self.checkpoint("TRUNCATE");
    }

    /// A checkpoint that fails loses nothing, and the write that needed its room reports the error.
    fn checkpoint(&self, mode: &str) {
        let _ = self.db.busy_timeout(CHECKPOINT_TIMEOUT);
        let _ = self.db.pragma_update(None, "wal_checkpoint", mode);
        let _ = self.db.busy_timeout(BUSY_TIMEOUT);
    }
}
