//! When and where guests run.
//!
//! A guest starts on its caller's task, so a quick step pays for no timer and no other thread. Once it has
//! computed for a while it moves to low-priority threads, where tenants take turns and, within a tenant, the
//! guest that has had least goes first.

mod meter;
mod ticker;
mod time;
mod turns;

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot};
use wasmtime::Engine;

use super::os;
use crate::{ErrorCode, Result};
pub(crate) use meter::Meter;
use ticker::{TICK, Ticker, Ticking};
pub(super) use time::{Queueing, TimeLimit};
pub(super) use turns::{Tenant, Turn, Turns};

/// A running guest yields after this many ticks, so after more than one whole tick.
pub(super) const SLICE_TICKS: u64 = 2;

/// How the last execution of some code went, as a guess at the next.
#[derive(Default)]
pub(super) struct Pace {
    lingers: AtomicBool,
    computes: AtomicBool,
}

impl Pace {
    pub(super) fn lingers(&self) -> bool {
        self.lingers.load(Relaxed)
    }

    fn record(&self, lingers: bool, computes: bool) {
        for (flag, value) in [(&self.lingers, lingers), (&self.computes, computes)] {
            // Reading first keeps the cache line shared between cores.
            if flag.load(Relaxed) != value {
                flag.store(value, Relaxed);
            }
        }
    }
}

type Job = Box<dyn FnOnce() + Send>;

pub(super) struct Scheduler {
    ticker: Ticker,
    /// One for each low-priority thread.
    processors: Arc<Turns>,
    threads: OnceLock<mpsc::Sender<Job>>,
}

struct Task<T> {
    work: BoxFuture<'static, T>,
    cpu: Duration,
}

/// Wakes a task's driver while the task itself is polled elsewhere.
#[derive(Default)]
struct Woken(Notify);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

impl Scheduler {
    pub(super) fn start() -> Result<Self> {
        let ticker = Ticker::start()
            .map_err(|error| ErrorCode::Unavailable.because(format!("the host could not start a thread: {error}")))?;
        Ok(Self { ticker, processors: Turns::new(cores()), threads: OnceLock::new() })
    }

    pub(super) fn interrupt_guests_of(&self, engine: Engine) {
        self.ticker.add(engine);
    }

    /// Whether more guests are computing than there are processors.
    pub(super) fn is_busy(&self) -> bool {
        self.processors.is_wanted()
    }

    /// Runs `work` to its end, or gives `None` once its time is up.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: BoxFuture<'static, T>,
        time: &TimeLimit,
        pace: &Pace,
        tenant: &Tenant,
    ) -> Option<T> {
        let mut task = Task { work, cpu: Duration::ZERO };
        if !pace.computes.load(Relaxed) {
            let ended = tokio::select! {
                biased;
                ended = self.run_here(&mut task, pace, tenant) => ended,
                () = time.expiry() => return None,
            };
            if ended.is_some() {
                return ended;
            }
            pace.record(true, true);
        }
        let (ended, cpu) = Box::pin(self.run_aside(task, time, tenant)).await;
        pace.record(true, cpu >= TICK);
        ended
    }

    /// Polls the task in place until it ends, or has computed too long for that.
    async fn run_here<T>(&self, task: &mut Task<T>, pace: &Pace, tenant: &Tenant) -> Option<T> {
        let mut waited = false;
        poll_fn(|context| {
            let (_ticking, began) = (self.ticker.keep_ticking(), Instant::now());
            // By the wall clock, a quick step that a neighbour kept off its core would be sent to queue behind that
            // neighbour. The thread's own clock costs a system call, which only tenants' steps are worth.
            let cpu_before = tenant.is_some().then(os::thread_cpu);
            let poll = task.work.poll_unpin(context);
            if poll.is_pending() {
                task.cpu +=
                    cpu_before.map_or_else(|| began.elapsed(), |before| os::thread_cpu().saturating_sub(before));
            }
            waited |= poll.is_pending();
            pace.record(waited, false);
            match poll {
                Poll::Pending if task.cpu >= TICK => Poll::Ready(None),
                poll => poll.map(Some),
            }
        })
        .await
    }

    async fn run_aside<T: Send + 'static>(
        &self,
        mut task: Task<T>,
        time: &TimeLimit,
        tenant: &Tenant,
    ) -> (Option<T>, Duration) {
        let woken = Arc::new(Woken::default());
        woken.0.notify_one();
        while !time.is_up(task.cpu) {
            let ready = async {
                woken.0.notified().await;
                self.processors.take(tenant, task.cpu).await
            };
            let turn = tokio::select! {
                turn = ready => turn,
                () = time.expiry() => break,
            };
            let stint = Stint { turn, woken: woken.clone(), time: time.clone(), _ticking: self.ticker.keep_ticking() };
            let (sender, back) = oneshot::channel();
            let runtime = Handle::current();
            self.send(Box::new(move || {
                let _timers_and_sockets = runtime.enter();
                let poll = stint.poll(&mut task, || sender.is_closed());
                let _ = sender.send((task, poll));
            }));
            let poll;
            (task, poll) = back.await.expect("polling a guest does not panic");
            if let Poll::Ready(ended) = poll {
                return (Some(ended), task.cpu);
            }
        }
        (None, task.cpu)
    }

    fn send(&self, job: Job) {
        // Where no thread could be started, being slow is better than failing the step.
        if let Err(mpsc::SendError(job)) = self.threads.get_or_init(start_threads).send(job) {
            job();
        }
    }
}

/// A task's time on one of the low-priority threads.
struct Stint {
    turn: Turn,
    woken: Arc<Woken>,
    time: TimeLimit,
    _ticking: Ticking,
}

impl Stint {
    /// Goes on, slice by slice, until the task ends, waits or has to make way.
    fn poll<T>(self, task: &mut Task<T>, abandoned: impl Fn() -> bool) -> Poll<T> {
        let waker = Waker::from(self.woken.clone());
        while !abandoned() {
            let began = os::thread_cpu();
            let poll = task.work.poll_unpin(&mut Context::from_waker(&waker));
            task.cpu += os::thread_cpu().saturating_sub(began);
            let stop = poll.is_ready() || self.turn.is_wanted() || self.time.is_up(task.cpu);
            if stop || self.woken.0.notified().now_or_never().is_none() {
                return poll;
            }
        }
        Poll::Pending
    }
}

fn start_threads() -> mpsc::Sender<Job> {
    let (sender, jobs) = mpsc::channel::<Job>();
    let jobs = Arc::new(Mutex::new(jobs));
    for jobs in std::iter::repeat_n(jobs, cores()) {
        let _ = thread::Builder::new().name("wasmstep-guest".into()).spawn(move || {
            os::lower_priority();
            for job in std::iter::from_fn(|| jobs.lock().recv().ok()) {
                let _ = catch_unwind(AssertUnwindSafe(job));
            }
        });
    }
    sender
}

pub(super) fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}
