//! A store in a Postgres database, which hosts on many machines may share.

mod address;
mod claims;
mod connector;
mod database;
mod job;
mod lease;
mod migrate;
mod parameter;
mod reader;
mod tls;
mod verifier;
mod writer;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres::types::FromSql;
use tokio_util::task::AbortOnDropHandle;

use super::{
    Change, Claim, Commit, Committed, Filter, Rates, Row, Store, StoredRun, bigint, damaged, missing_chunk,
    page_bounds, read_row, search,
};
use crate::{Digest, Error, ErrorCode, Millis, Result, Term, Workflow};
use address::Address;
use claims::{ClaimState, Claims};
use connector::Connector;
use database::{Database, DbError};
use job::{Job, Outcome};
use lease::Lease;
use parameter::Parameters;
use writer::{Request, Writer};

/// The connections for reading. The writer and the lease have one more each.
const READERS: usize = 6;

/// A Postgres index entry holds little more than two names of this many bytes.
const MAX_NAME: usize = 1024;

/// A slower confirmation is repeated, since too little of the lease that it renewed may be left.
const MAX_CONFIRM_DELAY: Duration = Duration::from_secs(3);

/// How long a caller waits for a release. If the database is unreachable, the claim is released later.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(5);

/// A host that has just connected takes ten seconds to end a lease that has run out.
const LAPSE_TIMEOUT: Duration = Duration::from_secs(30);

/// Between polls of a database that is not up yet, or of a lease that is about to end.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

const VERSIONS: &str = "SELECT version FROM versions";

/// Keeps runs in a Postgres database, in the schema `wasmstep`.
///
/// While the database is out of reach, a call waits for up to 30 s before it fails. Claims outlast any outage, and a
/// commit that failed may be repeated: it takes effect once.
///
/// ```no_run
/// # use wasmstep::*;
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let store = PostgresStore::connect("postgres://wasmstep@db.example.com/flows?sslmode=verify-full").await?;
/// let host = Host::builder(store).build();
/// # Ok(()) }
/// ```
pub struct PostgresStore {
    readers: Database,
    requests: mpsc::UnboundedSender<Request>,
    claims: Arc<Claims>,
    lease: Arc<Lease>,
    /// The writer and the heartbeat.
    tasks: [AbortOnDropHandle<()>; 2],
}

impl PostgresStore {
    /// Whether `text` names a Postgres database, and not a file or anything else.
    pub fn is_url(text: &str) -> bool {
        ["postgres://", "postgresql://"].iter().any(|scheme| text.trim_start().starts_with(scheme))
    }

    /// Connects to the database that a `postgres://` URL names, and makes or migrates the store's tables.
    ///
    /// `sslmode`, `sslrootcert`, `sslcert` and `sslkey` mean what they do to libpq. Where the URL lacks one of them
    /// or a password, `PGSSLMODE`, `PGSSLROOTCERT`, `PGSSLCERT`, `PGSSLKEY` or `PGPASSWORD` stands in.
    pub async fn connect(url: &str) -> Result<Self> {
        Self::connect_while(url, |_| false).await
    }

    /// As [`Self::connect`], but tries again for as long as the database is out of reach and `is_worth_waiting` says so.
    /// A refusal that will not pass, as of a wrong password, ends it at once.
    pub async fn connect_while(url: &str, mut is_worth_waiting: impl FnMut(&Error) -> bool) -> Result<Self> {
        let address = Address::parse(url, |name| std::env::var(name).ok())
            .map_err(|why| ErrorCode::InvalidInput.because(format!("cannot use the Postgres URL: {why}")))?;
        let connector = Connector::new(address);
        let [own, readers, database] = [1, READERS, 1].map(|size| Database::new(&connector, size));
        while let Err(failure) = migrate::migrate(&own).await {
            let error = own.explain(&failure);
            if !(failure.is_transient() && is_worth_waiting(&error)) {
                return Err(error);
            }
            sleep(POLL_INTERVAL).await;
        }
        let (lease, claims) = (Arc::new(Lease::new(own)), Arc::<Claims>::default());
        // Opened now and together, these do not hold up the first run's first write. What fails is tried again later.
        drop(tokio::join!(lease.heartbeat(), readers.connection(), database.connection()));
        let writer = Writer::new(database, lease.clone(), claims.clone());
        let (requests, queue) = mpsc::unbounded_channel();
        let tasks = [tokio::spawn(writer.serve(queue)), tokio::spawn(lease.clone().renew_forever())]
            .map(AbortOnDropHandle::new);
        Ok(Self { readers, requests, claims, lease, tasks })
    }

