//! The memory budget of the whole process.
//!
//! What is in use is what the system measures, plus what guests have been granted: they may touch that at any moment.
//! Nothing is ever refused to a step. It waits, and where all would wait for each other, one goes ahead.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::time::{Instant, sleep};

use super::{FairSemaphore, Flow};
use crate::model::hash::HashMap;
use crate::system::os;

/// How old a measurement may be, and so how often those who wait look again.
pub(super) const POLL: Duration = Duration::from_millis(10);

/// About what a run, or a step's instance, takes beside its data.
const OVERHEAD: u64 = 64 << 10;

/// A value is there several times while it is passed on and stored.
const COPIES: u64 = 3;

pub(super) struct Memory {
    limit: OnceLock<u64>,
    resident: Arc<dyn Fn() -> u64 + Send + Sync>,
    state: Mutex<State>,
    /// Held by the one step that is next to begin.
    entry: Arc<FairSemaphore>,
}

#[derive(Default)]
struct State {
    measured: u64,
    measured_at: Option<Instant>,
    /// What has been let in since then.
    unmeasured: u64,
    /// What steps that have begun are expected to take for their data, and what guests have been granted.
    expected: u64,
    granted: u64,
    shares: HashMap<Flow, Share>,
    steps: usize,
    /// The steps with a grant that are not waiting for another, and so will give theirs back.
    running_holders: usize,
    /// The one step that may go on while the process is at its limit.
    exempt: Option<u64>,
    leases: u64,
}

/// The part of the budget that a tenant holds, or one of the operator's workflows.
#[derive(Default)]
struct Share {
    granted: u64,
    stalled: usize,
}

/// The part of the budget that one step holds.
pub(super) struct Lease {
    id: u64,
    expected: u64,
    granted: AtomicU64,
}

/// A step that waits to grow.
struct Stalled<'a> {
    memory: &'a Memory,
    owner: Flow,
    /// Whether it has a grant, and is left out of `running_holders` for now.
    is_uncounted: bool,
}

/// Whose [`Share`] a flow counts towards.
fn owner(flow: &Flow) -> Flow {
    if flow.tenant.is_some() { Flow::of_tenant(flow.tenant.clone()) } else { flow.clone() }
}

impl Memory {
    pub(super) fn new(limit: Option<u64>, resident: Arc<dyn Fn() -> u64 + Send + Sync>) -> Self {
        let limit = limit.map_or_else(OnceLock::new, OnceLock::from);
        Self { limit, resident, state: Mutex::default(), entry: FairSemaphore::new(1) }
    }

    pub(super) fn limit(&self) -> u64 {
        *self.limit.get_or_init(|| os::allowed_memory() / 4 * 3)
    }

