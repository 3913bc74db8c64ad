//! The run ids that this host has claimed, or is claiming or releasing.
//!
//! An id stays here until its release is through, even if the lease is lost meanwhile. So the host cannot claim it
//! anew, and thereby lend the new claim to a driver that still works from the old one.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ClaimState {
    /// No other host can know the id, so the database has not been told.
    Private,
    /// It was private, and the commit that creates its run and records its claim is not known to be written.
    Creating,
    /// It is to be asked for together with the first commit.
    Deferred,
    /// The database has the claim, or may have.
    Recorded,
    /// The database no longer has the claim, or never granted it.
    Released,
}

#[derive(Default)]
pub(super) struct Claims(Mutex<HashMap<Arc<str>, ClaimState>>);

impl Claims {
    /// False if the id is here already.
    pub(super) fn add(&self, run: &Arc<str>, state: ClaimState) -> bool {
        match self.0.lock().entry(run.clone()) {
            Entry::Occupied(_) => return false,
            Entry::Vacant(vacant) => vacant.insert(state),
        };
        true
    }

    pub(super) fn get(&self, run: &str) -> Option<ClaimState> {
        self.0.lock().get(run).copied()
    }

    /// Changes the state of an id that is here, and returns the one that it had.
    pub(super) fn set(&self, run: &str, state: ClaimState) -> Option<ClaimState> {
        self.0.lock().get_mut(run).map(|current| std::mem::replace(current, state))
    }

    pub(super) fn forget(&self, run: &str) {
        self.0.lock().remove(run);
    }
}
