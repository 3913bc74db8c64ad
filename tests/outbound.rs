//! Steps' HTTP requests: rules, secrets, rates and approval.

mod streams;

use std::fs;
use std::io::Write;
use std::process::Stdio;
use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::site::{Site, reply};
use crate::support::{DONE, Project, Reply, SUSPENDED, eventually};

const SECRET: &str = "sk/live+9f2c7e41d0";

/// A step with `site` for the server's URL, and `get`, which gives a reply's text or why there was none.
fn step(site: &Site, rules: Value, body: &str) -> Value {
    let get = "const get = (url, init) => fetch(url, init).then(reply => reply.text(), error => error.message);";
    json!({ "id": "s", "allow": { "http": rules }, "js": format!("const site = '{}'; {get}\n{body}", site.url) })
}

fn result(project: &Project, step: Value) -> Value {
    project.run(json!([step]), json!({})).json(DONE)["result"].take()
}

fn request_events(project: &Project) -> Vec<Value> {
    let events = project.cli(&["events", "r"]).stdout;
    events
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .filter(|it| it["type"] == "http.request")
        .collect()
}

fn with_secret() -> Project {
    let mut project = Project::new();
    project.env("WASMSTEP_SECRET_KEY", SECRET);
    project
}

fn keyed(url: &str) -> Value {
    json!({ "url": url, "headers": { "Authorization": "Bearer ${secrets.KEY}" } })
}

#[test]
fn a_refusal_names_the_rule_to_add() {
    let (site, project) = (Site::ok(), Project::new());
    let steps = json!([{ "id": "s", "js": format!("await fetch('{}/users?id=1')", site.url) }]);
    let message = project.run(steps, json!({})).failed("step_failed");
    assert!(message.contains(&format!("add `{}/users` to the node's `allow.http`", site.url)), "{message}");
    assert!(request_events(&project)[0]["error"].is_string());

    let post = step(&site, json!([{ "url": site.url, "methods": ["GET"] }]), "await fetch(site, { method: 'POST' })");
    assert!(Project::new().run(json!([post]), json!({})).failed("step_failed").contains("add POST to its rule's"));
    assert!(site.lines().is_empty());
}

#[test]
fn no_request_leaves_without_a_rule() {
    let other = Site::ok();
    let away = other.url.clone();
    let site = Site::new(move |request| match request.path.as_str() {
        "/api/away" => reply(302, &[("location", &away)], ""),
        "/api/up" => reply(307, &[("location", "/admin")], ""),
        _ => reply(200, &[], "ok"),
    });
    let body = format!(
        "const paths = ['/api/away', '/api/up', '/apix', '/api/../admin', '/api/%2e%2e/admin', '/api/..%2fadmin'];
         const answers = [];
         for (const path of paths) answers.push(await get(site + path));
         answers.push(await get(site + '/api', {{ method: 'DELETE' }}));
         answers.push(await get(site + '/api', {{ headers: {{ 'x-http-method-override': 'DELETE' }} }}));
         answers.push(await get('http://localhost:{}/api'), await get('{}/api'));
         return [answers.filter(answer => !answer.includes('denied')), await get(site + '/api/fine')];",
        site.port, other.url
    );
    let mut project = Project::new();
    project.env("http_proxy", &other.url).env("no_proxy", "").env("NO_PROXY", "");
    let rules = json!([{ "url": format!("{}/api", site.url), "methods": ["get"] }]);
    assert_eq!(result(&project, step(&site, rules, &body)), json!([[], "ok"]));
    assert_eq!(site.lines(), ["GET /api/away", "GET /api/up", "GET /api/fine"]);
    assert!(other.lines().is_empty());
}

#[test]
fn localhost_is_reached_where_the_rule_says_so_and_each_request_is_an_event() {
    let (site, project) = (Site::new(|request| reply(201, &[], &request.body)), Project::new());
    let url = format!("http://localhost:{}/a", site.port);
    let body = format!("return (await get('{url}', {{ method: 'PUT', body: 'é'.repeat(500000) }})).length");
    assert_eq!(result(&project, step(&site, json!([url]), &body)), 500_000);
    let [event] = request_events(&project).try_into().unwrap();
    assert_eq!([&event["method"], &event["url"], &event["status"]], [&json!("PUT"), &json!(url), &json!(201)]);
}

