//! The commands for writing workflows: `check`, `graph`, `inspect` and `test`.

use serde_json::{Value, json};

use crate::support::site::Site;
use crate::support::{DONE, FAILED, Project, REFUSED, guest};

fn with_cases(workflow: &str, cases: &str) -> Project {
    let project = Project::new();
    project.write("flows/flow.yaml", workflow).write("flows/flow.test.yaml", format!("workflow: flow.yaml\n{cases}"));
    project
}

#[track_caller]
fn passes(project: &Project, cases: usize) {
    assert_eq!(project.cli(&["test"]).json(DONE)["cases"].as_array().unwrap().len(), cases);
}

fn differences(case: &Value) -> String {
    Vec::from_iter(case["differences"].as_array().unwrap().iter().map(|it| it.as_str().unwrap())).join("\n")
}

#[test]
fn none_of_them_makes_a_store() {
    let project = with_cases("{ id: flow, steps: [{ id: only, run: step.js }] }", "cases: [{ name: runs }]");
    project.write("flows/step.js", "export default () => 1");
    assert_eq!(project.cli(&["check", "flows/flow.yaml"]).json(DONE), json!({ "ok": true }));
    assert!(project.text(&["graph", "flows/flow.yaml"]).stdout.contains("└─ only: run step.js"));
    assert!(project.text(&["graph", "flows/flow.yaml", "--mermaid"]).stdout.starts_with("flowchart"));
    assert_eq!(project.cli(&["graph", "flows/flow.yaml"]).json(DONE)["lists"][0]["nodes"][0]["id"], "only");
    project.cli(&["inspect", "flows/step.js"]).json(DONE);
    assert!(project.text(&["completions", "bash"]).stdout.contains("--older-than"));
    passes(&project, 1);
    assert!(!project.path("state.db").exists());
}

#[test]
fn a_fault_is_shown_in_its_place() {
    let project = with_cases("id: flow\nsteps:\n  - { id: a, slep: 1s }\n", "cases:\n  - { name: a, expct: {} }\n");
    for (command, place, help) in [("check", "flow.yaml:3:14", "`sleep`"), ("test", "flow.test.yaml:3:16", "`expect`")]
    {
        let reply = project.text(&[command, &format!("flows/{}", place.split(':').next().unwrap())]);
        assert!(reply.status == REFUSED && reply.stderr.starts_with("error: unknown key"), "{reply:?}");
        assert!(reply.stderr.contains(place) && reply.stderr.contains(help), "{reply:?}");
    }
}

#[test]
fn a_step_is_inspected_without_a_workflow() {
    let project = Project::new();
    let inspect = |name: &str| project.cli(&["inspect", name]);
    let puppet = inspect(guest("puppet.wasm").to_str().unwrap()).json(DONE);
    assert_eq!(puppet["mayNeed"], json!(["allow.files", "allow.env", "suspend"]));
    assert!(puppet["imports"].as_array().unwrap().contains(&json!("wasmstep:step/ctx@0.1.0")));
    assert_eq!(inspect(guest("empty-object.wat").to_str().unwrap()).json(DONE)["mayNeed"], json!([]));

    project.write("lib/get.js", "export const get = (url) => fetch(url)").write(
        "ask.ts",
        "import { get } from './lib/get.js'; export const suspend = 'next';
         export const config = { required: ['url'] }; export default (ctx) => get(ctx.config.url)",
    );
    let script = inspect("./ask.ts").json(DONE);
    assert_eq!((&script["suspend"], &script["config"]), (&json!("next"), &json!({ "required": ["url"] })));
    assert_eq!((&script["imports"], &script["mayNeed"]), (&json!(["lib/get.js"]), &json!(["allow.http"])));

    project.write("broken.js", "\nexport default (");
    assert!(inspect("broken.js").refused("invalid_workflow").contains("broken.js:2"));
    inspect(guest("bad/core-module.wasm").to_str().unwrap()).refused("invalid_workflow");
}