    fn measure(&self) -> MutexGuard<'_, State> {
        let (mut state, now) = (self.state.lock(), Instant::now());
        if state.measured_at.is_none_or(|at| now >= at + POLL) {
            // The allocator keeps what is free for a while, which near the limit would leave no room for the next step.
            if state.measured > self.limit() / 4 * 3 {
                os::trim_heap();
            }
            (state.measured, state.measured_at, state.unmeasured) = ((self.resident)(), Some(now), 0);
        }
        state
    }

    /// Reserves memory for work with `bytes` of data, unless the process is near its limit.
    pub(super) fn try_take(&self, bytes: u64, is_idle: bool) -> bool {
        self.measure().try_take(bytes, self.limit(), is_idle)
    }

    /// Whether a step may begin: if there is room that none of its owner's others waits for, or if no step is there
    /// to make room.
    pub(super) fn try_begin(&self, flow: &Flow, bytes: u64) -> bool {
        let mut state = self.measure();
        let is_idle = state.steps == 0;
        !state.is_stalled(flow) && state.try_take(bytes, self.limit(), is_idle)
    }

    pub(super) async fn begin(&self, flow: &Flow, bytes: u64, rank: u64) {
        loop {
            let _first_in_line = self.entry.take(flow, rank).await;
            if self.try_begin(flow, bytes) {
                return;
            }
            sleep(POLL).await;
        }
    }

    pub(super) fn lease(&self, bytes: u64) -> Lease {
        let (mut state, expected) = (self.state.lock(), bytes * COPIES);
        state.expected += expected;
        (state.steps, state.leases) = (state.steps + 1, state.leases + 1);
        Lease { id: state.leases, expected, granted: AtomicU64::new(0) }
    }

    pub(super) fn end(&self, lease: &Lease, flow: &Flow) {
        let (mut state, granted) = (self.state.lock(), lease.granted.load(Relaxed));
        (state.steps, state.expected) = (state.steps - 1, state.expected - lease.expected);
        state.exempt.take_if(|exempt| *exempt == lease.id);
        if granted > 0 {
            (state.granted, state.running_holders) = (state.granted - granted, state.running_holders - 1);
            state.edit_share(&owner(flow), |share| share.granted -= granted);
        }
    }

    pub(super) async fn grow(&self, lease: &Lease, flow: &Flow, bytes: u64, limit: u64) {
        let (owner, mut stalled) = (owner(flow), None);
        while !self.try_grow(lease, &owner, bytes, limit, &mut stalled) {
            sleep(POLL).await;
        }
    }

    fn try_grow<'a>(
        &'a self,
        lease: &Lease,
        owner: &Flow,
        bytes: u64,
        limit: u64,
        stalled: &mut Option<Stalled<'a>>,
    ) -> bool {
        let (mut state, own) = (self.measure(), lease.granted.load(Relaxed));
        let stalled = stalled.get_or_insert_with(|| {
            state.running_holders -= usize::from(own > 0);
            state.edit_share(owner, |share| share.stalled += 1);
            Stalled { memory: self, owner: owner.clone(), is_uncounted: own > 0 }
        });
        // What the owner's other steps hold counts twice, so it takes at most half of what the rest leave. The guest
        // has to be able to go on to its limit, or many that have begun to grow would all wait for each other.
        let others = state.shares.get(owner).map_or(0, |share| share.granted) - own;
        let ahead = limit.saturating_sub(own).min(self.limit() / 4).max(bytes);
        let fits = state.in_use() + others + ahead <= self.limit();
        if !fits && state.running_holders > 0 && state.exempt != Some(lease.id) {
            return false;
        }
        lease.granted.fetch_add(bytes, Relaxed);
        (state.granted, state.running_holders) = (state.granted + bytes, state.running_holders + 1);
        state.edit_share(owner, |share| share.granted += bytes);
        stalled.is_uncounted = false;
        true
    }

    pub(super) fn blocks_others(&self, lease: &Lease) -> bool {
        let state = self.state.lock();
        let is_any_stalled = || state.shares.values().any(|share| share.stalled > 0);
        state.exempt == Some(lease.id) || lease.granted.load(Relaxed) > 0 && is_any_stalled()
    }

    /// Steps also fill memory that no grant covers, such as small replies. So near the limit only one step runs.
    pub(super) fn may_go_on(&self, lease: &Lease) -> bool {
        let mut state = self.measure();
        let is_full = state.measured > self.limit() / 16 * 15;
        state.exempt.take_if(|_| !is_full);
        !is_full || *state.exempt.get_or_insert(lease.id) == lease.id
    }
}

impl State {
    fn in_use(&self) -> u64 {
        self.measured + self.unmeasured + self.expected + self.granted
    }

    /// An idle host takes one piece of work regardless, and then measures again.
    fn try_take(&mut self, bytes: u64, limit: u64, is_idle: bool) -> bool {
        let bytes = OVERHEAD + bytes * COPIES;
        let fits = self.in_use() + bytes <= limit / 8 * 7 || is_idle && self.unmeasured == 0;
        self.unmeasured += if fits { bytes } else { 0 };
        fits
    }

    fn is_stalled(&self, flow: &Flow) -> bool {
        !self.shares.is_empty() && self.shares.get(&owner(flow)).is_some_and(|share| share.stalled > 0)
    }

    fn edit_share(&mut self, owner: &Flow, edit: impl FnOnce(&mut Share)) {
        let share = self.shares.entry(owner.clone()).or_default();
        edit(share);
        if share.granted == 0 && share.stalled == 0 {
            self.shares.remove(owner);
        }
    }
}

impl Drop for Stalled<'_> {
    fn drop(&mut self) {
        let mut state = self.memory.state.lock();
        state.running_holders += usize::from(self.is_uncounted);
        state.edit_share(&self.owner, |share| share.stalled -= 1);
    }
}
