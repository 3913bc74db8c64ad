//! npm packages and CommonJS.

use serde_json::{Value, json};

use super::assert_mentions;
use crate::support::server::TOKEN;
use crate::support::{DONE, Project, Reply, SUSPENDED};

/// A project whose `app/flow.json` runs `app/step.js`. Each line of `files` is a name, a space and a text.
fn project(step: &str, files: &str) -> Project {
    let project = Project::new();
    project.write("app/flow.json", json!({ "id": "flow", "steps": [{ "id": "step", "run": "step.js" }] }).to_string());
    project.write("app/step.js", step);
    for (name, text) in files.lines().filter_map(|line| line.trim().split_once(' ')) {
        project.write(&name.replace('~', "node_modules/"), text.replace('¶', "\n"));
    }
    project
}

fn run(project: &Project) -> Reply {
    project.cli(&["run", "app/flow.json"])
}

#[track_caller]
fn result(step: &str, files: &str) -> Value {
    run(&project(step, files)).json(DONE)["result"].take()
}

#[test]
fn a_package_gives_its_build_for_workers() {
    let step = r##"
        import a from "conditions"; import b from "conditions/parts/b"; import c from "@scope/fields";
        import d from "only-node"; import e from "mapped"; import f from "#own"; import { sep } from "path";
        import required from "./required.cjs";
        export default () => [a, b, c, d, e, f, sep, required];"##;
    let files = r##"
        app/package.json { "imports": { "#own": { "node": "./absent.js", "default": "./own.js" } } }
        app/own.js export default "own"
        app/required.cjs module.exports = [require("conditions"), require("@scope/fields"), require("path/")]
        ~conditions/package.json { "exports": { ".": { "node": "./no.js", "worker": { "require": "./r.js", "import": "./i.js" } }, "./parts/*": "./lib/*.js" } }
        ~conditions/i.js export default "import"
        ~conditions/r.js module.exports = "require"
        ~conditions/lib/b.js export default "pattern"
        app/~@scope/fields/package.json { "main": "main", "module": "module.js" }
        app/~@scope/fields/main.js module.exports = "main"
        app/~@scope/fields/module.js export default "module"
        ~only-node/package.json { "exports": { "node": "./n.js" } }
        ~only-node/n.js export default "node"
        ~mapped/package.json { "browser": { "fs": false, "os": "./web.js", "./server.js": "./web.js", "./gone.js": false } }
        ~mapped/index.js module.exports = [require("fs"), require("os"), require("./server"), require("./gone")]
        ~mapped/web.js module.exports = "web"
        ~path/index.js module.exports = "installed""##;
    let (mapped, required) = (json!([{}, "web", "web", {}]), json!(["require", "main", "installed"]));
    assert_eq!(result(step, files), json!(["import", "pattern", "module", "node", mapped, "own", "/", required]));
}

#[test]
fn commonjs_runs_as_in_node() {
    let files = r#"
        ~p/index.js exports.early = 1; const b = require("./b"); sloppy = this === exports;¶try { require("absent") } catch (e) { exports.code = e.code }¶Object.assign(exports, { b, sloppy, json: require("./d"), file: __filename, folder: __dirname, late: () => require(sloppy ? "./late" : "./b"), esm: require("./e.mjs"), tries: [1, 2].map(() => { try { return require("./flaky") } catch { return "threw" } }) })
        ~p/b.js module.exports = Object.keys(require("./"))
        ~p/d.json { "d": 1 }
        ~p/late.js module.exports = "late"
        ~p/flaky.js if (!globalThis.tried) throw globalThis.tried = 1; module.exports = "second"
        ~p/e.mjs export default import.meta.url"#;
    let step = "import p from 'p'; export default () => ({ ...p, late: p.late(), marked: p.esm.__esModule })";
    let expected = json!({
        "early": 1, "code": "MODULE_NOT_FOUND", "b": ["early"], "sloppy": true, "json": { "d": 1 }, "late": "late",
        "file": "/node_modules/p/index.js", "folder": "/node_modules/p", "tries": ["threw", "second"],
        "esm": { "default": "file:///node_modules/p/e.mjs" }, "marked": true,
    });
    assert_eq!(result(step, files), expected);
}

