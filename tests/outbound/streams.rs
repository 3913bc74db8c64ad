//! Bodies that stream, for scripts and for components.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::routing::{any, get};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;

use super::{APPROVE, SECRET, assert_secret_is_nowhere, keyed, request_events, result, with_secret};
use crate::support::{DONE, Project, SUSPENDED, eventually, guest};

struct Server {
    url: String,
    shared: Arc<Shared>,
    _runtime: Runtime,
}

struct Shared {
    /// `/next` lets `/events` go on.
    next: Semaphore,
    /// The length of each upload, or nothing if it broke off.
    uploads: Mutex<Vec<Option<usize>>>,
}

fn kibibytes(count: usize) -> impl futures::Stream<Item = io::Result<Bytes>> {
    let block = Bytes::from(vec![b'x'; 64 << 10]);
    stream::iter((0..count).step_by(64)).map(move |at| Ok(block.slice(..(count - at).min(64) << 10)))
}

impl Server {
    fn start() -> Self {
        let events = async |State(shared): State<Arc<Shared>>| {
            Body::from_stream(stream::unfold((shared, 0), async |(shared, n)| {
                shared.next.acquire().await.unwrap().forget();
                Some((io::Result::Ok(format!("data: {n}\n\n")), (shared, n + 1)))
            }))
        };
        let key = async |headers: HeaderMap| {
            Body::from_stream(stream::iter(headers["authorization"].as_bytes().to_vec()).then(async |byte| {
                tokio::time::sleep(Duration::from_millis(2)).await;
                io::Result::Ok(vec![byte])
            }))
        };
        let broken = async || Body::from_stream(kibibytes(1024).chain(stream::iter([Err(io::Error::other("broken"))])));
        let count = async |State(shared): State<Arc<Shared>>, headers: HeaderMap, body: Body| {
            let length = body.into_data_stream().try_fold(0, async |sum, chunk| Ok(sum + chunk.len())).await.ok();
            shared.uploads.lock().unwrap().push(length);
            format!(
                "{} {}",
                length.unwrap_or(0),
                if headers.contains_key("content-length") { "sized" } else { "chunked" }
            )
        };
        let shared = Arc::new(Shared { next: Semaphore::new(1), uploads: Mutex::default() });
        let routes = Router::new()
            .route("/kib/{count}", get(async |Path(count)| Body::from_stream(kibibytes(count))))
            .route("/events", get(events))
            .route("/next", get(async |State(shared): State<Arc<Shared>>| shared.next.add_permits(1)))
            .route("/key", get(key))
            .route("/broken", get(broken))
            .route("/count", any(count))
            .route("/echo", any(async |body: Body| body));
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(axum::serve(listener, routes.with_state(shared.clone())).into_future());
        Self { url, shared, _runtime: runtime }
    }

    fn script(&self, rules: Value, body: &str) -> Value {
        let put = "const put = async (path, body, headers) =>
            (await fetch(site + path, { method: 'PUT', body, headers, duplex: 'half' })).text();";
        let js = format!("const site = '{}'; {put}\n{body}", self.url);
        json!({ "id": "s", "allow": { "http": rules }, "limits": { "memory": "24MiB", "time": "5m" }, "js": js })
    }

    fn relay(&self, rules: Value, mut input: Value) -> Value {
        input["site"] = self.url.strip_prefix("http://").into();
        let limits = json!({ "memory": "24MiB", "time": "5m" });
        json!({ "id": "s", "run": guest("relay.wasm"), "with": input.to_string(), "allow": { "http": rules }, "limits": limits })
    }

    fn result(&self, body: &str) -> Value {
        result(&Project::new(), self.script(json!([self.url]), body))
    }

    fn uploads(&self) -> Vec<Option<usize>> {
        eventually("an upload", || Some(self.shared.uploads.lock().unwrap().clone()).filter(|all| !all.is_empty()))
    }
}

#[test]
fn a_download_far_larger_than_the_steps_memory_is_passed_on_as_an_upload() {
    let server = Server::start();
    let rules = json!([keyed(&server.url)]);
    let script = server.script(rules.clone(), "return put('/count', (await fetch(site + '/kib/102400')).body)");
    for step in [script, server.relay(rules, json!({ "from": "/kib/102400", "to": "/count" }))] {
        let project = with_secret();
        assert_eq!(result(&project, step), format!("{} chunked", 100 << 20));
        assert_eq!(Vec::from_iter(request_events(&project).iter().map(|event| event["status"].clone())), [200, 200]);
    }
}

#[test]
fn a_body_has_a_length_where_one_is_known() {
    let server = Server::start();
    let body = "const parts = async function* () { yield 'ab'; yield new Uint8Array(3); };
        const sized = (length) => put('/count', parts(), { 'content-length': length }).catch((error) => error.cause.message);
        return [await put('/count', 'é'.repeat(1e6)), await put('/count', parts()), await sized(5), await sized(2), await sized(9)];";
    let wrong = |length| format!("it does not have the {length} bytes that its Content-Length says");
    assert_eq!(server.result(body), json!(["2000000 sized", "5 chunked", "5 sized", wrong(2), wrong(9)]));
    let small = server.relay(json!([server.url]), json!({ "from": "/kib/100", "to": "/count" }));
    assert_eq!(result(&Project::new(), small), "102400 sized");
}