#[test]
fn time_is_skipped_only_as_far_as_a_case_needs() {
    let workflow = "
id: flow
steps:
  - { id: began, js: 'return { at: Date.now() }' }
  - { id: nap, sleep: 30d, undo: [{ id: back, js: return 1 }] }
  - { id: ask, wait: { signal: paid, timeout: 48h } }
  - { id: days, js: 'return Math.round((Date.now() - ctx.getStepResult(`began`).at) / 864e5)' }";
    let cases = "
cases:
  - { name: at once, then: [answer: {}], expect: { result: 30 } }
  - { name: just in time, then: [pass: 31d, pass: 23h, answer: {}], expect: { result: 32 } }
  - { name: never, expect: { error: { code: wait_timeout }, steps: { days: null, nap/back: { output: 1 } } } }
  - name: too late
    then: [pass: 33d, { answer: {}, refused: not_waiting }]
    expect: { status: failed }
  - { name: early, then: [{ signal: paid, data: { by: card } }], expect: { steps: { ask: { output: { by: card } } } } }
  - { name: still open, then: [{ answer: 1, refused: invalid_answer }], expect: { suspendedStep: ask } }
  - name: cancelled asleep
    then: [expect: { status: running, steps: { nap: { status: running } } }, cancel: true]
    expect: { status: cancelled, steps: { ask: null } }";
    passes(&with_cases(workflow, cases), 7);
}

#[test]
fn stand_ins_take_the_place_of_steps_under_their_nodes_rules() {
    let workflow = "
id: flow
steps:
  - id: each
    foreach: '[1, 2, 3]'
    do: [{ id: price, plugin: price, output: { type: number }, retry: { attempts: 2, delay: 1h } }]";
    let cases = "
steps: { price: { returns: 1 } }
cases:
  - { name: shared, expect: { result: [1, 1, 1] } }
  - name: in turn
    steps: { price: [returns: 7, returns: 8, returns: 9] }
    expect: { result: [7, 8, 9], steps: { price: { attempts: 1 } }, undoFailed: [] }
  - name: closest
    steps: { each/price: { returns: 2 }, 'each[1]/price': [fails: busy, returns: 3] }
    expect: { result: [2, 3, 2] }
  - { name: unfit, steps: { price: { returns: text } }, expect: { error: { code: invalid_output } } }
  - name: for good
    steps: { 'each[0]/price': [{ fails: no, permanent: true }, returns: 3] }
    expect: { error: { message: no } }";
    passes(&with_cases(workflow, cases), 5);

    for (case, known) in [
        ("steps: { prise: { returns: 1 } }", "each/price"),
        ("expect: { steps: { prise: null } }", "each/price"),
        ("expect: { steps: { price: { eror: null } } }", "error"),
        ("expect: { reslt: null }", "result"),
    ] {
        let misspelt = with_cases(workflow, &format!("cases: [{{ name: a, {case} }}]"));
        assert!(misspelt.cli(&["test"]).refused("invalid_input").contains(known));
    }
    let ran = with_cases(
        workflow,
        "cases: [{ name: a, steps: { price: { returns: 1 } }, expect: { steps: { price: null } } }]",
    );
    assert!(differences(&ran.cli(&["test"]).json(FAILED)["cases"][0]).contains("each[2]/price"));
}

