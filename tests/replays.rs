//! Running a run's steps again, offline, on what they saw.

use serde_json::{Value, json};

use crate::support::server::TOKEN;
use crate::support::site::{Site, reply};
use crate::support::{DONE, FAILED, Project, SUSPENDED, guest};

fn shop() -> Site {
    Site::new(|_| reply(200, &[("x-order", "7")], r#"{"sum":40}"#))
}

fn verdicts(replay: &Value) -> Value {
    Value::Object(
        replay["steps"].as_object().unwrap().iter().map(|(path, it)| (path.clone(), it["verdict"].clone())).collect(),
    )
}

/// Its last step reads `field` from a reply that has only `sum`.
fn flow(site: &Site, field: &str, more: Value) -> String {
    let rule = json!({ "url": site.url, "headers": { "authorization": "${secrets.KEY}" } });
    let pay = format!(
        "const body = JSON.stringify([Math.random(), Date.now(), ctx.idempotencyKey, ctx.getStepResult('pure')]);
        const order = await (await fetch('{}/order', {{ method: 'POST', body }})).json();
        return order.{field}.toFixed(2)",
        site.url
    );
    let mut flow = json!({ "id": "flow", "steps": [
        { "id": "pure", "js": "console.log('hello'); return ctx.input.n + 1" },
        { "id": "clock", "js": "return Date.now()" },
        { "id": "look", "js": format!("return (await fetch('{}/look')).status", site.url), "allow": { "http": [site.url] } },
        { "id": "pay", "js": pay, "allow": { "http": [rule] } },
    ] });
    flow.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    flow.to_string()
}

fn failed(site: &Site, more: Value) -> Project {
    let project = Project::new();
    project.write("flow.json", flow(site, "total", more.clone())).write("fixed.json", flow(site, "sum", more));
    let run = ["run", "flow.json", "--id", "r", "--input", r#"{"n":1}"#];
    assert_eq!(
        project.command(&run).env("WASMSTEP_SECRET_KEY", "hunter2hunter2").output().unwrap().status.code(),
        Some(FAILED)
    );
    project
}

#[test]
fn a_failed_step_fails_the_same_and_then_passes_with_its_fix() {
    let site = shop();
    let project = failed(&site, json!({}));
    let same = project.cli(&["replay", "r"]).json(DONE);
    assert_eq!(verdicts(&same), json!({ "pure": "same", "clock": "unrecorded", "look": "unrecorded", "pay": "same" }));
    assert_eq!(same["steps"]["pay"]["now"]["error"]["code"], "step_failed");

    let server = project.serve(&[]);
    let laptop = Project::new();
    laptop.write("fixed.json", flow(&site, "sum", json!({})));
    let replay = |more: &[&str]| {
        let mut command = laptop.command(&[&["replay", "r", "--server", &server.url], more].concat());
        crate::support::Reply::from(command.env("WASMSTEP_TOKEN", TOKEN).output().unwrap())
    };
    assert_eq!(verdicts(&replay(&["--json"]).json(DONE)), verdicts(&same));
    let fixed = replay(&["--with", "fixed.json", "--step", "pay", "--json"]).json(FAILED);
    assert_eq!(
        (verdicts(&fixed), &fixed["steps"]["pay"]["now"]),
        (json!({ "pay": "different" }), &json!({ "output": "40.00" }))
    );
    assert!(replay(&["--with", "fixed.json", "--save", "r.test.yaml"]).stdout.contains(r#"+ "40.00""#));
    laptop.cli(&["test"]).json(DONE);
    replay(&["--step", "nothing", "--json"]).refused("not_found");
    assert_eq!(site.lines(), ["GET /look", "POST /order"]);

    let shown = server.get("/v1/runs/r/recording?step=pay");
    assert!(!shown.text.contains("hunter2"));
    assert_eq!(shown.json(200)["tries"][0]["requests"][0]["reply"]["body"], r#"{"sum":40}"#);
    let reader = server.scoped("read");
    for path in ["recording?step=pay", "export"] {
        reader.get(&format!("/v1/runs/r/{path}")).refused(403, "forbidden");
    }
}

#[test]
fn record_says_which_tries_are_kept() {
    let site = shop();
    let kept = |record: &str| verdicts(&failed(&site, json!({ "record": record })).cli(&["replay", "r"]).json(DONE));
    assert_eq!(kept("all"), json!({ "pure": "same", "clock": "same", "look": "same", "pay": "same" }));
    assert_eq!(kept("none")["pay"], "unrecorded");
}

#[test]
fn a_changed_step_that_needs_no_recording_is_different() {
    let project = Project::new();
    let steps = |factor: u32| {
        let scale = json!({ "id": "scale", "js": format!("return ctx.getStepResult('base') * ctx.getStepResult('own') * {factor}") });
        json!([
            { "id": "base", "js": "return 10" },
            { "id": "each", "foreach": "[1, 2]", "do": [{ "id": "own", "js": "return ctx.input" }, scale] },
        ])
    };
    project.run(steps(1), json!({})).json(DONE);
    project.write("new.json", json!({ "id": "flow", "steps": steps(3) }).to_string());
    let replay = project.cli(&["replay", "r", "--with", "new.json", "--step", "each[1]"]).json(FAILED);
    let expected = json!({ "verdict": "different", "was": { "output": 20 }, "now": { "output": 60 } });
    assert_eq!(replay["steps"]["each[1]/scale"], expected);
    assert_eq!(verdicts(&replay), json!({ "each[1]/own": "same", "each[1]/scale": "different" }));
}

#[test]
fn a_case_that_is_saved_by_way_of_a_parent_folder_finds_its_workflow() {
    let project = Project::new();
    project.write("a/keep", "").write("b/keep", "");
    project.run(json!([{ "id": "one", "js": "return 1" }]), json!({})).json(DONE);
    project.cli(&["replay", "r", "--with", "flow.json", "--save", "a/../b/r.test.yaml"]).json(DONE);
    project.cli(&["test"]).json(DONE);
}

#[test]
fn a_step_that_was_handed_a_secret_is_never_recorded() {
    let mut project = Project::new();
    project.env("WASMSTEP_SECRET_KEY", "hunter2hunter2");
    project.run(json!([{ "id": "sign", "js": "throw 1", "allow": { "secrets": ["KEY"] }}]), json!({})).json(FAILED);
    assert_eq!(verdicts(&project.cli(&["replay", "r"]).json(DONE)), json!({ "sign": "unrecorded" }));
    assert_eq!(project.serve(&[]).get("/v1/runs/r/recording?step=sign").json(200), json!({ "tries": [] }));
}

#[test]
fn code_is_replayed_function_by_function() {
    let (project, site) = (Project::new(), shop());
    let write = |path: &str, field: &str| {
        let code = format!(
            r#"export const workflow = {{ id: "flow", allow: {{ http: ["{0}"] }} }};
            export default async function (ctx, step) {{
                const drawn = await step.do("draw", () => Math.random());
                return await step.do("pay", async () => (await (await fetch(`{0}/{path}/${{drawn}}`)).json()).{field}.toFixed(2));
            }}"#,
            site.url
        );
        project.write("flow.ts", code);
    };
    write("order", "total");
    project.cli(&["run", "flow.ts", "--id", "r"]).json(FAILED);
    let (sent, replay) = (site.received().len(), || project.cli(&["replay", "r", "--with", "flow.ts"]));
    assert_eq!(verdicts(&replay().json(DONE)), json!({ "draw": "same", "pay": "same", "flow": "same" }));
    write("other", "sum");
    assert_eq!(replay().json(DONE)["steps"]["pay"]["verdict"], "unrecorded");
    write("order", "sum");
    let fixed = replay().json(FAILED);
    assert_eq!(verdicts(&fixed), json!({ "draw": "same", "pay": "different" }));
    assert_eq!((&fixed["steps"]["pay"]["now"]["output"], site.received().len()), (&json!("40.00"), sent));

    project.cli(&["replay", "r", "--with", "flow.ts", "--save", "r.test.yaml"]).json(FAILED);
    project.cli(&["test"]).json(DONE);
    write("order", "total");
    project.cli(&["test"]).json(FAILED);
    let shown = project.serve(&[]).get("/v1/runs/r/recording?step=pay").json(200);
    let request = &shown["tries"][0]["requests"][0];
    assert!(request["url"].as_str().unwrap().starts_with(&format!("{}/order/0.", site.url)), "{shown}");
    assert_eq!(
        json!([request["reply"]["headers"]["x-order"], request["reply"]["body"]]),
        json!(["7", r#"{"sum":40}"#])
    );
    assert_eq!(site.received().len(), sent);
}

#[test]
fn a_components_streams_are_replayed() {
    let (project, text) = (Project::new(), "x".repeat(3 << 20));
    let site = Site::new(move |request| match &*request.method {
        "GET" => reply(200, &[], &text),
        _ => reply(200, &[], request.body.len().to_string()),
    });
    let steps = |output: &str| json!([{ "id": "relay", "run": guest("relay.wasm"), "allow": { "http": [site.url] }, "output": { "type": output } }]);
    project
        .run(steps("number"), json!({ "site": format!("127.0.0.1:{}", site.port), "from": "/a", "to": "/b" }))
        .json(FAILED);
    assert_eq!(verdicts(&project.cli(&["replay", "r"]).json(DONE)), json!({ "relay": "same" }));
    project.write("fixed.json", json!({ "id": "flow", "steps": steps("string") }).to_string());
    let fixed = project.cli(&["replay", "r", "--with", "fixed.json"]).json(FAILED);
    assert_eq!((&fixed["steps"]["relay"]["now"]["output"], site.received().len()), (&json!("3145728"), 2));
}

#[test]
fn a_models_answer_is_replayed_without_its_key() {
    let answer = json!({ "choices": [{ "message": { "role": "assistant", "content": r#"{"euros":"40"}"# }, "finish_reason": "stop" }] });
    let site = Site::new(move |_| reply(200, &[("content-type", "application/json")], answer.to_string()));
    let llm = json!({ "url": site.url, "model": "m", "prompt": "'how much?'", "key": "${secrets.KEY}" });
    let output = json!({ "type": "object", "properties": { "euros": { "type": "number" } } });
    let mut project = Project::new();
    project.env("WASMSTEP_SECRET_KEY", "hunter2hunter2");
    project.run(json!([{ "id": "ask", "llm": llm, "output": output }]), json!({})).failed("invalid_output");
    let replay = project.command(&["replay", "r", "--json"]).env_remove("WASMSTEP_SECRET_KEY").output().unwrap();
    assert_eq!(verdicts(&crate::support::Reply::from(replay).json(DONE)), json!({ "ask": "same" }));
    assert_eq!(site.received().len(), 1);
}

#[test]
fn a_finished_run_is_replayed_on_what_it_remembered() {
    let project = Project::new();
    let steps = json!([{ "id": "count", "js": "return (ctx.previous ?? 0) + 1" }]);
    project.write("flow.json", json!({ "id": "flow", "key": "'one'", "remember": true, "steps": steps }).to_string());
    for run in ["first", "second"] {
        project.cli(&["run", "flow.json", "--id", run]).json(DONE);
    }
    assert_eq!(verdicts(&project.cli(&["replay", "second"]).json(DONE)), json!({ "count": "same" }));
}

#[test]
fn a_saved_case_has_the_runs_variables_and_what_it_remembered_and_finds_code() {
    let mut project = Project::new();
    let code = r#"export const workflow = { id: "count", key: "'k'", remember: true, allow: { env: { BY: "${vars.BY}" } } };
        export default async (ctx) => {
            if (ctx.previous === 2 && process.env.BY === "2") throw new Error("twice");
            return Number(process.env.BY);
        }"#;
    project.env("WASMSTEP_VAR_BY", "2").write("count.ts", code);
    project.cli(&["run", "count.ts"]).json(DONE);
    project.cli(&["run", "count.ts", "--id", "r"]).failed("step_failed");
    project.cli(&["replay", "r", "--save", "r.test.yaml"]).json(DONE);
    project.env("WASMSTEP_VAR_BY", "3").cli(&["test", "r.test.yaml"]).json(DONE);
}

#[test]
fn a_saved_case_answers_a_step_that_runs_again_or_stands_in_for_it() {
    let (fails, succeeds) = ("throw new Error('no')", "return 1");
    for (record, end, given, kept) in [
        ("failed", fails, &[4][..], &[4][..]),
        ("all", succeeds, &[3, 4], &[3, 4]),
        ("failed", succeeds, &[4], &[]),
        ("none", fails, &[4], &[]),
    ] {
        let (project, js) = (Project::new(), format!("if (ctx.resumeData?.n !== 4) return ctx.suspend({{}}); {end}"));
        let retry = json!({ "attempts": 2, "delay": "1ms" });
        let step = json!({ "id": "s", "js": js, "suspend": "again", "record": record, "retry": retry });
        project.run(json!([step]), json!({})).json(SUSPENDED);
        for n in given {
            project.cli(&["resume", "r", "--data", &json!({ "n": n }).to_string()]);
        }
        project.cli(&["replay", "r", "--save", "r.test.json"]).json(DONE);
        let saved: Value = std::fs::read_to_string(project.path("r.test.json")).unwrap().parse().unwrap();
        let then = Vec::from_iter(kept.iter().map(|n| json!({ "answer": { "n": n }, "step": "s" })));
        assert_eq!(saved["cases"][0]["then"], json!(then), "{record}: {end}");
        project.cli(&["test"]).json(DONE);
    }
}
