//! Scripts in files of their own, and their imports.

use serde_json::json;

use super::assert_mentions;
use crate::support::{DONE, Project, Reply, SUSPENDED};

/// Runs the first file as a step.
fn run_files(files: &[(&str, &str)]) -> Reply {
    let project = Project::new();
    for (name, text) in files {
        project.write(name, text);
    }
    project.run(json!([{ "id": "step", "run": files[0].0 }]), json!({}))
}

#[test]
fn imports_are_found_as_typescript_finds_them() {
    let step = r#"
        import { a } from "./a";
        import { b } from "./b.js";
        import { c } from "./lib";
        import data from "./data.json" with { type: "json" };
        import type { Absent } from "./absent";
        export const fromEntry = "cycle";
        enum Kind { First, Second }
        export default async (ctx: Absent) => [a, b, c(), data.d, Kind.Second, (await import("./late.js")).default];"#;
    let reply = run_files(&[
        ("steps/step.ts", step),
        ("steps/a.js", "export const a = 'a'"),
        ("steps/b.ts", "export const b: string = 'b'"),
        ("steps/lib/index.ts", "import { fromEntry } from '../step.ts'; export const c = () => fromEntry"),
        ("steps/data.json", r#"{ "d": 4 }"#),
        ("steps/late.js", "export default 'late'"),
    ]);
    assert_eq!(reply.json(DONE)["result"], json!(["a", "b", "cycle", 4, 1, "late"]));
}

#[test]
fn an_error_names_the_typescript_line_and_column_however_the_file_was_saved() {
    let step = "import { read } from './lib.ts';\nexport default (ctx: unknown): void => { read<number>(null) };";
    let lib = "// lib\nexport function read<T>(from: { a: T }): T { const unused: number = 1; return from.a }";
    let savers: [fn(&str) -> String; 2] = [str::to_owned, |text| format!("\u{feff}{}", text.replace('\n', "\r\n"))];
    for save in savers {
        let lib = save(&lib.replace("// lib", "#!/usr/bin/env node"));
        let message = run_files(&[("steps/step.ts", &save(step)), ("steps/lib.ts", &lib)]).failed("step_failed");
        assert_mentions(&message, &["TypeError", "steps/lib.ts:2:79", "steps/step.ts:2:"]);
    }
}

#[test]
fn a_file_that_cannot_run_is_refused_as_the_workflow_loads() {
    let cases = [
        ("step.js", "\nlet a = ;", ["step.js:2:9", "SyntaxError"]),
        ("step.ts", "\nlet a: number = ;", ["step.ts:2:17", "SyntaxError"]),
        ("step.js", "\nimport z from 'zod';", ["step.js:2:15", "npm package"]),
        ("step.js", "import './absent.js';", ["step.js:1:8", "absent.js"]),
        ("step.js", "\nimport { absent } from './lib.js';", ["step.js:2:1", "'absent'"]),
        ("step.ts", "\nimport lib from './lib';\nlib()", ["step.ts:2:1", "'default'"]),
        ("step.js", "import './bad.json';", ["bad.json:2:", "not valid JSON"]),
        ("step.js", "export const input = {};", ["step.js:1", "export default"]),
        ("step.js", "\nthrow new Error('at the top');", ["step.js:2:", "at the top"]),
        ("step.js", "Date.now();\nthrow new Error('after the clock');", ["step.js:2:", "after the clock"]),
        ("step.js", "export const input = new Map(); export default () => 1", ["`.input`", "a Map"]),
    ];
    for (name, text, expected) in cases {
        let reply = run_files(&[(name, text), ("lib.js", ""), ("bad.json", "{\n,}")]);
        assert_mentions(&reply.refused("invalid_workflow"), &expected);
    }
}

#[test]
fn exported_schemas_are_enforced() {
    let step = "export const output = { type: 'object', required: ['total'] }; export default () => ({})";
    assert_mentions(&run_files(&[("step.js", step)]).failed("invalid_output"), &["total"]);
}

#[test]
fn a_top_level_that_reads_the_world_does_so_in_every_execution() {
    let sources = [
        "Math.random()",
        "crypto.randomUUID()",
        "Date.now()",
        "(() => { try { return Math.random() } catch { return 0 } })()",
    ];
    for source in sources {
        let project = Project::new();
        let step =
            format!("const seen = {source}; export default () => new Promise((done) => setTimeout(done, 5, seen))");
        project.write("step.js", step);
        let steps = json!([{ "id": "twice", "loop": [{ "id": "step", "run": "step.js" }], "max": 2, "collect": true }]);
        let result = &project.run(steps, json!({})).json(DONE)["result"];
        assert_ne!(result[0], result[1], "{source}");
    }
}

#[test]
fn a_top_level_may_await_and_build_much() {
    for count in [1_000, 200_000] {
        let step = format!(
            "const rows = await Promise.resolve(Array.from({{ length: {count} }}, (_, id) => ({{ id, name: 'row ' + id }})));
             const base = new URL('https://example.com/a/');
             export default () => new URL(rows.at(-1).name, base).pathname;"
        );
        assert_eq!(run_files(&[("step.js", &step)]).json(DONE)["result"], format!("/a/row%20{}", count - 1));
    }
}

#[test]
fn a_run_keeps_the_imports_that_it_started_with() {
    let project = Project::new();
    project.write("step.ts", "import { version } from './version'; export default () => version");
    project.write("version.ts", "export const version = 'old'");
    let steps = json!([{ "id": "hold", "wait": {} }, { "id": "step", "run": "step.ts" }]);
    project.run(steps, json!({})).json(SUSPENDED);

    project.write("version.ts", "export const version = 'new'");
    project.cli(&["run", "flow.json", "--id", "later"]).json(SUSPENDED);
    for (run, version) in [("r", "old"), ("later", "new")] {
        assert_eq!(project.cli(&["resume", run, "--data", "{}"]).json(DONE)["result"], version);
    }
}
