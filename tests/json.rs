//! JSON that the libraries under the host would treat specially.

use serde_json::json;

use crate::support::{DONE, Project, SUSPENDED, guest, puppet};

/// `serde_json` reserves this key, so these tests keep to text.
const RESERVED: &str = r#"{"$serde_json::private::RawValue":"1"}"#;

#[test]
fn a_reserved_key_passes_through_files_schemas_steps_and_the_store() {
    let (project, puppet) = (Project::new(), json!(guest("puppet.wasm")));
    let flow = format!(
        r#"{{"id": "flow", "input": {{"const": {RESERVED}}}, "output": {{"const": {RESERVED}}}, "steps": [
            {{"id": "component", "run": {puppet}, "config": {{"do": "echo"}}}},
            {{"id": "script", "js": "return ctx.config", "config": {RESERVED}}},
            {{"id": "ask", "wait": {{"payload": "ctx.input"}}}}
        ]}}"#
    );
    project.write("flow.json", flow).cli(&["run", "flow.json", "--input", "1"]).refused("invalid_input");
    let asked = project.cli(&["run", "flow.json", "--id", "r", "--input", RESERVED]);
    assert!(
        asked.status == SUSPENDED && asked.stdout.contains(&format!(r#""suspendPayload":{RESERVED}"#)),
        "{asked:?}"
    );
    for args in [&["resume", "r", "--data", RESERVED][..], &["show", "r"]] {
        let done = project.cli(args);
        assert!(done.status == DONE && done.stdout.contains(&format!(r#""result":{RESERVED}"#)), "{done:?}");
    }
}

#[test]
fn a_number_beyond_floats_passes_as_text_and_is_named_where_it_cannot() {
    let project = Project::new();
    let run = |schema: &str| {
        let echo = puppet("echo", json!({ "do": "echo" }));
        project.write("flow.yaml", format!("{{ id: flow, {schema} steps: [{echo}] }}"));
        project.cli(&["run", "flow.yaml", "--input", r#"{"n":1e400}"#])
    };
    assert!(run("").stdout.contains(r#""result":{"n":1e400}"#));
    assert!(run("input: { type: object },").refused("invalid_input").contains("the number at /n is too large"));
}
