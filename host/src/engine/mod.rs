//! Drives runs: carries out the machine's commands on the sandbox and the store.

mod commits;
mod driver;
mod executor;
pub(crate) mod export;
mod forward;
mod grants;
mod inline;
mod native;
mod notices;
mod peers;
mod perform;
mod replay;
mod request;
mod runs;
mod sweeper;
mod tasks;
mod tenancy;
mod transcribe;
mod view;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{Instant, sleep};
use tokio_util::task::TaskTracker;

use crate::admission::{Admission, Pickup, Queue};
use crate::model::hash::{HashMap, HashSet};
use crate::sandbox::Sandbox;
use crate::store::{Change, Claim, Row, Store};
use crate::tenant::Tenants;
use crate::{Blocked, Error, ErrorCode, Event, Millis, Result, Run, Status};
use inline::InlineDriver;
use request::{Caller, Message, Reply, has_passed};
use runs::Runs;

pub(crate) use commits::Subscription;
#[cfg(feature = "cli")]
pub(crate) use executor::secrets_of;
pub(crate) use executor::{Environment, Executor};
pub use native::Native;
pub(crate) use notices::result_of;
pub(crate) use peers::Peers;
pub(crate) use perform::Operands;
#[cfg(feature = "server")]
pub(crate) use replay::{Tries, recorded_tries};
pub(crate) use request::{Amendment, Deadline, Failed, NewRun, Request};
pub(crate) use runs::no_such_run;
pub(crate) use view::View;

/// How often a run that another host drives is looked at.
pub(crate) const POLL: Duration = Duration::from_millis(10);

/// How seldom a run that has gone quiet is looked at by those who follow it.
pub(crate) const SLOWEST_POLL: Duration = Duration::from_millis(200);

/// What is escaped where a name becomes one segment of a URL's path.
pub(crate) const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Longer than any step takes, and short enough to add to an `Instant`.
const NEVER: Duration = Duration::from_secs(365 * 86_400);

/// Called with each event, and with its run's id or row.
pub(crate) type Watcher<Of> = Arc<dyn Fn(&Of, &Event) + Send + Sync>;

pub(crate) struct Options {
    /// Whether the host fires timers and takes over dead hosts' runs in the background.
    pub(crate) sweeps: bool,
    pub(crate) on_progress: Option<Watcher<str>>,
    pub(crate) on_event: Option<Watcher<Row>>,
}

pub(crate) struct Engine {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) sandbox: Sandbox,
    pub(crate) tenants: Arc<Tenants>,
    pub(crate) admission: Arc<Admission>,
    pub(crate) environment: Arc<Environment>,
    pub(crate) runs: Arc<Runs>,
    options: Options,
    /// The inbox of each run's driver.
    active: Mutex<HashMap<Arc<str>, mpsc::UnboundedSender<Message>>>,
    drivers: TaskTracker,
    /// The tasks that deliver notices, and the keys of the notices in flight.
    deliveries: TaskTracker,
    delivering: Mutex<HashSet<String>>,
    /// Told when tasks for workers have been written.
    pub(crate) offers: Notify,
    /// Set by the host, before it takes any call.
    peers: OnceLock<Arc<dyn Peers>>,
    commits: commits::Commits,
    /// The runs whose drivers cannot write, and so cannot say so in their rows.
    unwritten: Mutex<HashMap<Arc<str>, Blocked>>,
    has_write_failed: AtomicBool,
    /// Once the host is shutting down: when the steps that are under way are stopped.
    grace_ends: OnceLock<Instant>,
}

impl Engine {
    pub(crate) fn new(environment: Environment, admission: Arc<Admission>, options: Options) -> Arc<Self> {
        let store = environment.store.clone();
        Arc::new(Self {
            sandbox: environment.sandbox.clone(),
            tenants: environment.tenants.clone(),
            runs: Runs::new(store.clone(), admission.clone()),
            store,
            admission,
            environment: Arc::new(environment),
            options,
            active: Mutex::default(),
            drivers: TaskTracker::new(),
            deliveries: TaskTracker::new(),
            delivering: Mutex::default(),
            offers: Notify::new(),
            peers: OnceLock::new(),
            commits: Default::default(),
            unwritten: Mutex::default(),
            has_write_failed: AtomicBool::new(false),
            grace_ends: OnceLock::new(),
        })
    }

