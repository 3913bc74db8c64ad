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

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres::types::FromSql;
use tokio_util::task::AbortOnDropHandle;

use super::{Change, Claim, Commit, Filter, Rates, ReadFrom, Row, Store, StoredRun, damaged, lost};
use crate::{Digest, Error, ErrorCode, Millis, Result, Workflow};
use address::Address;
use claims::{Claims, Standing};
use connector::Connector;
use database::{Database, Trouble};
use job::{Job, Outcome};
use lease::Lease;
use parameter::Parameters;
use writer::{Request, Writer};

/// The connections for reading. The writer and the lease have one more each.
const READERS: usize = 6;

/// An index takes little more than twice this.
const MAX_NAME: usize = 1024;

/// A confirmation that took longer than this to arrive says too little about the seconds to come.
const FRESH: Duration = Duration::from_secs(3);

/// How long a caller waits for claims to be let go of. If the database is away, they go later all the same.
const RELEASE_PATIENCE: Duration = Duration::from_secs(5);

/// The pause between tries to connect to a database that is not up yet.
const CONNECT_PAUSE: Duration = Duration::from_millis(500);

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
        while let Err(trouble) = migrate::migrate(&own).await {
            let error = own.explain(&trouble);
            if !(trouble.may_pass() && is_worth_waiting(&error)) {
                return Err(error);
            }
            sleep(CONNECT_PAUSE).await;
        }
        let (lease, claims) = (Arc::new(Lease::new(own)), Arc::<Claims>::default());
        // Opened now and together, these do not hold up the first run's first write. What fails is tried again later.
        drop(tokio::join!(lease.beat(), readers.connection(), database.connection()));
        let writer = Writer::new(database, lease.clone(), claims.clone());
        let (requests, queue) = mpsc::unbounded_channel();
        let tasks = [tokio::spawn(writer.serve(queue)), tokio::spawn(lease.clone().keep())].map(AbortOnDropHandle::new);
        Ok(Self { readers, requests, claims, lease, tasks })
    }

    /// The job is done whether or not its outcome is awaited.
    fn submit(&self, job: impl Into<Arc<Job>>) -> impl Future<Output = Result<Outcome>> {
        let (reply, outcome) = oneshot::channel();
        // If the writer is gone, the reply's sender is dropped with the request.
        let _ = self.requests.send((job.into(), reply));
        async { outcome.await.unwrap_or_else(|_| Err(self.readers.explain(&Trouble::Closed))) }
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
                Outcome::Undone => {}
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

    /// Sets a release going, if the database has to hear of it.
    fn let_go(&self, run: &Arc<str>) -> Option<impl Future<Output = Result<Outcome>>> {
        if let Some(Standing::Creating | Standing::Recorded) = self.claims.set(run, Standing::Void) {
            return Some(self.submit(Job::Release(run.clone())));
        }
        self.claims.forget(run);
        None
    }

    async fn as_owner(&self, run: &Arc<str>, job: fn(Arc<str>) -> Job) -> Result<()> {
        match self.claims.get(run) {
            Some(Standing::Private) => Ok(()),
            Some(Standing::Creating | Standing::Recorded) if self.submit(job(run.clone())).await? == Outcome::Done => {
                Ok(())
            }
            _ => Err(lost(run)),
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

    async fn digests(&self, query: &str, parameters: Parameters<'_>) -> Result<Vec<Digest>> {
        self.values(query, parameters).await?.iter().map(|bytes| digest(bytes)).collect()
    }
}

/// Lets go of a claim that does not reach its caller, who may have stopped waiting for it.
struct Undelivered<'a>(&'a PostgresStore, &'a Arc<str>);

impl Drop for Undelivered<'_> {
    fn drop(&mut self) {
        drop(self.0.let_go(self.1));
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn claim(&self, run: &Arc<str>, is_new: bool) -> Result<Claim> {
        let is_private = is_new || !is_storable(run);
        if !self.claims.add(run, if is_private { Standing::Private } else { Standing::Recorded }) {
            return Ok(Claim::Busy);
        } else if is_private {
            return Ok(Claim::Vacant);
        }
        let undelivered = Undelivered(self, run);
        let stored = match self.submit(Job::Claim(run.clone())).await? {
            Outcome::Vacant => None,
            Outcome::Held => self.read(run, ReadFrom::Checkpoint).await?,
            _ => {
                self.claims.set(run, Standing::Void);
                return Ok(Claim::Busy);
            }
        };
        std::mem::forget(undelivered);
        Ok(stored.map_or(Claim::Vacant, Claim::Held))
    }

    async fn release(&self, run: &Arc<str>) {
        if let Some(released) = self.let_go(run) {
            let _ = timeout(RELEASE_PATIENCE, released).await;
        }
    }

    async fn confirm(&self, run: &Arc<str>) -> Result<()> {
        loop {
            let asked = Instant::now();
            self.as_owner(run, Job::Confirm).await?;
            if asked.elapsed() < FRESH {
                return Ok(());
            }
        }
    }

    async fn commit(&self, commit: Commit) -> Result<()> {
        let (Row { run, workflow, tenant, .. }, is_last) = (commit.row.clone(), commit.is_last);
        if ![&run, &workflow].into_iter().chain(&tenant).all(|name| is_storable(name)) {
            let message = format!("the id of a run, workflow or tenant has at most {MAX_NAME} bytes, and no NUL");
            return Err(ErrorCode::InvalidInput.because(message));
        }
        let is_unclaimed = matches!(self.claims.get(&run), Some(Standing::Private | Standing::Creating));
        self.claims.set(&run, if is_unclaimed { Standing::Creating } else { Standing::Recorded });
        if self.write(Job::Commit { commit: Box::new(commit), is_unclaimed }).await? != Outcome::Done {
            return Err(lost(&run));
        }
        self.claims.set(&run, if is_last { Standing::Void } else { Standing::Recorded });
        Ok(())
    }

    async fn delete(&self, run: &Arc<str>) -> Result<()> {
        self.as_owner(run, Job::Delete).await
    }

    async fn read(&self, run: &str, from: ReadFrom) -> Result<Option<StoredRun>> {
        reader::run(&self.readers, run, from).await
    }

    async fn chunks(&self, run: &str, names: &[Digest]) -> Result<Vec<Bytes>> {
        let query = "SELECT chunk.bytes FROM unnest($2::bytea[]) WITH ORDINALITY AS wanted (name, place), LATERAL (
                       SELECT bytes FROM chunks
                       WHERE run = (SELECT position FROM runs WHERE id = $1) AND name = wanted.name LIMIT 1
                     ) AS chunk ORDER BY place";
        let chunks = self.values(query, &[&run, &Vec::from_iter(names.iter().map(|name| name.0.to_vec()))]).await?;
        if chunks.len() == names.len() { Ok(chunks) } else { Err(damaged(format!("a value of run {run} is missing"))) }
    }

    async fn chunks_of(&self, run: &str) -> Result<Vec<Digest>> {
        self.digests("SELECT name FROM chunks WHERE run = (SELECT position FROM runs WHERE id = $1)", &[&run]).await
    }

    async fn list(&self, filter: &Filter) -> Result<Vec<(u64, Row)>> {
        reader::list(&self.readers, filter).await
    }

    async fn due(&self, until: Millis, limit: usize) -> Result<Vec<Arc<str>>> {
        let query = "SELECT id FROM runs WHERE wake_at <= $1 AND (SELECT host FROM claims WHERE run = id) IS NULL
                     ORDER BY wake_at LIMIT $2";
        let rows = self.readers.query(query, &[&bigint(until), &bigint(limit as u64)]).await?;
        rows.iter().map(|row| column::<&str>(row, 0).map(Arc::from)).collect()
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
        // UTF-8 has no byte this high.
        let end = [prefix.as_bytes(), &[0xff]].concat();
        let query = "SELECT key FROM entries WHERE key >= $1 AND key < $2 ORDER BY key";
        let keys = self.values(query, &[&prefix.as_bytes(), &end]).await?;
        Ok(keys.iter().map(|key| String::from_utf8_lossy(key).into()).collect())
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
        let _ = timeout(RELEASE_PATIENCE, self.lease.close()).await;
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

fn bigint(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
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

/// The driver's own message names only the kind of trouble. The server's detail may quote a run's data.
fn cause(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(refusal), _) => refusal.message().into(),
        (None, Some(source)) => format!("{error}: {source}"),
        (None, None) => error.to_string(),
    }
}
