//! Retrying a run of code, which goes through its recording from the top.

use serde_json::{Value, json};

use super::{Flow, result};
use crate::support::{DONE, FAILED, Reply, SUSPENDED};

/// A step that fails in the first run.
const SHIP: &str = r#"await step.do("ship", async ({ idempotencyKey }) => {
    if (await post("/down", idempotencyKey) === "down") raise("down");
});"#;

fn retry(flow: &Flow, options: &[&str]) -> Reply {
    flow.cli(&[&["retry", "r", "--id", "again"], options].concat())
}

fn reused(run: &Value) -> Vec<&str> {
    let steps = run["steps"].as_object().unwrap().iter().filter(|(_, step)| step["reused"] == true);
    let mut paths: Vec<_> = steps.map(|(path, _)| path.as_str()).collect();
    paths.sort_unstable();
    paths
}

#[test]
fn a_retry_has_the_same_values_and_sends_only_what_failed() {
    let flow = Flow::with(
        json!({ "nodes": [{ "id": "roll", "js": "return Math.random()" }] }),
        &format!(
            r#"const seen = [Math.random(), Date.now(), await get("/slow"), await step.run("roll")];
            await step.do("pay", async () => {{ seen.push(await post("/pay"), await later(5), crypto.randomUUID()) }});
            seen.push(await Promise.race([step.sleep("s", 5), later(5, "timer")]), await step.wait("hold"));
            await step.do("note", () => seen);
            {SHIP}
            return seen;"#
        ),
    );
    flow.run().json(SUSPENDED);
    let seen = flow.answer("hold", json!({ "ok": 1 })).json(FAILED)["steps"]["note"]["output"].take();
    assert_eq!(retry(&flow, &["--dry-run"]).json(DONE)["again"], json!(["ship"]));
    let run = retry(&flow, &[]).json(DONE);
    assert_eq!(run["result"], seen);
    assert_eq!(reused(&run), ["fetch", "hold", "note", "pay", "roll", "s"]);
    assert_eq!(flow.site.lines(), ["GET /slow", "POST /pay", "POST /down", "POST /down"]);
    assert_eq!(flow.site.received()[2].body, flow.site.received()[3].body);
}

#[test]
fn naming_a_step_before_a_divergence_repeats_the_effects_after_it() {
    let flow = Flow::new(&format!(
        r#"const id = await step.do("book", () => crypto.randomUUID(), {{ undo: () => {{}} }});
        await step.do("tell", () => post("/tell", id));
        await post("/bill", id);
        {SHIP}"#
    ));
    flow.run().json(FAILED);
    retry(&flow, &[]).failed("diverged");
    flow.cli(&["retry", "again", "--from", "book"]).json(DONE);
    assert_eq!(flow.site.lines(), ["POST /tell", "POST /bill", "POST /down"].repeat(2));
}

#[test]
fn new_code_goes_on_from_the_old_results() {
    let pay = r#"let calls = 0; const paid = await step.do("pay", async () => (calls++, await post("/pay", "40")));"#;
    let flow = Flow::new(&format!("{pay} return paid.length.wrong.field"));
    flow.run().json(FAILED);
    flow.write(json!({}), &format!("{pay} return [paid, calls, await step.do('new', () => post('/new'))]"));
    assert_eq!(result(retry(&flow, &["--with", "flow.js"])), json!(["/pay", 1, "/new"]));
    assert_eq!(flow.site.lines(), ["POST /pay", "POST /new"]);
}

