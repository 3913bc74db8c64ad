//! `fetch`, against servers on loopback.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, RawQuery};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::routing::{any, get};
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::sync::Barrier;

use super::assert_mentions;
use crate::support::site::Site;
use crate::support::{DONE, Project, Reply, SUSPENDED};

/// Runs a body that may reach the servers at `A` and `B`, but not the one at `FORBIDDEN`.
fn run_with_servers(body: &str) -> Reply {
    let runtime = Runtime::new().unwrap();
    let [a, b, forbidden] = [(); 3].map(|()| listen(&runtime));
    let body = format!("const A = '{a}', B = '{b}', FORBIDDEN = '{forbidden}'; {body}");
    Project::new().run(json!([{ "id": "step", "js": body, "allow": { "http": [a, b] } }]), json!({}))
}

/// Starts a server, and gives its URL.
fn listen(runtime: &Runtime) -> String {
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    runtime.spawn(axum::serve(listener, routes()).into_future());
    url
}

#[track_caller]
fn result_of(body: &str) -> Value {
    run_with_servers(body).json(DONE)["result"].take()
}

fn routes() -> Router {
    let describe = async |method: Method, headers: HeaderMap, body: String| {
        let header = |name| headers.get(name).map(|value| value.to_str().unwrap());
        axum::Json(json!([method.as_str(), header("content-type"), header("authorization"), body]))
    };
    let redirect = async |Path(status): Path<u16>, RawQuery(to): RawQuery| {
        (StatusCode::from_u16(status).unwrap(), [("location", to.unwrap_or_default())])
    };
    let three = Arc::new(Barrier::new(3));
    let large = Bytes::from(vec![b'x'; 8 << 20]);
    Router::new()
        .route("/large", get(async move || large))
        .route("/length", any(async |body: Bytes| body.len().to_string()))
        .route("/describe", any(describe))
        .route("/echo", any(async |body: Bytes| body))
        .route("/redirect/{status}", any(redirect))
        .route("/loop", get(async || (StatusCode::FOUND, [("location", "/loop")])))
        .route("/meet", get(async move || three.wait().await.is_leader().to_string()))
        .route("/never", get(std::future::pending::<()>))
        .layer(DefaultBodyLimit::disable())
}

#[test]
fn requests_carry_their_method_headers_and_body() {
    let body = "const ask = async (init) => (await fetch(new URL('/describe', A), init)).json();
        const missing = await fetch(A + '/missing');
        return [
            await ask(),
            await ask({ method: 'post', headers: { Authorization: 'key' }, body: 'é' }),
            await ask({ method: 'PATCH', body: new URLSearchParams({ a: '1 2' }) }),
            [missing.ok, missing.status, await missing.text()],
            (await fetch(A + '/describe')).headers.get('Content-Type'),
        ];";
    let expected = json!([
        ["GET", null, null, ""],
        ["POST", "text/plain;charset=UTF-8", "key", "é"],
        ["PATCH", "application/x-www-form-urlencoded;charset=UTF-8", null, "a=1+2"],
        [false, 404, ""],
        "application/json",
    ]);
    assert_eq!(result_of(body), expected);
}

#[test]
fn large_binary_bodies_go_both_ways() {
    let body = "const sent = Uint32Array.from({ length: 1e6 }, (_, at) => at);
        const back = new Uint32Array(await (await fetch(A + '/echo', { method: 'PUT', body: sent })).arrayBuffer());
        return [back.length, back.every((value, at) => value === at)];";
    assert_eq!(result_of(body), json!([1_000_000, true]));
}

#[test]
fn requests_are_in_flight_together() {
    // The server answers none until it has all three.
    let body = "return (await Promise.all([1, 2, 3].map(() => fetch(A + '/meet')))).map((reply) => reply.status)";
    assert_eq!(result_of(body), json!([200, 200, 200]));
}

#[test]
fn redirects_are_followed_without_leaking_credentials() {
    let body = "const init = { method: 'POST', headers: { authorization: 'key', 'content-type': 'a/b' }, body: 'hi' };
        const follow = async (path) => (await fetch(A + path, init)).json();
        const [moved, manual] = [await fetch(A + '/redirect/301?/echo'), await fetch(A + '/loop', { redirect: 'manual' })];
        return [
            await follow('/redirect/302?/describe'), await follow('/redirect/307?' + B + '/describe'),
            [moved.redirected, moved.url === A + '/echo', manual.status],
            await fetch(A + '/loop').catch((error) => error.message.endsWith('too many redirects')),
        ];";
    assert_eq!(
        result_of(body),
        json!([["GET", null, "key", ""], ["POST", "a/b", null, "hi"], [true, true, 302], true])
    );
}

#[test]
fn a_request_that_is_not_allowed_says_so() {
    for url in ["FORBIDDEN + '/echo'", "A + '/redirect/302?' + FORBIDDEN + '/echo'"] {
        let message = result_of(&format!("return fetch({url}).catch((error) => `${{error}}`)"));
        assert_mentions(message.as_str().unwrap(), &["TypeError: fetch failed", "/echo", "allow.http"]);
    }
    assert_mentions(&run_with_servers("await fetch(FORBIDDEN)").failed("step_failed"), &["allow.http", "flow.json:1:"]);
}

