//! A semaphore at which tenants take turns, and within a tenant its workflows.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashlink::LinkedHashMap;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::Flow;
use crate::model::hash::HashMap;

/// One turn in this many is spare: a workflow gets a spare turn only while it holds fewer than are free.
const SPARE: usize = 16;

pub(crate) struct FairSemaphore(Mutex<State>);

/// By rank, then by arrival.
type Waiters = BTreeMap<(u64, u64), oneshot::Sender<Turn>>;

#[derive(Default)]
struct State {
    free: usize,
    /// Set where turns are counted by holder: the number that is kept spare.
    spare: Option<usize>,
    /// By tenant, or else by the operator's workflow.
    held: HashMap<Holder, usize>,
    /// On both levels, the one that has waited longest comes first.
    waiting: LinkedHashMap<Option<Arc<str>>, LinkedHashMap<Arc<str>, Waiters>>,
    arrivals: u64,
}

/// Whether it is a tenant, and the tenant's or the workflow's name.
type Holder = (bool, Arc<str>);

/// Given back when dropped.
pub(crate) struct Turn {
    semaphore: Arc<FairSemaphore>,
    holder: Option<Holder>,
}

/// Takes a waiter out of the line if it gives up.
struct InLine<'a>(&'a FairSemaphore, &'a Flow, (u64, u64));

impl FairSemaphore {
    pub(crate) fn new(count: usize) -> Arc<Self> {
        Arc::new(Self(Mutex::new(State { free: count, ..State::default() })))
    }

    /// For turns that can last long: no tenant takes more than half of what the others leave, and none of the
    /// operator's workflows takes the last few.
    pub(crate) fn keeping_room(count: usize) -> Arc<Self> {
        Arc::new(Self(Mutex::new(State { free: count, spare: Some(count / SPARE), ..State::default() })))
    }

    /// Of one workflow's waiters, the one with the lowest rank goes first.
    pub(crate) async fn take(self: &Arc<Self>, flow: &Flow, rank: u64) -> Turn {
        let (_in_line, granted) = {
            let mut state = self.0.lock();
            if state.admits(flow.tenant.as_ref(), &flow.workflow) {
                return self.grant(&mut state, flow.tenant.as_ref(), &flow.workflow);
            }
            let (sender, granted) = oneshot::channel();
            state.arrivals += 1;
            let place = (rank, state.arrivals);
            line_of(line_of(&mut state.waiting, &flow.tenant), &flow.workflow).insert(place, sender);
            (InLine(self, flow, place), granted)
        };
        granted.await.expect("a waiter leaves the line only with a turn")
    }

    fn grant(self: &Arc<Self>, state: &mut State, tenant: Option<&Arc<str>>, workflow: &Arc<str>) -> Turn {
        state.free -= 1;
        let holder = state.spare.map(|_| holder(tenant, workflow));
        holder.iter().for_each(|holder| *state.held.entry(holder.clone()).or_default() += 1);
        Turn { semaphore: self.clone(), holder }
    }
}

fn holder(tenant: Option<&Arc<str>>, workflow: &Arc<str>) -> Holder {
    (tenant.is_some(), tenant.unwrap_or(workflow).clone())
}

/// Unlike `entry().or_insert`, this does not move an existing line to the back.
fn line_of<'m, K: Clone + Eq + std::hash::Hash, V: Default>(lines: &'m mut LinkedHashMap<K, V>, key: &K) -> &'m mut V {
    if !lines.contains_key(key) {
        lines.insert(key.clone(), V::default());
    }
    lines.get_mut(key).expect("it was just made")
}

impl State {
    fn admits(&self, tenant: Option<&Arc<str>>, workflow: &Arc<str>) -> bool {
        let held = || self.held.get(&holder(tenant, workflow)).copied().unwrap_or(0);
        match self.spare {
            None => self.free > 0,
            Some(_) if tenant.is_some() => self.free > held(),
            Some(spare) => self.free > spare || self.free > held(),
        }
    }

    fn next_waiter(&mut self) -> Option<(Flow, oneshot::Sender<Turn>)> {
        let mut flows = self.waiting.iter().flat_map(|(tenant, lines)| lines.keys().map(move |it| (tenant, it)));
        let (tenant, workflow) = flows.find(|(tenant, workflow)| self.admits(tenant.as_ref(), workflow))?;
        let flow = Flow { tenant: tenant.clone(), workflow: workflow.clone() };
        let place = *self.waiting.to_back(&flow.tenant)?.to_back(&flow.workflow)?.first_key_value()?.0;
        self.remove(&flow, place).map(|waiter| (flow, waiter))
    }

    fn remove(&mut self, flow: &Flow, place: (u64, u64)) -> Option<oneshot::Sender<Turn>> {
        let lines = self.waiting.get_mut(&flow.tenant)?;
        let line = lines.get_mut(&flow.workflow)?;
        let waiter = line.remove(&place);
        if line.is_empty() && lines.remove(&flow.workflow).is_some() && lines.is_empty() {
            self.waiting.remove(&flow.tenant);
        }
        waiter
    }
}

impl Turn {
    /// Whether anyone is waiting for a turn.
    pub(crate) fn is_wanted(&self) -> bool {
        !self.semaphore.0.lock().waiting.is_empty()
    }
}

impl Drop for InLine<'_> {
    fn drop(&mut self) {
        self.0.0.lock().remove(self.1, self.2);
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut state = self.semaphore.0.lock();
        state.free += 1;
        if let Some(holder) = &self.holder
            && let Some(held) = state.held.get_mut(holder)
        {
            *held -= 1;
            if *held == 0 {
                state.held.remove(holder);
            }
        }
        let mut granted = Vec::new();
        while state.free > 0
            && let Some((flow, waiter)) = state.next_waiter()
        {
            granted.push((waiter, self.semaphore.grant(&mut state, flow.tenant.as_ref(), &flow.workflow)));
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

    async fn take(turns: &Arc<FairSemaphore>, flow: &str, rank: u64) -> Turn {
        let (tenant, workflow) = flow.split_once('/').unwrap();
        turns.take(&Flow { tenant: (!tenant.is_empty()).then(|| tenant.into()), workflow: workflow.into() }, rank).await
    }

    #[tokio::test]
    async fn tenants_alternate_then_their_workflows_and_those_go_by_rank() {
        let turns = &FairSemaphore::new(1);
        let first = take(turns, "a/x", 0).await;
        let waiters = [("a/x", 3), ("a/x", 1), ("a/x", 2), ("a/y", 8), ("b/x", 9)].into_iter();
        let mut waiters: FuturesUnordered<_> =
            waiters.map(|(flow, rank)| take(turns, flow, rank).map(move |_| (flow, rank))).collect();
        assert!(waiters.next().now_or_never().is_none());
        assert!(take(turns, "gone/x", 0).now_or_never().is_none());
        assert_eq!(turns.0.lock().waiting.len(), 2, "a waiter that gave up is still in line");
        drop(first);
        assert_eq!(waiters.collect::<Vec<_>>().await, [("a/x", 1), ("b/x", 9), ("a/y", 8), ("a/x", 2), ("a/x", 3)]);
        assert!(take(turns, "a/x", 0).now_or_never().is_some());
    }

    #[test]
    fn nobody_can_take_every_turn() {
        let turns = &FairSemaphore::keeping_room(64);
        let all_for = |flow| std::iter::from_fn(|| take(turns, flow, 0).now_or_never()).collect::<Vec<_>>();
        let held = ["a/x", "b/x", "/x", "/y"].map(all_for);
        assert_eq!(held.each_ref().map(Vec::len), [32, 16, 12, 2]);
    }
}
