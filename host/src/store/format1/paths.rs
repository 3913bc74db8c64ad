//! Format 1's paths had no roles, so `pay/call` could stand for `pay/undo:call` too.

use std::collections::HashMap;
use std::sync::Arc;

use super::journal::Path;
use crate::model::key::{StepKey, without_indexes};
use crate::run::Machine;
use crate::workflow::plan::{Node, NodeId, Plan};

/// A plan, with its nodes by format 1's paths.
pub(super) struct Paths {
    pub(super) plan: Arc<Plan>,
    /// For each path without indexes, the keys without indexes that it stood for, in the order of the file.
    nodes: HashMap<String, Vec<(String, NodeId)>>,
    pub(super) has_roles: bool,
}

pub(super) fn without_roles(key: &str) -> String {
    key.replace("/undo:", "/").replace("/onError:", "/")
}

impl Paths {
    pub(super) fn new(plan: Arc<Plan>) -> Self {
        let (mut nodes, mut has_roles) = (HashMap::<_, Vec<_>>::new(), false);
        for (key, node) in plan.paths() {
            let path = without_roles(&key);
            has_roles |= path != key;
            nodes.entry(path).or_default().push((key, node));
        }
        Self { plan, nodes, has_roles }
    }

    /// The steps that a path can stand for.
    pub(super) fn steps<'a>(&'a self, path: &'a str) -> impl Iterator<Item = (StepKey, &'a Node)> {
        self.nodes.get(&without_indexes(path)).into_iter().flatten().map(|(key, node)| {
            let indexes = path.split('/').map(|part| &part[part.find('[').unwrap_or(part.len())..]);
            let parts = key.split('/').zip(indexes).map(|(name, index)| [name, index].concat());
            (Vec::from_iter(parts).join("/").into(), self.plan.node(*node))
        })
    }

    /// The step that a fact is about. Of those with one path, only one is under way at a time.
    pub(super) fn key_in(&self, machine: &Machine, path: Path) -> StepKey {
        let is_under_way = |key: &StepKey| machine.state().frames.contains_key(key);
        let found = self.has_roles.then(|| self.steps(&path).map(|(key, _)| key).find(is_under_way));
        found.flatten().unwrap_or_else(|| path.into())
    }
}