#[test]
fn a_failure_of_the_network_has_nodes_words() {
    let closed = format!("http://{}", std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let body = format!(
        "await fetch('{closed}/a').catch((error) => {{ console.log(error.message + '|' + error.cause.code); throw error }})"
    );
    let ran = Project::new().run(json!([{ "id": "step", "js": body, "allow": { "http": [closed] } }]), json!({}));
    assert_mentions(&ran.failed("step_failed"), &["TypeError: fetch failed, caused by: GET", "/a: could not connect"]);
    assert_mentions(&ran.stderr, &["fetch failed|ECONNREFUSED"]);
}

#[test]
fn a_reply_is_as_in_node() {
    let body = "const reply = await fetch(A + '/a/../missing#part'), head = await fetch(A + '/describe', { method: 'HEAD' });
        const change = async () => reply.headers.set('a', 'b');
        const stream = { method: 'POST', body: new Blob(['a']).stream(), duplex: 'half' };
        return [
            reply.statusText, reply.type, reply.url === A + '/missing', head.body,
            await change().catch((error) => error.name),
            await fetch(A + '/redirect/307?/echo', stream).catch((error) => error.message.endsWith('cannot be sent again')),
            await fetch('http://exa mple.com').catch((error) => error.cause.code),
        ];";
    assert_eq!(result_of(body), json!(["Not Found", "basic", true, null, "TypeError", true, "ERR_INVALID_URL"]));
}

#[test]
fn a_loop_of_timers_does_not_keep_a_reply_away() {
    let body = "let status;
        fetch(A + '/describe').then((reply) => (status = reply.status));
        while (!status) await new Promise((wake) => setTimeout(wake));
        return status;";
    assert_eq!(result_of(body), 200);
}

#[test]
fn a_signal_ends_a_request() {
    let body = "const controller = new AbortController();
        const requests = [AbortSignal.timeout(50), controller.signal].map((signal) => fetch(A + '/never', { signal }));
        controller.abort();
        return Promise.all(requests.map((request) => request.catch((error) => error.name)));";
    assert_eq!(result_of(body), json!(["TimeoutError", "AbortError"]));
}

#[test]
fn more_requests_than_a_guest_has_resources_wait_their_turn() {
    let body = "const numbers = Array.from({ length: 1500 }, (_, n) => n);
        const echo = (n) => fetch(A + '/echo', { method: 'POST', body: n, signal: AbortSignal.timeout(1e6) });
        const timers = Array.from({ length: 5000 }, () => new Promise((wake) => setTimeout(wake, 1)));
        const replies = await Promise.all(numbers.map(echo));
        await Promise.all(timers);
        return [replies.length, await replies[1499].json(), await replies[0].json()];";
    assert_eq!(result_of(body), json!([1500, 1499, 0]));
}

#[test]
fn a_waiting_request_that_is_aborted_or_invalid_is_never_sent_and_holds_up_no_other() {
    let site = Site::ok();
    let body = "const controller = new AbortController(), site = ctx.input.site;
        const ask = (path, init) => fetch(site + path, init).then((reply) => reply.status, (error) => error.name);
        const many = (path, init) => Array.from({ length: 40 }, () => ask(path, init));
        const asked = [
            ...many('/first'),
            ...many('/aborted', { signal: controller.signal }),
            ask('/invalid', { method: 'NO GOOD' }),
            ask('/last'),
        ];
        controller.abort();
        return (await Promise.all(asked)).slice(-4);";
    let steps = json!([{ "id": "step", "js": body, "allow": { "http": [site.url] } }]);
    let run = Project::new().run(steps, json!({ "site": site.url })).json(DONE);
    assert_eq!(run["result"], json!(["AbortError", "AbortError", "TypeError", 200]));
    let mut lines = site.lines();
    lines.sort();
    assert_eq!(lines, [vec!["GET /first"; 40], vec!["GET /last"]].concat());
}

#[test]
fn waiting_requests_go_once_and_in_order_around_an_approval() {
    let (site, project) = (Site::ok(), Project::new());
    let paths = Vec::from_iter((0..100).map(|n| if n == 70 { "/pay".into() } else { format!("/{n}") }));
    let body = "return (await Promise.all(ctx.input.paths.map((path) => fetch(ctx.input.site + path)))).length";
    let rules = json!([site.url, { "url": format!("{}/pay", site.url), "approve": true }]);
    let steps = json!([{ "id": "step", "js": body, "allow": { "http": rules } }]);
    project.run(steps, json!({ "site": site.url, "paths": paths })).json(SUSPENDED);
    assert_eq!(site.lines().len(), 70);
    assert_eq!(project.cli(&["resume", "r", "--data", r#"{"approved":true}"#]).json(DONE)["result"], 100);
    assert_eq!(Vec::from_iter(site.received().into_iter().map(|request| request.path)), paths);
}

#[test]
#[cfg(target_os = "linux")]
fn steps_that_move_large_bodies_at_once_keep_to_the_hosts_memory() {
    let (runtime, project) = (Runtime::new().unwrap(), Project::new());
    let (site, server) = (listen(&runtime), project.serve(&["--max-memory", "256MiB"]));
    let body = "const [reply] = await Promise.all([1, 2].map(() => fetch(ctx.input + '/large')));
        return (await fetch(ctx.input + '/length', { method: 'POST', body: await reply.bytes() })).json();";
    let step = json!({ "id": "move", "js": body, "allow": { "http": [site] } });
    let each = json!({ "id": "each", "foreach": "ctx.input.sites", "concurrency": 40, "do": [step] });
    server.deploy(json!({ "id": "flow", "steps": [each] }));

    let private_kib = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
        status.split_whitespace().skip_while(|word| *word != "RssAnon:").nth(1).unwrap().parse::<u64>().unwrap()
    };
    let (api, mut peak) = ((*server).clone(), 0);
    let running = std::thread::spawn(move || api.run("flow", json!({ "input": { "sites": vec![site; 40] } })));
    while !running.is_finished() {
        peak = peak.max(private_kib());
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    assert_eq!(running.join().unwrap()["result"], json!(vec![8 << 20; 40]));
    assert!(peak <= 256 << 10, "{peak} KiB");
}
