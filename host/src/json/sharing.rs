//! Keeping values shared through a binary encoding. One that is held in many places is written once, and after that
//! as `#` and its number, with which no JSON begins.

use std::cell::RefCell;
use std::sync::Arc;

use indexmap::IndexMap;

use super::Json;

/// Shorter values are not worth an entry in the table.
const MIN_BYTES: usize = 64;

thread_local! {
    /// The values met so far, by address. `serde` has no way to pass this along.
    static MET: RefCell<Option<IndexMap<usize, Json>>> = const { RefCell::new(None) };
}

/// Encodes or decodes one document in which values are shared.
pub(crate) fn with_shared_values<T>(work: impl FnOnce() -> T) -> T {
    struct Scope;

    impl Drop for Scope {
        fn drop(&mut self) {
            MET.set(None);
        }
    }

    MET.set(Some(IndexMap::new()));
    let _scope = Scope;
    work()
}

/// Notes a value. If it has been met before, gives the text that stands for it.
pub(super) fn meet(value: &Json) -> Option<String> {
    if value.as_str().len() < MIN_BYTES {
        return None;
    }
    MET.with_borrow_mut(|met| {
        let (number, earlier) = met.as_mut()?.insert_full(Arc::as_ptr(&value.0).addr(), value.clone());
        earlier.map(|_| format!("#{number}"))
    })
}

/// The value that this text stands for, if it is such a text.
pub(super) fn recall(text: &str) -> Option<Json> {
    let number = text.strip_prefix('#')?.parse().ok()?;
    MET.with_borrow(|met| Some(met.as_ref()?.get_index(number)?.1.clone()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_is_held_twice_is_written_once_and_shared_again() {
        let [one, other] = ["a", "b"].map(|letter| Json::of(&letter.repeat(1000)));
        let values = vec![one.clone(), Json::null(), other.clone(), other, one];
        let bytes = with_shared_values(|| postcard::to_stdvec(&values)).unwrap();
        assert!(bytes.len() < 2100);

        let read: Vec<Json> = with_shared_values(|| postcard::from_bytes(&bytes)).unwrap();
        assert_eq!(read, values);
        assert!(Arc::ptr_eq(&read[0].0, &read[4].0) && Arc::ptr_eq(&read[2].0, &read[3].0));
        assert!(postcard::from_bytes::<Vec<Json>>(&bytes).is_err());
    }
}
