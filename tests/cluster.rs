//! Several servers on one Postgres. `.ci/postgres` runs these.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, RwLock};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::postgres::{Database, Postgres, sql};
use crate::support::server::{Api, Response, Server, TOKEN, try_send};
use crate::support::site::{Site, reply};
use crate::support::{Project, eventually};

/// A server whose steps' requests say that they are from `host-NAME`.
fn serve(project: &Project, database: &str, name: &str) -> Server {
    serve_with(project, database, name, &[])
}

fn serve_with(project: &Project, database: &str, name: &str, options: &[&str]) -> Server {
    let mut command = project.command(&[&["serve", "--db", database], options].concat());
    Server::start(command.env("WASMSTEP_TOKEN", TOKEN).env("WASMSTEP_SECRET_HOST", format!("host-{name}")))
}

/// A step that does `first`, and then posts what it was given to the path `/ID`.
fn call(id: &str, site: &Site, first: &str, rule: Value) -> Value {
    let mut allow = json!({ "url": site.url, "headers": { "From": "${secrets.HOST}" } });
    allow.as_object_mut().unwrap().extend(rule.as_object().unwrap().clone());
    let body = "JSON.stringify({ run: ctx.runId, key: ctx.idempotencyKey, input: ctx.input, answer: ctx.resumeData })";
    let js = format!(
        "{first}; await fetch('{}/{id}', {{ method: 'POST', body: {body} }}); return {{ ...ctx.input, ...ctx.resumeData }}",
        site.url
    );
    json!({ "id": id, "limits": { "time": "10m" }, "allow": { "http": [allow] }, "js": js })
}

fn senders(site: &Site) -> BTreeSet<String> {
    site.received().into_iter().map(|request| request.headers["from"].clone()).collect()
}

fn signal(server: &Server, signal: Signal) {
    kill_process(Pid::from_raw(server.pid() as i32).unwrap(), signal).unwrap();
}

#[test]
#[ignore = "needs Postgres"]
fn any_host_takes_any_call() {
    let (database, project) = (Database::new(), Project::new());
    let [a, b] = ["a", "b"].map(|name| serve(&project, &database.url, name));
    let ask = json!({ "id": "ask", "wait": { "signal": "go" } });
    let busy =
        json!({ "id": "busy", "limits": { "time": "10m" }, "js": "await new Promise(go => setTimeout(go, 6e5))" });
    a.deploy(json!({ "id": "flow", "steps": [{ "id": "both", "parallel": [ask, busy] }] }));
    let token = a.scoped("read").token.unwrap();
    eventually("the deploy to show", || (b.with_token(&token).get("/v1/workflows/flow").status == 200).then_some(()));

    // The long step keeps the run on the host that started it.
    a.post("/v1/workflows/flow/runs", json!({ "runId": "r" })).json(202);
    b.post("/v1/workflows/flow/runs", json!({ "runId": "r" })).json(202);
    eventually("the wait to open", || b.get("/v1/runs/r").json(202)["waits"].get(0).cloned());
    scope(|scope| {
        let events = scope.spawn(|| b.get("/v1/runs/r/events").events());
        b.post("/v1/runs/r/signals/go", json!({ "n": 1 })).json(202);
        assert_eq!(b.post("/v1/runs/r/cancel?wait=90s", "").json(200)["status"], "cancelled");
        let types = Vec::from_iter(events.join().unwrap().into_iter().map(|mut event| event["type"].take()));
        assert!(types.contains(&json!("wait.answer")) && types.ends_with(&[json!("run.end")]), "{types:?}");
    });
    assert_eq!(a.settled("r")["steps"]["both/ask"]["output"], json!({ "n": 1 }));
}

