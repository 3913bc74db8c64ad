//! A file's top level runs as the workflow loads, and executions start from an image. No script can tell.

use serde_json::{Value, json};

use crate::support::{DONE, Project};

const TABLE: &str = "export const rows = Array.from({ length: 100_000 }, (_, n) => ({ n, text: `row ${n}` }));";

#[test]
fn a_large_image_is_whole_and_fresh_in_each_execution() {
    let project = Project::new();
    project.write("table.js", TABLE).write(
        "step.js",
        "import { rows } from './table.js';
         const drawn = Math.random();
         export default (ctx) => ({ last: rows.pop().text, first: rows[0].n++, size: ctx.input.length, drawn });",
    );
    let each = json!([{ "id": "s", "run": "./step.js" }]);
    let list = "[0, 1, 2, 3].map((n) => 'x'.repeat(n * 200_000))";
    let run = project.run(json!([{ "id": "each", "foreach": list, "do": each }]), json!({})).json(DONE);
    let results = run["result"].as_array().unwrap();
    for (n, result) in results.iter().enumerate() {
        assert_eq!(json!([result["last"], result["first"], result["size"]]), json!(["row 99999", 0, n * 200_000]));
        assert_ne!(result["drawn"], results[(n + 1) % 4]["drawn"]);
    }
}

#[test]
fn a_top_level_sees_the_variables_of_its_own_node() {
    let project = Project::new();
    project.write("early.js", "export const unset = process.env.UNSET ?? 'unset';").write(
        "step.js",
        "import { unset } from './early.js';
         const key = process.env.KEY.toUpperCase();
         export default (ctx) => [...ctx.input, key, unset];",
    );
    let node = |key: &str| json!({ "id": key, "run": "./step.js", "allow": { "env": { "KEY": key } } });
    let result: Value = project.run(json!([node("a"), node("b")]), json!([])).json(DONE)["result"].take();
    assert_eq!(result, json!(["A", "unset", "B", "unset"]));
}

#[test]
fn a_run_goes_on_from_its_stored_image_with_no_cache() {
    let mut project = Project::new();
    project.write("step.js", format!("{TABLE} export default () => rows.length;"));
    let steps = json!([{ "id": "ask", "wait": {} }, { "id": "s", "run": "./step.js" }]);
    project.run(steps, json!({})).json(crate::support::SUSPENDED);
    project.write("step.js", "gone");
    let cache = project.path("another-cache");
    project.env("XDG_CACHE_HOME", cache.display());
    assert_eq!(project.cli(&["resume", "r", "--data", "{}"]).json(DONE)["result"], 100_000);
}
