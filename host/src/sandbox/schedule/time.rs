//! `limits.time`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::{FailureCode, Millis, StepError};

/// A time limit that has begun to run.
#[derive(Clone)]
pub(crate) struct TimeLimit {
    began: Instant,
    limit: Duration,
    queueing: Option<Arc<Queueing>>,
}

impl TimeLimit {
    pub(crate) fn start(limit: Millis, queueing: Option<Arc<Queueing>>) -> Self {
        Self { began: Instant::now(), limit: Duration::from_millis(limit), queueing }
    }

    fn left(&self) -> Duration {
        let queued = self.queueing.as_ref().map_or(Duration::ZERO, |queueing| queueing.total());
        self.limit.saturating_sub(self.began.elapsed().saturating_sub(queued))
    }

    /// Computing always counts, or a guest could spin for as long as it kept a request queued.
    pub(super) fn is_up(&self, cpu: Duration) -> bool {
        cpu >= self.limit || self.left().is_zero()
    }

    pub(crate) async fn expiry(&self) {
        while let Some(left) = Some(self.left()).filter(|left| !left.is_zero()) {
            tokio::time::sleep(left).await;
        }
    }

    pub(crate) fn error(&self) -> StepError {
        let limit = humantime::format_duration(self.limit);
        StepError::of(
            FailureCode::Timeout,
            format!("the step took more than {limit}; raise `limits.time` if it needs longer"),
        )
    }
}

/// The time for which at least one of an execution's requests was held back by a `rate`.
#[derive(Default)]
pub(crate) struct Queueing(Mutex<Spells>);

#[derive(Default)]
struct Spells {
    queued: usize,
    since: Option<Instant>,
    past: Duration,
}

impl Queueing {
    /// Awaits `wait` with the clock stopped.
    pub(crate) async fn during<T>(&self, wait: impl Future<Output = T>) -> T {
        let _queued = self.enter();
        wait.await
    }

    fn enter(&self) -> Queued<'_> {
        let mut spells = self.0.lock();
        spells.queued += 1;
        spells.since.get_or_insert_with(Instant::now);
        Queued(self)
    }

    fn total(&self) -> Duration {
        let spells = self.0.lock();
        spells.past + spells.since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}

struct Queued<'a>(&'a Queueing);

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        let spells = &mut *self.0.0.lock();
        spells.queued -= 1;
        if let Some(since) = spells.since.take_if(|_| spells.queued == 0) {
            spells.past += since.elapsed();
        }
    }
}
