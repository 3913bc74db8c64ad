//! Steps whose answers are Node's. `scripts/record-like-node.mjs` writes those, and CI checks that they are not stale.

use std::fs;

use serde_json::{Map, Value, json};

use crate::support::{DONE, Project, repository};

#[test]
fn each_step_gives_the_answers_beside_it() {
    let files = fs::read_dir(repository("tests/scripts/like-node")).unwrap().map(|entry| entry.unwrap().path());
    let steps: Vec<_> = files.filter(|path| path.extension().is_some_and(|it| it == "js")).collect();
    assert!(steps.len() > 10);
    let mut differences = Vec::new();
    for step in steps {
        let project = Project::new();
        project.write("step.js", fs::read(&step).unwrap());
        let run = project.run(json!([{ "id": "step", "run": "./step.js", "limits": { "time": "5m" } }]), json!({}));
        let got = run.json(DONE)["result"].take();
        let wanted: Map<String, Value> =
            serde_json::from_slice(&fs::read(step.with_extension("json")).unwrap()).unwrap();
        assert_eq!(got.as_object().unwrap().len(), wanted.len(), "{}", step.display());
        for (name, wanted) in wanted.iter().filter(|(name, wanted)| !is_same(&got[name], wanted)) {
            differences.push(format!("{}, {name}:\n  wanted {wanted}\n  got    {}", step.display(), got[name]));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

/// A step writes a large Number with an exponent, and Node does not.
fn is_same(got: &Value, wanted: &Value) -> bool {
    match (got, wanted) {
        (Value::Number(got), Value::Number(wanted)) => got.as_f64() == wanted.as_f64(),
        (Value::Array(got), Value::Array(wanted)) => {
            got.len() == wanted.len() && got.iter().zip(wanted).all(|(got, wanted)| is_same(got, wanted))
        }
        (Value::Object(got), Value::Object(wanted)) => {
            got.len() == wanted.len() && got.iter().all(|(key, got)| wanted.get(key).is_some_and(|it| is_same(got, it)))
        }
        _ => got == wanted,
    }
}