#[test]
#[ignore = "needs Postgres"]
fn racing_starts_execute_once_and_a_rate_holds_across_hosts() {
    let (database, project, site) = (Database::new(), Project::new(), Site::ok());
    let hosts = ["a", "b", "c"].map(|name| serve(&project, &database.url, name));
    for host in &hosts {
        host.deploy(json!({ "id": "flow", "steps": [call("send", &site, "", json!({ "rate": "5/s" }))] }));
    }
    let began = Instant::now();
    scope(|scope| {
        for (index, host) in hosts.iter().enumerate() {
            for id in (0..4).flat_map(|number| [format!("own-{index}-{number}"), format!("shared-{number}")]) {
                scope.spawn(move || assert_eq!(host.run("flow", json!({ "runId": id }))["status"], "success"));
            }
        }
    });
    assert_eq!((site.received().len(), senders(&site).len()), (16, 3));
    assert!(began.elapsed() >= Duration::from_millis(15 * 200));
}

#[test]
#[ignore = "needs Postgres"]
fn a_busy_host_leaves_runs_to_an_idle_one() {
    let (database, project, site) = (Database::new(), Project::new(), Site::ok());
    let _idle = serve(&project, &database.url, "idle");
    let busy = serve_with(&project, &database.url, "busy", &["--max-sandboxes", "2"]);
    let keep_sandbox = "if (ctx.input.stays) await new Promise((resolve) => setTimeout(resolve, 500_000))";
    busy.deploy(json!({ "id": "flow", "steps": [call("send", &site, keep_sandbox, json!({}))] }));
    let start = |stays| busy.post("/v1/workflows/flow/runs", json!({ "input": { "stays": stays } })).json(202);
    for stays in [true, true] {
        start(stays);
    }
    // Only those that are far back in the line become rows.
    eventually("the idle host to take a run", || {
        start(false);
        senders(&site).contains("host-idle").then_some(())
    });
}

#[test]
#[ignore = "needs Postgres"]
fn a_failover_that_outlasts_a_lease_repeats_no_step() {
    let (primary, standby, project) = (Postgres::new(), Postgres::new(), Project::new());
    let old = primary.start();
    let new = standby.follow(&old);
    let address = |url: &str| url.split(['@', '/']).nth(3).unwrap().to_owned();
    let database = old.replace(&address(&old), &format!("{},{}", address(&old), address(&new)));
    let gate = Arc::new(RwLock::new(()));
    let (closed, passing) = (gate.write().unwrap(), gate.clone());
    let site = Site::new(move |_| {
        let _open = passing.read();
        reply(200, &[], "ok")
    });
    let hosts = ["a", "b"].map(|name| serve(&project, &database, name));
    for (host, run) in hosts.iter().zip(["a", "b"]) {
        host.deploy(json!({ "id": "flow", "steps": [call("pay", &site, "", json!({}))] }));
        host.post("/v1/workflows/flow/runs?wait=1s", json!({ "runId": run })).json(202);
    }
    let holds = |what: &str, condition: &str| {
        eventually(what, || (sql(&new, &format!("SELECT {condition}")) == "t").then_some(()));
    };
    eventually("both requests", || (site.received().len() == 2).then_some(()));
    let written = sql(&old, "SELECT pg_current_wal_insert_lsn()");
    holds("the standby to catch up", &format!("pg_last_wal_replay_lsn() >= '{written}'"));
    primary.crash();
    holds("the leases to run out", "max(expires_at) < now() FROM wasmstep.hosts");

    // One host finds the new primary before the other.
    signal(&hosts[1], Signal::STOP);
    sql(&new, "SELECT pg_promote()");
    holds(
        "two heartbeats",
        "bool_or(beat_at > evicts_at - interval '9.5 s' AND expires_at > now()) FROM wasmstep.hosts",
    );
    signal(&hosts[1], Signal::CONT);
    drop(closed);
    assert!(["a", "b"].iter().all(|run| hosts[0].settled(run)["status"] == "success"));
    assert_eq!(site.received().len(), 2);
}