#[test]
fn an_effect_that_would_change_is_never_repeated() {
    for changed in [
        r#"await step.do("pay", () => post("/pay", "41"));"#,
        r#"await step.do("charge", () => post("/pay", "40"));"#,
        r#"await post("/pay", "40");"#,
        "",
    ] {
        let flow = Flow::new(&format!(r#"await step.do("pay", () => post("/pay", "40")); {SHIP}"#));
        flow.run().json(FAILED);
        flow.write(json!({}), &format!("{changed} {SHIP}"));
        retry(&flow, &["--with", "flow.js"]).failed("diverged");
        assert_eq!(flow.site.lines(), ["POST /pay", "POST /down"], "{changed}");
    }
}

#[test]
fn from_repeats_the_named_step_and_all_after_it() {
    let flow = Flow::new(
        r#"const send = (name) => step.do(name, ({ idempotencyKey }) => post(`/${name}`, idempotencyKey));
        await send("a");
        await step.do("outer", async () => [await send("b"), await send("c")]);
        await send("d");"#,
    );
    flow.run().json(DONE);
    assert_eq!(reused(&retry(&flow, &["--from", "outer/c"]).json(DONE)), ["a", "outer/b"]);
    assert_eq!(flow.site.lines()[4..], ["POST /c", "POST /d"]);
    let keys: Vec<_> = flow.site.received().into_iter().map(|request| request.body).collect();
    assert!(keys[2] == keys[4] && keys[3] != keys[5]);
}

#[test]
fn what_was_undone_goes_again_and_an_effect_after_it_does_not() {
    let flow = Flow::new(&format!(
        r#"await step.do("book", ({{ idempotencyKey }}) => post("/book", idempotencyKey), {{ undo: () => post("/free") }});
        await step.do("read", () => get("/read"));
        await step.do("mail", () => post("/mail"));
        await post("/outside");
        {SHIP}"#
    ));
    flow.run().json(FAILED);
    assert_eq!(reused(&retry(&flow, &[]).json(DONE)), ["fetch", "mail"]);
    assert_eq!(flow.site.lines()[5..], ["POST /free", "POST /book", "GET /read", "POST /down"]);
    assert_ne!(flow.site.received()[0].body, flow.site.received()[6].body);
}

#[test]
fn a_name_that_came_again_is_reused_each_time() {
    let body = r#"for (const n of [1, 2]) await step.do("pay", () => post("/pay")), await post("/outside");"#;
    let flow = Flow::new(&format!("{body} {SHIP}"));
    flow.run().json(FAILED);
    assert_eq!(reused(&retry(&flow, &[]).json(DONE)), ["fetch", "fetch[1]", "pay", "pay[1]"]);
    assert_eq!(flow.site.lines().len(), 6);
}

#[test]
fn a_failure_that_the_code_passed_on_goes_again() {
    let flow = Flow::new(&format!(
        r#"await step.do("pay", () => post("/pay"));
        try {{ {SHIP} }} catch (error) {{ await step.do("warn", () => post("/warn")); raise(`wrapped ${{error}}`) }}"#
    ));
    flow.run().json(FAILED);
    retry(&flow, &[]).json(DONE);
    assert_eq!(flow.site.lines(), ["POST /pay", "POST /down", "POST /warn", "POST /down"]);
}

#[test]
fn an_error_reply_is_asked_for_again_unless_that_could_repeat_an_effect() {
    for (body, status, again) in [
        (r#"await get("/a"); check(await get("/down"))"#, DONE, &["GET /down"][..]),
        (r#"const got = await get("/down"); await get("/a"); check(got)"#, DONE, &["GET /down", "GET /a"]),
        (
            r#"await post("/pay"); const got = await get("/down"); await step.do("a", () => check(got))"#,
            DONE,
            &["GET /down"],
        ),
        (r#"check(await post("/down"))"#, FAILED, &[]),
        (r#"while (await get("/down") === "down"); await post("/pay"); raise("no")"#, FAILED, &[]),
        (r#"await get("/down"); await step.sleep("s", 1); raise("no")"#, FAILED, &[]),
    ] {
        let flow = Flow::new(&format!(r#"const check = (got) => got === "down" && raise("down"); {body}"#));
        flow.run().json(FAILED);
        let sent = flow.site.lines().len();
        retry(&flow, &[]).json(status);
        assert_eq!(flow.site.lines()[sent..], *again, "{body}");
    }
}

#[test]
fn an_approved_request_is_reused_with_its_approval() {
    let flow = Flow::new(&format!(
        r#"const got = [await post("/guarded/a"), await step.do("pay", () => post("/guarded/b"))]; {SHIP} return got"#
    ));
    flow.run().json(SUSPENDED);
    flow.answer("fetch", json!({ "approved": true })).json(SUSPENDED);
    flow.answer("pay/fetch", json!({ "approved": true })).json(FAILED);
    assert_eq!(result(retry(&flow, &[])), json!(["/guarded/a", "/guarded/b"]));
    assert_eq!(flow.site.lines().len(), 4);
}

#[test]
fn the_time_between_the_runs_counts_against_no_timeout() {
    let flow = Flow::new(&format!(
        r#"const deadline = later(2000, "too late");
        const work = async () => {{ await step.sleep("s", 1); await later(20); {SHIP} return "in time" }};
        return Promise.race([deadline, step.do("outer", work, {{ timeout: "2s" }})]);"#
    ));
    flow.run().json(FAILED);
    std::thread::sleep(std::time::Duration::from_secs(2));
    assert_eq!(result(retry(&flow, &[])), "in time");
}

#[test]
fn a_request_is_replayed_beside_a_node_that_is_worked_out_again() {
    let nodes = json!({ "nodes": [{ "id": "n", "with": "({ n: 1 + 1 })", "js": "return ctx.input.n" }] });
    let body = format!(
        r#"let got;
        const both = await Promise.all([step.run("n"), step.do("mail", async () => {{ got = await post("/slow") }})]);
        {SHIP} return [both[0], got];"#
    );
    let flow = Flow::with(nodes.clone(), &body);
    flow.run().json(FAILED);
    flow.write(nodes, &format!("{body} // Another version."));
    assert_eq!(result(retry(&flow, &["--with", "flow.js"])), json!([2, "abcdef"]));
    assert_eq!(flow.count("POST /slow"), 1);
}

#[test]
fn inner_steps_are_reused_whichever_try_they_finished_in() {
    let flow = Flow::new(&format!(
        r#"await step.do("outer", async ({{ attempt }}) => {{
          const cut = step.do("cut", () => post("/hang"));
          let tell;
          const told = new Promise((resolve) => (tell = resolve));
          const kept = step.do("kept", async () => {{ await post("/kept"); await later(100); tell() }});
          if (attempt === 1) await told.then(() => 0).then(() => 0).then(() => 0).then(() => raise("no"));
          await Promise.all([cut, kept]);
        }}, twice); {SHIP}"#
    ));
    assert_eq!(flow.run().json(FAILED)["error"]["step"], "ship");
    assert_eq!(reused(&retry(&flow, &[]).json(DONE)), ["outer", "outer/cut", "outer/kept"]);
    assert_eq!(["POST /hang", "POST /kept"].map(|it| flow.count(it)), [2, 1]);
}

#[test]
fn new_code_may_read_the_clock_and_set_timers_where_the_old_did_not() {
    let pay = r#"await step.do("pay", () => post("/pay"));"#;
    let flow = Flow::new(&format!("{pay} {SHIP}"));
    let ended = flow.run().json(FAILED)["endedAt"].as_u64().unwrap();
    flow.write(
        json!({}),
        &format!("const timer = later(20), began = Date.now(); await timer; {pay} {SHIP} return began"),
    );
    assert!(result(retry(&flow, &["--with", "flow.js"])).as_u64().unwrap() <= ended);
    assert_eq!(flow.count("POST /pay"), 1);
}

#[test]
fn what_upgraded_code_has_drawn_is_recorded_too() {
    let flow = Flow::new(r#"await step.wait("a");"#);
    flow.run().json(SUSPENDED);
    let upgrade = |end: &str| {
        let body = format!(
            r#"const drawn = [crypto.randomUUID(), Date.now(), ctx.runId].join();
            await step.wait("a");
            await step.do("pay", () => post("/pay", drawn));
            await step.wait("b"); {end}"#
        );
        flow.write(json!({}), &body);
        flow.cli(&["upgrade", "r", "--with", "flow.js"]).json(DONE);
    };
    upgrade("");
    flow.answer("a", json!({})).json(SUSPENDED);
    upgrade(&format!("{SHIP} return drawn"));
    flow.answer("b", json!({})).json(FAILED);
    assert_eq!(result(retry(&flow, &[])), json!(flow.site.received()[0].body));
    assert_eq!(flow.count("POST /pay"), 1);
}

#[test]
fn a_result_is_not_given_to_another_call_at_its_path() {
    for (old, new, expected) in [
        (r#"get("/old")"#, r#"get("/new")"#, "/new"),
        (r#"get("/old")"#, r#"post("/new")"#, "/new"),
        (r#"step.sleep("a", 1)"#, r#"step.do("a", () => "new")"#, "new"),
        (r#"step.do("a", () => "old")"#, r#"step.do("a", () => "new")"#, "old"),
    ] {
        let flow = Flow::new(&format!("await {old}; {SHIP}"));
        flow.run().json(FAILED);
        flow.write(json!({}), &format!("const got = await {new}; {SHIP} return got"));
        assert_eq!(result(retry(&flow, &["--with", "flow.js"])), expected, "{new}");
    }
    let flow = Flow::new(&format!(r#"await step.do("a", () => ({{ approved: true }})); {SHIP}"#));
    flow.run().json(FAILED);
    flow.write(json!({}), &format!(r#"await step.wait("a"); {SHIP}"#));
    retry(&flow, &["--with", "flow.js"]).json(SUSPENDED);
}

#[test]
fn a_new_timer_is_not_fired_in_place_of_a_recorded_one() {
    let flow = Flow::new(&format!("await later(5); {SHIP}"));
    flow.run().json(FAILED);
    let work = format!(r#"(async () => {{ await later(5); {SHIP} return "done" }})()"#);
    flow.write(json!({}), &format!(r#"return Promise.race([later(3600e3, "deadline"), {work}])"#));
    assert_eq!(result(retry(&flow, &["--with", "flow.js"])), "done");
}

#[test]
fn a_retry_reads_what_has_been_remembered_since() {
    let body = format!(
        r#"const turns = [...(ctx.previous ?? []), ctx.runId];
        await step.do("think", () => null);
        if (ctx.input.site) {{ {SHIP} }}
        return turns;"#
    );
    let flow = Flow::with(json!({ "key": "'chat'", "remember": true }), &body);
    let turn = |id| result(flow.cli(&["run", "flow.js", "--id", id]));
    turn("one");
    flow.run().json(FAILED);
    assert_eq!(turn("three"), json!(["one", "three"]));
    assert_eq!(result(retry(&flow, &[])), json!(["one", "three", "r"]));
}

#[test]
fn an_upgrade_does_not_change_what_an_open_wait_asks_about() {
    let body = |euros| {
        format!(r#"await step.wait("past", {{ payload: {euros} }}); await step.wait("a", {{ payload: {euros} }})"#)
    };
    let flow = Flow::new(&body(40));
    flow.run().json(SUSPENDED);
    flow.answer("past", json!({})).json(SUSPENDED);
    flow.write(json!({}), &body(4000));
    let why = flow.cli(&["upgrade", "r", "--with", "flow.js"]).refused("cannot_upgrade");
    assert!(why.contains("open wait a another payload"), "{why}");
    flow.write(json!({}), &body(40).replacen("40", "41", 1));
    flow.cli(&["upgrade", "r", "--with", "flow.js"]).json(DONE);
}

#[test]
fn an_sdks_telemetry_does_not_make_a_request_another_one() {
    let body = |header: &str, value| {
        let init = json!({ "method": "POST", "headers": { header: value } });
        format!(r#"await step.do("pay", () => get("/pay", {init})); {SHIP}"#)
    };
    for (header, status) in [("X-Stripe-Client-Telemetry", DONE), ("Stripe-Account", FAILED)] {
        let flow = Flow::new(&body(header, "1"));
        flow.run().json(FAILED);
        flow.write(json!({}), &body(header, "2"));
        retry(&flow, &["--with", "flow.js"]).json(status);
        assert_eq!(flow.count("POST /pay"), 1);
    }
}

#[test]
fn a_saved_run_ends_as_it_did() {
    let check = r#"const check = async (path) => { if (await post(path) === "down") raise("down") };
        const call = (name, path, options) => step.do(name, () => check(path), options);"#;
    for (body, approved) in [
        (r#"await call("a", "/a", { undo: () => check("/undo") }); await call("b", "/down")"#, None),
        (r#"await call("a", "/a", { undo: () => check("/down") }); raise("no")"#, None),
        (r#"await call("a", "/a", { undo: () => call("u", "/down") }); raise("no")"#, None),
        (r#"for (const path of ["/a", "/down"]) await call("mail", path)"#, None),
        (r#"await check("/a"); await check("/down")"#, None),
        (r#"await check("/a"); await step.wait("never")"#, None),
        (r#"await step.do("a", () => step.wait("ok")); await call("b", "/down")"#, Some(true)),
        (r#"await call("pay", "/guarded"); await call("b", "/down")"#, Some(true)),
        (r#"await check("/guarded"); await call("b", "/down")"#, Some(true)),
        (r#"await call("pay", "/guarded")"#, Some(false)),
        (r#"await caught(call("pay", "/guarded")); await call("b", "/down")"#, Some(false)),
        (r#"await step.run("node", ctx.input)"#, Some(true)),
        (r#"await step.run("node", ctx.input)"#, Some(false)),
    ] {
        let (flow, pay) = (Flow::new(""), "await fetch(ctx.input.site + '/guarded'); throw new Error('no')");
        let node = json!({ "id": "node", "js": pay, "allow": { "http": [{ "url": flow.site.url, "approve": true }] } });
        flow.write(json!({ "nodes": [node] }), &format!("{check} {body}"));
        flow.run();
        match approved {
            Some(approved) => flow.cli(&["resume", "r", "--data", &json!({ "approved": approved }).to_string()]),
            None => flow.cli(&["cancel", "r"]),
        };
        for command in [&["replay", "r", "--save", "r.test.yaml"][..], &["test", "r.test.yaml"]] {
            let reply = flow.cli(command);
            assert_eq!(reply.status, DONE, "{body}: {}", reply.stdout);
        }
    }
}
