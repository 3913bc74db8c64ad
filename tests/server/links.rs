use serde_json::{Value, json};

use crate::support::server::{Api, Response, Server, send};
use crate::support::{Project, eventually};

const PUBLIC: &str = "https://flows.example.com/team";

/// A run whose `notify` does all that it can to spread its link, and that link's path.
fn asked(wait: Value) -> (Project, Server, String) {
    let tell = json!({ "id": "tell", "js": "console.log(ctx.input.url); return ctx.input.url" });
    let fail = json!({ "id": "fail", "js": "throw new Error(ctx.input.message)" });
    let answer = json!({
        "type": "object",
        "required": ["approved"],
        "properties": { "amount": { "type": "number", "maximum": 100, "title": "<Amount>" }, "note": { "type": "string" } },
    });
    let mut ask = json!({ "id": "ask", "wait": wait, "answer": answer });
    ask["wait"]["payload"] = json!("ctx.input");
    ask["wait"]["notify"] = json!([tell, fail]);
    let project = Project::new();
    project.write("flow.json", json!({ "id": "flow", "steps": [ask] }).to_string());
    let server = project.serve(&["flow.json", "--public-url", &format!("{PUBLIC}/")]);
    server.run("flow", json!({ "runId": "r 1", "input": { "<b>": "<script>alert(\"x\")</script>", "total": 12.5 } }));
    let url = eventually("the link", || {
        let steps = server.settled("r%201")["steps"].take();
        steps.as_object().unwrap().values().find_map(|step| step["payload"]["url"].as_str().map(String::from))
    });
    (project, server, url.strip_prefix(PUBLIC).unwrap().into())
}

fn submit(visitor: &Api, link: &str, form: &'static str) -> Response {
    send(visitor.request("POST", link).header("content-type", "application/x-www-form-urlencoded").body(form))
}

#[test]
fn looking_uses_nothing_up_and_the_form_answers_once() {
    let (_project, server, link) = asked(json!({}));
    let visitor = server.anonymous();
    assert_eq!(send(visitor.request("HEAD", &link)).status, 200);
    let page = visitor.get(&format!("{link}?approved=true"));
    assert_eq!(page.headers["referrer-policy"], "no-referrer");
    for shown in
        ["&lt;script&gt;alert(&quot;x&quot;)", "&lt;b&gt;", "12.5", "&lt;Amount&gt;", "Reject", "<form method=post"]
    {
        assert!(page.text(200).contains(shown), "{shown}");
    }
    assert_eq!(page.text.matches("<script").count(), 1, "only the console's own");

    submit(&visitor, &link, "").text(400);
    let refused = submit(&visitor, &link, "approved=true&amount=500&note=%3C%2Ftextarea%3Ekept");
    assert!(refused.text(400).contains("&lt;/textarea&gt;kept</textarea>") && refused.text.contains("100"));
    assert_eq!(server.settled("r%201")["status"], "suspended");

    let sent = submit(&visitor, &link, "approved=false&amount=20&note=&%24send=");
    assert_eq!((sent.status, sent.headers["location"].to_str().ok()), (303, link.rsplit('/').next()));
    let run = server.settled("r%201");
    assert_eq!(
        (&run["result"], &run["steps"]["ask"]["answeredBy"]),
        (&json!({ "approved": false, "amount": 20 }), &json!("link"))
    );

    let decision = visitor.get(&link);
    assert!(decision.text(200).contains("<h1>Rejected</h1>") && decision.text.contains("12.5"));
    assert!(!decision.text.contains("<form"));
    assert!(submit(&visitor, &link, "approved=true").text(409).contains("<h1>Rejected</h1>"));
    visitor.post(&link, json!({ "approved": true })).refused(409, "not_waiting");
}

#[test]
fn json_answers_too_and_learns_nothing_of_the_run() {
    let (_project, server, link) = asked(json!({}));
    server.anonymous().post(&link, "{}").refused(400, "invalid_answer");
    assert_eq!(submit(&server.anonymous(), &link, r#"{"approved":true}"#).json(200), json!({ "ok": true }));
    assert_eq!(server.settled("r%201")["result"], json!({ "approved": true }));
}

#[test]
fn a_reader_can_neither_find_nor_build_a_link() {
    let (_project, server, link) = asked(json!({}));
    let (start, key) = link.rsplit_once('/').unwrap();
    let reader = server.scoped("read");
    for view in
        ["/r%201", "/r%201/steps", "/r%201/events?follow=false", "?steps=true"].map(|it| format!("/v1/runs{it}"))
    {
        assert!(server.get(&view).text(200).contains(key), "{view}");
        assert!(!reader.get(&view).text(200).contains(key), "{view}");
    }
    assert!(!reader.get("/metrics").text(200).contains(key) && !server.log().contains(key));

    let wait = start.rsplit('/').next().unwrap();
    let elsewhere = link.replace("r%201", "r2");
    server.run("flow", json!({ "runId": "r2" }));
    for guess in [format!("{start}/{wait}"), format!("{start}/{}", &key[1..]), elsewhere] {
        assert!(!reader.get(&guess).text(404).contains("12.5"));
        reader.post(&guess, json!({ "approved": true })).refused(404, "not_found");
    }

    server.post("/v1/runs/r%201/cancel?wait=90s", "").json(200);
    assert!(server.anonymous().get(&link).text(200).contains("No longer needed"));
    assert!(!reader.get("/v1/runs/r%201/events").text(200).contains(key));
}

#[test]
fn a_link_says_when_its_time_ran_out() {
    let (_project, server, link) = asked(json!({ "timeout": "6s", "default": { "approved": false } }));
    eventually("the timeout", || server.anonymous().get(&link).text(200).contains("<h1>Timed out</h1>").then_some(()));
}
