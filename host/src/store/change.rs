//! Changes to keyed entries.

use bytes::Bytes;

use crate::Workflow;

/// A change to one keyed entry.
///
/// ```
/// # use wasmstep::*;
/// use wasmstep::store::Change;
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let store = MemoryStore::new();
/// let create = || vec![Change::put("my-app/leader", "this host").expecting(None)];
/// assert!(store.update(create()).await?);
/// assert!(!store.update(create()).await?);
///
/// let reserve = |seats| vec![Change::add("my-app/seats", seats).up_to(10)];
/// assert!(store.update(reserve(8)).await?);
/// assert!(!store.update(reserve(3)).await?);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Change {
    /// The entry's key.
    pub key: String,
    /// What it is to hold; `None` removes it.
    pub value: Option<Bytes>,
    /// If set, what it has to hold now; `Some(None)` for an entry that must not exist.
    pub expected: Option<Option<Bytes>>,
    /// A workflow whose blobs are stored with the entry, and kept for as long as it is.
    pub pins: Option<Workflow>,
    /// If set, the entry is a counter, in decimal digits, and is raised by this much. `value` is then not used.
    pub amount: Option<u64>,
    /// The most that the counter may hold after all that this write adds to it.
    pub limit: Option<u64>,
}

impl Change {
    /// Sets an entry.
    pub fn put(key: impl Into<String>, value: impl Into<Bytes>) -> Self {
        Self { value: Some(value.into()), ..Self::remove(key) }
    }

    /// Removes an entry, if it is there.
    pub fn remove(key: impl Into<String>) -> Self {
        Self { key: key.into(), value: None, expected: None, pins: None, amount: None, limit: None }
    }

    /// Adds to a counter, which begins at 0.
    pub fn add(key: impl Into<String>, amount: u64) -> Self {
        Self { amount: Some(amount), ..Self::remove(key) }
    }

    /// Gives an entry a value that it never had, which tells hosts that their copies of other entries are stale.
    pub(crate) fn stamp(key: &str) -> Self {
        Self::put(key, rand::random::<[u8; 16]>().to_vec())
    }

    /// Makes the change depend on what the entry holds now.
    #[must_use]
    pub fn expecting(self, value: Option<Bytes>) -> Self {
        Self { expected: Some(value), ..self }
    }

    /// Makes an addition depend on the counter not passing `limit`.
    #[must_use]
    pub fn up_to(self, limit: u64) -> Self {
        Self { limit: Some(limit), ..self }
    }

    /// Keeps `workflow` in the store for as long as the entry is.
    #[must_use]
    pub fn pinning(self, workflow: &Workflow) -> Self {
        Self { pins: Some(workflow.clone()), ..self }
    }

    /// What the entry is to hold. Only an addition has to `get` what it holds now.
    pub(super) fn new_value<E>(&self, get: impl Fn(&str) -> Result<Option<Bytes>, E>) -> Result<Option<Bytes>, E> {
        let Some(amount) = self.amount else { return Ok(self.value.clone()) };
        Ok(Some(count(get(&self.key)?.as_deref()).saturating_add(amount).to_string().into()))
    }
}

/// The number in a counter. An entry that is absent, or holds no number, counts as 0.
pub(crate) fn count(entry: Option<&[u8]>) -> u64 {
    entry.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok()).unwrap_or(0)
}

/// Whether all the expectations and limits of one write are met, by entries that `get` reads as they are before it.
pub(super) fn are_met<E>(changes: &[Change], get: impl Fn(&str) -> Result<Option<Bytes>, E>) -> Result<bool, E> {
    for change in changes.iter().filter(|change| change.expected.is_some() || change.limit.is_some()) {
        let current = get(&change.key)?;
        let amounts = changes.iter().filter(|other| other.key == change.key).filter_map(|other| other.amount);
        let is_too_high = |limit| amounts.fold(count(current.as_deref()), u64::saturating_add) > limit;
        if change.limit.is_some_and(is_too_high) || change.expected.as_ref().is_some_and(|it| *it != current) {
            return Ok(false);
        }
    }
    Ok(true)
}
