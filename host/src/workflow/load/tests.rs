//! What a load makes of a file. The messages themselves are pinned by the black-box tests.

use async_trait::async_trait;
use bytes::Bytes;
use futures::FutureExt;
use parking_lot::Mutex;

use super::*;
use crate::Digest;
use crate::workflow::plan::{Code, ExprForm, Kind, ROOT, Record, Step};
use crate::workflow::toolchain::{BuildError, Built, Script};

/// Notes what it is asked to build. A "component" is the JSON with which it describes itself, and a script has
/// that in a last comment.
#[derive(Default)]
struct Recorder(Mutex<Vec<String>>);

impl Recorder {
    fn built(&self, note: String, description: Option<Json>) -> Result<Built, BuildError> {
        let code = Code { component: Digest::of(note.as_bytes()), program: None };
        self.0.lock().push(note);
        Ok(Built { code, blobs: Vec::new(), description })
    }
}

#[async_trait]
impl Toolchain for Recorder {
    async fn component(&self, name: &str, bytes: Bytes) -> Result<Built, BuildError> {
        self.built(name.into(), serde_json::from_slice(&bytes).ok())
    }

    async fn script(&self, Script { text, start, .. }: Script) -> Result<Built, BuildError> {
        let description = text.split_once("// describes ").and_then(|(_, json)| json.parse().ok());
        self.built(format!("{}:{}:{} {text}", start.file, start.line, start.column), description)
    }
}

pub(crate) fn load_source(source: &Source) -> Result<Workflow> {
    load(source, &Recorder::default()).now_or_never().unwrap()
}

pub(crate) fn load_text(text: &str) -> Result<Workflow> {
    load_source(&Source::memory("flow.yaml", text.to_owned()))
}

fn refusal(source: &Source) -> String {
    load_source(source).unwrap_err().message
}

fn builds(source: &Source) -> Vec<String> {
    let recorder = Recorder::default();
    load(source, &recorder).now_or_never().unwrap().unwrap();
    recorder.0.into_inner()
}

fn first_step(workflow: &Workflow) -> &Step {
    workflow.plan().steps().next().unwrap()
}

fn config(yaml: &str) -> Result<String> {
    let workflow = load_text(&format!("id: f\nsteps:\n- id: a\n  native: n\n  config: {yaml}\n"))?;
    Ok(first_step(&workflow).config.to_string())
}