    /// The job is done whether or not its outcome is awaited.
    fn submit(&self, job: impl Into<Arc<Job>>) -> impl Future<Output = Result<Outcome>> {
        let (reply, outcome) = oneshot::channel();
        // If the writer is gone, the reply's sender is dropped with the request.
        let _ = self.requests.send((job.into(), reply));
        async { outcome.await.unwrap_or_else(|_| Err(self.readers.explain(&DbError::Closed))) }
    }

    /// Does a job that may pin versions. Code is sent only when the database turns out to lack it.
    async fn write(&self, job: Job) -> Result<Outcome> {
        // What the database would refuse must not get into a batch with others' writes.
        if job.changes().iter().any(|change| change.key.len() > MAX_NAME) {
            return Err(
                ErrorCode::TooLarge.because(format!("a name is too long to store; the limit is {MAX_NAME} bytes"))
            );
        }
        let job = Arc::new(job);
        loop {
            match self.submit(job.clone()).await? {
                Outcome::Skipped => {}
                outcome => return Ok(outcome),
            }
            for workflow in job.pins() {
                self.store_version(workflow).await?;
            }
        }
    }

    async fn store_version(&self, workflow: &Workflow) -> Result<()> {
        let names: Vec<_> = workflow.blobs().keys().map(|name| name.0.to_vec()).collect();
        let stored = self.digests("SELECT name FROM blobs WHERE name = ANY ($1)", &[&names]).await?;
        let mut missing: Vec<_> = workflow.blobs().iter().filter(|(name, _)| !stored.contains(name)).collect();
        // Hosts that insert in one order cannot deadlock.
        missing.sort_by_key(|(name, _)| *name);
        let missing: Vec<_> = missing.into_iter().map(|(name, bytes)| job::chunk(name, bytes)).collect();
        self.readers
            .query("SELECT store_version($1, $2, $3)", &[&workflow.version().0.to_vec(), &names, &missing])
            .await?;
        Ok(())
    }

    /// Submits a release, unless the database has no record of the claim.
    fn begin_release(&self, run: &Arc<str>) -> Option<impl Future<Output = Result<Outcome>>> {
        if let Some(ClaimState::Creating | ClaimState::Recorded) = self.claims.set(run, ClaimState::Released) {
            return Some(self.submit(Job::Release(run.clone())));
        }
        self.claims.forget(run);
        None
    }

    /// The job is refused if this host's claim has lapsed.
    async fn as_owner(&self, run: &str, job: Job) -> Result<Outcome> {
        Ok(match self.claims.get(run) {
            Some(ClaimState::Private) => Outcome::Done,
            Some(ClaimState::Creating | ClaimState::Recorded) => self.submit(job).await?,
            _ => Outcome::Refused,
        })
    }

    async fn write_as_owner(&self, run: &str, job: Job) -> Result<Outcome> {
        match self.as_owner(run, job).await? {
            Outcome::Refused => {
                Err(ErrorCode::StoreFailed.because(format!("run {run} has gone to another host, which will finish it")))
            }
            outcome => Ok(outcome),
        }
    }

    async fn values(&self, query: &str, parameters: Parameters<'_>) -> Result<Vec<Bytes>> {
        self.readers
            .query(query, parameters)
            .await?
            .iter()
            .map(|row| column(row, 0).map(Bytes::copy_from_slice))
            .collect()
    }

    async fn names(&self, query: &str, parameters: Parameters<'_>) -> Result<Vec<Arc<str>>> {
        self.readers.query(query, parameters).await?.iter().map(|row| column::<&str>(row, 0).map(Arc::from)).collect()
    }

    async fn digests(&self, query: &str, parameters: Parameters<'_>) -> Result<Vec<Digest>> {
        self.values(query, parameters).await?.iter().map(|bytes| digest(bytes)).collect()
    }
}

/// Releases a claim that does not reach its caller, who may have stopped waiting for it.
struct ReleaseOnDrop<'a>(&'a PostgresStore, &'a Arc<str>);