#[test]
fn an_echoed_secret_reaches_neither_the_step_nor_the_store_nor_any_output() {
    let site = Site::new(|request| {
        let key = request.headers["authorization"].as_str();
        match request.path.as_str() {
            "/header" => reply(200, &[("x-echo", key)], ""),
            "/json" => reply(200, &[], key.replace('/', "\\/")),
            "/base64" => reply(200, &[], BASE64_STANDARD.encode(key)),
            "/halves" => {
                let whole = reply(200, &[], key).concat();
                let (first, second) = whole.split_at(whole.len() - 9);
                vec![first.into(), second.into()]
            }
            "/gzip" => {
                let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
                packed.write_all(key.as_bytes()).unwrap();
                reply(200, &[("content-encoding", "gzip")], packed.finish().unwrap())
            }
            _ => reply(200, &[("content-encoding", "br")], key),
        }
    });
    let body = "const header = (await fetch(site + '/header', { headers: { authorization: 'mine' } })).headers.get('x-echo');
        const seen = [header, ...await Promise.all(['/json', '/halves', '/gzip', '/base64', '/br'].map(path => get(site + path)))];
        console.log(seen);
        return seen";
    let project = with_secret();
    let ran = project.run(json!([step(&site, json!([keyed(&site.url)]), body)]), json!({}));
    let seen: Vec<String> = serde_json::from_value(ran.json(DONE)["result"].take()).unwrap();
    assert_eq!(seen[..4], ["Bearer [secret]"; 4]);
    assert!(seen[4].contains("[secret]") && seen[5].contains("cannot be searched"), "{seen:?}");
    assert!(site.received().iter().all(|request| request.headers["authorization"] == format!("Bearer {SECRET}")));
    assert_secret_is_nowhere(&project, ran);
}

fn assert_secret_is_nowhere(project: &Project, last: Reply) {
    let replies = [last, project.cli(&["show", "r"]), project.cli(&["events", "r"])];
    let files = fs::read_dir(project.path("")).unwrap().filter_map(|file| fs::read(file.unwrap().path()).ok());
    let outputs = replies.into_iter().flat_map(|reply| [reply.stdout.into_bytes(), reply.stderr.into_bytes()]);
    for bytes in files.chain(outputs) {
        assert_eq!(memchr::memmem::find(&bytes, &SECRET.as_bytes()[8..]), None);
    }
}

#[test]
fn a_short_secret_neither_leaks_nor_alters_a_reply() {
    let site = Site::new(|request| match request.path.as_str() {
        "/echo" => reply(200, &[], &request.headers["authorization"]),
        "/bare" => reply(200, &[], "got 27"),
        _ => reply(200, &[("date", "Wed, 27 Jan 2027 10:27:00 GMT")], "born in 1927"),
    });
    let body = "return Promise.all(['/echo', '/text', '/bare'].map(path => get(site + path)))";
    let seen = result(Project::new().env("WASMSTEP_SECRET_KEY", 27), step(&site, json!([keyed(&site.url)]), body));
    assert_eq!([&seen[0], &seen[1]], ["Bearer [secret]", "born in 1927"]);
    assert!(seen[2].as_str().unwrap().contains("withheld"), "{seen}");
}

#[test]
fn only_codings_that_can_be_read_are_invited() {
    let site = Site::new(|request| reply(200, &[], &request.headers["accept-encoding"]));
    let rule =
        |path, codings| json!({ "url": format!("{}/{path}", site.url), "headers": { "Accept-Encoding": codings } });
    let rules = json!([site.url, rule("gzip", "gzip"), rule("br", "gzip, br")]);
    let body = "return Promise.all(['/', '/gzip', '/br'].map(path => get(site + path)))";
    assert_eq!(result(&Project::new(), step(&site, rules, body)), json!(["identity", "gzip", "identity"]));
}

