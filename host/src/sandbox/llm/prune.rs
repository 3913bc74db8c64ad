//! Drops what a model added to its answer. A step's output is laid over the run's data, so an extra key could
//! overwrite a value that later steps trust.

use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::Json;
use crate::model::json::JsonKind;
use crate::workflow::schema::{Schema, Schemas};

/// `value` without the keys that `schema` does not list.
pub(super) fn to_schema(value: &Json, schema: &Json) -> Json {
    let root = schema.to().unwrap_or_default();
    prune(value, vec![&root], &root)
}

fn prune(value: &Json, schemas: Vec<&Value>, root: &Value) -> Json {
    let schemas = with_alternatives(value, schemas, root);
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
            let patterns = under("patternProperties").filter_map(Value::as_object).flatten();
            let patterns: Vec<_> = patterns.map(|(pattern, schema)| (matcher(pattern), schema)).collect();
            let lists_nothing = under("properties").next().is_none() && patterns.is_empty();
            let takes_any = lists_nothing || !others.is_empty();
            let member = |(key, member): (String, Json)| {
                let named = under("properties").filter_map(|properties| properties.get(&key));
                let matched = patterns.iter().filter(|(pattern, _)| pattern.check(&Json::of(&key)).is_ok());
                let listed: Vec<_> = named.chain(matched.map(|(_, schema)| *schema)).collect();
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

/// A schema for the keys that match, so that a pattern means here what it means when the answer is checked.
fn matcher(pattern: &str) -> Schemas {
    Schemas(Vec::from_iter(Schema::new(Json::of(&json!({ "pattern": pattern })))))
}

/// Whether an object lacks a key that the schema requires, or has another tag than the schema names.
fn is_of_another_kind(value: &Json, schema: &Value) -> bool {
    let mut required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let has_another_tag = |(key, own): (&String, &Value)| {
        let tags = own.get("const").map(std::slice::from_ref).or(own["enum"].as_array().map(Vec::as_slice));
        tags.is_some_and(|tags| {
            value.get(key).and_then(|it| it.to::<String>().ok()).is_some_and(|tag| !tags.contains(&tag.into()))
        })
    };
    value.kind() == JsonKind::Object
        && (required.any(|key| value.get(key).is_none())
            || schema["properties"].as_object().into_iter().flatten().any(has_another_tag))
}

/// Adds each schema that one of these refers to or is made of, but for alternatives that `value` is not meant for.
fn with_alternatives<'a>(value: &Json, mut pending: Vec<&'a Value>, root: &'a Value) -> Vec<&'a Value> {
    let target = |schema: &Value| root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?);
    let mut found: Vec<&Value> = Vec::new();
    while let Some(schema) = pending.pop() {
        if found.iter().any(|known| std::ptr::eq(*known, schema)) {
            continue;
        }
        found.push(schema);
        pending.extend(target(schema).into_iter().chain(schema["allOf"].as_array().into_iter().flatten()));
        let alternatives = ["anyOf", "oneOf"].iter().filter_map(|keyword| schema[keyword].as_array()).flatten();
        pending.extend(alternatives.filter(|one| !is_of_another_kind(value, target(one).unwrap_or(one))));
        pending.extend(["then", "else"].iter().filter_map(|keyword| schema.get(keyword)));
    }
    found
}

#[cfg(test)]
mod tests {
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
    fn one_alternative_does_not_borrow_the_keys_of_another() {
        let arms = json!([{ "properties": { "kind": { "const": "a" } } }, { "$ref": "#/$defs/b" }]);
        let b = json!({ "properties": { "kind": { "enum": ["b"] }, "ok": {} } });
        let schema = json!({ "oneOf": arms, "$defs": { "b": b } });
        assert_eq!(pruned(r#"{"kind":"a","ok":true}"#, schema.clone()), r#"{"kind":"a"}"#);
        assert_eq!(pruned(r#"{"kind":"b","ok":true,"x":1}"#, schema), r#"{"kind":"b","ok":true}"#);
    }

    #[test]
    fn keys_that_a_schema_asks_for_in_other_ways_stay() {
        let map = json!({ "properties": {}, "additionalProperties": { "properties": { "a": {} } } });
        assert_eq!(pruned(r#"{"k":{"a":1,"b":2}}"#, map), r#"{"k":{"a":1}}"#);
        assert_eq!(pruned(r#"{"a":1,"b":2}"#, json!({ "properties": {}, "required": ["b"] })), r#"{"b":2}"#);
        let by_pattern = json!({ "patternProperties": { "^x-": { "properties": { "a": {} } } } });
        assert_eq!(pruned(r#"{"x-1":{"a":1,"b":2},"admin":true}"#, by_pattern), r#"{"x-1":{"a":1}}"#);
    }
}
