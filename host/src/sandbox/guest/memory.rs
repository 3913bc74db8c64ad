//! `limits.memory`: one sum over all of an instance's memories and tables.

use wasmtime::{ResourceLimiter, Result};

use crate::sandbox::size;
use crate::{FailureCode, StepError};

/// Ten times what the largest toolchains need, and what a table in the pool has room for.
pub(crate) const MAX_TABLE_ELEMENTS: usize = 1 << 18;

pub(super) struct MemoryLimit {
    limit: u64,
    used: u64,
    /// A guest that is refused fails in a way of its own, so this is the only evidence of why.
    refused: bool,
}

impl MemoryLimit {
    pub(super) fn new(limit: u64) -> Self {
        Self { limit, used: 0, refused: false }
    }

    pub(super) fn was_refused(&self) -> bool {
        self.refused
    }

    pub(super) fn error(&self) -> StepError {
        let message =
            format!("the step needed more than {} of memory; use less, or raise `limits.memory`", size(self.limit));
        StepError::of(FailureCode::OutOfMemory, message)
    }

    fn grow(&mut self, bytes: usize, is_possible: bool) -> bool {
        let used = self.used.saturating_add(bytes as u64);
        let fits = is_possible && used <= self.limit;
        if fits {
            self.used = used;
        }
        self.refused |= !fits;
        fits
    }
}

impl ResourceLimiter for MemoryLimit {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        Ok(self.grow(desired.saturating_sub(current), maximum.is_none_or(|maximum| desired <= maximum)))
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        let is_possible = desired <= maximum.unwrap_or(usize::MAX).min(MAX_TABLE_ELEMENTS);
        Ok(self.grow(desired.saturating_sub(current).saturating_mul(size_of::<usize>()), is_possible))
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
