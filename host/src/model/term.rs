//! What a run can be found by.

use crate::Digest;
use crate::model::key::without_indexes;

/// A hash of something that is true of a run, such as one of its labels. A store finds runs by these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Term(pub i64);

impl Term {
    fn of(parts: &[&str]) -> Self {
        let hash = Digest::of(&postcard::to_stdvec(parts).expect("text is plain data"));
        Self(i64::from_le_bytes(hash.prefix()))
    }

    /// It has this `key`.
    pub fn key(key: &str) -> Self {
        Self::of(&["key", key])
    }

    /// It has this label.
    pub fn label(name: &str, value: &str) -> Self {
        Self::of(&["label", name, value])
    }

    /// This run started it.
    pub fn parent(run: &str) -> Self {
        Self::of(&["parent", run])
    }

    /// It failed with this code.
    pub fn code(code: crate::FailureCode) -> Self {
        Self::of(&["code", &code.to_string()])
    }

    /// It failed, or waits, at a step of the node with this path.
    pub fn step(path: &str) -> Self {
        Self::of(&["step", &without_indexes(path)])
    }

    /// It has this key, as `Row::key` has it, and took a signal whose id has this hash.
    pub(crate) fn signal(key: &str, id: &[u8]) -> Self {
        Self::of(&["signal", key, &hex::encode(id)])
    }

    /// It has waited for this run.
    pub(crate) fn child(run: &str) -> Self {
        Self::of(&["child", run])
    }

    /// It has a task of this name that no worker has taken.
    pub(crate) fn task(name: &str) -> Self {
        Self::of(&["task", name])
    }
}
