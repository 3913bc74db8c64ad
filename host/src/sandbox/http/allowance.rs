//! Bodies in the host's memory, which count against their step's `limits.memory` and the process's budget.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use bytes::Bytes;
use tokio::sync::Mutex;

use crate::admission::Permit;
use crate::format::recording::{Kind, Problem};
use crate::sandbox::size;

/// For a body that cannot be streamed.
pub(super) const MAX_WHOLE_BYTES: usize = 32 << 20;
/// So much needs no grant, so that a step with small bodies does not wait behind those with large ones.
const FREE_BYTES: u64 = 256 << 10;
/// Grants come in steps of this.
const GRANT: u64 = 1 << 20;

/// The bytes of bodies that the host may hold for one execution at a time.
pub(super) struct Allowance {
    limit: u64,
    held: AtomicU64,
    /// How much it may hold without asking admission again.
    granted: Mutex<u64>,
    /// Weak, as a connection can keep a body for a moment after its step has ended.
    permit: Weak<Permit>,
}

impl Allowance {
    pub(super) fn new(limit: u64, permit: Weak<Permit>) -> Arc<Self> {
        Arc::new(Self { limit, held: AtomicU64::new(0), granted: Mutex::new(FREE_BYTES), permit })
    }

    /// `too_large` is the kind of problem to report.
    pub(super) fn buffer(self: &Arc<Self>, too_large: Kind) -> Buffer {
        Buffer { bytes: Vec::new(), allowance: self.clone(), too_large }
    }

    pub(super) fn is_half_used(&self) -> bool {
        self.held.load(Relaxed) >= self.limit / 2
    }

    /// Waits until the process's budget covers all that is held.
    pub(super) async fn wait_for_memory(&self) {
        let Some(permit) = self.permit.upgrade() else { return };
        permit.wait_for_memory().await;
        let mut granted = self.granted.lock().await;
        let more = self.held.load(Relaxed).saturating_sub(*granted).next_multiple_of(GRANT);
        if more > 0 {
            // The guest may take as much again, to read the bodies into.
            permit.grow(more, self.limit.saturating_mul(2)).await;
            *granted += more;
        }
    }
}

/// Bytes that count against an [`Allowance`] for as long as any of them is in use.
pub(super) struct Buffer {
    bytes: Vec<u8>,
    allowance: Arc<Allowance>,
    too_large: Kind,
}

impl Buffer {
    /// Adds a chunk, and waits until there is memory to go on with.
    pub(super) async fn write(&mut self, chunk: &[u8]) -> Result<(), Problem> {
        self.push(chunk)?;
        self.allowance.wait_for_memory().await;
        Ok(())
    }

    /// Adds a chunk without that wait.
    pub(super) fn push(&mut self, chunk: &[u8]) -> Result<(), Problem> {
        let Allowance { limit, held, .. } = &*self.allowance;
        let more = |held: u64| Some(held + chunk.len() as u64).filter(|held| held <= limit);
        if held.fetch_update(Relaxed, Relaxed, more).is_err() {
            let limit = size(*limit);
            return Err(self.too_large(format!("the step's open bodies pass {limit}; raise `limits.memory`")));
        }
        self.bytes.extend_from_slice(chunk);
        Ok(())
    }

    pub(super) fn len(&self) -> usize {
        self.bytes.len()
    }

    pub(super) fn too_large(&self, why: String) -> Problem {
        self.too_large.because(why)
    }

    pub(super) fn finish(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.allowance.held.fetch_sub(self.bytes.len() as u64, Relaxed);
    }
}
