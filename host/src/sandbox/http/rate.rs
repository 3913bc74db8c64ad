//! `rate`: requests that share a key are spaced evenly, in the order in which they came.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use parking_lot::Mutex;

use crate::Result;
use crate::keyed::Locks;

/// Where the time of each key's next turn is kept. Hosts that share one share their rates.
#[async_trait]
pub trait Rates: Send + Sync {
    /// If `key`'s turn has come, takes it, and puts the next one `interval` later. Otherwise changes nothing,
    /// and gives the time until it comes: a request that is cancelled while it waits then holds up no other.
    async fn reserve(&self, key: &str, interval: Duration) -> Result<Option<Duration>>;
}

pub(super) struct Limiter {
    rates: Arc<dyn Rates>,
    queues: Locks<String>,
}

impl Limiter {
    pub(super) fn new(shared: Option<Arc<dyn Rates>>) -> Self {
        Self { rates: shared.unwrap_or_else(|| Arc::new(ThisHost::default())), queues: Locks::default() }
    }

    pub(super) async fn wait_for_turn(&self, key: String, interval: Duration) -> Result<()> {
        let _first_in_queue = self.queues.lock(key.clone()).await;
        while let Some(wait) = self.rates.reserve(&key, interval).await? {
            tokio::time::sleep(wait).await;
        }
        Ok(())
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