impl Drop for ReleaseOnDrop<'_> {
    fn drop(&mut self) {
        drop(self.0.begin_release(self.1));
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn claim(&self, run: &Arc<str>, from: Option<u32>) -> Result<Claim> {
        let is_private = from.is_none() || !is_storable(run);
        if !self.claims.add(run, if is_private { ClaimState::Private } else { ClaimState::Recorded }) {
            return Ok(Claim::Busy);
        } else if is_private {
            return Ok(Claim::Vacant);
        }
        let guard = ReleaseOnDrop(self, run);
        let stored = match self.submit(Job::Claim(run.clone())).await? {
            Outcome::Vacant => None,
            Outcome::Held => self.read(run, from.unwrap_or(0)).await?,
            _ => {
                self.claims.set(run, ClaimState::Released);
                return Ok(Claim::Busy);
            }
        };
        std::mem::forget(guard);
        Ok(stored.map_or(Claim::Vacant, Claim::Held))
    }

    async fn claim_unread(&self, run: &Arc<str>) -> Result<bool> {
        Ok(self.claims.add(run, ClaimState::Deferred))
    }

    async fn release(&self, run: &Arc<str>) {
        if let Some(released) = self.begin_release(run) {
            let _ = timeout(RELEASE_TIMEOUT, released).await;
        }
    }

    async fn confirm(&self, run: &Arc<str>) -> Result<bool> {
        loop {
            let asked = Instant::now();
            let stands = self.as_owner(run, Job::Confirm(run.clone())).await? == Outcome::Done;
            if !stands || asked.elapsed() < MAX_CONFIRM_DELAY {
                return Ok(stands);
            }
        }
    }

    async fn commit(&self, commit: Commit) -> Result<Committed> {
        check_names(&commit.row, commit.retries.as_ref())?;
        let (run, is_last) = (commit.row.run.clone(), commit.is_last);
        let is_unclaimed = matches!(self.claims.get(&run), Some(ClaimState::Private | ClaimState::Creating));
        let before = self.claims.set(&run, if is_unclaimed { ClaimState::Creating } else { ClaimState::Recorded });
        if before == Some(ClaimState::Deferred) {
            // If it is refused, so is the commit.
            drop(self.submit(Job::Claim(run.clone())));
        }
        let committed = match self.write(Job::Commit { commit: Box::new(commit), is_unclaimed }).await? {
            Outcome::Done => Committed::Done,
            Outcome::KeyPassed => Committed::KeyPassed,
            Outcome::KeyTaken => Committed::KeyTaken,
            Outcome::Unmet => Committed::Unmet,
            Outcome::NotRetried => Committed::NotRetried,
            _ => return Ok(Committed::Lost),
        };
        let state = match committed.is_done() {
            true if is_last => ClaimState::Released,
            false if is_unclaimed => ClaimState::Private,
            _ => ClaimState::Recorded,
        };
        self.claims.set(&run, state);
        Ok(committed)
    }

    async fn reschedule(&self, row: &Row) -> Result<()> {
        check_names(row, None)?;
        self.write_as_owner(&row.run, Job::Reschedule(Box::new(row.clone()))).await.map(drop)
    }

    async fn delete(&self, run: &Arc<str>) -> Result<()> {
        let mut key = None;
        while self.write_as_owner(run, Job::Delete(run.clone(), key)).await? == Outcome::Skipped {
            key = read_row(self, run).await?.and_then(|row| row.key);
        }
        Ok(())
    }

    async fn read(&self, run: &str, from: u32) -> Result<Option<StoredRun>> {
        reader::run(&self.readers, run, from).await
    }

    async fn pages(&self, run: &str, numbers: Range<u64>, limit: usize) -> Result<Vec<(u64, Bytes)>> {
        let Some((first, last)) = page_bounds(&numbers).filter(|_| is_storable(run)) else { return Ok(Vec::new()) };
        let query = "SELECT number, bytes FROM pages
                     WHERE run = (SELECT position FROM runs WHERE id = $1) AND number BETWEEN $2 AND $3
                     ORDER BY number LIMIT $4";
        let rows = self.readers.query(query, &[&run, &first, &last, &bigint(limit as u64)]).await?;
        rows.iter().map(|row| Ok((column::<i64>(row, 0)? as u64, Bytes::copy_from_slice(column(row, 1)?)))).collect()
    }

    async fn chunks(&self, run: &str, names: &[Digest]) -> Result<Vec<Bytes>> {
        let query = "SELECT chunk.bytes FROM unnest($2::bytea[]) WITH ORDINALITY AS wanted (name, place), LATERAL (
                       SELECT bytes FROM chunks
                       WHERE run = (SELECT position FROM runs WHERE id = $1) AND name = wanted.name LIMIT 1
                     ) AS chunk ORDER BY place";
        let chunks = self.values(query, &[&run, &Vec::from_iter(names.iter().map(|name| name.0.to_vec()))]).await?;
        if chunks.len() == names.len() { Ok(chunks) } else { Err(missing_chunk(run)) }
    }

    async fn chunks_of(&self, run: &str) -> Result<Vec<Digest>> {
        self.digests("SELECT name FROM chunks WHERE run = (SELECT position FROM runs WHERE id = $1)", &[&run]).await
    }

    async fn list(&self, filter: &Filter) -> Result<Vec<(u64, Row)>> {
        search::list(&self.readers, filter).await
    }

    async fn count(&self, filter: &Filter) -> Result<u64> {
        search::count(&self.readers, filter).await
    }

    async fn versions(&self) -> Result<Vec<Digest>> {
        self.digests(VERSIONS, &[]).await
    }

    async fn unfinished_versions(&self, workflow: &str) -> Result<Vec<Digest>> {
        if !is_storable(workflow) {
            return Ok(Vec::new());
        }
        self.digests(&search::unfinished_versions::<Database>(VERSIONS), &[&workflow]).await
    }

    async fn with_key(&self, key: &str, limit: usize) -> Result<Vec<(u64, Row)>> {
        reader::with_key(&self.readers, key, limit).await
    }

    async fn with_term(&self, term: Term, limit: usize) -> Result<Vec<Arc<str>>> {
        let query = "SELECT (SELECT id FROM runs WHERE position = run AND position <> -1) FROM terms
                     WHERE term = $1 ORDER BY run LIMIT $2";
        self.names(query, &[&term.0, &bigint(limit as u64)]).await
    }

    async fn terms_of(&self, run: &str) -> Result<Vec<Term>> {
        // A sort that the primary key cannot do keeps the planner from reading all of that.
        let query = "SELECT term FROM terms
                     WHERE run = (SELECT position FROM runs WHERE id = $1) AND run <> -1 ORDER BY term + 0";
        self.readers.query(query, &[&run]).await?.iter().map(|row| column(row, 0).map(Term)).collect()
    }

    async fn queues(&self, until: Millis) -> Result<Vec<Arc<str>>> {
        // Each step goes from one queue's earliest run straight to the next one's in the index.
        let query = "WITH RECURSIVE heads AS (
                       (SELECT queue, wake_at FROM runs WHERE queue IS NOT NULL ORDER BY queue, wake_at LIMIT 1)
                       UNION ALL
                       SELECT next.* FROM heads, LATERAL (
                         SELECT queue, wake_at FROM runs WHERE queue > heads.queue ORDER BY queue, wake_at LIMIT 1
                       ) AS next
                     ) SELECT queue FROM heads WHERE wake_at <= $1";
        self.names(query, &[&bigint(until)]).await
    }

    async fn due(&self, queue: &str, until: Millis, limit: usize) -> Result<Vec<Arc<str>>> {
        if !is_storable(queue) {
            return Ok(Vec::new());
        }
        let query = "SELECT id FROM runs
                     WHERE queue = $1 AND wake_at <= $2 AND (SELECT host FROM claims WHERE run = id) IS NULL
                     ORDER BY wake_at, position LIMIT $3";
        self.names(query, &[&queue, &bigint(until), &bigint(limit as u64)]).await
    }

    async fn due_while_queued(&self, until: Millis, limit: usize) -> Result<Vec<Arc<str>>> {
        let query = "SELECT id FROM runs WHERE timer_at <= $1 AND (SELECT host FROM claims WHERE run = id) IS NULL
                     ORDER BY timer_at, position LIMIT $2";
        self.names(query, &[&bigint(until), &bigint(limit as u64)]).await
    }

    async fn await_lapses(&self) -> Result<()> {
        let (query, began) = ("SELECT FROM hosts WHERE expires_at < now() LIMIT 1", Instant::now());
        while began.elapsed() < LAPSE_TIMEOUT && !self.readers.query(query, &[]).await?.is_empty() {
            sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }

    async fn blob(&self, name: Digest) -> Result<Option<Bytes>> {
        Ok(self.values("SELECT bytes FROM blobs WHERE name = $1", &[&name.0.to_vec()]).await?.pop())
    }

    async fn blobs_of(&self, version: Digest) -> Result<Vec<Digest>> {
        self.digests("SELECT unnest(blobs) FROM versions WHERE version = $1", &[&version.0.to_vec()]).await
    }

    async fn collect_garbage(&self) -> Result<()> {
        self.readers.query("SELECT collect_garbage()", &[]).await.map(drop)
    }

    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        Ok(self.values("SELECT value FROM entries WHERE key = $1", &[&key.as_bytes()]).await?.pop())
    }

    async fn pinned_by(&self, key: &str) -> Result<Option<Digest>> {
        Ok(self
            .digests("SELECT pins FROM entries WHERE key = $1 AND pins IS NOT NULL", &[&key.as_bytes()])
            .await?
            .pop())
    }

    async fn keys(&self, prefix: &str) -> Result<Vec<String>> {
        let query = "SELECT key FROM entries WHERE key >= $1 AND key < $2 ORDER BY key";
        let keys = self.values(query, &[&prefix.as_bytes(), &end_of(prefix)]).await?;
        Ok(keys.iter().map(|key| String::from_utf8_lossy(key).into()).collect())
    }

    async fn entries(&self, prefix: &str) -> Result<Vec<(String, Bytes)>> {
        let query = "SELECT key, value FROM entries WHERE key >= $1 AND key < $2 ORDER BY key";
        let rows = self.readers.query(query, &[&prefix.as_bytes(), &end_of(prefix)]).await?;
        let entry =
            |row| Ok((String::from_utf8_lossy(column(row, 0)?).into(), Bytes::copy_from_slice(column(row, 1)?)));
        rows.iter().map(entry).collect()
    }

    async fn update(&self, changes: Vec<Change>) -> Result<bool> {
        Ok(self.write(Job::Update(changes)).await? == Outcome::Done)
    }

    fn spans_machines(&self) -> bool {
        true
    }

    fn has_peers(&self) -> bool {
        self.lease.has_peers()
    }

    fn rates(&self) -> Option<Arc<dyn Rates>> {
        Some(Arc::new(self.readers.clone()))
    }

    async fn close(&self) {
        let [writer, heartbeat] = &self.tasks;
        heartbeat.abort();
        // Ending the lease waits for a batch that is under way, and nobody is waiting for a later one.
        writer.abort();
        let _ = timeout(RELEASE_TIMEOUT, self.lease.close()).await;
        self.readers.close();
    }
}

