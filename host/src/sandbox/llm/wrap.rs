//! OpenAI takes a schema as `response_format` only if it says `type: object`. Any other goes inside one that does.

use std::collections::BTreeMap;

use serde_json::json;

use crate::Json;

const KEY: &str = "final_answer";

/// The schema to send for `schema`.
pub(super) fn schema(schema: &Json) -> Json {
    if is_for_objects(schema) {
        return schema.clone();
    }
    // Local references start at the root, which moves, unless an `$id` makes a root of its own.
    let moved = ['/', '"'].iter().fold(schema.to_string(), |text, next| {
        text.replace(&format!(r##""$ref":"#{next}"##), &format!(r##""$ref":"#/properties/{KEY}{next}"##))
    });
    let moved = Json::parse(moved).ok().filter(|moved| !moved.as_str().contains(r#""$id":"#));
    let properties = BTreeMap::from([("properties", BTreeMap::from([(KEY, moved.as_ref().unwrap_or(schema))]))]);
    Json::of(&properties).laid_over(&Json::of(&json!({ "type": "object", "required": [KEY] })))
}

/// The value in an answer to [`schema`]. A server that ignores `response_format` gives it bare.
pub(super) fn value(answer: Json, schema: &Json) -> Json {
    answer.get(KEY).filter(|_| !is_for_objects(schema)).unwrap_or(answer)
}

fn is_for_objects(schema: &Json) -> bool {
    schema.get("type").is_some_and(|kind| kind.as_str() == r#""object""#)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_asked_for_inside_an_object_and_taken_out_again() {
        let list =
            json!({ "type": "array", "items": { "$ref": "#/$defs/n" }, "$defs": { "n": { "type": "integer" } } });
        let (list, answer) = (Json::of(&list), json!({ KEY: [1] }));
        let sent: serde_json::Value = schema(&list).to().unwrap();
        assert_eq!(sent["type"], "object");
        assert!(jsonschema::is_valid(&sent, &answer) && !jsonschema::is_valid(&sent, &json!({ KEY: ["one"] })));
        for answer in [answer, json!([1])] {
            assert_eq!(value(Json::of(&answer), &list).as_str(), "[1]");
        }
    }

    #[test]
    fn an_object_is_left_alone() {
        let (object, answer) = (Json::of(&json!({ "type": "object" })), Json::of(&json!({ KEY: 1 })));
        assert_eq!((schema(&object), value(answer.clone(), &object)), (object, answer));
    }
}
