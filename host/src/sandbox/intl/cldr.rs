//! The tables that `scripts/cldr/build.mjs` makes. Each is unpacked when it is first read, and then kept.

use std::collections::HashMap;
use std::io::BufReader;
use std::sync::{LazyLock, OnceLock};

use flate2::bufread::DeflateDecoder;
use serde_json::value::RawValue;

static FILE: &[u8] = include_bytes!("../../../assets/cldr.bin");
static TABLES: LazyLock<HashMap<&str, Table>> = LazyLock::new(|| tables().unwrap_or_default());

/// `None` hides an entry of the parent's.
type Entries = HashMap<Box<str>, Option<Box<RawValue>>>;

struct Table {
    parent: Option<&'static str>,
    packed: &'static [u8],
    entries: OnceLock<Entries>,
}

fn tables() -> Option<HashMap<&'static str, Table>> {
    let (index, body) = FILE.split_at(FILE.iter().position(|&byte| byte == b'\n')? + 1);
    let index: HashMap<&str, (Option<&str>, usize, usize)> = serde_json::from_slice(index).ok()?;
    let table = |(locale, (parent, start, end))| {
        Some((locale, Table { parent, packed: body.get(start..end)?, entries: OnceLock::new() }))
    };
    index.into_iter().map(table).collect()
}

/// An entry as JSON, from the locale or the nearest of its ancestors.
pub(super) fn lookup(locale: &str, key: &str) -> Option<&'static str> {
    let table = TABLES.get(locale)?;
    let unpack = || serde_json::from_reader(BufReader::new(DeflateDecoder::new(table.packed))).unwrap_or_default();
    match table.entries.get_or_init(unpack).get(key) {
        Some(entry) => entry.as_deref().map(RawValue::get),
        None => lookup(table.parent?, key),
    }
}