#[async_trait]
impl Rates for Database {
    async fn reserve(&self, key: &str, interval: Duration) -> Result<Option<Duration>> {
        let rows = self
            .query("SELECT take_turn($1, $2)", &[&Digest::of(key.as_bytes()).0.to_vec(), &interval.as_secs_f64()])
            .await?;
        Ok(first::<Option<f64>>(&rows)?.flatten().map(|wait| Duration::try_from_secs_f64(wait).unwrap_or(interval)))
    }
}

/// Whether a `text` column with an index can hold this.
fn is_storable(name: &str) -> bool {
    name.len() <= MAX_NAME && !name.contains('\0')
}

/// Refuses a row that the database would, before it gets into a batch with others' writes.
fn check_names(row: &Row, retries: Option<&Arc<str>>) -> Result<()> {
    let optional = [row.tenant.as_ref(), row.key.as_ref(), row.queue.as_ref(), row.retried_by.as_ref(), retries];
    if [&row.run, &row.workflow].into_iter().chain(optional.into_iter().flatten()).all(|name| is_storable(name)) {
        return Ok(());
    }
    let message = format!("the name of a run, workflow, tenant, key or queue has at most {MAX_NAME} bytes, and no NUL");
    Err(ErrorCode::InvalidInput.because(message))
}

/// What sorts after every key that begins with `prefix`, since UTF-8 has no byte this high.
fn end_of(prefix: &str) -> Vec<u8> {
    [prefix.as_bytes(), &[0xff]].concat()
}

fn column<'a, T: FromSql<'a>>(row: &'a tokio_postgres::Row, index: usize) -> Result<T> {
    row.try_get(index).map_err(|error| damaged(cause(&error)))
}

/// The first column of the first row.
fn first<'a, T: FromSql<'a>>(rows: &'a [tokio_postgres::Row]) -> Result<Option<T>> {
    rows.first().map(|row| column(row, 0)).transpose()
}

fn digest(bytes: &[u8]) -> Result<Digest> {
    bytes.try_into().map(Digest).map_err(|_| damaged("a hash has the wrong length"))
}

/// The driver's own message names only the kind of error. The server's detail may quote a run's data.
fn cause(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(refusal), _) => refusal.message().into(),
        (None, Some(source)) => format!("{error}: {source}"),
        (None, None) => error.to_string(),
    }
}
