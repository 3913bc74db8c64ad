//! Wall-clock time, as runs record it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Milliseconds since the Unix epoch, or a length of time in milliseconds.
pub type Millis = u64;

/// The latest time that is recorded, in the year 9999. Every store and JavaScript can hold it.
pub(crate) const END_OF_TIME: Millis = 253_370_764_800_000;

#[cfg(test)]
thread_local!(static ORIGIN: std::cell::Cell<Option<tokio::time::Instant>> = const { std::cell::Cell::new(None) });

/// Has this thread's wall clock go by its runtime's, which a test has paused.
#[cfg(test)]
pub(crate) fn follow_runtime() {
    ORIGIN.set(Some(tokio::time::Instant::now()));
}

pub(crate) fn now() -> Millis {
    millis(since_epoch())
}

pub(crate) fn since_epoch() -> Duration {
    #[cfg(test)]
    if let Some(origin) = ORIGIN.get() {
        return Duration::from_secs(1_000_000_000) + origin.elapsed();
    }
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

pub(crate) fn millis(duration: Duration) -> Millis {
    duration.as_millis().min(END_OF_TIME.into()) as Millis
}

/// The time `delay` after `start`.
pub(crate) fn after(start: Millis, delay: Millis) -> Millis {
    start.saturating_add(delay).min(END_OF_TIME)
}

/// Refuses a number that is plainly not a time in milliseconds. As one it would be long past, or never come.
pub(crate) fn check_unit(time: f64) -> Result<f64, String> {
    let unit = match time {
        1.0..1e11 => "seconds, or a length of time",
        1.2e15..4e15 => "microseconds",
        1.2e18..4e18 => "nanoseconds",
        _ => return Ok(time),
    };
    Err(format!("{time} looks like {unit}; give a time in Unix milliseconds, as `Date.now()` does"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_in_another_unit_is_refused() {
        for (time, unit) in [(1.8e9, "like seconds"), (6e4, "length"), (1.8e15, "micro"), (1.8e18, "nano")] {
            assert!(check_unit(time).unwrap_err().contains(unit), "{time}");
        }
        for time in [0.0, 1e12, 1.8e12, 8.64e15] {
            assert_eq!(check_unit(time), Ok(time));
        }
    }
}
