//! Keeping values shared through a binary encoding. Each goes into a table once, and is written as `#` and its number
//! there, with which no JSON begins.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use indexmap::IndexMap;
use serde::Serializer;

use super::Json;
use crate::model::hash::RandomState;

/// Shorter values are not worth an entry in the table.
const MIN_BYTES: usize = 64;

const USUAL_VALUES: usize = 14;

thread_local! {
    /// The table, by address. `serde` has no way to pass this along.
    static TABLE: RefCell<Option<IndexMap<usize, Json, RandomState>>> = const { RefCell::new(None) };
}

/// Encodes one document, and gives its table; or decodes one with the table that it had.
pub(crate) fn with_shared_values<T>(table: Vec<Json>, work: impl FnOnce() -> T) -> (T, Vec<Json>) {
    struct Scope;

    impl Drop for Scope {
        fn drop(&mut self) {
            TABLE.set(None);
        }
    }

    let mut by_address = IndexMap::with_capacity_and_hasher(table.len().max(USUAL_VALUES), RandomState::default());
    by_address.extend(table.into_iter().enumerate());
    TABLE.set(Some(by_address));
    let _scope = Scope;
    (work(), TABLE.take().unwrap_or_default().into_values().collect())
}

/// Writes a value's text, or else the text that stands for it.
pub(super) fn serialize<S: Serializer>(value: &Json, serializer: S) -> Result<S::Ok, S::Error> {
    let number = TABLE.with_borrow_mut(|table| {
        let entry = table.as_mut().filter(|_| value.as_str().len() >= MIN_BYTES)?.entry(value.address());
        let number = entry.index();
        entry.or_insert_with(|| value.clone());
        Some(number)
    });
    match number {
        Some(number @ ..10) => serializer.serialize_str(&"#0#1#2#3#4#5#6#7#8#9"[2 * number..][..2]),
        Some(number) => serializer.serialize_str(&format!("#{number}")),
        None => serializer.serialize_str(value.as_str()),
    }
}

/// The value that this text stands for, if it is such a text.
pub(super) fn look_up(text: &str) -> Option<Json> {
    let number = text.strip_prefix('#')?.parse().ok()?;
    TABLE.with_borrow(|table| Some(table.as_ref()?.get_index(number)?.1.clone()))
}

/// A weak reference to a value.
#[derive(Debug, Default)]
pub(crate) struct WeakJson(Weak<Box<str>>);

impl WeakJson {
    pub(crate) fn upgrade(&self) -> Option<Json> {
        self.0.upgrade().map(Json)
    }
}

impl Json {
    pub(crate) fn downgrade(&self) -> WeakJson {
        WeakJson(Arc::downgrade(&self.0))
    }

    /// The same for all clones, and no other value's while one of them or a [`WeakJson`] of them lives.
    pub(crate) fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_is_held_twice_is_written_once_and_shared_again() {
        let [one, other] = ["a", "b"].map(|letter| Json::of(&letter.repeat(1000)));
        let values = vec![one.clone(), Json::null(), other.clone(), other, one];
        let (bytes, table) = with_shared_values(Vec::new(), || postcard::to_stdvec(&values).unwrap());
        assert!(bytes.len() < 30 && table.len() == 2);

        let read: Vec<Json> = with_shared_values(table, || postcard::from_bytes(&bytes).unwrap()).0;
        assert_eq!(read, values);
        assert!(read[0].address() == read[4].address() && read[2].address() == read[3].address());
        assert!(postcard::from_bytes::<Vec<Json>>(&bytes).is_err());
    }
}
