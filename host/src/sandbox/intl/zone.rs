//! The offsets of time zones.

use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::tz::{TimeZone, TimeZoneDatabase};

use super::cache::Cache;
use super::{Answer, Offset};

/// The calendar repeats itself after 400 years, and so do a zone's rules for the future.
const CYCLE: i64 = 146_097 * 86_400;

/// The machine's own may be older, or missing.
static DATABASE: LazyLock<TimeZoneDatabase> = LazyLock::new(TimeZoneDatabase::bundled);

thread_local! {
    static ZONES: Cache<String, TimeZone> = Cache::new();
}

pub(super) fn offset(zone: &str, time: i64) -> Answer<Offset> {
    // JavaScript's dates reach further than jiff's.
    let time = if time > CYCLE { CYCLE + time % CYCLE } else { time.max(-CYCLE) };
    let time = Timestamp::from_second(time).map_err(|error| error.to_string())?;
    let find = || DATABASE.get(zone).map_err(|_| format!("Intl lacks the time zone {zone}"));
    let read = |zone: &TimeZone| {
        let info = zone.to_offset_info(time);
        Offset { seconds: info.offset().seconds(), daylight: info.dst().is_dst() }
    };
    ZONES.with(|zones| zones.read(zone.into(), find, read))
}
