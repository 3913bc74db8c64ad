//! Reading what any store holds: rows page by page, entries as records, and blobs checked against their names.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Filter, Row, Store, damaged};
use crate::workflow::plan::Plan;
use crate::{Digest, ErrorCode, Result};

/// A run's row, without any of its journal.
pub(crate) async fn read_row(store: &dyn Store, run: &str) -> Result<Option<Row>> {
    Ok(store.read(run, u32::MAX).await?.map(|stored| stored.row))
}

impl Filter {
    /// The rows that come next, if any do. The filter moves on past them.
    pub(crate) async fn next_page(&mut self, store: &dyn Store) -> Result<Option<Vec<Row>>> {
        let rows = store.list(self).await?;
        let Some((last, _)) = rows.last() else { return Ok(None) };
        self.after = Some(*last);
        Ok(Some(rows.into_iter().map(|(_, row)| row).collect()))
    }
}

/// A record as the value of an entry.
pub(crate) fn encode(record: &impl Serialize) -> Bytes {
    serde_json::to_vec(record).expect("entries are plain data").into()
}

pub(crate) fn decode<T: DeserializeOwned>(key: &str, bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|error| damaged(format!("the entry {key} does not read back ({error})")))
}

/// A stored blob, checked against its name.
pub(crate) async fn read_blob(store: &dyn Store, name: Digest) -> Result<Bytes> {
    let blob = store.blob(name).await?.filter(|bytes| Digest::of(bytes) == name);
    blob.ok_or_else(|| damaged(format!("the workflow or step {name} is missing or has changed")))
}

/// The plan of a version, from the blob of that name.
pub(crate) fn read_plan(version: Digest, blob: &[u8]) -> Result<Arc<Plan>> {
    let plan = serde_json::from_slice(blob).map(Arc::new);
    plan.map_err(|error| damaged(format!("workflow version {version} does not read back ({error})")))
}

/// All the blobs of a stored version.
pub(crate) async fn read_blobs(store: &dyn Store, version: Digest) -> Result<HashMap<Digest, Bytes>> {
    let mut blobs = HashMap::new();
    for name in store.blobs_of(version).await? {
        blobs.insert(name, read_blob(store, name).await?);
    }
    if blobs.is_empty() {
        return Err(ErrorCode::NotFound.because(format!("the store has no workflow version {version}")));
    }
    Ok(blobs)
}
