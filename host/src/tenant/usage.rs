//! What a tenant has used, and the quotas on that.
//!
//! Usage is two counters for each day. A run's own commit adds to them, so usage is on disk exactly when the facts
//! behind it are, and `runsPerDay` is the limit on the addition in a run's first commit.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{Account, FRESH, Quotas, Tenant, Tenants};
use crate::model::clock;
use crate::store::{Change, count, damaged};
use crate::{Error, ErrorCode, Millis, Result};

/// Days since the Unix epoch, in UTC.
pub(super) type Day = u32;

const DAY: Millis = 86_400_000;

/// More than a year, for yearly bills.
const SHOWN_DAYS: usize = 400;

/// The names of a day's counters.
pub(super) const RUNS: &str = "runs";
pub(super) const CPU_MICROS: &str = "cpu-micros";

fn today() -> Day {
    (clock::now() / DAY) as Day
}

/// The part of a counter's key that follows the tenant's prefix.
pub(super) fn counter(day: Day, name: &str) -> String {
    format!("usage/{day}/{name}")
}

/// What a tenant has used since it was made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    /// Accepted starts.
    pub runs: u64,
    /// The processor time of its runs' sandboxed steps, in milliseconds.
    pub cpu_ms: f64,
    /// The bytes of its live plugins and its secrets, now.
    pub storage: u64,
    /// The last 400 days on which it used anything, oldest first.
    pub days: Vec<DayUsage>,
}

/// What a tenant used on one day of UTC.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DayUsage {
    /// Such as `2030-01-31`.
    pub day: String,
    /// Accepted starts.
    pub runs: u64,
    /// Processor time, in milliseconds.
    pub cpu_ms: f64,
}

#[derive(Clone, Copy, Default)]
struct Spent {
    runs: u64,
    cpu_micros: u64,
}

/// What this host knows of a tenant's day: the counters when it last read them, and its own processor time since.
#[derive(Default)]
pub(super) struct Today {
    day: Day,
    spent: Spent,
    read_at: Option<Instant>,
}

fn millis(micros: u64) -> f64 {
    micros as f64 / 1000.0
}

impl Account {
    /// Counts processor time towards the quota at once, ahead of its commit.
    pub(crate) fn note_cpu(&self, micros: u64) {
        self.today.lock().spent.cpu_micros += micros;
    }

    /// The change that a run's commit carries for the processor time that it has used since its last.
    pub(crate) fn count_cpu(&self, micros: u64) -> Change {
        Change::add(self.key(counter(today(), CPU_MICROS)), micros)
    }
}

impl Tenant {
    /// The change that a run's first commit carries. It is unmet if the tenant has spent its `runsPerDay`.
    pub(crate) fn count_start(&self) -> Change {
        let start = Change::add(self.account.key(counter(today(), RUNS)), 1);
        Change { limit: self.record.settings.limits.runs_per_day, ..start }
    }

    /// The refusal of a start whose count was unmet. [`Tenants::admit`] refuses the next ones.
    pub(crate) fn refuse_start(&self) -> Error {
        // Reading the counter again tells which day is spent, as midnight may have passed since the count was made.
        self.account.today.lock().read_at = None;
        self.out_of_runs()
    }

    fn out_of_runs(&self) -> Error {
        ErrorCode::QuotaExceeded.because(format!(
            "tenant {} has started the {} runs that `runsPerDay` allows; it starts afresh at 00:00 UTC",
            self.account.name,
            self.record.settings.limits.runs_per_day.unwrap_or_default()
        ))
    }
}

impl Tenants {
    /// Refuses a start if the tenant is known to have used up a quota. Writes nothing.
    pub(crate) async fn admit(&self, tenant: &Tenant) -> Result<()> {
        let Quotas { runs_per_day, cpu_per_day, .. } = tenant.record.settings.limits;
        if runs_per_day.is_none() && cpu_per_day.is_none() {
            return Ok(());
        }
        let spent = Box::pin(self.spent_today(&tenant.account)).await?;
        if let Some(quota) = cpu_per_day.filter(|quota| Duration::from_micros(spent.cpu_micros) >= *quota) {
            return Err(ErrorCode::QuotaExceeded.because(format!(
                "tenant {} has used the {} of processor time that `cpuPerDay` allows; it starts afresh at 00:00 UTC",
                tenant.account.name,
                humantime::format_duration(quota)
            )));
        }
        if runs_per_day.is_some_and(|quota| spent.runs >= quota) { Err(tenant.out_of_runs()) } else { Ok(()) }
    }

    /// With what other hosts had counted at most [`FRESH`] ago.
    async fn spent_today(&self, account: &Account) -> Result<Spent> {
        let day = today();
        let is_fresh = |known: &Today| known.day == day && known.read_at.is_some_and(|at| at.elapsed() < FRESH);
        if !is_fresh(&account.today.lock()) {
            let read_at = Some(Instant::now());
            let mut spent = self.read_days(account, &counter(day, "")).await?.remove(&day).unwrap_or_default();
            let mut known = account.today.lock();
            if known.day == day {
                spent.cpu_micros = spent.cpu_micros.max(known.spent.cpu_micros);
            }
            *known = Today { day, spent, read_at };
        }
        Ok(account.today.lock().spent)
    }

    /// The days with any use, among the counters whose keys begin so.
    async fn read_days(&self, account: &Account, prefix: &str) -> Result<BTreeMap<Day, Spent>> {
        let mut days = BTreeMap::<Day, Spent>::new();
        for (key, value) in self.store.entries(&account.key(prefix)).await? {
            let mut parts = key.rsplit('/');
            match (parts.next(), parts.next().and_then(|day| day.parse().ok()), count(Some(&value))) {
                (_, _, 0) => {}
                (Some(RUNS), Some(day), runs) => days.entry(day).or_default().runs = runs,
                (Some(CPU_MICROS), Some(day), micros) => days.entry(day).or_default().cpu_micros = micros,
                _ => return Err(damaged(format!("the entry {key} is no counter of usage"))),
            }
        }
        Ok(days)
    }

    pub(crate) async fn usage(&self, tenant: &Tenant) -> Result<Usage> {
        let days = self.read_days(&tenant.account, "usage/").await?;
        let of_day = |(day, spent): (&Day, &Spent)| {
            let midnight = jiff::Timestamp::from_millisecond(i64::from(*day) * DAY as i64).unwrap_or_default();
            DayUsage {
                day: format!("{:.10}", midnight.to_string()),
                runs: spent.runs,
                cpu_ms: millis(spent.cpu_micros),
            }
        };
        Ok(Usage {
            runs: days.values().map(|spent| spent.runs).sum(),
            cpu_ms: millis(days.values().map(|spent| spent.cpu_micros).sum()),
            storage: tenant.record.storage(),
            days: days.iter().skip(days.len().saturating_sub(SHOWN_DAYS)).map(of_day).collect(),
        })
    }
}
