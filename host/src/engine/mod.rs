//! Drives runs: carries out the machine's commands on the sandbox and the store.

mod driver;
mod escort;
mod journal;
mod mail;
mod native;
mod order;
mod perform;
mod replay;
mod setting;
mod sweeper;
mod tasks;
mod tenancy;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::{Mutex, RwLock};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep};
use tokio_util::task::TaskTracker;

use crate::keyed::Lru;
use crate::rehearsal::Rehearsal;
use crate::sandbox::Sandbox;
use crate::store::{Claim, Row, Store, read_blob, read_blobs, read_plan};
use crate::tenant::Tenants;
use crate::workflow::plan::Plan;
use crate::{Digest, Error, ErrorCode, Event, Result, Run, Status, Workflow};
use escort::Escort;
use order::{Caller, Message, Verdict, has_passed};

pub use native::Native;
pub(crate) use order::{Amendment, Deadline, NewRun, Order};
pub(crate) use perform::Operands;
pub(crate) use replay::{Replay, no_such_run};
pub(crate) use setting::Setting;

/// How often a run that another host drives is looked at.
pub(crate) const POLL: Duration = Duration::from_millis(10);

/// What is escaped where a name becomes one segment of a URL's path.
pub(crate) const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Of their stored text, which is about what they take in memory.
const CACHED_PLAN_BYTES: usize = 64 << 20;

/// Told of an event, and of whose it is.
pub(crate) type Watcher<Of> = Arc<dyn Fn(&Of, &Event) + Send + Sync>;

pub(crate) struct Options {
    pub(crate) secrets: Arc<HashMap<String, String>>,
    pub(crate) public_url: String,
    pub(crate) max_active: usize,
    pub(crate) sweeps: bool,
    pub(crate) rehearsal: Option<Arc<dyn Rehearsal>>,
    pub(crate) on_progress: Option<Watcher<str>>,
    pub(crate) on_event: Option<Watcher<Row>>,
}

pub(crate) struct Engine {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) sandbox: Sandbox,
    pub(crate) tenants: Arc<Tenants>,
    pub(crate) options: Options,
    /// The inbox of each run's driver.
    active: Mutex<HashMap<Arc<str>, mpsc::UnboundedSender<Message>>>,
    drivers: TaskTracker,
    closed: AtomicBool,
    plans: Mutex<Lru<Arc<Plan>>>,
    natives: RwLock<HashMap<String, Native>>,
}

impl Engine {
    pub(crate) fn start(
        store: Arc<dyn Store>,
        sandbox: Sandbox,
        tenants: Arc<Tenants>,
        options: Options,
        natives: HashMap<String, Native>,
    ) -> Arc<Self> {
        let engine = Arc::new(Self {
            store,
            sandbox,
            tenants,
            options,
            active: Mutex::default(),
            drivers: TaskTracker::new(),
            closed: AtomicBool::new(false),
            plans: Mutex::new(Lru::new(CACHED_PLAN_BYTES)),
            natives: RwLock::new(natives),
        });
        tokio::spawn(mail::deliver(Arc::downgrade(&engine)));
        if engine.options.sweeps {
            tokio::spawn(sweeper::sweep(Arc::downgrade(&engine)));
        }
        engine
    }

    /// Carries out an order, wherever the run's owner is, and returns the run once it has ended or been
    /// suspended, or as it is at the deadline.
    ///
    /// A caller that `is_attentive` polls this whenever it is woken, and does nothing else, so it can drive the run.
    pub(crate) async fn submit(
        self: &Arc<Self>,
        run: &Arc<str>,
        order: Order,
        deadline: Deadline,
        is_attentive: bool,
    ) -> Result<Run> {
        loop {
            if let Verdict::Done(result) = self.dispatch_as(run, order.clone(), deadline, is_attentive).await {
                return result.map(|run| *run);
            }
            match &order {
                Order::Change(amendment) => Box::pin(mail::send(self, run, amendment.clone())).await?,
                Order::Start(new) => match Box::pin(Replay::latest(self, run)).await {
                    // Its owner is only just starting it, and may yet die before that is written.
                    Err(Error { code: ErrorCode::NotFound, .. }) => {
                        sleep(POLL).await;
                        continue;
                    }
                    existing => new.is_repeat_of(&existing?.machine)?,
                },
                Order::Drive | Order::Letter(_) => {}
            }
            return Box::pin(self.watch(run, deadline)).await;
        }
    }

    /// Follows a run until it has ended or been suspended, taking it over if its owner leaves or dies.
    pub(crate) async fn watch(self: &Arc<Self>, run: &Arc<str>, deadline: Deadline) -> Result<Run> {
        let mut replay = Replay::latest(self, run).await?;
        while replay.machine.status() == Status::Running && !has_passed(deadline) {
            if let Verdict::Done(result) = self.dispatch(run, Order::Drive, deadline).await {
                return result.map(|run| *run);
            }
            sleep(2 * POLL).await;
            replay.catch_up(self, None).await?;
        }
        Ok(replay.machine.record())
    }

    /// Drives a run that has no live owner until it has ended or been suspended. `None` if it has one.
    pub(crate) async fn adopt(self: &Arc<Self>, run: &Arc<str>) -> Option<Result<Run>> {
        match self.dispatch(run, Order::Drive, None).await {
            Verdict::Done(result) => Some(result.map(|run| *run)),
            _ => None,
        }
    }

    /// Gives an order to the run's driver on this host, starting one if there is none.
    async fn dispatch(self: &Arc<Self>, run: &Arc<str>, order: Order, deadline: Deadline) -> Verdict {
        self.dispatch_as(run, order, deadline, false).await
    }

