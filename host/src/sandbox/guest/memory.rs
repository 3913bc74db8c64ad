//! `limits.memory`: one sum over all of an instance's memories and tables.

use std::sync::Arc;

use async_trait::async_trait;
use wasmtime::{ResourceLimiterAsync, Result};

use crate::admission::Permit;
use crate::sandbox::size;
use crate::{FailureCode, StepError};

/// Ten times what the largest toolchains need, and what a table in the pool has room for.
pub(crate) const MAX_TABLE_ELEMENTS: usize = 1 << 18;

/// What an instance starts with is mostly shared or never touched, so this much of it needs no grant.
const FREE_AT_FIRST: u64 = 32 << 20;

/// Grants come in steps of this, as many guests grow by a page at a time.
const GRANT: u64 = 1 << 20;

pub(super) struct MemoryLimit {
    limit: u64,
    used: u64,
    /// How much it may use without asking admission again.
    granted: u64,
    permit: Option<Arc<Permit>>,
    /// A guest that is refused fails in a way of its own, so this is the only evidence of why.
    refused: bool,
}

impl MemoryLimit {
    pub(super) fn new(limit: u64) -> Self {
        Self { limit, used: 0, granted: 0, permit: None, refused: false }
    }

    pub(super) fn draw_on(&mut self, permit: Arc<Permit>) {
        self.permit = Some(permit);
    }

    pub(super) fn permit(&self) -> &Permit {
        self.permit.as_ref().expect("a guest has a permit before it has a store")
    }

    pub(super) fn was_refused(&self) -> bool {
        self.refused
    }

    pub(super) fn error(&self) -> StepError {
        let (most, remedy) = match self.permit().max_memory() {
            most if most < self.limit => (most, "the host's `--max-memory`"),
            _ => (self.limit, "`limits.memory`"),
        };
        let message = format!("the step needed more than {} of memory; use less, or raise {remedy}", size(most));
        StepError::of(FailureCode::OutOfMemory, message)
    }

    async fn grow(&mut self, bytes: usize, is_first: bool, is_possible: bool) -> bool {
        let (used, limit) = (self.used.saturating_add(bytes as u64), self.limit.min(self.permit().max_memory()));
        if !is_possible || used > limit {
            self.refused = true;
            return false;
        }
        if is_first && used <= FREE_AT_FIRST {
            self.granted += bytes as u64;
        } else if used > self.granted {
            let more = (used - self.granted).next_multiple_of(GRANT);
            Box::pin(self.permit().grow(more, limit)).await;
            self.granted += more;
        }
        self.used = used;
        true
    }
}

#[async_trait]
impl ResourceLimiterAsync for MemoryLimit {
    async fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        let is_possible = maximum.is_none_or(|maximum| desired <= maximum);
        Ok(self.grow(desired.saturating_sub(current), current == 0, is_possible).await)
    }

    async fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        let is_possible = desired <= maximum.unwrap_or(usize::MAX).min(MAX_TABLE_ELEMENTS);
        let bytes = desired.saturating_sub(current).saturating_mul(size_of::<usize>());
        Ok(self.grow(bytes, current == 0, is_possible).await)
    }

    // Each of these costs the host address space or bookkeeping, however small it is.
    fn instances(&self) -> usize {
        256
    }

    fn tables(&self) -> usize {
        64
    }

    fn memories(&self) -> usize {
        16
    }
}