#[test]
#[ignore = "needs Postgres"]
fn a_server_waits_for_a_database_that_is_late_but_not_for_one_that_refuses_it() {
    let (postgres, project) = (Postgres::new(), Project::new());
    let database = postgres.start();
    let stranger = database.replace("//postgres:", "//stranger:");
    assert!(project.cli(&["serve", "--listen", "0", "--db", &stranger]).refused("store_failed").contains("stranger"));
    postgres.crash();
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let early = Api { url: format!("http://{address}"), token: None };
    scope(|scope| {
        let server = scope.spawn(|| project.serve(&["--listen", &address, "--db", &database]));
        let reply = eventually("a reply", || try_send(early.request("GET", "/healthz")).ok());
        postgres.start();
        let server = server.join().unwrap();
        reply.refused(503, "store_failed");
        // The connection of the early reply is being closed.
        assert_eq!(eventually("a reply", || try_send(server.request("GET", "/healthz")).ok()).status, 200);
    });
}

/// Callers who go from host to host until one gives them a verdict.
struct Load {
    hosts: RwLock<Vec<Api>>,
    calls: AtomicUsize,
    is_over: AtomicBool,
    /// Each run whose start was acknowledged, with the answers to it that were.
    acknowledged: Mutex<BTreeMap<String, Vec<u64>>>,
}

impl Load {
    fn post(&self, path: &str, body: &Value) -> Response {
        eventually("a host to reply", || {
            let host = self.hosts.read().unwrap()[self.calls.fetch_add(1, SeqCst) % 3].clone();
            let request = host.request("POST", path).header("content-type", "application/json").body(body.to_string());
            try_send(request.timeout(Duration::from_secs(3))).ok().filter(|reply| reply.status < 500)
        })
    }

    /// Starts runs, and has two people answer each at once.
    fn call(&self, caller: usize) {
        for id in (0..).map(|number| format!("{caller}-{number}")).take_while(|_| !self.is_over.load(SeqCst)) {
            let start = json!({ "runId": id, "input": { "n": 0, "id": id } });
            let wait = eventually("a wait", || {
                let reply = self.post("/v1/workflows/flow/runs?wait=2s", &start);
                assert!(reply.status < 300, "{reply:?}");
                self.acknowledged.lock().unwrap().entry(id.clone()).or_default();
                reply.json(reply.status)["waits"][0]["id"].as_str().map(String::from)
            });
            let answer = |person: u64| match self.post(&format!("/v1/runs/{id}/waits/{wait}"), &json!({ "by": person }))
            {
                reply if reply.status < 300 => self.acknowledged.lock().unwrap().get_mut(&id).unwrap().push(person),
                reply => drop(reply.refused(409, "not_waiting")),
            };
            scope(|scope| drop([1, 2].map(|person| scope.spawn(move || answer(person)))));
        }
    }

    fn await_progress(&self) {
        let runs = || self.acknowledged.lock().unwrap().len();
        let goal = runs() + 20;
        eventually("more runs", || (runs() >= goal).then_some(()));
    }
}

/// Ends the load even if the test fails.
struct Ending<'a>(&'a Load);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, SeqCst);
    }
}

