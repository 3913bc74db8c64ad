//! A step's identity in its run. Only this module writes or reads the path that shows it.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The nodes from the workflow down to a step, each with its role and index: `each[2]/pay/undo:call`.
///
/// No two steps of a run have the same key. The workflow's own is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct StepKey(Arc<str>);

/// One node on the way to a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Part<'k> {
    /// The element or round of the node before it.
    pub(crate) index: Option<u32>,
    /// Its id, behind its role where the id alone would be ambiguous. See [`name_with_role`].
    pub(crate) name: &'k str,
}

/// What a node is called where another list of the node around it has its id too. No id has a colon.
pub(crate) fn name_with_role(role: &str, id: &str) -> Arc<str> {
    format!("{role}:{id}").into()
}

/// `call` for `undo:call`.
#[cfg(feature = "cli")]
pub(crate) fn without_role(name: &str) -> &str {
    name.strip_prefix("undo:").or(name.strip_prefix("onError:")).unwrap_or(name)
}

/// `each/check` for `each[2]/check`.
pub(crate) fn without_indexes(path: &str) -> String {
    path.split(['[', ']']).step_by(2).collect()
}

impl StepKey {
    /// The key of a node inside this one, in that element or round if this has them.
    pub(crate) fn child(&self, index: Option<u32>, name: &Arc<str>) -> Self {
        Self(match index {
            _ if self.is_empty() => name.clone(),
            Some(index) => format!("{self}[{index}]/{name}").into(),
            None => [&*self.0, name].join("/").into(),
        })
    }

    pub(crate) fn path(&self) -> &Arc<str> {
        &self.0
    }

    /// The paths that may be those of the nodes around the step, from the outside in, and then its own. The text alone
    /// does not say whether `a[1]/b` is in an element of `a`, or in the second call that code named `a`.
    pub(crate) fn lineage(&self) -> impl Iterator<Item = &str> {
        let around = self.match_indices('/').flat_map(|(end, _)| {
            let whole = &self[..end];
            [whole.strip_suffix(']').and_then(|it| it.rsplit_once('[')).map(|(node, _)| node), Some(whole)]
        });
        around.flatten().chain([&*self.0])
    }

    /// The step's path from `outer`, which it is in.
    pub(crate) fn below(&self, outer: &str) -> &str {
        let rest = self.strip_prefix(outer).unwrap_or(self);
        rest.strip_prefix('/').unwrap_or(rest)
    }

    /// Whether this is the step or the element with that path, or is inside it.
    pub(crate) fn is_within(&self, outer: &str) -> bool {
        self.strip_prefix(outer).is_some_and(|rest| outer.is_empty() || rest.is_empty() || rest.starts_with(['/', '[']))
    }

    /// The node directly inside `outer` that the step is, or is in.
    pub(crate) fn part_below(&self, outer: &str) -> Option<Part<'_>> {
        let rest = self.strip_prefix(outer)?;
        let (index, rest) = match rest.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            Some((index, rest)) => (index.parse().ok(), rest),
            None => (None, rest),
        };
        let rest = if outer.is_empty() { rest } else { rest.strip_prefix('/')? };
        Some(Part { index, name: rest.split(['/', '[']).next()? })
    }

    /// The stretches of the keys' order that hold exactly the steps inside this one.
    pub(crate) fn inside(&self) -> [std::ops::Range<Self>; 2] {
        let bound = |last: char| Self(format!("{self}{last}").into());
        match self.is_empty() {
            true => [bound('\0')..bound(char::MAX), bound('\0')..bound('\0')],
            false => [bound('/')..bound('0'), bound('[')..bound('\\')],
        }
    }
}

impl Deref for StepKey {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for StepKey {
    fn borrow(&self) -> &str {
        self
    }
}

impl<T: Into<Arc<str>>> From<T> for StepKey {
    fn from(path: T) -> Self {
        Self(path.into())
    }
}

impl fmt::Display for StepKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_knows_the_nodes_around_it() {
        let each = StepKey::default().child(None, &"each".into());
        let key = each.child(Some(12), &"pay".into()).child(None, &name_with_role("undo", "call"));
        assert_eq!((&*key, &*without_indexes(&key)), ("each[12]/pay/undo:call", "each/pay/undo:call"));
        assert!(key.lineage().eq(["each", "each[12]", "each[12]/pay", "each[12]/pay/undo:call"]));
        assert_eq!(key.part_below("each"), Some(Part { index: Some(12), name: "pay" }));
        assert_eq!(key.part_below(""), Some(Part { index: None, name: "each" }));
        assert_eq!(["", "each[12]", "each[1", "eac"].map(|outer| key.is_within(outer)), [true, true, false, false]);
        let is_inside = |path: &str| each.inside().iter().any(|range| range.contains(&StepKey::from(path)));
        assert_eq!(["each/a", &key, "each", "each-2/a", "eachA"].map(is_inside), [true, true, false, false, false]);
    }
}
