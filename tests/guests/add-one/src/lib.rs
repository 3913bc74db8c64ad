//! A step that returns its input object with `n` one higher.

use exports::wasmstep::step::step::{Failure, Guest};
use serde_json::{Map, Value};

wit_bindgen::generate!({ path: "../../../wit", world: "plugin" });

struct AddOne;

impl Guest for AddOne {
    fn execute(input: String) -> Result<String, Failure> {
        add_one(&input).map_err(|message| Failure { message, permanent: true })
    }
}

fn add_one(input: &str) -> Result<String, String> {
    let mut object: Map<String, Value> = serde_json::from_str(input).map_err(|e| e.to_string())?;
    let n = object.get("n").and_then(Value::as_i64).and_then(|n| n.checked_add(1));
    object.insert("n".into(), n.ok_or("n must be an integer below 2^63 - 1")?.into());
    Ok(Value::Object(object).to_string())
}

export!(AddOne);
