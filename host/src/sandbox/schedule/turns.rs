//! A semaphore at which tenants take turns.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use hashlink::LinkedHashMap;
use parking_lot::Mutex;
use tokio::sync::oneshot;

/// `None` is the operator.
pub(crate) type Tenant = Option<Arc<str>>;

pub(crate) struct Turns(Mutex<State>);

#[derive(Default)]
struct State {
    free: usize,
    keeps_room: bool,
    held: HashMap<Arc<str>, usize>,
    /// The tenant that has waited longest comes first. Its own waiters go by rank, then by arrival.
    waiting: LinkedHashMap<Tenant, BTreeMap<(Duration, u64), oneshot::Sender<Turn>>>,
    arrivals: u64,
}

/// Given back when dropped.
pub(crate) struct Turn {
    turns: Arc<Turns>,
    tenant: Tenant,
}

impl Turns {
    pub(crate) fn new(count: usize) -> Arc<Self> {
        Arc::new(Self(Mutex::new(State { free: count, ..State::default() })))
    }

    /// For turns that can last long: no tenant takes more than half of what the others leave.
    pub(crate) fn keeping_room(count: usize) -> Arc<Self> {
        Arc::new(Self(Mutex::new(State { free: count, keeps_room: true, ..State::default() })))
    }

    pub(crate) async fn take(self: &Arc<Self>, tenant: &Tenant, rank: Duration) -> Turn {
        let granted = {
            let mut state = self.0.lock();
            if state.admits(tenant) {
                return self.grant(&mut state, tenant.clone());
            }
            let (sender, granted) = oneshot::channel();
            state.arrivals += 1;
            let place = (rank, state.arrivals);
            match state.waiting.get_mut(tenant) {
                Some(queue) => drop(queue.insert(place, sender)),
                None => drop(state.waiting.insert(tenant.clone(), [(place, sender)].into())),
            }
            granted
        };
        granted.await.expect("a waiter leaves the queue only with a turn")
    }

    /// Whether anyone is waiting for a turn.
    pub(crate) fn is_wanted(&self) -> bool {
        !self.0.lock().waiting.is_empty()
    }

    fn grant(self: &Arc<Self>, state: &mut State, tenant: Tenant) -> Turn {
        state.free -= 1;
        if let Some(name) = &tenant {
            *state.held.entry(name.clone()).or_default() += 1;
        }
        Turn { turns: self.clone(), tenant }
    }
}

impl State {
    fn admits(&self, tenant: &Tenant) -> bool {
        let held = tenant.as_ref().filter(|_| self.keeps_room).and_then(|name| self.held.get(name));
        self.free > held.copied().unwrap_or(0)
    }

    fn next_waiter(&mut self) -> Option<(Tenant, oneshot::Sender<Turn>)> {
        while self.free > 0 {
            let tenant = self.waiting.keys().find(|tenant| self.admits(tenant))?.clone();
            let queue = self.waiting.to_back(&tenant)?;
            let (_, waiter) = queue.pop_first()?;
            if queue.is_empty() {
                self.waiting.remove(&tenant);
            }
            if !waiter.is_closed() {
                return Some((tenant, waiter));
            }
        }
        None
    }
}

impl Turn {
    pub(crate) fn tenant(&self) -> &Tenant {
        &self.tenant
    }

    /// Whether anyone is waiting for a turn.
    pub(super) fn is_wanted(&self) -> bool {
        self.turns.is_wanted()
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut state = self.turns.0.lock();
        state.free += 1;
        if let Some(name) = &self.tenant
            && let Some(held) = state.held.get_mut(name)
        {
            *held -= 1;
            if *held == 0 {
                state.held.remove(name);
            }
        }
        let mut granted = Vec::new();
        while let Some((tenant, waiter)) = state.next_waiter() {
            granted.push((waiter, self.turns.grant(&mut state, tenant)));
        }
        // A turn whose waiter has just left is dropped here, and takes the lock again.
        drop(state);
        for (waiter, turn) in granted {
            let _ = waiter.send(turn);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, StreamExt, stream::FuturesUnordered};

    use super::*;

    async fn take(turns: &Arc<Turns>, tenant: &str, rank: u64) -> Turn {
        turns.take(&Some(tenant.into()), Duration::from_secs(rank)).await
    }

    #[tokio::test]
    async fn tenants_alternate_and_their_own_waiters_go_by_rank() {
        let turns = &Turns::new(1);
        let first = take(turns, "a", 0).await;
        let waiters = [("a", 3), ("a", 1), ("a", 2), ("b", 9)].into_iter();
        let mut waiters: FuturesUnordered<_> =
            waiters.map(|(tenant, rank)| take(turns, tenant, rank).map(move |_| (tenant, rank))).collect();
        assert!(waiters.next().now_or_never().is_none());
        assert!(take(turns, "gone", 0).now_or_never().is_none());
        drop(first);
        assert_eq!(waiters.collect::<Vec<_>>().await, [("a", 1), ("b", 9), ("a", 2), ("a", 3)]);
        assert!(take(turns, "a", 0).now_or_never().is_some());
    }

    #[test]
    fn one_tenant_cannot_take_every_turn() {
        let turns = &Turns::keeping_room(8);
        let all_for = |tenant| std::iter::from_fn(|| take(turns, tenant, 0).now_or_never()).collect::<Vec<_>>();
        let (a, b) = (all_for("a"), all_for("b"));
        assert_eq!((a.len(), b.len()), (4, 2));
    }
}
