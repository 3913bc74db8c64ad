//! The order in which ES modules are evaluated.

use std::collections::BTreeMap;

use super::bundle::{By, Id, Unit};

pub struct Step {
    pub id: Id,
    /// Whether evaluating it now has the effect of this step and those before it, and of no other. In a cycle,
    /// that only holds for the module that comes last.
    pub ends_stage: bool,
}

/// `root` and all that its statements import, each after its own imports.
pub fn order(units: &[Unit], root: Id) -> Vec<Step> {
    let imports = |id: Id| units[id].edges.iter().filter(|edge| edge.by == By::Statement).map(|edge| edge.target);
    let (mut steps, mut path) = (Vec::new(), vec![(root, imports(root))]);
    // For each module that was met, its depth while it is on the path.
    let mut depths = BTreeMap::from([(root, Some(0))]);
    // The least depth of a module that a finished one imports.
    let mut awaited = usize::MAX;
    while let Some((id, rest)) = path.last_mut() {
        let id = *id;
        if let Some(next) = rest.find(|next| !depths.contains_key(next)) {
            depths.insert(next, Some(path.len()));
            path.push((next, imports(next)));
            continue;
        }
        path.pop();
        depths.insert(id, None);
        awaited = imports(id).filter_map(|import| depths[&import]).fold(awaited, usize::min);
        let ends_stage = awaited >= path.len();
        if ends_stage {
            awaited = usize::MAX;
        }
        steps.push(Step { id, ends_stage });
    }
    steps
}