    /// Starts the background tasks.
    pub(crate) fn run_with(self: &Arc<Self>, peers: Arc<dyn Peers>) {
        self.peers.get_or_init(|| peers);
        tokio::spawn(forward::deliver(Arc::downgrade(self)));
        if self.options.sweeps {
            tokio::spawn(sweeper::sweep(Arc::downgrade(self)));
            tokio::spawn(notices::keep_delivering(Arc::downgrade(self)));
        }
    }

    fn peers(&self) -> &Arc<dyn Peers> {
        self.peers.get().expect("a host runs its engine at once")
    }

    /// Carries out a request, wherever the run's owner is, and returns the run once it has ended or been
    /// suspended, or as it is at the deadline.
    ///
    /// A caller that `drives_inline` polls this whenever it is woken, and does nothing else, so it can drive the run.
    pub(crate) async fn submit(
        self: &Arc<Self>,
        run: &Arc<str>,
        request: Request,
        deadline: Deadline,
        drives_inline: bool,
    ) -> Result<Run> {
        loop {
            if let Reply::Done(result) = self.dispatch_as(run, request.clone(), deadline, drives_inline).await {
                match result.map(|run| *run) {
                    // Its driver was leaving it in a queue just as the request came.
                    Ok(run) if !run.status.is_settled() && !has_passed(deadline) && !self.is_closed() => break,
                    result => return result,
                }
            }
            match &request {
                Request::Change(amendment) => Box::pin(forward::send(self, run, amendment.clone())).await?,
                Request::Start(new) => match Box::pin(self.view(run)).await {
                    // Its owner is only just starting it, and may yet die before that is written.
                    Err(Error { code: ErrorCode::NotFound, .. }) => {
                        sleep(POLL).await;
                        continue;
                    }
                    existing => new.is_repeat_of(existing?.machine())?,
                },
                Request::Drive | Request::Forwarded(_) => {}
            }
            break;
        }
        Box::pin(self.watch(run, deadline)).await
    }

    /// The run as it is stored.
    pub(crate) async fn view(&self, run: &Arc<str>) -> Result<View> {
        let mut view = self.runs.view(run).await?;
        view.row.blocked = self.unwritten.lock().get(run).cloned().or(view.row.blocked.take());
        Ok(view)
    }

    /// Whether a run has more than so many segments by now.
    pub(crate) async fn has_grown(&self, run: &str, length: u32) -> Result<bool> {
        Ok(self.runs.read(run, u32::MAX).await?.length != length)
    }

    /// Follows a run until it has ended or been suspended, taking it over if its owner leaves or dies.
    pub(crate) async fn watch(self: &Arc<Self>, run: &Arc<str>, deadline: Deadline) -> Result<Run> {
        let (mut pause, mut commits) = (POLL, self.subscribe(run));
        loop {
            let view = self.view(run).await?;
            let (record, Row { queue, key, .. }) = (view.record(), view.row.clone());
            let children = Vec::from_iter(view.machine().awaited_children().filter(|_| !self.options.sweeps).cloned());
            drop(view);
            if record.status.is_settled() || has_passed(deadline) {
                return Ok(record);
            }
            let key = key.filter(|_| record.status == Status::Queued && queue.is_none());
            if !self.options.sweeps && Box::pin(self.is_held_up(children, key.as_deref(), deadline)).await? {
                return Ok(record);
            }
            // Being watched gets no run ahead in its queue.
            let is_for_later =
                key.is_some() || self.options.sweeps && queue.is_some_and(|name| Queue::is_for_later(&name));
            let is_queued = is_for_later && !self.is_closed();
            if !is_queued && let Reply::Done(result) = self.dispatch(run, Request::Drive, deadline).await {
                match result {
                    Ok(run) if !run.status.is_settled() && !has_passed(deadline) && !self.is_closed() => {}
                    // Another host may have the secret, or this one may be given it.
                    Err(Error { code: ErrorCode::MissingSecret, .. }) if self.options.sweeps && deadline.is_some() => {}
                    result => return result.map(|run| *run),
                }
            }
            pause = (pause * 5 / 4).min(SLOWEST_POLL / if is_queued && key.is_none() { 1 } else { 8 });
            commits.next(deadline.map_or(pause, |deadline| pause.min(deadline - Instant::now()))).await;
        }
    }

