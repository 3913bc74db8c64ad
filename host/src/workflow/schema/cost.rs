//! What a schema can cost the validator. Steps that nobody trusts bring schemas too.
//!
//! The validator recurses once for each reference, and to explain a miss it gathers every error of every
//! alternative, which can take time and memory exponential in the value's depth.

use jsonschema::{Draft, Registry};
use jsonschema_graph::{Edge, Keyword, NodeId, Position, SchemaGraph};
use serde_json::Value;

use crate::Json;
use crate::model::json::MAX_DEPTH;

/// How many subschemas may stand inside one another on one value. The stack holds this many at each level of a value.
const MAX_IN_PLACE: usize = 24;

pub(super) struct Cost {
    /// For each depth, the most errors that any one value at or above that depth can have.
    errors_by_depth: Vec<u64>,
    pub(super) has_alternatives: bool,
}

impl Cost {
    /// Refuses a schema that could overflow the stack.
    pub(super) fn of(schema: &Value) -> Result<Self, String> {
        const BASE: &str = "json-schema:///";
        let text = |error: jsonschema::ReferencingError| error.to_string();
        let draft = Draft::default().detect(schema);
        let registry = Registry::new().draft(draft).add(BASE, draft.create_resource_ref(schema)).map_err(text)?;
        let registry = registry.prepare().map_err(text)?;
        let root = registry.resolver(jsonschema::uri::from_str(BASE).map_err(text)?).lookup("#").map_err(text)?;
        let graph = SchemaGraph::build(root).map_err(text)?;
        let order = inner_first(&graph)?;

        let mut errors = vec![0; order.len()];
        let mut errors_by_depth = Vec::new();
        for _ in 0..=MAX_DEPTH {
            errors = one_level_deeper(&graph, &order, &errors);
            errors_by_depth.push(errors[graph.root().index()]);
        }
        let mut edges = graph.nodes().flat_map(|node| graph.edges(node));
        let has_alternatives = edges.any(|edge| matches!(edge.keyword, Keyword::AnyOf | Keyword::OneOf));
        Ok(Self { errors_by_depth, has_alternatives })
    }

    /// A bound on the errors that explaining this value could gather.
    pub(super) fn most_errors(&self, value: &Json) -> u64 {
        let (depth, values) = value.extent();
        self.errors_by_depth.get(depth).map_or(u64::MAX, |errors| errors.saturating_mul(values as u64))
    }
}

fn is_in_place(edge: &Edge) -> bool {
    edge.position == Position::Instance
}

/// The subschemas, each after all those that it applies to the same value.
fn inner_first(graph: &SchemaGraph) -> Result<Vec<NodeId>, String> {
    let components = graph.components_by(is_in_place);
    let mut order: Vec<_> = graph.nodes().collect();
    order.sort_by_key(|node| components.of(*node));
    let mut heights = vec![0; order.len()];
    for node in &order {
        let inner = graph.edges(*node).iter().filter(|edge| is_in_place(edge));
        let height = inner.map(|edge| heights[edge.target.index()] + 1).max().unwrap_or(0);
        if components.is_cyclic(components.of(*node)) {
            return Err("a `$ref` leads back to itself; recurse only under `properties` or `items`".into());
        }
        if height > MAX_IN_PLACE {
            return Err(format!(
                "more than {MAX_IN_PLACE} references and combinators lead one to the next; flatten them"
            ));
        }
        heights[node.index()] = height;
    }
    Ok(order)
}

/// For each subschema, the most errors on one value, given that bound for values one level less deep.
fn one_level_deeper(graph: &SchemaGraph, order: &[NodeId], shallower: &[u64]) -> Vec<u64> {
    let mut errors = vec![0_u64; order.len()];
    for node in order {
        let required = graph.node(*node).contents().get("required").and_then(Value::as_array).map_or(0, Vec::len);
        let (mut all, mut named) = (0_u64, 1 + required as u64);
        for edge in graph.edges(*node) {
            let target = edge.target.index();
            match edge.position {
                Position::Instance => all = all.saturating_add(errors[target]),
                // A value lies under only one of these.
                Position::Member(_) | Position::Item(_) => named = named.max(shallower[target]),
                _ => all = all.saturating_add(shallower[target]),
            }
        }
        errors[node.index()] = all.saturating_add(named);
    }
    errors
}