#[test]
fn each_event_arrives_before_the_next_is_sent() {
    let server = Server::start();
    let body = "const seen = [];
        for await (const text of (await fetch(site + '/events')).body.pipeThrough(new TextDecoderStream())) {
            if (seen.push(text) === 3) return seen;
            await fetch(site + '/next');
        }";
    let seen = result(&with_secret(), server.script(json!([keyed(&server.url)]), body));
    assert_eq!(seen, json!(["data: 0\n\n", "data: 1\n\n", "data: 2\n\n"]));
}

#[test]
fn a_secret_that_comes_byte_by_byte_is_blanked() {
    let server = Server::start();
    let rules = json!([keyed(&server.url)]);
    let script = server.script(rules.clone(), "return (await fetch(site + '/key')).text()");
    for step in [script, server.relay(rules, json!({ "from": "/key", "to": "/echo" }))] {
        let project = with_secret();
        let ran = project.run(json!([step]), json!({}));
        assert_eq!(ran.json(DONE)["result"], "Bearer [secret]", "not {SECRET}");
        assert_secret_is_nowhere(&project, ran);
    }
}

#[test]
fn a_reply_that_breaks_off_fails_its_reader_and_the_upload_that_it_feeds() {
    let (server, project) = (Server::start(), Project::new());
    let body = "return put('/count', (await fetch(site + '/broken')).body).catch((error) => error.cause.cause.message)";
    let message = result(&project, server.script(json!([server.url]), body));
    assert!(message.as_str().unwrap().contains("/broken: no whole reply came"), "{message}");
    assert_eq!(server.uploads(), [None]);
    assert!(request_events(&project).iter().any(|event| event["status"] == 200 && event["error"].is_string()));
}

#[test]
fn an_upload_that_its_step_leaves_does_not_look_finished() {
    let server = Server::start();
    let project = Project::new();
    let step = server.relay(json!([server.url]), json!({ "from": "/kib/20000", "to": "/count", "most": 10 << 20 }));
    project.write("flow.json", json!({ "id": "flow", "steps": [step] }).to_string());
    let host = project.serve(&["flow.json"]);
    assert_eq!(host.run("flow", json!({}))["status"], "success");
    assert_eq!(server.uploads(), [None]);
}

#[test]
fn a_signal_ends_a_body() {
    let body = "const controller = new AbortController();
        const reader = (await fetch(site + '/events', { signal: controller.signal })).body.getReader();
        await reader.read();
        setTimeout(() => controller.abort(), 10);
        const endless = (await fetch(site + '/kib/1000000000', { signal: AbortSignal.timeout(2000) })).body;
        const ends = [reader.read(), endless.pipeTo(new WritableStream())];
        return Promise.all(ends.map((end) => end.catch((error) => error.name)));";
    assert_eq!(Server::start().result(body), json!(["AbortError", "TimeoutError"]));
}

#[test]
fn replies_that_nobody_reads_hold_up_no_other() {
    // More than an execution has connections. The first are dropped, and the others kept until all have come.
    let body = "for (let n = 0; n < 300; n++) await fetch(site + '/kib/300');
        const replies = await Promise.all(Array.from({ length: 280 }, () => fetch(site + '/kib/300')));
        let sum = 0;
        for (const reply of replies) sum += (await reply.bytes()).length;
        return sum >> 10;";
    let server = Server::start();
    let mut step = server.script(json!([server.url]), body);
    step["limits"]["memory"] = "256MiB".into();
    assert_eq!(result(&Project::new(), step), 280 * 300);
}

#[test]
fn a_streamed_body_that_needs_approval_is_shown_whole_and_sent_once() {
    let (server, project) = (Server::start(), Project::new());
    let rules = json!([server.url, { "url": format!("{}/count", server.url), "approve": true }]);
    let body = "return put('/count', (async function* () { yield 'a'; yield await put('/echo', 'b'); })())";
    let asked = project.run(json!([server.script(rules.clone(), body)]), json!({})).json(SUSPENDED);
    assert_eq!(asked["suspendPayload"]["body"], "ab");
    assert_eq!(project.cli(&APPROVE).json(DONE)["result"], "2 sized");
    assert_eq!(server.uploads(), [Some(2)]);

    for (memory, remedy) in [("256MiB", "another step"), ("24MiB", "`limits.memory`")] {
        let mut step = server.script(rules.clone(), "await fetch(site + '/kib/34000')");
        step["limits"]["memory"] = memory.into();
        let message = Project::new().run(json!([step]), json!({})).failed("step_failed");
        assert!(message.contains(remedy), "{message}");
    }
}

#[test]
fn a_test_case_sees_all_of_a_streamed_body() {
    let js = "const { body } = await fetch('https://example.com/from');
        await fetch('https://example.com/to', { method: 'PUT', body, duplex: 'half' });";
    let flow =
        json!({ "id": "flow", "steps": [{ "id": "s", "js": js, "allow": { "http": ["https://example.com"] } }] });
    let http = json!([{ "url": "https://example.com/*", "reply": { "text": "tea" } }]);
    let case = json!({ "name": "copies", "http": http, "expect": { "requests": [{ "text": "" }, { "text": "tea" }] } });
    let project = Project::new();
    project.write("flow.json", flow.to_string());
    project.write("flow.test.yaml", json!({ "workflow": "./flow.json", "cases": [case] }).to_string());
    let tested = project.text(&["test", "flow.test.yaml"]);
    assert_eq!(tested.status, DONE, "{tested:?}");
}