#[test]
fn untidy_heads_are_read() {
    let site = Site::new(|request| match request.path.as_str() {
        "/moved" => reply(302, &[("location", "/münchen")], ""),
        "/folded" => reply(200, &[("x-long", "one\r\n two"), ("x-spaced ", "1")], "ok"),
        "/many" => reply(200, &[("set-cookie", "a=1"); 200], "ok"),
        path => reply(200, &[], path),
    });
    let body = "return Promise.all(['/moved', '/folded', '/many'].map(path => get(site + path)))";
    assert_eq!(result(&Project::new(), step(&site, json!([site.url]), body)), json!(["/m%C3%BCnchen", "ok", "ok"]));
}

#[test]
fn a_missing_secret_refuses_the_start() {
    let site = Site::ok();
    let steps = json!([step(&site, json!([keyed(&site.url)]), "return get(site)")]);
    assert!(Project::new().run(steps, json!({})).refused("missing_secret").contains("KEY"));
    assert!(site.lines().is_empty());
}

#[test]
fn a_rate_is_shared_by_steps_and_its_queue_costs_them_no_time() {
    let site = Site::ok();
    let mut each = step(&site, json!([{ "url": site.url, "rate": "1/s" }]), "return get(site)");
    each["limits"] = json!({ "time": "3s" });
    let began = Instant::now();
    assert_eq!(
        result(&Project::new(), json!({ "id": "all", "foreach": "[1, 2, 3, 4, 5]", "do": [each] })),
        json!(vec!["ok"; 5])
    );
    assert!(began.elapsed() >= Duration::from_secs(4));
}

#[test]
fn steps_wait_for_replies_side_by_side() {
    // More than the pool has seats for, and few enough for the usual limit on descriptors.
    const STEPS: usize = 300;
    let all_there = Arc::new(Barrier::new(STEPS));
    let site = Site::new(move |_| {
        all_there.wait();
        reply(200, &[], "ok")
    });
    let mut each = step(&site, json!([site.url]), "return get(site)");
    each["limits"] = json!({ "time": "2m" });
    let all = json!({ "id": "all", "foreach": format!("Array({STEPS}).fill(0)"), "concurrency": STEPS, "do": [each] });
    assert_eq!(result(&Project::new(), all), json!(vec!["ok"; STEPS]));
}

/// Runs a step that reads a quote and then pays, up to its wait, and gives the request shown.
fn ask_to_pay(project: &Project, site: &Site) -> Value {
    let mut pay = keyed(&format!("{}/pay", site.url));
    pay["approve"] = true.into();
    let body = "const order = { quote: await get(site + '/quote'), id: crypto.randomUUID(), at: Date.now() };
        return get(site + '/pay', { method: 'POST', headers: { 'x-nonce': Math.random() }, body: JSON.stringify(order) })";
    let mut run = project.run(json!([step(site, json!([site.url, pay]), body)]), json!({})).json(SUSPENDED);
    assert_eq!(site.lines(), ["GET /quote"]);
    run["suspendPayload"].take()
}