#[test]
#[ignore = "needs Postgres"]
fn three_hosts_under_load_outlive_kills_a_pause_and_a_crash_of_the_database() {
    let (postgres, project) = (Postgres::new(), Project::new());
    let database = postgres.start();
    // Until this is let go, the run `held` gets no reply to its first request.
    let gate = Arc::new(RwLock::new(()));
    let (closed, passing) = (gate.write().unwrap(), gate.clone());
    let site = Site::new(move |request| {
        let _open = (request.json()["run"] == "held").then(|| passing.read());
        sleep(Duration::from_millis(20));
        reply(200, &[], "ok")
    });
    let mut hosts = ["a", "b", "c"].map(|name| serve(&project, &database, name));
    let add = |id: &str| json!({ "id": id, "js": "return { ...ctx.input, n: ctx.input.n + 1 }" });
    let before = call("before", &site, "", json!({}));
    let steps = [add("one"), before, json!({ "id": "nap", "sleep": "50ms" }), json!({ "id": "ask", "wait": {} })];
    let steps = [&steps[..], &[call("after", &site, "", json!({})), add("two")]].concat();
    for host in &hosts {
        host.deploy(json!({ "id": "flow", "steps": steps }));
    }
    let twice = call("second", &site, &format!("await fetch('{}/first', {FIRST})", site.url), json!({}));
    hosts[1].deploy(json!({ "id": "twice", "steps": [twice] }));
    let sent = |path: &str| {
        let requests = site.received().into_iter().filter(|request| request.path == path);
        Vec::from_iter(requests.map(|request| request.headers["from"].clone()))
    };

    let apis = hosts.iter().map(|host| Api::clone(host)).collect();
    let load =
        Load { hosts: RwLock::new(apis), calls: 0.into(), is_over: false.into(), acknowledged: Mutex::default() };
    scope(|scope| {
        let (load, _ending) = (&load, Ending(&load));
        (0..8).for_each(|caller| drop(scope.spawn(move || load.call(caller))));
        let replace = |hosts: &mut [Server; 3], index: usize| {
            load.await_progress();
            signal(&hosts[index], Signal::KILL);
            hosts[index] = serve(&project, &database, "new");
            load.hosts.write().unwrap()[index] = Api::clone(&hosts[index]);
        };
        replace(&mut hosts, 0);

        // Host b is stopped between two requests of one step, until another host has taken that step over.
        let start = hosts[1].request("POST", "/v1/workflows/twice/runs?wait=60s").body(r#"{"runId":"held"}"#);
        scope.spawn(|| try_send(start.header("content-type", "application/json")));
        assert_eq!(eventually("the first request", || sent("/first").pop()), "host-b");
        signal(&hosts[1], Signal::STOP);
        drop(closed);
        eventually("another host to take over", || sent("/second").pop());
        signal(&hosts[1], Signal::CONT);

        load.await_progress();
        postgres.crash();
        sleep(Duration::from_secs(1));
        postgres.start();
        replace(&mut hosts, 2);
        load.await_progress();
    });

    assert_eq!(hosts[1].settled("held")["status"], "success");
    assert!(!sent("/second").contains(&"host-b".into()), "a host sent a request for a run that it had lost");
    assert_eq!(hosts[1].run("twice", json!({}))["status"], "success");
    assert!(sent("/second").contains(&"host-b".into()), "the host that was stopped works again");
    for (id, answers) in load.acknowledged.into_inner().unwrap() {
        check_run(&hosts[1], &site, &id, &answers);
    }
    eventually("every claim to go", || (sql(&database, "SELECT count(*) FROM wasmstep.claims") == "0").then_some(()));
}

const FIRST: &str = "{ method: 'POST', body: JSON.stringify({ run: ctx.runId }) }";

fn check_run(host: &Api, site: &Site, id: &str, answers: &[u64]) {
    let result = host.settled(id)["result"].take();
    assert_eq!(result, json!({ "n": 2, "id": id, "by": result["by"] }));
    // The reply to the answer that won may have been lost.
    assert!(answers.is_empty() || answers == [result["by"].as_u64().unwrap()], "{id}: {answers:?}, {result}");
    let events = host.get(&format!("/v1/runs/{id}/events")).events();
    assert_eq!(events.iter().filter(|event| event["type"] == "wait.answer").count(), 1, "{id}");
    // A step may run again after a crash, but only with the same key, input and answer.
    let requests = site.received().into_iter().filter(|request| request.body.contains(&format!(r#""run":"{id}""#)));
    let distinct = Vec::from_iter(requests.map(|request| (request.path, request.body)).collect::<BTreeSet<_>>());
    let [(_, after), _before] = &distinct[..] else { panic!("{id} sent {distinct:?}") };
    assert_eq!(serde_json::from_str::<Value>(after).unwrap()["answer"], json!({ "by": result["by"] }));
}
