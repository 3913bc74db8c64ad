//! Drops what a model added to its answer. A step's output is laid over the run's data, so an extra key could
//! overwrite a value that later steps trust.

use indexmap::IndexMap;
use serde_json::Value;

use crate::Json;
use crate::json::JsonKind;

/// `value` without the keys that `schema` does not list.
pub(super) fn to_schema(value: &Json, schema: &Json) -> Json {
    let root = schema.to().unwrap_or_default();
    prune(value, vec![&root], &root)
}

fn prune(value: &Json, schemas: Vec<&Value>, root: &Value) -> Json {
    let schemas = with_alternatives(schemas, root);
    let under = |keyword| schemas.iter().filter_map(move |schema| schema.get(keyword));
    match value.kind() {
        JsonKind::Array => {
            let element = |(index, element): (usize, Json)| {
                let by_place = under("prefixItems").filter_map(|places| places.get(index));
                prune(&element, under("items").chain(by_place).collect(), root)
            };
            Json::of(&value.elements().enumerate().map(element).collect::<Vec<_>>())
        }
        JsonKind::Object => {
            let Ok(members) = value.to::<IndexMap<String, Json>>() else { return value.clone() };
            let others: Vec<_> = under("additionalProperties").filter(|others| **others != false).collect();
            let lists_nothing = under("properties").next().is_none();
            let takes_any = lists_nothing || !others.is_empty() || under("patternProperties").next().is_some();
            let member = |(key, member): (String, Json)| {
                let listed: Vec<_> = under("properties").filter_map(|properties| properties.get(&key)).collect();
                let is_required = || under("required").filter_map(Value::as_array).flatten().any(|name| *name == key);
                match listed.is_empty() {
                    true => (takes_any || is_required()).then(|| (key, prune(&member, others.clone(), root))),
                    false => Some((key, prune(&member, listed, root))),
                }
            };
            Json::of(&members.into_iter().filter_map(member).collect::<IndexMap<_, _>>())
        }
        _ => value.clone(),
    }
}

/// Adds each schema that one of these refers to or is made of.
fn with_alternatives<'a>(mut pending: Vec<&'a Value>, root: &'a Value) -> Vec<&'a Value> {
    let mut found: Vec<&Value> = Vec::new();
    while let Some(schema) = pending.pop() {
        if found.iter().any(|known| std::ptr::eq(*known, schema)) {
            continue;
        }
        found.push(schema);
        pending.extend(schema["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?)));
        pending.extend(["allOf", "anyOf", "oneOf"].iter().filter_map(|keyword| schema[keyword].as_array()).flatten());
        pending.extend(["then", "else"].iter().filter_map(|keyword| schema.get(keyword)));
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pruned(value: &str, schema: Value) -> String {
        to_schema(&value.parse().unwrap(), &Json::of(&schema)).to_string()
    }

    #[test]
    fn unlisted_keys_go_at_every_depth_and_no_digit_changes() {
        let node = json!({ "anyOf": [{ "$ref": "#" }, { "properties": { "n": {} } }] });
        let schema = json!({ "properties": { "z": {}, "list": { "items": node } } });
        let value = r#"{"z":{"free":1.50},"admin":true,"list":[{"n":9007199254740993,"x":0,"z":1}]}"#;
        assert_eq!(pruned(value, schema), r#"{"z":{"free":1.50},"list":[{"n":9007199254740993,"z":1}]}"#);
    }

    #[test]
    fn keys_that_a_schema_asks_for_in_other_ways_stay() {
        let map = json!({ "properties": {}, "additionalProperties": { "properties": { "a": {} } } });
        assert_eq!(pruned(r#"{"k":{"a":1,"b":2}}"#, map), r#"{"k":{"a":1}}"#);
        assert_eq!(pruned(r#"{"a":1,"b":2}"#, json!({ "properties": {}, "required": ["b"] })), r#"{"b":2}"#);
    }
}