#[test]
fn the_default_export_of_commonjs_depends_on_the_importer() {
    let step = r#"
        import main, { named } from "p"; import * as all from "p"; import { named as passed } from "star";
        import whole from "./node.mjs";
        export default async () => [main, named, Object.keys(all), passed, whole, (await import("p")).default];"#;
    let files = r#"
        app/node.mjs export { default } from "p"
        ~p/index.js Object.defineProperty(exports, "__esModule", { value: true }); exports.default = 1; exports["na" + "med"] = 2
        ~star/index.js import { absent } from "./other.js"; export * from "p"
        ~star/other.js exports.other = 1"#;
    assert_eq!(result(step, files), json!([1, 2, ["default", "named"], 2, { "default": 1, "named": 2 }, 1]));
}

#[test]
fn the_es_build_of_a_commonjs_package_has_a_default_export() {
    let step = "import p, { a } from 'p'; import * as all from 'p'; export default () => [p.a, p.b, a, all.b]";
    let files = r#"
        ~p/package.json { "module": "es.js", "sideEffects": false }
        ~p/es.js export const a = 1; export * from "./b.js"
        ~p/b.js export const b = 2"#;
    assert_eq!(result(step, files), json!([1, 2, 1, 2]));
}

#[test]
fn only_a_package_that_depends_on_it_sees_a_version_of_node() {
    let step = "import a from 'xlsx'; import b from 'other'; export default () => [a, b, process.versions]";
    let files = "~xlsx/index.js module.exports = process.versions\n~other/index.js module.exports = process.versions";
    assert_eq!(result(step, files), json!([{ "node": "20.20.2" }, {}, {}]));
}

#[test]
fn an_error_deep_in_a_package_names_the_users_call() {
    let files =
        "~p/index.js const a = () => null.a,¶b = () => a(),¶c = () => b(),¶d = () => c();¶exports.e = () => d()";
    let message = run(&project("import p from 'p'; export default () => p.e()", files)).failed("step_failed");
    assert_mentions(&message, &["(at ../node_modules/p/index.js:1:", "step.js:1:"]);
}

#[test]
fn modules_run_in_the_order_of_the_standard() {
    let step =
        "import './log.js'; import './a.js'; import './waits.js'; import * as c from 'c'; export default () => log";
    let files = r#"
        app/log.js globalThis.log = []; queueMicrotask(() => log.push("job"))
        app/a.js import "./b.js"; import "d"; import "./e.js"; log.push("a")
        app/b.js import "./a.js"; log.push("b")
        app/e.js Math.random(); log.push("e")
        app/waits.js log.push("before"); await 0; log.push("after")
        ~c/index.js log.push("c")
        ~d/index.js log.push("d")"#;
    assert_eq!(result(step, files), json!(["b", "d", "e", "a", "before", "c", "job", "after"]));
}

#[test]
fn what_a_package_without_side_effects_only_passes_on_is_left_out() {
    let files = r#"
        ~p/package.json { "sideEffects": false }
        ~p/index.js export * from "./a.js"; export * from "./b.js"; export { c } from "./c.js"; export * as d from "./d.js"
        ~p/a.js export const a = 1
        ~p/b.js export const b = globalThis.ran = 2
        ~p/c.js export const c = globalThis.ran = 3
        ~p/d.js export const d = 4"#;
    assert_eq!(
        result("import { a, d } from 'p'; export default () => [a, d.d, globalThis.ran]", files),
        json!([1, 4, null])
    );
    assert_eq!(result("export default async () => Object.keys(await import('p'))", files), json!(["a", "b", "c", "d"]));
}

#[test]
fn check_names_what_is_wrong_and_where() {
    let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    let files = format!(
        r#"
        ~needs/index.js ¶import "@scope/absent/sub"
        ~requires/index.js ¶  require("absent")
        ~closed/package.json {{ "exports": "./index.js" }}
        ~broken/index.js exports.a = 1;¶let b = ;
        ~cjs/index.js exports.a = 1
        ~native/index.js require("./addon.node")
        ~native/addon.node binary
        ~deep/package.json {{ "exports": {deep} }}"#
    );
    let cases: [(&str, &[&str]); 9] = [
        ("import 'absent'", &["step.js:1:8", "npm install absent"]),
        ("import 'needs'", &["node_modules/needs/index.js:2:8", "`npm install @scope/absent`"]),
        ("import 'requires'", &["node_modules/requires/index.js:2:", "npm install absent"]),
        ("import 'closed/inner'", &["step.js:1:8", "\"./inner\"", "`exports`"]),
        ("import 'broken'", &["node_modules/broken/index.js:2:9", "SyntaxError"]),
        ("import 'cjs';\nimport { b } from 'cjs'", &["step.js:2:1", "'b'"]),
        ("import 'native'", &["addon.node", "only load JavaScript"]),
        ("import 'deep'", &["deep/package.json"]),
        ("import '/etc/hostname'", &["a relative path"]),
    ];
    for (import, expected) in cases {
        let reply = project(&format!("{import}; export default () => 1"), &files).text(&["check", "app/flow.json"]);
        assert_mentions(&format!("{}{}", reply.stdout, reply.stderr), expected);
    }
}