    /// On a host that drives only what it is asked to, drives the runs that one waits for: its children, or the holder of
    /// its key. Says whether one of them is suspended, so that watching would be in vain.
    async fn is_held_up(
        self: &Arc<Self>,
        mut others: Vec<Arc<str>>,
        key: Option<&str>,
        deadline: Deadline,
    ) -> Result<bool> {
        if let Some(key) = key {
            others.extend(self.store.with_key(key, 1).await?.into_iter().map(|(_, holder)| holder.run));
        }
        let watch = |other: Arc<str>| {
            let engine = self.clone();
            async move { engine.watch_boxed(other, deadline).await.is_ok_and(|other| !other.status.is_finished()) }
        };
        let are_stuck = futures::future::join_all(others.into_iter().map(watch)).await;
        Ok(!are_stuck.is_empty() && are_stuck.iter().all(|is_stuck| *is_stuck))
    }

    fn watch_boxed(
        self: Arc<Self>,
        run: Arc<str>,
        deadline: Deadline,
    ) -> futures::future::BoxFuture<'static, Result<Run>> {
        Box::pin(async move { self.watch(&run, deadline).await })
    }

    /// Starts the driver of the run that has just been given this key, which the sweeper would take a while to find.
    fn pass_key(self: &Arc<Self>, key: Arc<str>) {
        let engine = self.clone();
        tokio::spawn(async move {
            let holders = engine.store.with_key(&key, 1).await.unwrap_or_default();
            for (run, queue) in holders.iter().filter_map(|(_, row)| Some((&row.run, row.queue.as_ref()?))) {
                if engine.admission.check_memory(0).is_ok() {
                    engine.pick_up(run, queue);
                }
            }
        });
    }

    /// Drives a run that has no live owner until it has ended or been suspended. `None` if it has one.
    pub(crate) async fn adopt(self: &Arc<Self>, run: &Arc<str>) -> Option<Result<Run>> {
        match self.dispatch(run, Request::Drive, None).await {
            Reply::Done(result) => Some(result.map(|run| *run)),
            _ => None,
        }
    }

    /// Starts a driver for a run that was found in a queue, unless it has one here.
    fn pick_up(self: &Arc<Self>, run: &Arc<str>, queue: &Arc<str>) -> bool {
        let pickup = Some(self.admission.pick_up(queue)).filter(|_| !self.active.lock().contains_key(run));
        pickup.is_some() && matches!(self.hand_over(run, Request::Drive, Caller::nobody(), pickup), Ok(Some(_)))
    }

    /// Gives a request to the run's driver on this host, starting one if there is none.
    async fn dispatch(self: &Arc<Self>, run: &Arc<str>, request: Request, deadline: Deadline) -> Reply {
        self.dispatch_as(run, request, deadline, false).await
    }

    async fn dispatch_as(
        self: &Arc<Self>,
        run: &Arc<str>,
        request: Request,
        deadline: Deadline,
        drives_inline: bool,
    ) -> Reply {
        let mut is_repeat = false;
        loop {
            let (sender, reply) = oneshot::channel();
            let caller = Caller { deadline, reply: sender, is_repeat };
            let new_driver = match self.hand_over(run, request.clone(), caller, None) {
                Ok(new_driver) => new_driver.filter(|_| drives_inline),
                Err(refusal) => return Reply::Done(Err(refusal)),
            };
            let reply = if let Some(driver) = new_driver { driver.until(reply).await } else { reply.await.ok() };
            match reply.unwrap_or_else(|| Reply::Done(Err(stopped()))) {
                Reply::Again => is_repeat = true,
                reply => return reply,
            }
        }
    }

    /// Returns the run's driver if it is a new one.
    fn hand_over(
        self: &Arc<Self>,
        run: &Arc<str>,
        request: Request,
        caller: Caller,
        pickup: Option<Pickup>,
    ) -> Result<Option<InlineDriver>> {
        // A driver takes itself off this list before it empties its inbox, so no request is left in one.
        let mut active = self.active.lock();
        if self.is_closed() {
            return Err(ErrorCode::Unavailable.because("the host is shutting down"));
        }
        if let Some(inbox) = active.get(run) {
            return inbox.send(Message::Request(request, caller)).map(|()| None).map_err(|_| stopped());
        }
        let (sender, inbox) = mpsc::unbounded_channel();
        active.insert(run.clone(), sender.clone());
        let tracked = self.drivers.token();
        drop(active);
        let driver = driver::drive(self.clone(), run.clone(), (request, caller), pickup, (sender, inbox), tracked);
        Ok(Some(InlineDriver::new(Box::pin(driver))))
    }

    fn tell_if_active(&self, run: &str, request: Request) {
        if let Some(inbox) = self.active.lock().get(run) {
            let _ = inbox.send(Message::Request(request, Caller::nobody()));
        }
    }

    /// Deletes a run if its row passes, and returns whether it did; `None` if the run has a live owner.
    pub(crate) async fn delete_if(
        self: &Arc<Self>,
        run: &Arc<str>,
        passes: impl Fn(&Row) -> bool,
    ) -> Result<Option<bool>> {
        let to_delete = match self.store.claim(run, Some(u32::MAX)).await? {
            Claim::Busy => return Ok(None),
            Claim::Vacant => Err(no_such_run(run)),
            Claim::Held(stored) => Ok(Some(stored.row).filter(|row| passes(row))),
        };
        // A task of its own gives the claim back even if the caller stops waiting.
        let (engine, run) = (self.clone(), run.clone());
        let task = tokio::spawn(async move {
            let delete = async {
                let Some(row) = to_delete? else { return Ok(false) };
                let notices = if row.status.is_finished() { Vec::new() } else { engine.post_deletion(&run).await? };
                engine.runs.forget(&run);
                engine.store.delete(&run).await?;
                engine.deliver_soon(notices);
                if let Some(key) = row.key.filter(|_| !row.status.is_finished() && engine.options.sweeps) {
                    engine.pass_key(key);
                }
                Ok(true)
            };
            let deleted = delete.await;
            engine.store.release(&run).await;
            deleted.map(Some)
        });
        task.await.unwrap_or_else(|_| Err(stopped()))
    }

    fn note_write(&self, has_landed: bool) {
        // Reading first keeps the cache line shared between cores.
        if self.has_write_failed.load(Relaxed) == has_landed {
            self.has_write_failed.store(!has_landed, Relaxed);
        }
    }

    /// Fails unless the store can be read and, should the last write have failed, be written again.
    pub(crate) async fn check_store(&self) -> Result<()> {
        /// More than a start needs.
        const PROBE_BYTES: usize = 256 << 10;
        self.store.get("health").await?;
        if self.has_write_failed.load(Relaxed) {
            self.store.update(vec![Change::put("health", vec![1; PROBE_BYTES])]).await?;
            self.store.update(vec![Change::remove("health")]).await?;
            self.note_write(true);
        }
        Ok(())
    }

    /// Takes no more requests, gives steps that are under way `grace` to end, and writes what is left.
    pub(crate) async fn shut_down(&self, grace: Duration) {
        let halt = Instant::now() + grace.min(NEVER);
        // A notice that is left is delivered by the next host, which a command's user may not be running.
        self.deliveries.close();
        tokio::time::timeout_at(halt, self.deliveries.wait()).await.unwrap_or_default();
        {
            let active = self.active.lock();
            self.environment.is_closed.store(true, Relaxed);
            self.grace_ends.get_or_init(|| halt);
            active.values().for_each(|inbox| drop(inbox.send(Message::Halt(halt))));
        }
        self.rest().await;
        self.tenants.close().await;
    }

    /// Waits until no run is being driven.
    pub(crate) async fn rest(&self) {
        self.drivers.close();
        self.deliveries.close();
        while !(self.drivers.is_empty() && self.deliveries.is_empty()) {
            self.drivers.wait().await;
            self.deliveries.wait().await;
        }
    }

    /// The time as runs see it.
    pub(crate) fn now(&self) -> Millis {
        self.environment.now()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.environment.is_closed.load(Relaxed)
    }

    fn is_past_grace(&self) -> bool {
        self.grace_ends.get().is_some_and(|at| *at <= Instant::now())
    }

    /// How many runs have a driver here.
    pub(crate) fn driven_runs(&self) -> usize {
        self.active.lock().len()
    }
}

fn stopped() -> Error {
    ErrorCode::Unavailable.because("the host stopped driving the run unexpectedly; it goes on from what is stored")
}
