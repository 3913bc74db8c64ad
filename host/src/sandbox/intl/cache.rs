//! Keeps what is slow to make.

use std::cell::RefCell;
use std::hash::Hash;

use hashlink::LruCache;

use super::Answer;

const CAPACITY: usize = 64;

/// The values that one thread used last. Threads share none, so that a sort takes no lock.
pub(super) struct Cache<K, V>(RefCell<LruCache<K, V>>);

impl<K: Hash + Eq, V> Cache<K, V> {
    pub(super) fn new() -> Self {
        Self(RefCell::new(LruCache::new(CAPACITY)))
    }

    pub(super) fn read<T>(&self, key: K, make: impl FnOnce() -> Answer<V>, read: impl FnOnce(&V) -> T) -> Answer<T> {
        let mut values = self.0.borrow_mut();
        if let Some(value) = values.get(&key) {
            return Ok(read(value));
        }
        let value = make()?;
        let answer = read(&value);
        values.insert(key, value);
        Ok(answer)
    }
}
