//! Which finished nodes a step can see.
//!
//! A file, a round, an element and a `parallel` member each have a scope. Other lists share the one around them.

use std::collections::HashMap;
use std::iter::successors;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Json;
use crate::step::Results;

pub(super) type ScopeId = u64;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Scopes {
    open: HashMap<ScopeId, Scope>,
    opened: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Scope {
    outer: Outer,
    results: Results,
    /// Kept to the end of the run, because an undo may look into it.
    pinned: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Outer {
    Scope(ScopeId),
    /// The scope is a file's, which was handed this and sees nothing beyond.
    File(Json),
}

impl Scope {
    fn parent(&self) -> Option<ScopeId> {
        match self.outer {
            Outer::Scope(parent) => Some(parent),
            Outer::File(_) => None,
        }
    }
}

impl Scopes {
    pub(super) fn open(&mut self, outer: Outer) -> ScopeId {
        self.opened += 1;
        self.open.insert(self.opened, Scope { outer, results: Results::default(), pinned: false });
        self.opened
    }

    /// Returns what finished in it.
    pub(super) fn close(&mut self, id: ScopeId) -> Results {
        let Scope { results, pinned, .. } = &self.open[&id];
        let results = results.clone();
        if !pinned {
            self.open.remove(&id);
        }
        results
    }

    pub(super) fn pin(&mut self, id: ScopeId) {
        let mut next = Some(id);
        while let Some(scope) = next.and_then(|id| self.open.get_mut(&id)) {
            scope.pinned = true;
            next = scope.parent();
        }
    }

    pub(super) fn record(&mut self, id: ScopeId, node: &Arc<str>, output: &Json) {
        if let Some(scope) = self.open.get_mut(&id) {
            Arc::make_mut(&mut scope.results).insert(node.clone(), output.clone());
        }
    }

    pub(super) fn record_all(&mut self, id: ScopeId, results: &Results) {
        results.iter().for_each(|(node, output)| self.record(id, node, output));
    }

    /// The input of the file that a scope is in, and the results in sight from the scope outwards.
    pub(super) fn view(&self, id: ScopeId) -> (Json, Vec<Results>) {
        let mut results = Vec::new();
        for scope in successors(self.open.get(&id), |scope| self.open.get(&scope.parent()?)) {
            results.push(scope.results.clone());
            if let Outer::File(input) = &scope.outer {
                return (input.clone(), results);
            }
        }
        (Json::null(), results)
    }
}