#[test]
fn what_is_optional_fails_only_when_it_is_reached() {
    let files = r#"
        ~p/index.js exports.load = () => require("absent"); exports.other = () => import("./other.mjs")
        ~p/other.mjs import "absent""#;
    let step = "import p from 'p'; export default () => p.other().catch((error) => error.code)";
    assert_eq!(result(step, files), "ERR_MODULE_NOT_FOUND");
    let message = run(&project("import p from 'p'; export default () => p.load()", files)).failed("step_failed");
    assert_mentions(&message, &["npm install absent", "(at ../node_modules/p/index.js:1:", "step.js:1:"]);
}

#[test]
fn a_users_function_shows_its_source() {
    let step = "const add = (a, b) => a + b; export default () => new Function(`return ${add}`)()(1, 2)";
    assert_eq!(result(step, ""), 3);
}

#[test]
fn a_run_keeps_its_packages_and_the_next_sees_what_was_installed() {
    let project = project("import p from 'p'; export default () => p", "~p/index.js module.exports = 'old'");
    let steps = json!([{ "id": "hold", "wait": {} }, { "id": "step", "run": "app/step.js" }]);
    project.run(steps, json!({})).json(SUSPENDED);
    assert_eq!(run(&project).json(DONE)["result"], "old");

    project.write("app/node_modules/p/index.js", "module.exports = 'nearer'");
    assert_eq!(run(&project).json(DONE)["result"], "nearer");
    assert_eq!(project.cli(&["resume", "r", "--data", "{}"]).json(DONE)["result"], "old");
}

/// As pnpm lays them out.
fn linked_project() -> Project {
    let files = r#"
        ~.pnpm/a/~a/package.json { "main": "lib.js" }
        ~.pnpm/a/~a/lib.js // require("./unused")¶module.exports = require("b"); try { require("./addon.node") } catch {}
        ~.pnpm/a/~a/unused.js unused
        ~.pnpm/a/~a/addon.node binary
        ~.pnpm/b/~b/index.js module.exports = { name: "b" }"#;
    let project = project("import a from 'a'; import b from 'b'; export default () => [a.name, a === b]", files);
    let links = [
        ("a", ".pnpm/a/node_modules/a"),
        ("b", ".pnpm/b/node_modules/b"),
        (".pnpm/a/node_modules/b", "../../b/node_modules/b"),
    ];
    for (name, target) in links {
        std::os::unix::fs::symlink(target, project.path(&format!("node_modules/{name}"))).unwrap();
    }
    project
}

#[tokio::test]
async fn a_workflows_source_holds_only_what_is_reached() {
    let project = linked_project();
    let host = crate::support::host(wasmstep::MemoryStore::new()).build();
    // The second load is from the cache.
    for _ in 0..2 {
        let workflow = host.load(wasmstep::Source::file(project.path("app/flow.json"))).await.unwrap();
        let files = workflow.source().unwrap().files().filter(|(_, bytes)| !bytes.is_empty());
        let names: Vec<_> = files.map(|(name, _)| name.rsplit("node_modules/").next().unwrap()).collect();
        assert_eq!(names, ["a/lib.js", "a/package.json", "b/index.js", "flow.json", "step.js"]);
    }
}

#[test]
fn a_server_gets_the_packages_with_the_deploy_and_reads_none_of_its_own() {
    let (mut project, home) = (linked_project(), Project::new());
    home.write("node_modules/private/index.js", "module.exports = 1");
    let server = home.serve(&[]);
    let version = project.cli(&["deploy", "app/flow.json"]).json(DONE)["version"].take();
    project.env("WASMSTEP_SERVER", &server.url).env("WASMSTEP_TOKEN", TOKEN);
    assert_eq!(project.cli(&["deploy", "app/flow.json"]).json(DONE)["version"], version);
    assert_eq!(server.run("flow", json!({}))["result"], json!(["b", true]));

    let source = wasmstep::Source::memory("flow.yaml", "{ id: other, steps: [{ id: step, run: step.js }] }")
        .with_file("step.js", "import 'private'; export default () => 1")
        .with_base(home.path(""));
    let refusal = server.put("/v1/workflows/other", json!(source)).refused(400, "invalid_workflow");
    assert_mentions(&refusal, &["`private` is not installed"]);
}
