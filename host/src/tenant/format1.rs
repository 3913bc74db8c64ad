//! Converting the entries of format 1, which kept usage as a book for each tenant and receipts not yet added to it.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::Deserialize;

use super::usage::{CPU_MICROS, Day, RUNS, counter};
use crate::Result;
use crate::store::{Change, Store, damaged, decode};

/// How many entries one write converts.
const BATCH: usize = 256;

#[derive(Deserialize)]
struct Book {
    total: Spent,
    /// Only the last 400.
    days: BTreeMap<Day, Spent>,
}

#[derive(Clone, Copy, Deserialize)]
struct Spent {
    runs: u64,
    cpu_micros: u64,
}

/// Turns books and receipts into counters, and removes the messages that format 1's hosts left for each other.
/// It may be cut short and repeated, and several hosts may run it at once.
#[cfg_attr(not(test), expect(dead_code, reason = "the migration of format 1 is to call it"))]
pub(crate) async fn convert_entries(store: &dyn Store) -> Result<()> {
    for prefix in ["tenants-recall/", "letter/", "tenant-data/"] {
        for keys in store.keys(prefix).await?.chunks(BATCH) {
            // An update is refused if another host has just converted one of these.
            while !convert(store, keys).await? {}
        }
    }
    Ok(())
}

async fn convert(store: &dyn Store, keys: &[String]) -> Result<bool> {
    let mut changes = Vec::new();
    for key in keys {
        let ["tenant-data", name, epoch, rest @ ..] = &key.split('/').collect::<Vec<_>>()[..] else {
            changes.push(Change::remove(key));
            continue;
        };
        let ["book" | "receipt", receipt @ ..] = rest else { continue };
        let Some(value) = store.get(key).await? else { continue };
        let days = match receipt {
            [] => read_book(key, &value)?,
            _ => vec![read_receipt(receipt).ok_or_else(|| damaged(format!("the entry {key} is no receipt")))?],
        };
        for (day, spent) in days {
            let amounts = [(RUNS, spent.runs), (CPU_MICROS, spent.cpu_micros)].into_iter().filter(|(_, it)| *it > 0);
            let key = |of| format!("tenant-data/{name}/{epoch}/{}", counter(day, of));
            changes.extend(amounts.map(|(of, amount)| Change::add(key(of), amount)));
        }
        changes.push(Change::remove(key).expecting(Some(value)));
    }
    if changes.is_empty() { Ok(true) } else { store.update(changes).await }
}

/// The use of days that the book no longer lists goes under day 0, which is then too old to be shown.
fn read_book(key: &str, value: &Bytes) -> Result<Vec<(Day, Spent)>> {
    let Book { total, days } = decode(key, value)?;
    let earlier = days.values().fold(total, |left, day| Spent {
        runs: left.runs.saturating_sub(day.runs),
        cpu_micros: left.cpu_micros.saturating_sub(day.cpu_micros),
    });
    Ok(days.into_iter().chain([(0, earlier)]).collect())
}

/// All of a receipt is in its key.
fn read_receipt(parts: &[&str]) -> Option<(Day, Spent)> {
    let [_unique, day, runs, cpu_micros] = parts else { return None };
    Some((day.parse().ok()?, Spent { runs: runs.parse().ok()?, cpu_micros: cpu_micros.parse().ok()? }))
}
