//! Values by key that last only while someone uses them, so the table stays bounded however many keys pass through.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

pub(crate) struct WeakMap<K, V>(Mutex<HashMap<K, Weak<V>>>);

/// A first-come, first-served lock for each key.
pub(crate) type Locks<K> = WeakMap<K, tokio::sync::Mutex<()>>;

impl<K, V> Default for WeakMap<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, V> WeakMap<K, V> {
    pub(crate) fn get_or(&self, key: K, make: impl FnOnce() -> Arc<V>) -> Arc<V> {
        let mut values = self.0.lock();
        if values.len() == values.capacity() {
            values.retain(|_, value| value.strong_count() > 0);
        }
        let known = values.entry(key).or_default();
        let value = known.upgrade().unwrap_or_else(make);
        *known = Arc::downgrade(&value);
        value
    }
}

impl<K: Hash + Eq> Locks<K> {
    pub(crate) async fn lock(&self, key: K) -> OwnedMutexGuard<()> {
        self.get_or(key, Arc::default).lock_owned().await
    }
}