    async fn dispatch_as(
        self: &Arc<Self>,
        run: &Arc<str>,
        order: Order,
        deadline: Deadline,
        is_attentive: bool,
    ) -> Verdict {
        loop {
            let (reply, verdict) = oneshot::channel();
            let new_driver = match self.hand_over(run, order.clone(), Caller { deadline, reply }) {
                Ok(new_driver) => new_driver.filter(|_| is_attentive),
                Err(refusal) => return Verdict::Done(Err(refusal)),
            };
            let verdict = if let Some(escort) = new_driver { escort.until(verdict).await } else { verdict.await.ok() };
            match verdict.unwrap_or_else(|| Verdict::Done(Err(stopped()))) {
                Verdict::Again => {}
                verdict => return verdict,
            }
        }
    }

    /// Returns the run's driver if it is a new one.
    fn hand_over(self: &Arc<Self>, run: &Arc<str>, order: Order, caller: Caller) -> Result<Option<Escort>> {
        // A driver takes itself off this list before it empties its inbox, so no order is left in one.
        let mut active = self.active.lock();
        if self.is_closed() {
            return Err(ErrorCode::Unavailable.because("the host is shutting down"));
        }
        if let Some(inbox) = active.get(run) {
            return inbox.send(Message::Order(order, caller)).map(|()| None).map_err(|_| stopped());
        }
        if active.len() >= self.options.max_active && matches!(order, Order::Start(_)) {
            let message = format!("the host is driving {} runs, which is its limit; try again shortly", active.len());
            return Err(ErrorCode::Overloaded.because(message));
        }
        let (sender, inbox) = mpsc::unbounded_channel();
        active.insert(run.clone(), sender.clone());
        let driver =
            self.drivers.track_future(driver::drive(self.clone(), run.clone(), (order, caller), (sender, inbox)));
        Ok(Some(Escort::new(Box::pin(driver))))
    }

    fn tell_if_active(&self, run: &str, order: Order) {
        if let Some(inbox) = self.active.lock().get(run) {
            let _ = inbox
                .send(Message::Order(order, Caller { deadline: Some(Instant::now()), reply: oneshot::channel().0 }));
        }
    }

    /// Deletes a run if its row passes, and returns whether it did; `None` if the run has a live owner.
    pub(crate) async fn delete_if(&self, run: &Arc<str>, passes: impl Fn(&Row) -> bool) -> Result<Option<bool>> {
        let is_doomed = match self.store.claim(run, false).await? {
            Claim::Busy => return Ok(None),
            Claim::Vacant => Err(no_such_run(run)),
            Claim::Held(stored) => Ok(passes(&stored.row)),
        };
        // A task of its own gives the claim back even if the caller stops waiting.
        let (store, run) = (self.store.clone(), run.clone());
        let task = tokio::spawn(async move {
            let deleted = if is_doomed == Ok(true) { store.delete(&run).await.map(|()| true) } else { is_doomed };
            store.release(&run).await;
            deleted.map(Some)
        });
        task.await.unwrap_or_else(|_| Err(stopped()))
    }

    /// Takes no more orders, gives steps that are under way `grace` to end, and writes what is left.
    pub(crate) async fn shut_down(&self, grace: Duration) {
        let halt = Instant::now() + grace;
        {
            let active = self.active.lock();
            self.closed.store(true, Ordering::Relaxed);
            active.values().for_each(|inbox| drop(inbox.send(Message::Halt(halt))));
        }
        self.rest().await;
        self.tenants.close().await;
    }

    /// Waits until no run is being driven.
    pub(crate) async fn rest(&self) {
        self.drivers.close();
        self.drivers.wait().await;
    }

    /// The time as runs see it.
    pub(crate) fn now(&self) -> crate::Millis {
        crate::clock::after(crate::clock::now(), self.options.rehearsal.as_ref().map_or(0, |it| it.skipped()))
    }

    /// Whether steps are queueing here, while other hosts may be idle.
    fn should_share(&self) -> bool {
        self.store.has_peers() && self.sandbox.is_busy()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Relaxed)
    }

    pub(crate) fn active_runs(&self) -> usize {
        self.active.lock().len()
    }

    pub(crate) fn register(&self, name: String, native: Native) {
        self.natives.write().insert(name, native);
    }

    fn native(&self, name: &str) -> Option<Native> {
        self.natives.read().get(name).cloned()
    }

    pub(crate) async fn plan(&self, version: Digest) -> Result<Arc<Plan>> {
        if let Some(plan) = self.plans.lock().get(&version) {
            return Ok(plan);
        }
        let text = self.blob(version).await?;
        let plan = read_plan(version, &text)?;
        self.plans.lock().insert(version, plan.clone(), text.len());
        Ok(plan)
    }

    pub(crate) fn remember(&self, workflow: &Workflow) {
        let version = workflow.version();
        self.plans.lock().insert(version, workflow.plan().clone(), workflow.blobs()[&version].len());
    }

    /// A version that the store holds, with all its code.
    pub(crate) async fn stored_workflow(&self, version: Digest) -> Result<Workflow> {
        let blobs = read_blobs(&*self.store, version).await?;
        Ok(Workflow::stored(self.plan(version).await?, version, blobs))
    }

    async fn blob(&self, name: Digest) -> Result<Bytes> {
        read_blob(&*self.store, name).await
    }
}

fn stopped() -> Error {
    ErrorCode::Unavailable.because("the host stopped driving the run unexpectedly; it goes on from what is stored")
}
