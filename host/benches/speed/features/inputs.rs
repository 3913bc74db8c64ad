//! Values of different builds, made afresh. Each is an object with a number `n`.

use rand::seq::IndexedRandom;
use serde_json::{Map, Value, json};
use wasmstep::Json;

use crate::bench::{json, noise, order};

pub fn small() -> Json {
    json(&order())
}

pub fn wide(keys: usize) -> Json {
    let fields = (0..keys).map(|index| (noise(10), json!(index)));
    json(&Value::Object(fields.chain([("n".into(), json!(0))]).collect()))
}

/// That many values, each 60 levels deep.
pub fn deep(values: usize) -> Json {
    let nested = |_| (0..30).fold(json!(noise(4)), |inner, _| json!({ noise(3): [inner] }));
    json(&json!({ "n": 0, "values": Vec::from_iter((0..values).map(nested)) }))
}

pub fn foreign_text(characters: usize) -> Json {
    let alphabet: Vec<_> = "注文を返金します。заказ طلب é😀 \n\"".chars().collect();
    let text: String = (0..characters).filter_map(|_| alphabet.choose(&mut rand::rng())).collect();
    json(&json!({ "n": 0, "text": text }))
}

pub fn orders(count: usize) -> Json {
    json(&json!({ "n": 0, "orders": Vec::from_iter((0..count).map(|_| order())) }))
}

/// The same object, with one more field for a step to pick.
pub fn with_small(object: &Json) -> Json {
    Json::parse(format!(r#"{{"small":{{"n":0}},{}"#, &object.as_str()[1..])).unwrap()
}

/// A schema of that many required fields, and a value that meets it.
pub fn described(fields: usize) -> (Value, Json) {
    let kinds = [
        (json!({ "type": "string", "maxLength": 20 }), json!("text")),
        (json!({ "type": "integer", "minimum": 0 }), json!(7)),
        (json!({ "enum": ["new", "paid", "sent"] }), json!("paid")),
        (json!({ "type": "array", "items": { "$ref": "#/$defs/item" } }), json!([{ "sku": "AB-12" }])),
    ];
    let named = (0..fields).map(|_| noise(10)).zip(kinds.into_iter().cycle());
    let (mut properties, mut value): (Map<_, _>, Map<_, _>) =
        named.map(|(name, (schema, value))| ((name.clone(), schema), (name, value))).unzip();
    properties.insert("n".into(), json!({ "type": "integer" }));
    value.insert("n".into(), json!(0));
    let item = json!({ "required": ["sku"], "properties": { "sku": { "pattern": "^[A-Z]+-[0-9]+$" } } });
    let required: Vec<_> = properties.keys().collect();
    let schema = json!({ "type": "object", "required": required, "properties": properties, "$defs": { "item": item } });
    (schema, json(&Value::Object(value)))
}

/// That many copies of a node, with ids of their own.
pub fn nodes(count: usize, node: impl Fn(usize) -> Value) -> Value {
    let named = |index| {
        let mut node = node(index);
        node["id"] = format!("s{index}").into();
        node
    };
    (0..count).map(named).collect()
}