#[test]
fn values_keep_their_digits_and_order() {
    let exact = r#"{"z":18446744073709551617,"10":0.10,"2":-1E+999,"a":[true,null,"1"]}"#;
    assert_eq!(config(exact).unwrap(), exact);
    assert_eq!(config("[.5, -.5, 1., 0x1F, ~, True]").unwrap(), "[0.5,-0.5,1.0,31,null,true]");
    let texts = config("[no, 1.2.3, 12:30, 2027-01-02, inf, -x, !!str 7, 1_000]").unwrap();
    assert_eq!(texts, r#"["no","1.2.3","12:30","2027-01-02","inf","-x","7","1_000"]"#);
    assert_eq!(config("{a: &x {k: 1, m: 2}, b: {<<: *x, m: 3}}").unwrap(), r#"{"a":{"k":1,"m":2},"b":{"m":3,"k":1}}"#);
    for ambiguous in ["007", "+4930123", ".inf", "{a: 1, a: 2}", "!foo 1", "! true"] {
        assert!(config(ambiguous).is_err(), "{ambiguous}");
    }
}

#[test]
fn json_that_yaml_would_refuse_is_read() {
    let key = "k".repeat(2000);
    let text = format!(
        "{{\n\t\"id\":\"f\",\"steps\":[{{\"id\":\"a\",\"native\":\"n\",\"config\":{{\"{key}\"\n\t:\"\\ud83d\\ude00\"}}}}]}}"
    );
    assert_eq!(first_step(&load_text(&text).unwrap()).config.as_str(), format!("{{\"{key}\":\"😀\"}}"));
    assert!(load_text(&text.replace("\\ude00", "")).unwrap_err().message.contains("lone surrogate"));
}

#[test]
fn a_file_as_saved_on_windows_has_the_same_version() {
    let clean =
        "id: f\nsteps:\n  - id: a\n    limits: { memory: 64MiB, time: 30s }\n    js: |\n      return `a\n      b`\n";
    let saved = format!("\u{feff}{}", clean.replace('\n', "\r\n").replace("64MiB", "64 mb").replace("30s", "30 S"));
    assert_eq!(load_text(clean).unwrap().version(), load_text(&saved).unwrap().version());
}

#[test]
fn a_bundle_has_the_version_of_the_files_that_it_was_made_from() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        std::fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
        std::fs::write(folder.path().join(name), text).unwrap();
    };
    write("app/flow.yaml", "{id: f, steps: [{id: a, workflow: ../lib/inner.yaml}]}");
    write("lib/inner.yaml", "{id: i, steps: [{id: a, run: s.js, allow: {files: [{host: data, guest: /d}]}}]}");
    write("lib/s.js", "export default () => 1");
    write("lib/unused.js", "");
    let on_disk = load_source(&Source::file(folder.path().join("lib/../app/flow.yaml"))).unwrap();
    let real = folder.path().canonicalize().unwrap();
    assert_eq!(on_disk.paths(), ["lib/inner.yaml", "lib/s.js", "app/flow.yaml"].map(|name| real.join(name)));
    assert_eq!(first_step(&on_disk).allow.files[0].host, real.join("lib/data"));

    let sent = serde_json::to_string(on_disk.source().unwrap()).unwrap();
    drop(folder);
    assert_eq!(load_source(&serde_json::from_str(&sent).unwrap()).unwrap().version(), on_disk.version());
    let mut baseless: serde_json::Value = serde_json::from_str(&sent).unwrap();
    baseless["base"].take();
    assert!(refusal(&serde_json::from_value(baseless).unwrap()).contains("absolute path"));
}

#[test]
fn a_file_that_many_nodes_run_is_built_once() {
    let source = Source::memory("f.yaml", "{id: f, steps: [{id: a, run: s.wasm}, {id: b, workflow: sub/g.yaml}]}")
        .with_file("sub/g.yaml", "{id: g, steps: [{id: a, run: ../s.wasm}]}")
        .with_file("s.wasm", "");
    assert_eq!(builds(&source), ["s.wasm"]);
}

#[test]
fn scripts_are_told_where_they_begin() {
    let text = "id: f
steps:
  - id: a # é
    js: |

        return 1
  - { name: é, id: b, with: 'f(1);', js: x }
  - id: c
    branch:
      - { when: a > 1, do: [{ id: d, sleep: 1s }] }
      - do: [{ id: e, sleep: 1s }]
        when: |
          a &&
          b // why
";
    let expected = [
        "f.yaml:5:9 \nreturn 1\n",
        "f.yaml:7:30 f(1)",
        "f.yaml:7:42 x",
        "f.yaml:10:14 !!(a > 1)",
        "f.yaml:12:11 !!(\na &&\nb // why\n)",
    ];
    assert_eq!(builds(&Source::memory("f.yaml", text)), expected);
}

#[test]
fn only_paths_that_mean_the_same_in_javascript_are_followed_by_the_host() {
    let is_path = |expression: &str| {
        let workflow =
            load_text(&format!("{{id: f, steps: [{{id: a, foreach: '{expression}', do: [{{id: b, js: x}}]}}]}}"));
        matches!(&workflow.unwrap().plan().node(1).kind, Kind::Foreach { items, .. } if matches!(items.form, ExprForm::Path { .. }))
    };
    for path in ["ctx.input", " ctx.inputData.a.$b_1 ", "ctx.inputData.__x", r#"ctx.getStepResult("a-1").b"#] {
        assert!(is_path(path), "{path}");
    }
    for script in [
        "ctx.input.length",
        "ctx.input.__proto__",
        "ctx.input.toString",
        "ctx.input.0",
        "ctx.input.",
        "ctx.config",
        r#"ctx.getStepResult("a" + "b")"#,
    ] {
        assert!(!is_path(script), "{script}");
    }
}

