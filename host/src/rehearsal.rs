//! What a host asks of `wasmstep test`, which stands in for the world around a run.

use bytes::Bytes;

use crate::Millis;
use crate::step::Outcome;

/// With one of these a host sends no request, holds no real secret, and keeps a clock that can be put forward.
pub(crate) trait Rehearsal: Send + Sync {
    /// How far the clock is ahead of the real one.
    fn skipped(&self) -> Millis;

    /// How the step at this path ends without being executed, if it has a stand-in.
    fn step(&self, path: &str) -> Option<Outcome>;

    /// The reply to a request that the rules have let through, or why it gets none.
    fn reply(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, String>;
}
