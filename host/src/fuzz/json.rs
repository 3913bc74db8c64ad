//! [`Json`] works on text. `serde_json`, which works on trees, says what should come of it.

use serde_json::Value;

use super::{cases, mutated};
use crate::Json;

const SAMPLES: &[&str] = &[
    r#"{"a": 1, "b": [true, null, {"a": "},"}], "\u0061": "\\", "": {}}"#,
    r#"{"b":"a text that is longer than a vector\"\\\"","日":"\ud83d\ude00","a\"":[[],[[]]],"b":-0.5e3}"#,
    "[ 1, \"]\",\r\n\t{\"a\": [2, 3]}, [], \"\\\\\", 9007199254740993 ]",
    r#"{"a":{"b":0}}"#,
    r#""\u00e9 \n""#,
    "0",
];

#[test]
fn json_is_read_split_and_overlaid_as_serde_json_would() {
    cases(8000, |random| {
        let [top, base] = [(); 2].map(|()| read(&mutated(random, SAMPLES)));
        let (Some((top, top_value)), Some((base, base_value))) = (top, base) else { return false };
        let expected = match (base_value, top_value) {
            (Value::Object(base), Value::Object(top)) => Value::Object(base.into_iter().chain(top).collect()),
            (_, top) => top,
        };
        agree(&top.laid_over(&base), &expected);
        true
    });
}

fn read(text: &str) -> Option<(Json, Value)> {
    match (Json::parse(text), serde_json::from_str(text)) {
        (Ok(json), Ok(value)) => {
            agree(&json, &value);
            Some((json, value))
        }
        (Err(_), Err(_)) => None,
        // Text can hold a number that no float can.
        (Ok(_), Err(error)) if error.to_string().starts_with("number out of range") => None,
        verdicts => panic!("{text:?} gives {verdicts:?}"),
    }
}

fn agree(json: &Json, value: &Value) {
    assert_eq!(&json.to::<Value>().unwrap(), value, "{json}");
    assert_eq!(&Json::parse(json.as_str()).unwrap(), json);
    assert_eq!(json.elements().count(), value.as_array().map_or(0, Vec::len), "{json}");
    json.elements().zip(value.as_array().into_iter().flatten()).for_each(|(element, value)| agree(&element, value));
    assert!(json.members().all(|(key, _)| value.get(&*key).is_some()), "{json}");
    value.as_object().into_iter().flatten().for_each(|(key, value)| agree(&json.get(key).unwrap(), value));
}
