//! What a tenant has used.
//!
//! A run's commit carries a receipt for what the run has used since its last, so usage is on disk exactly when the
//! facts behind it are. Receipts are folded into the tenant's book later, in a write that also removes them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::shares::Share;
use super::{Account, FRESH, Tenant, Tenants};
use crate::store::{Change, damaged, decode, encode};
use crate::{ErrorCode, Millis, Result, clock};

/// Days since the Unix epoch, in UTC.
pub(super) type Day = u32;

const DAY: Millis = 86_400_000;

/// More than a year, for yearly bills.
const KEPT_DAYS: usize = 400;

const RECEIPTS_PER_FOLD: f64 = 64.0;

pub(super) fn today() -> Day {
    (clock::now() / DAY) as Day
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

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spent {
    pub(crate) runs: u64,
    pub(crate) cpu_micros: u64,
}

impl Spent {
    fn add(&mut self, more: Self) {
        *self = Self { runs: self.runs + more.runs, cpu_micros: self.cpu_micros + more.cpu_micros };
    }

    fn cpu_ms(self) -> f64 {
        self.cpu_micros as f64 / 1000.0
    }
}

/// No receipt is empty, so every fold changes `total`, and a book that reads the same twice had none between.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Book {
    total: Spent,
    days: BTreeMap<Day, Spent>,
    pub(super) shares: BTreeMap<u64, Share>,
}

/// A tenant's book, while it is being brought up to date.
pub(super) struct Audit {
    pub(super) book: Book,
    stored: Option<Bytes>,
    receipts: Vec<String>,
}

/// What this host knows of a tenant's processor time: what was stored when it last looked, and its own since.
#[derive(Default)]
pub(super) struct CpuToday {
    day: Day,
    micros: u64,
    read_at: Option<Instant>,
}

impl Book {
    pub(super) fn on(&self, day: Day) -> Spent {
        self.days.get(&day).copied().unwrap_or_default()
    }
}

/// All of a receipt is in its key, so that listing them is reading them.
fn read_receipt(key: &str) -> Option<(Day, Spent)> {
    let [cpu_micros, runs, day] = key.rsplit('/').take(3).collect::<Vec<_>>()[..] else { return None };
    Some((day.parse().ok()?, Spent { runs: runs.parse().ok()?, cpu_micros: cpu_micros.parse().ok()? }))
}

impl Account {
    /// Counts processor time towards the quota at once, ahead of its receipt.
    pub(crate) fn note_cpu(&self, micros: u64) {
        self.cpu_today.lock().micros += micros;
    }
}

impl Tenants {
    /// The entry for a run's commit to carry. `day` is that of the start's ticket, if it has one.
    pub(crate) fn receipt(&self, account: &Arc<Account>, day: Option<Day>, spent: Spent) -> Option<Change> {
        (spent != Spent::default()).then(|| {
            self.tidy_with_chance(account, 1.0 / RECEIPTS_PER_FOLD);
            let (unique, day) = (rand::random::<u64>(), day.unwrap_or_else(today));
            let key = account.key(format_args!("receipt/{unique:x}/{day}/{}/{}", spent.runs, spent.cpu_micros));
            Change::put(key, Bytes::new())
        })
    }

    pub(super) async fn open_book(&self, account: &Account) -> Result<Audit> {
        let key = account.key("book");
        let stored = self.store.get(&key).await?;
        let book = stored.as_ref().map_or_else(|| Ok(Book::default()), |bytes| decode(&key, bytes))?;
        Ok(Audit { book, stored, receipts: Vec::new() })
    }

    pub(super) async fn add_receipts(&self, account: &Account, audit: &mut Audit) -> Result<()> {
        audit.receipts = self.store.keys(&account.key("receipt/")).await?;
        for key in &audit.receipts {
            let (day, spent) = read_receipt(key).ok_or_else(|| damaged(format!("{key} is no receipt")))?;
            audit.book.total.add(spent);
            audit.book.days.entry(day).or_default().add(spent);
        }
        while audit.book.days.len() > KEPT_DAYS {
            audit.book.days.pop_first();
        }
        Ok(())
    }

    /// False if another has written the book since it was opened.
    pub(super) async fn close_book(&self, account: &Account, audit: Audit, also: Option<Change>) -> Result<bool> {
        let book = Change::put(account.key("book"), encode(&audit.book)).expecting(audit.stored);
        self.store.update(audit.receipts.into_iter().map(Change::remove).chain([book]).chain(also).collect()).await
    }

    pub(super) async fn fold(&self, account: &Account) -> Result<()> {
        let mut audit = self.open_book(account).await?;
        self.add_receipts(account, &mut audit).await?;
        if !audit.receipts.is_empty() {
            // If another got there first, the work is done.
            self.close_book(account, audit, None).await?;
        }
        Ok(())
    }

    async fn read_book(&self, account: &Account) -> Result<Book> {
        loop {
            let mut audit = self.open_book(account).await?;
            self.add_receipts(account, &mut audit).await?;
            if self.store.get(&account.key("book")).await? == audit.stored {
                return Ok(audit.book);
            }
        }
    }

    pub(crate) async fn usage(&self, tenant: &Tenant) -> Result<Usage> {
        let Book { total, days, .. } = self.read_book(&tenant.account).await?;
        let of_day = |(day, spent): (Day, Spent)| {
            let midnight = jiff::Timestamp::from_millisecond(i64::from(day) * DAY as i64).unwrap_or_default();
            DayUsage { day: format!("{:.10}", midnight.to_string()), runs: spent.runs, cpu_ms: spent.cpu_ms() }
        };
        let days = days.into_iter().map(of_day).collect();
        Ok(Usage { runs: total.runs, cpu_ms: total.cpu_ms(), storage: tenant.record.storage(), days })
    }

    pub(super) async fn check_cpu(&self, account: &Account, quota: Duration) -> Result<()> {
        let day = today();
        let is_stale = {
            let known = account.cpu_today.lock();
            known.day != day || known.read_at.is_none_or(|at| at.elapsed() > FRESH)
        };
        if is_stale {
            let (read_at, stored) = (Some(Instant::now()), self.read_book(account).await?.on(day).cpu_micros);
            let mut known = account.cpu_today.lock();
            *known =
                CpuToday { day, micros: if known.day == day { stored.max(known.micros) } else { stored }, read_at };
        }
        if Duration::from_micros(account.cpu_today.lock().micros) < quota {
            return Ok(());
        }
        Err(ErrorCode::QuotaExceeded.because(format!(
            "tenant {} has used the {} of processor time that `cpuPerDay` allows; it starts afresh at 00:00 UTC",
            account.name,
            humantime::format_duration(quota)
        )))
    }
}