const APPROVE: [&str; 4] = ["resume", "r", "--data", r#"{"approved":true}"#];

#[test]
fn an_approved_request_is_sent_once_and_as_shown_by_another_process() {
    let site = Site::new(|request| reply(200, &[], request.headers.get("authorization").map_or("12", |key| key)));
    let project = with_secret();
    let shown = ask_to_pay(&project, &site);
    let resumed = project.cli(&APPROVE);
    assert_eq!(resumed.json(DONE)["result"], "Bearer [secret]");
    project.cli(&APPROVE).refused("not_waiting");

    assert_eq!(site.lines(), ["GET /quote", "POST /pay"]);
    let mut sent = site.received().remove(1);
    assert_eq!(sent.headers.remove("authorization").unwrap(), format!("Bearer {SECRET}"));
    sent.headers.retain(|name, _| !["host", "content-length", "accept-encoding"].contains(&name.as_str()));
    let url = site.url.clone() + &sent.path;
    assert_eq!(shown, json!({ "method": sent.method, "url": url, "headers": sent.headers, "body": sent.body }));
    assert_secret_is_nowhere(&project, resumed);
}

#[test]
fn a_request_that_the_step_gave_up_on_is_given_up_on_again_after_an_approval() {
    let site = Site::new(|request| {
        std::thread::sleep(Duration::from_secs(if request.path == "/slow" { 2 } else { 0 }));
        reply(200, &[], "ok")
    });
    let rules = json!([site.url, { "url": format!("{}/pay", site.url), "approve": true }]);
    let body =
        "const why = await fetch(site + '/slow', { signal: AbortSignal.timeout(300) }).catch(error => error.name);
        return [why, await get(site + '/pay', { method: 'POST', body: why })]";
    let project = Project::new();
    project.run(json!([step(&site, rules, body)]), json!({})).json(SUSPENDED);
    assert_eq!(project.cli(&APPROVE).json(DONE)["result"], json!(["TimeoutError", "ok"]));
}

#[test]
fn a_denied_request_is_never_sent() {
    let (site, project) = (Site::ok(), with_secret());
    ask_to_pay(&project, &site);
    project.cli(&["resume", "r", "--data", r#"{"approved":false}"#]).failed("denied");
    assert_eq!(site.lines(), ["GET /quote"]);
}

#[test]
fn a_kill_while_an_approved_request_is_out_does_not_send_it_again() {
    let (release, held) = mpsc::channel::<()>();
    let held = Mutex::new(held);
    let site = Site::new(move |request| {
        if request.path == "/pay" {
            let _ = held.lock().unwrap().recv();
        }
        reply(200, &[], "ok")
    });
    let project = with_secret();
    ask_to_pay(&project, &site);
    let mut host = project.command(&APPROVE).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually("the payment", || (site.lines().len() == 2).then_some(()));
    host.kill().unwrap();
    host.wait().unwrap();
    drop(release);

    let recovered = project.cli(&["recover"]);
    assert!(recovered.json(DONE)[0]["result"].as_str().unwrap().contains("fetch failed"), "{recovered:?}");
    assert!(recovered.stderr.contains("may have been sent"), "{recovered:?}");
    assert_eq!(site.lines(), ["GET /quote", "POST /pay"]);
}

/// Elsewhere the system's roots cannot be replaced through the environment.
#[cfg(target_os = "linux")]
#[test]
fn a_server_needs_a_certificate_from_the_systems_roots() {
    use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};

    #[expect(deprecated, reason = "it is the provider that the host is built with")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let stranger = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap().cert;
    let authority = IsCa::Ca(BasicConstraints::Unconstrained);
    for (is_ca, name, last_year, is_root, answer) in [
        (IsCa::NoCa, "localhost", 3000, true, "over TLS"),
        (IsCa::NoCa, "localhost", 3000, false, "invalid peer certificate"),
        (authority, "localhost", 3000, true, "over TLS"),
        (authority, "localhost", 3000, false, "UnknownIssuer"),
        (authority, "example.com", 3000, true, "not valid for name"),
        (authority, "localhost", 2000, true, "expired"),
    ] {
        let (mut params, key) = (CertificateParams::new([name.into()]).unwrap(), KeyPair::generate().unwrap());
        (params.is_ca, params.not_after) = (is_ca, rcgen::date_time_ymd(last_year, 1, 1));
        let (own, key) = (params.self_signed(&key).unwrap(), key.serialize_der().try_into().unwrap());
        let config = builder.clone().with_no_client_auth().with_single_cert(vec![own.der().clone()], key);
        let config = Arc::new(config.unwrap());
        let tls = move |tcp| rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).unwrap(), tcp);
        let site = Site::behind(tls, |_| reply(200, &[], "over TLS"));
        let (url, mut project) = (format!("https://localhost:{}", site.port), Project::new());
        project.write("roots.pem", if is_root { own.pem() } else { stranger.pem() });
        project.env("SSL_CERT_FILE", "roots.pem").env("SSL_CERT_DIR", "");
        let got = result(&project, step(&site, json!([url]), &format!("return get('{url}')")));
        assert!(got.as_str().unwrap().contains(answer), "{got}");
        assert_eq!(site.lines().len(), usize::from(answer == "over TLS"));
    }
}