#[test]
fn no_request_leaves_and_no_real_secret_is_read() {
    let site = Site::ok();
    let workflow = "
id: flow
steps:
  - id: pay
    js: |
      const send = () => fetch('SITE/' + ctx.input.path, { method: 'POST', body: '{\"n\":1}' }).then(it => it.status, () => 0)
      return [await send(), await send()]
    allow: { http: [{ url: SITE/pay, approve: true, rate: 1/h, headers: { x-key: '${secrets.KEY}' } }, SITE/other] }";
    let cases = "
http: [{ url: SITE/pay, method: post, reply: [status: 201, fails: reset] }]
cases:
  - name: approved
    input: { path: pay }
    then: [expect: { status: suspended, requests: [] }, answer: { approved: true }, answer: { approved: true }]
    expect: { result: [201, 0], requests: [{ json: { n: 1 }, headers: { x-key: secret-KEY } }, {}] }
  - { name: against the rules, input: { path: admin }, expect: { result: [0, 0], requests: [] } }
  - { name: unforeseen, input: { path: other }, expect: { result: [0, 0] } }";
    let mut project = with_cases(&workflow.replace("SITE", &site.url), &cases.replace("SITE", &site.url));
    let cases = project.env("WASMSTEP_SECRET_KEY", "real").cli(&["test"]).json(FAILED)["cases"].take();
    let found = [0, 1, 2].map(|index| differences(&cases[index]));
    assert_eq!(found, ["", "", &format!("`http` has no reply for POST {}/other", site.url)]);
    assert!(site.received().is_empty());
}

#[test]
fn a_model_is_answered_from_the_case() {
    let site = Site::ok();
    let workflow = format!("{{ id: flow, steps: [{{ id: ask, llm: {{ url: '{}/v1', model: small }} }}] }}", site.url);
    let cases = "
http: [{ url: '*', reply: { json: { choices: [{ finish_reason: stop, message: { role: assistant, content: Hi } }] } } }]
cases: [{ name: greets, input: { message: Hello }, expect: { result: Hi, requests: [json: { model: small }] } }]";
    passes(&with_cases(&workflow, cases), 1);
    assert!(site.received().is_empty());
}

#[test]
fn a_single_step_is_tested_with_its_node_s_keys() {
    let project = Project::new();
    project.write("a/tax.js", "export default (ctx) => ctx.input.net * ctx.config.rate").write(
        "a/tax.test.yml",
        "step: { run: tax.js, config: { rate: 2 } }\ncases: [{ name: a, input: { net: 4 }, expect: { result: 8 } }]",
    );
    project
        .write("b/ask.js", "export const suspend = 'next'; export default (ctx) => ctx.input.ask ? ctx.suspend(1) : 2");
    let asked = json!({ "name": "b", "input": { "ask": true }, "then": [{ "answer": { "n": 3 } }], "expect": { "result": { "n": 3 } } });
    let cases = json!({ "step": "ask.js", "cases": [asked, { "name": "c", "expect": { "result": 2 } }] });
    project.write("b/ask.test.json", cases.to_string()).write("node_modules/other.test.yaml", "not ours");
    passes(&project, 3);
    assert_eq!(project.cli(&["test", "b", "--case", "c"]).json(DONE)["cases"].as_array().unwrap().len(), 1);
    project.cli(&["test", "--case", "none such"]).refused("not_found");
}

#[test]
fn a_failed_case_says_where_it_differs() {
    let workflow = "
id: flow
steps:
  - { id: sum, js: 'console.log(`adding`); return { total: ctx.input.items.length }' }
  - { id: gate, branch: [{ when: ctx.input.ask, do: [{ id: ask, wait: {} }] }], otherwise: [{ id: same, js: return ctx.input }] }";
    let cases = "
cases:
  - { name: wrong, input: { items: [1] }, expect: { result: { total: 2 } } }
  - { name: throws }
  - { name: unanswered, input: { items: [], ask: true } }
  - { name: not refused, input: { items: [] }, refused: invalid_input }
  - { name: right, input: { items: [] } }";
    let reply = with_cases(workflow, cases).text(&["test"]);
    assert_eq!(reply.status, FAILED, "{reply:?}");
    for part in [
        "result.total\n        expected 2\n        got      1\n      sum | adding",
        "sum failed with step_failed",
        "gate/ask is waiting for an answer",
        "expected the refusal invalid_input",
        "✓ right",
        "4 of 5 cases failed",
    ] {
        assert!(reply.stdout.contains(part), "{part} is not in {}", reply.stdout);
    }
}
