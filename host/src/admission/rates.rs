//! `rate`: requests that share a key are spaced evenly, and a step does not begin while their queue is long.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::{FairSemaphore, Flow};
use crate::Result;
use crate::model::back_off::BackOff;
use crate::model::weak_map::WeakMap;
use crate::store::Rates;
use crate::workflow::access::Rate;

/// A step begins only while the requests ahead of it take no longer than this.
const LONGEST_QUEUE: Duration = Duration::from_secs(1);

/// For so long a step that has begun counts as a request in the queue. Otherwise all of a burst would begin before the
/// first had made one.
const RESERVED: Duration = Duration::from_millis(500);

pub(super) struct Limiter {
    rates: Arc<dyn Rates>,
    queues: WeakMap<String, Queue>,
}

struct Queue {
    key: String,
    interval: Duration,
    /// Held by the step that is next to begin, and by the request that is next to go.
    entry: Arc<FairSemaphore>,
    exit: Arc<FairSemaphore>,
    state: Mutex<State>,
    shortened: Notify,
}

#[derive(Default)]
struct State {
    requests: usize,
    /// By when they lapse.
    reservations: BTreeSet<(Instant, u64)>,
    reserved: u64,
}

/// A step's place in a queue, before it has made a request.
pub(super) struct Reservation(Arc<Queue>, (Instant, u64));

/// A request's place in a queue.
pub(super) struct Request(Arc<Queue>, Flow);

impl Limiter {
    pub(super) fn new(shared: Option<Arc<dyn Rates>>) -> Self {
        Self { rates: shared.unwrap_or_else(|| Arc::new(ThisHost::default())), queues: WeakMap::default() }
    }

    /// Each tenant has every rate to itself.
    fn queue(&self, flow: &Flow, rate: &Rate) -> Arc<Queue> {
        let key = format!("{} {}", flow.tenant.as_deref().unwrap_or_default(), rate.key);
        self.queues.get_or(key.clone(), || {
            let ([entry, exit], (state, shortened)) = ([1, 1].map(FairSemaphore::new), Default::default());
            Arc::new(Queue { key, interval: rate.interval, entry, exit, state, shortened })
        })
    }

    /// Waits until the queue is short.
    pub(super) async fn reserve(&self, flow: &Flow, rate: &Rate, rank: u64) -> Reservation {
        let queue = self.queue(flow, rate);
        let _first_in_line = queue.entry.take(flow, rank).await;
        loop {
            if let Some(place) = queue.try_reserve() {
                return Reservation(queue.clone(), place);
            }
            timeout(RESERVED, queue.shortened.notified()).await.unwrap_or_default();
        }
    }

    pub(super) fn enqueue(&self, flow: &Flow, rate: &Rate) -> Request {
        let queue = self.queue(flow, rate);
        queue.state.lock().requests += 1;
        Request(queue, flow.clone())
    }

    pub(super) async fn wait_for_turn(&self, request: Request) {
        let (Request(queue, flow), mut back_off) = (&request, BackOff::default());
        let _first_in_line = queue.exit.take(flow, 0).await;
        // A store that is out of reach is no reason to fail the request.
        while let Some(wait) =
            self.rates.reserve(&queue.key, queue.interval).await.unwrap_or_else(|_| Some(back_off.next()))
        {
            sleep(wait).await;
        }
    }
}

impl Queue {
    fn try_reserve(&self) -> Option<(Instant, u64)> {
        let (state, now) = (&mut *self.state.lock(), Instant::now());
        while state.reservations.first().is_some_and(|(lapses, _)| *lapses <= now) {
            state.reservations.pop_first();
        }
        let ahead = (state.requests + state.reservations.len()).try_into().unwrap_or(u32::MAX);
        state.reserved += 1;
        let place = (self.interval.saturating_mul(ahead) <= LONGEST_QUEUE).then_some((now + RESERVED, state.reserved));
        state.reservations.extend(place);
        place
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.0.state.lock().reservations.remove(&self.1);
        self.0.shortened.notify_one();
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        self.0.state.lock().requests -= 1;
        self.0.shortened.notify_one();
    }
}

#[derive(Default)]
struct ThisHost(Mutex<HashMap<String, Instant>>);

#[async_trait]
impl Rates for ThisHost {
    async fn reserve(&self, key: &str, interval: Duration) -> Result<Option<Duration>> {
        /// Timers fire this much late, which would otherwise add up and halve a high rate.
        const TIMER_SLACK: Duration = Duration::from_millis(2);
        let (mut turns, now) = (self.0.lock(), Instant::now());
        let due = turns.get(key).copied().unwrap_or(now);
        if due > now {
            return Ok(Some(due - now));
        }
        if turns.len() == turns.capacity() {
            turns.retain(|_, due| *due > now);
        }
        turns.insert(key.into(), if now - due <= TIMER_SLACK { due } else { now } + interval);
        Ok(None)
    }
}
