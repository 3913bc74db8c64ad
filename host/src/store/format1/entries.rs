//! Format 1's entries. It kept a tenant's usage as a book, and as receipts not yet added to that.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Tables;

/// What pinned the code of runs until they were converted, and messages that hosts left for each other.
const OBSOLETE: [&str; 3] = ["format1-version/", "tenants-recall/", "letter/"];

/// Days since the Unix epoch.
type Day = u32;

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

pub(super) async fn convert<T: Tables>(tables: &T) -> Result<(), T::Error> {
    for prefix in OBSOLETE {
        let keys = tables.keys(prefix).await?;
        tables.replace_entries(&Vec::from_iter(keys.iter().map(String::as_str)), &[]).await?;
    }
    let keys = tables.keys("tenant-data/").await?;
    let tenants: Vec<_> = keys.chunk_by(|one, next| split(one).0 == split(next).0).collect();
    for keys in tenants {
        convert_usage(tables, keys).await?;
    }
    Ok(())
}

/// Turns the book and the receipts among one tenant's keys into counters.
async fn convert_usage<T: Tables>(tables: &T, keys: &[String]) -> Result<(), T::Error> {
    let (mut converted, mut counters) = (Vec::new(), BTreeMap::<_, u64>::new());
    for key in keys {
        let (tenant, rest) = split(key);
        let days = match rest.strip_prefix("receipt/") {
            Some(receipt) => read_receipt(receipt),
            None if rest == "book" => tables.get(key).await?.and_then(|book| read_book(&book)),
            None => continue,
        };
        let Some(days) = days else {
            tracing::warn!(key, "an entry is damaged, and the usage in it is not counted");
            continue;
        };
        for (day, Spent { runs, cpu_micros }) in days {
            for (name, amount) in [("runs", runs), ("cpu-micros", cpu_micros)] {
                let counter = counters.entry(format!("{tenant}usage/{day}/{name}")).or_default();
                *counter = counter.saturating_add(amount);
            }
        }
        converted.push(key.as_str());
    }
    let counters = counters.into_iter().filter(|(_, count)| *count > 0).map(|(key, count)| (key, count.to_string()));
    let counters = Vec::from_iter(counters);
    tables.replace_entries(&converted, &counters).await
}

/// A key as `tenant-data/NAME/EPOCH/`, and the rest.
fn split(key: &str) -> (&str, &str) {
    key.split_at(key.match_indices('/').nth(2).map_or(0, |(slash, _)| slash + 1))
}

/// The use of days that the book no longer lists goes under day 0, which is then too old to be shown.
fn read_book(book: &[u8]) -> Option<Vec<(Day, Spent)>> {
    let Book { total, days } = serde_json::from_slice(book).ok()?;
    let earlier = days.values().fold(total, |left, day| Spent {
        runs: left.runs.saturating_sub(day.runs),
        cpu_micros: left.cpu_micros.saturating_sub(day.cpu_micros),
    });
    Some(days.into_iter().chain([(0, earlier)]).collect())
}

/// All of a receipt is in its key.
fn read_receipt(receipt: &str) -> Option<Vec<(Day, Spent)>> {
    let [_unique, day, runs, cpu_micros] = Vec::from_iter(receipt.split('/'))[..] else { return None };
    Some(vec![(day.parse().ok()?, Spent { runs: runs.parse().ok()?, cpu_micros: cpu_micros.parse().ok()? })])
}
