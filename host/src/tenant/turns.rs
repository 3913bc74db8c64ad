//! Keeping to `concurrency`, on one host and over several.
//!
//! A tenant has that many seats, and among several hosts each seat is a claim in the store, so that those of a dead
//! host come free by themselves. A host uses a seat for a while, step after step, and then leaves it to the others.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::Result;
use crate::store::{Claim, Store};

/// How long a host goes on starting steps in a seat.
const TENURE: Duration = Duration::from_millis(500);

/// How often a host that has steps in line looks for a free seat.
const POLL: Duration = Duration::from_millis(15);

pub(crate) struct Turns {
    /// Tells this tenant's seats from those of all others, past and present.
    owner: String,
    count: u32,
    here: Arc<Semaphore>,
    /// Held by the one step that is looking for a seat.
    line: tokio::sync::Mutex<()>,
    /// The seats that this host has, or has only just left.
    ours: Mutex<HashSet<u32>>,
    idle: Mutex<Vec<Seat>>,
    freed: Notify,
}

struct Seat {
    number: u32,
    until: Instant,
    /// Dropping this has the claim given up.
    _in_use: oneshot::Sender<()>,
}

/// A step's right to execute, until it is dropped.
pub(crate) struct Turn {
    seat: Option<(Seat, Arc<Turns>)>,
    _permit: OwnedSemaphorePermit,
}

impl Turns {
    pub(super) fn new(owner: String, count: u32) -> Arc<Self> {
        let (here, (line, ours, idle, freed)) = (Arc::new(Semaphore::new(count as usize)), Default::default());
        Arc::new(Self { owner, count, here, line, ours, idle, freed })
    }

    pub(crate) async fn take(self: &Arc<Self>, store: &Arc<dyn Store>) -> Result<Turn> {
        let permit = self.here.clone().acquire_owned().await.expect("the semaphore is never closed");
        let seat = if store.spans_machines() { Some((self.find_seat(store).await?, self.clone())) } else { None };
        Ok(Turn { seat, _permit: permit })
    }

    async fn find_seat(self: &Arc<Self>, store: &Arc<dyn Store>) -> Result<Seat> {
        let _first_in_line = self.line.lock().await;
        loop {
            if let Some(seat) = self.idle.lock().pop() {
                return Ok(seat);
            }
            // In a task of its own, so that a step that is cancelled leaves no claim behind.
            if !tokio::spawn(self.clone().claim_seat(store.clone())).await.unwrap_or(Ok(false))? {
                timeout(POLL, self.freed.notified()).await.unwrap_or_default();
            }
        }
    }

    /// Adds a seat to the idle ones, if one is free.
    async fn claim_seat(self: Arc<Self>, store: Arc<dyn Store>) -> Result<bool> {
        for number in (0..self.count).filter(|number| !self.ours.lock().contains(number)) {
            // No run can have this id, for its control character.
            let claim: Arc<str> = format!("\u{1}seat {number} of {}", self.owner).into();
            if matches!(store.claim(&claim, false).await?, Claim::Busy) {
                continue;
            }
            let (turns, until, (in_use, left)) = (self.clone(), Instant::now() + TENURE, oneshot::channel());
            turns.ours.lock().insert(number);
            turns.idle.lock().push(Seat { number, until, _in_use: in_use });
            tokio::spawn(async move {
                sleep_until(until).await;
                turns.idle.lock().retain(|seat| seat.number != number);
                left.await.unwrap_or_default();
                store.release(&claim).await;
                // Long enough for any other host that wants the seat to have looked.
                sleep(2 * POLL).await;
                turns.ours.lock().remove(&number);
            });
            return Ok(true);
        }
        Ok(false)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let Some((seat, turns)) = self.seat.take() else { return };
        let mut idle = turns.idle.lock();
        if Instant::now() < seat.until {
            idle.push(seat);
            turns.freed.notify_one();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

    use super::*;
    use crate::MemoryStore;

    #[tokio::test]
    async fn hosts_share_the_seats_and_none_goes_without() {
        let (disk, seated, most, hosts_served) =
            (MemoryStore::new(), AtomicU32::new(0), AtomicU32::new(0), AtomicU32::new(0));
        // Each host stays busy until all have had a seat, so none gets one unless the others make way.
        let host = async |bit: u32| {
            let (store, turns): (Arc<dyn Store>, _) = (Arc::new(disk.connect()), Turns::new("t".into(), 2));
            let step = async |_| {
                while hosts_served.load(SeqCst) != 0b111 {
                    let _seat = Turn {
                        _permit: turns.here.clone().acquire_owned().await.unwrap(),
                        seat: Some((turns.find_seat(&store).await.unwrap(), turns.clone())),
                    };
                    most.fetch_max(seated.fetch_add(1, SeqCst) + 1, SeqCst);
                    hosts_served.fetch_or(bit, SeqCst);
                    sleep(Duration::from_millis(5)).await;
                    seated.fetch_sub(1, SeqCst);
                }
            };
            futures::future::join_all((0..3).map(step)).await;
        };
        timeout(Duration::from_secs(60), futures::future::join_all([1, 2, 4].map(host))).await.unwrap();
        assert_eq!(most.load(SeqCst), 2);
    }
}