#[test]
fn a_description_is_merged_with_its_node() {
    let described = r#"{"suspend":"again","input":{"type":"object"},"config":{"required":["k"]}}"#;
    let source = |keys: &str| {
        Source::memory("f.yaml", format!("{{id: f, steps: [{{id: a, run: s.wasm, {keys}}}]}}"))
            .with_file("s.wasm", described)
    };
    let workflow = load_source(&source("config: {k: 1}, input: {required: [n]}")).unwrap();
    let step = first_step(&workflow);
    assert_eq!((step.suspend, step.input.0.len()), (Some(crate::Suspend::Again), 2));
    assert_eq!(step.answer.as_json().as_str(), r#"{"type":"object"}"#);
    assert!(refusal(&source("config: {}")).contains("`config` misses"));
    assert!(refusal(&source("config: {k: 1}, suspend: next")).contains("its step describes `again`"));
    assert!(refusal(&source("").with_file("s.wasm", r#"{"inptu":{}}"#)).contains("unknown key `inptu`"));
}

/// Each file holds `width` nodes that nest the next.
fn nested_files(files: usize, width: usize) -> Source {
    let file = |index: usize| {
        let nodes = (0..width).map(|node| format!("{{id: n{node}, workflow: f{}.yaml}},", index + 1));
        format!("{{id: f, steps: [{}]}}", nodes.collect::<String>())
    };
    (1..files)
        .fold(Source::memory("f0.yaml", file(0)), |source, index| {
            source.with_file(format!("f{index}.yaml"), file(index))
        })
        .with_file(format!("f{files}.yaml"), "{id: f, steps: [{id: a, sleep: 1s}]}")
}

#[test]
fn budgets_stop_what_would_explode() {
    let aliases: String = (0..40).map(|n| format!("a{}: &a{} [*a{n}, *a{n}], ", n + 1, n + 1)).collect();
    assert!(config(&format!("{{a0: &a0 x, {aliases}}}")).unwrap_err().message.contains("32 MiB"));
    assert!(config(&"[".repeat(100_000)).is_err());
    assert!(load_text(&("[".repeat(100_000) + &"]".repeat(100_000))).unwrap_err().message.contains("deeper than"));
    assert!(refusal(&nested_files(40, 2)).contains("the workflow"));
    assert!(refusal(&nested_files(1000, 1)).contains("deeper than 64"));
}

/// Test threads have the same 2 MiB of stack as a runtime's.
#[test]
fn the_deepest_workflow_fits_the_stack() {
    let loops = (0..63).fold("{id: a, native: n}".to_owned(), |inner, n| format!("{{id: n{n}, loop: [{inner}]}}"));
    for workflow in [load_source(&nested_files(63, 1)), load_text(&format!("{{id: f, steps: [{loops}]}}"))] {
        assert_eq!(workflow.unwrap().outline().to_string().lines().count(), 65);
    }
}

#[test]
fn a_huge_line_is_shown_in_part() {
    let padding = "é".repeat(500_000);
    let text =
        format!(r#"{{"name":"{padding}","id":"f","{padding}\u001b[2J":1,"stepz":[],"description":"{padding}"}}"#);
    let message = load_text(&text).unwrap_err().message;
    assert!(message.len() < 3000 && message.contains("did you mean `steps`?"), "{message:.3000}");
}

#[test]
fn the_schema_for_editors_agrees_with_the_loader() {
    let schema = crate::workflow::schema::Schemas(vec![crate::workflow::schema::Schema::new(file_schema()).unwrap()]);
    let file = |node: &str| Json::parse(format!(r#"{{"id":"f","steps":[{{"id":"a",{node}}}]}}"#)).unwrap();
    for (node, valid) in [
        (r#""js":"x","retry":{"attempts":2},"allow":{"http":["https://a.example"],"env":{"A":1}}"#, true),
        (r#""branch":[{"when":"x","do":[{"id":"b","wait":null},{"id":"c","sleep":{"until":"x"}}]}]"#, true),
        (r#""js":"x","retry":{"attemps":2}"#, false),
        (r#""js":"x","sleep":"1s""#, false),
        (r#""steps":[]"#, false),
    ] {
        assert_eq!(load_text(file(node).as_str()).is_ok(), valid, "{node}");
        assert_eq!(schema.check(&file(node)).is_ok(), valid, "{node}");
    }
}

/// A script that exports this JSON as `workflow`.
fn exporting(export: &str) -> String {
    format!("// A workflow.\nexport const workflow = {export};\n// describes {{\"workflow\": {export}}}")
}

fn with_scripts(yaml: &str) -> Source {
    Source::memory("flow.yaml", yaml.to_owned())
        .with_file("plain.ts", "export default () => 1")
        .with_file(
            "own.ts",
            exporting(r#"{"id": "own", "input": {"required": ["n"]}, "nodes": [{"id": "a", "sleep": "1s"}]}"#),
        )
        .with_file("class.js", r#"// describes {"cloudflare": true}"#)
}

#[test]
fn a_script_is_a_workflow_file() {
    let export = r#"{"id": "refund", "key": "ctx.input.id", "record": "all", "allow": {"http": ["https://a.example"]},
        "nodes": [{"id": "a", "workflow": "own.ts"}, {"id": "b", "worker": "save"}]}"#;
    let own = exporting(r#"{"id": "own"}"#);
    let source = Source::memory("refund.ts", exporting(export)).with_file("own.ts", own);
    assert_eq!(builds(&source).len(), 2);
    let workflow = load_source(&source).unwrap();
    let drawn = "refund: code refund.ts (key: ctx.input.id; overlap: queue)
│  allow http https://a.example
└─ nodes
   ├─ a: code own.ts
   └─ b: worker save (record: all)
         allow worker save
";
    assert_eq!(workflow.outline().to_string(), drawn);
    let (plan, code) = (workflow.plan(), workflow.plan().node(ROOT).code().unwrap());
    assert!(code.is_file && code.step.record == Record::All && matches!(plan.node(code.calls).kind, Kind::Call));
    assert_eq!(load_source(workflow.source().unwrap()).unwrap().version(), workflow.version());

    let class = Source::memory("flows/order.js", r#"// describes {"cloudflare": true, "workflow": {"id": "no"}}"#);
    assert_eq!(load_source(&class).unwrap().id(), "order");
}

#[test]
fn a_handler_does_not_take_the_path_of_a_nested_scripts_node() {
    let yaml = "{id: f, steps: [{id: pay, workflow: own.ts, onError: [{id: a, js: x}], undo: [{id: b, js: x}]}]}";
    let added = load_source(&with_scripts(yaml)).unwrap().diff(None).added;
    assert_eq!(added, ["pay", "pay/a", "pay/onError:a", "pay/undo:b"]);
}

#[test]
fn a_script_is_built_again_only_if_its_text_did_not_tell_its_variables() {
    let export = r#"{"id": "f", "allow": {"env": {"A": "https://a.example", "B": "${vars.B}/v1"}}}"#;
    assert_eq!(builds(&Source::memory("f.ts", exporting(export))).len(), 1);
    assert_eq!(builds(&Source::memory("f.ts", exporting(&export.replace("env", r"\u0065nv")))).len(), 2);
}

#[test]
fn a_problem_in_an_export_points_into_the_script() {
    let export = "{\n  \"id\": \"f\",\n  \"limits\": { \"time\": \"soon\" },\n  \"steps\": []\n}";
    let message = refusal(&Source::memory("f.ts", exporting(export)));
    assert!(message.contains("f.ts:4:24") && message.contains("f.ts:5:4"), "{message}");
    assert!(message.contains("unknown key `steps` in `workflow`"), "{message}");
    assert!(refusal(&Source::memory("f.ts", "export default () => 1")).contains("exports no `workflow`"));
    let nesting_itself = exporting(r#"{"id": "f", "nodes": [{"id": "a", "workflow": "f.ts"}]}"#);
    assert!(refusal(&Source::memory("f.ts", nesting_itself)).contains("cycle: f.ts -> f.ts"));
}

#[test]
fn each_kind_of_node_refuses_what_it_cannot_have() {
    for (node, told) in [
        ("run: own.ts", "exports `workflow`, so it is not a step"),
        ("run: class.js", "is a Cloudflare workflow"),
        ("code: own.ts", "may not grant itself anything"),
        ("code: a.wasm", "takes a `.ts` or `.js` file"),
        ("workflow: plain.ts", "exports no `workflow`"),
        ("code: plain.ts, retry: {attempts: 2}", "`retry` has no meaning on a `code` node"),
        ("code: plain.ts, allow: {files: [{host: /a, guest: /a}]}", "cannot have `files`"),
        ("code: plain.ts, nodes: [{id: b, js: x, suspend: next}, {id: c, js: x}]", "no step follows it"),
        ("steps: [{id: b, js: x, suspend: next}, {id: c, code: plain.ts}]", "no step follows it"),
        ("js: x, limits: {steps: 5}", "is for a tenant's code"),
        ("worker: w, limits: {memory: 1GiB}", "only `time` applies"),
        ("signal: {workflow: w, name: n}", "`signal` needs `key`"),
        (
            "steps: [{id: b, js: x, output: {type: number}}, {id: c, code: plain.ts, input: {type: object}}]",
            "does not fit",
        ),
        (
            "js: x, allow: {http: [{url: 'https://a.example', approve: {notify: [{id: b, wait: {}}]}}]}",
            "inside `notify`",
        ),
    ] {
        let message = refusal(&with_scripts(&format!("{{id: f, steps: [{{id: a, {node}}}]}}")));
        assert!(message.contains(told), "{node}: {message}");
    }
    for (key, told) in [("remember: true", "`remember` needs `key`"), ("nodes: []", "unknown key `nodes`")] {
        assert!(refusal(&with_scripts(&format!("{{id: f, {key}, steps: [{{id: a, js: x}}]}}"))).contains(told));
    }
}

#[test]
fn a_preview_shows_what_start_signal_and_code_reach() {
    let yaml = "
id: f
key: ctx.input.id
overlap: replace
concurrency: 5
remember: true
cancelOn: [paid]
labels: ctx.input.labels
steps:
- {id: a, start: {workflow: child, wait: true}, undo: [{id: back, code: class.js}]}
- {id: b, signal: {workflow: child, key: ctx.input.id, name: go, all: true}}
- {id: c, code: {plugin: flow}, limits: {steps: 9}, allow: {http: [{url: 'https://a.example', approve: {timeout: 1h}}]}}
";
    let workflow = load_source(&with_scripts(yaml)).unwrap();
    let drawn = workflow.outline().to_string();
    let terms = "labels: ctx.input.labels; overlap: replace; concurrency: 5; remember: true; cancelOn: paid";
    assert!(
        drawn.contains(terms)
            && drawn.contains("c: code plugin flow (limits: steps 9; sealed: true; approval timeout: 1h)"),
        "{drawn}"
    );
    let gains: Vec<_> = workflow.diff(None).granted.iter().map(|grant| grant.access.to_string()).collect();
    assert_eq!(gains, ["start child", "signal go to child", "http https://a.example, once approved"]);
    let changed =
        load_source(&with_scripts(&yaml.replace("replace", "skip").replace("name: go", "name: stop"))).unwrap();
    let diff = "~ the workflow: overlap\n~ b: signal\n! b gains signal stop to child\n";
    assert_eq!(changed.diff(Some(&workflow)).to_string(), diff);
}
