//! Wall-clock time, as runs record it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Milliseconds since the Unix epoch, or a length of time in milliseconds.
pub type Millis = u64;

/// The latest time that is recorded, in the year 9999. Every store and JavaScript can hold it.
pub(crate) const END_OF_TIME: Millis = 253_370_764_800_000;

pub(crate) fn now() -> Millis {
    millis(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default())
}

pub(crate) fn millis(duration: Duration) -> Millis {
    duration.as_millis().min(END_OF_TIME.into()) as Millis
}

/// The time `delay` after `start`.
pub(crate) fn after(start: Millis, delay: Millis) -> Millis {
    start.saturating_add(delay).min(END_OF_TIME)
}
