//! The migration from format 1, on the store that `tests/released/make-assorted` wrote with 0.1.0.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::Stdio;
use std::sync::LazyLock;

use rusqlite::Connection;
use serde_json::{Value, json};

use crate::released::assert_prints_as_recorded;
use crate::support::postgres::{Database, sql};
use crate::support::site::{Site, reply};
use crate::support::{DONE, Project, Reply, SUSPENDED, eventually, repository};

const RUNS: usize = 13;

/// More than one transaction converts.
const COPIES: usize = 10_000;

/// At the address that the stored workflows name. It replies with the header `x-key`, or else the body.
pub static SITE: LazyLock<Site> = LazyLock::new(|| {
    let listener = eventually("the port to be free", || TcpListener::bind("127.0.0.1:8917").ok());
    Site::on(listener, |socket| socket, |it| reply(200, &[], it.headers.get("x-key").unwrap_or(&it.body)))
});

fn released(name: &str) -> Vec<u8> {
    fs::read(repository("tests/released/0.1.0").join(name)).unwrap()
}

/// A store of format 1.
struct Old {
    project: Project,
    postgres: Option<Database>,
}

impl Old {
    /// On SQLite, after these statements.
    fn new(changes: &str) -> Self {
        let mut project = Project::new();
        project.env("WASMSTEP_TENANT_KEY", "the-key-of-the-stores-in-tests-released");
        project.write("state.db", released("assorted.db"));
        let old = Self { project, postgres: None };
        let engine = "UPDATE entries SET value = (SELECT bytes FROM blobs WHERE name = unhex(substr(key, 16)))
                      WHERE key GLOB 'tenants-engine/*'";
        old.sqlite().execute_batch(&format!("{engine}; {changes}")).unwrap();
        old
    }

    fn sqlite(&self) -> Connection {
        Connection::open(self.project.path("state.db")).unwrap()
    }

    /// Fills the tables that 0.1.0 made on Postgres with the same rows.
    fn on_postgres(mut self) -> Self {
        let mut script = String::from("CREATE SCHEMA wasmstep; SET search_path = wasmstep;");
        for name in ["1-runs", "2-functions"] {
            script += &fs::read_to_string(repository(&format!("host/src/store/postgres/{name}.sql"))).unwrap();
        }
        let sqlite = self.sqlite();
        for (table, columns) in [
            (
                "runs",
                "position, wake_at, updated_at, length, checkpointed, waiting, status, id, workflow, version, tenant,
                 first_segment, (SELECT bytes FROM segments WHERE key = position << 28) FROM runs",
            ),
            ("segments", "key >> 28, key % (1 << 28), bytes FROM segments WHERE key % (1 << 28) > 0"),
            ("chunks", "run, name, bytes FROM chunks"),
            ("blobs", "name, bytes FROM blobs"),
            ("versions", r"version, '{' || group_concat('\\\\x' || hex(name)) || '}' FROM version_blobs GROUP BY 1"),
            ("entries", "CAST(key AS BLOB), pins, value FROM entries"),
        ] {
            let mut query = sqlite.prepare(&format!("SELECT {columns}")).unwrap();
            let width = query.column_count();
            let line = |row: &rusqlite::Row| {
                let field = |column| match row.get_unwrap(column) {
                    rusqlite::types::Value::Integer(number) => number.to_string(),
                    rusqlite::types::Value::Text(text) => text,
                    rusqlite::types::Value::Blob(bytes) => format!(r"\\x{}", hex::encode(bytes)),
                    _ => r"\N".into(),
                };
                Ok(Vec::from_iter((0..width).map(field)).join("\t") + "\n")
            };
            let lines: String = query.query_map([], line).unwrap().map(Result::unwrap).collect();
            script += &format!("\nCOPY {table} FROM STDIN;\n{lines}\\.\n");
        }
        script += "UPDATE format SET version = 2; SELECT setval('runs_position_seq', max(position)) FROM runs;";
        let database = Database::new();
        self.project.write("old.sql", format!("\\set ON_ERROR_STOP on\n{script}"));
        sql(&database.url, &format!(r"\i {}", self.project.path("old.sql").display()));
        self.project.env("WASMSTEP_DB", &database.url);
        Self { postgres: Some(database), ..self }
    }

    fn count(&self, rows: &str) -> usize {
        let query = format!("SELECT count(*) FROM {rows}");
        match &self.postgres {
            Some(database) => sql(&database.url, &format!("SET search_path = wasmstep; {query}")).parse().unwrap(),
            None => self.sqlite().query_row(&query, [], |row| row.get::<_, u32>(0)).unwrap() as usize,
        }
    }

    fn show(&self, run: &str) -> Value {
        self.project.cli(&["show", run]).json(DONE)
    }

    fn confirm(&self, run: &str) -> Reply {
        self.project.cli(&["resume", run, "--data", r#"{"ok":true}"#])
    }

    /// Checks that each command that passes prints what 0.1.0 printed.
    fn assert_reads_as_it_did(&self, passes: impl Fn(&str) -> bool) {
        let records = String::from_utf8(released("assorted.jsonl")).unwrap();
        assert_prints_as_recorded(&records, passes, |command| self.project.cli(command).stdout.replace("/undo:", "/"));
    }
}

/// Each of these takes a store after the statements beside it, and is a test on either database.
macro_rules! on_both {
    ($($test:ident($changes:expr),)*) => {$(
        mod $test {
            use super::*;

            #[test]
            fn sqlite() {
                $test(Old::new(&$changes));
            }

            #[test]
            #[ignore = "needs Postgres"]
            fn postgres() {
                $test(Old::new(&$changes).on_postgres());
            }
        }
    )*};
}

on_both! {
    everything_reads_as_it_did(UNUSED_CHUNK),
    retries_go_on_and_repeat_no_effect(""),
    every_other_run_finishes(""),
    a_kill_loses_nothing_and_hosts_may_start_together(copies()),
    damaged_runs_are_kept_and_can_be_deleted(DAMAGE),
    books_and_receipts_become_counters(book()),
}

const UNUSED_CHUNK: &str = "INSERT INTO chunks SELECT position, zeroblob(32), x'' FROM runs WHERE id = 'long'";

fn everything_reads_as_it_did(old: Old) {
    let stderr = || old.project.cli(&["list"]).stderr;
    let first = stderr();
    assert!(first.contains(&format!("runs_left={RUNS}")) && first.contains("is migrated"), "{first}");
    assert_eq!(stderr(), "");
    old.assert_reads_as_it_did(|_| true);

    let retries = ["first", "second", "third", "success", "failed-retry"].map(|run| old.show(run)["retriedBy"].take());
    assert_eq!(json!(retries), json!(["finished-retry", "waiting-retry", "cancelled-retry", "retry-of-success", null]));
    let list = |filter: &[&str]| old.project.cli(&[&["list"], filter].concat()).json(DONE).as_array().unwrap().clone();
    let (first, waiting) = (old.show("first"), old.show("approval"));
    let [code, step] = ["code", "step"].map(|field| first["error"][field].as_str().unwrap());
    let [after, before] = [-1, 1].map(|offset| (first["endedAt"].as_i64().unwrap() + offset).to_string());
    assert_eq!(list(&["--code", code, "--step", step, "--ended-after", &after, "--ended-before", &before]), [first]);
    assert!(list(&["--step", waiting["suspendedStep"].as_str().unwrap()]).contains(&waiting));
    assert_eq!(old.count("chunks WHERE length(bytes) = 0"), 0);
    assert_eq!(old.count("entries WHERE pins IS NOT NULL AND length(value) = 0"), 0);

    let token = String::from_utf8(released("assorted.token")).unwrap();
    let server = old.project.serve(&[]);
    assert_eq!(server.with_token(token.trim()).get("/v1/runs/first").json(200)["status"], "failed");
}

fn retries_go_on_and_repeat_no_effect(old: Old) {
    for (run, original) in [("waiting-retry", "second"), ("failed-retry", "first"), ("cancelled-retry", "third")] {
        let mut run = run.to_owned();
        if run != "waiting-retry" {
            run = old.project.cli(&["retry", &run]).json(SUSPENDED)["runId"].as_str().unwrap().into();
        }
        let (finished, original) = (old.confirm(&run), old.show(original));
        assert!(!finished.stderr.contains("charged"), "{finished:?}");
        let finished = finished.json(DONE);
        assert_eq!(finished["steps"]["each"]["output"], original["steps"]["each"]["output"]);
        // The step that failed has the key that it had.
        assert!(original["error"]["message"].as_str().unwrap().contains(finished["result"].as_str().unwrap()));
    }
    let cancelled = old.project.cli(&["cancel", "retry-of-success"]).json(DONE);
    assert_eq!((&cancelled["status"], cancelled["steps"].get("book/release")), (&json!("cancelled"), None));
}

fn every_other_run_finishes(old: Old) {
    let (site, shown) = (&*SITE, old.show("approval")["suspendPayload"].take());
    let approved = old.project.cli(&["resume", "approval", "--data", r#"{"approved":true}"#]).json(DONE);
    assert_eq!(approved["result"], shown["body"]);
    let sent = site.received().into_iter().find(|request| request.path == "/pay").unwrap();
    assert_eq!(
        (json!(sent.body), json!(sent.headers["x-nonce"])),
        (shown["body"].clone(), shown["headers"]["x-nonce"].clone())
    );

    assert_eq!(old.confirm("long").json(DONE)["result"], json!([[{ "n": 1 }, { "n": 2 }], 11392]));
    assert_eq!(old.confirm("tenant").json(DONE)["result"], "[secret]");
    assert!(site.received().iter().any(|it| it.headers.get("x-key").is_some_and(|key| key == "the-secret-of-acme")));
    old.confirm("retry-of-success").json(DONE);

    let events = old.project.cli(&["events", "shared"]).stdout;
    assert_eq!(old.project.cli(&["recover"]).stdout.matches(r#""runId""#).count(), 1);
    let shared = old.show("shared");
    assert_eq!((&shared["status"], &shared["steps"]["pay/call"]["output"]), (&json!("failed"), &json!({})));
    let key = shared["steps"]["pay/undo:call"]["output"].as_str().unwrap();
    assert!(events.contains(&format!("undoing {key}")), "{key} is not in {events}");
}

fn copies() -> String {
    format!(
        "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {COPIES})
         INSERT INTO runs SELECT 100 + n, 'copy-' || n, workflow, version, NULL, status, waiting, wake_at, updated_at,
           length, checkpointed, first_segment
         FROM numbers, runs WHERE id = 'approval';
         INSERT INTO segments SELECT (copy.position << 28) + key % (1 << 28), bytes FROM runs AS copy, segments
         WHERE copy.position > 100 AND key >> 28 = (SELECT position FROM runs WHERE id = 'approval')"
    )
}

fn a_kill_loses_nothing_and_hosts_may_start_together(old: Old) {
    let list =
        || old.project.command(&["list", "--limit=1", "--json"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    // Each kill is a little later in the migration than the one before.
    for has_begun_writing in [false, true] {
        let mut host = list().unwrap();
        let mut stderr = BufReader::new(host.stderr.take().unwrap()).lines();
        assert!(stderr.any(|line| line.unwrap().contains("migrating")));
        eventually("a batch", || (!has_begun_writing || old.count("runs") > 0).then_some(()));
        host.kill().unwrap();
        host.wait().unwrap();
    }
    for host in [list(), list(), list()] {
        let newest = Reply::from(host.unwrap().wait_with_output().unwrap()).json(DONE)[0].take();
        assert_eq!((&newest["runId"], &newest["status"]), (&json!(format!("copy-{COPIES}")), &json!("suspended")));
    }
    assert_eq!(old.count("runs WHERE blocked IS NULL"), RUNS + COPIES);
    old.assert_reads_as_it_did(|command| command != "list");
    old.project.run(json!([{ "id": "ask", "wait": {} }]), json!({})).json(SUSPENDED);
    assert_eq!(old.project.cli(&["list", "--limit=1"]).json(DONE)[0]["runId"], "r");
}

const DAMAGE: &str = "UPDATE runs SET first_segment = x'00' WHERE id = 'shared';
    DELETE FROM segments WHERE key = (SELECT (position << 28) + 1 FROM runs WHERE id = 'first');
    UPDATE chunks SET bytes = x'00';
    DELETE FROM blobs WHERE name = (SELECT version FROM runs WHERE id = 'approval')";

fn damaged_runs_are_kept_and_can_be_deleted(old: Old) {
    let (server, damaged) = (old.project.serve(&[]), ["shared", "long", "approval", "first"]);
    assert_eq!(server.log().matches("kept as blocked").count(), damaged.len(), "{}", server.log());
    let runs = server.get("/v1/runs").json(200)["runs"].as_array().unwrap().clone();
    let blocked = runs.iter().filter(|run| run["blocked"]["code"] == "store_failed").map(|run| &run["runId"]);
    assert_eq!((runs.len(), json!(Vec::from_iter(blocked))), (RUNS, json!(damaged)));
    old.assert_reads_as_it_did(|command| command.ends_with("-retry"));
    assert!(old.count("pages") > 0);
    damaged.iter().for_each(|run| drop(old.project.cli(&["delete", run]).json(DONE)));
    assert_eq!(["runs", "pages", "chunks"].map(|table| old.count(table)), [RUNS - damaged.len(), 0, 0]);
}

/// In place of the tenant's one receipt.
fn book() -> String {
    let days = (20_000..20_400).map(|day| (day.to_string(), json!({ "runs": 2, "cpu_micros": 1000 })));
    let book = json!({ "total": { "runs": 900, "cpu_micros": 450_000 }, "days": serde_json::Map::from_iter(days) });
    format!(
        "UPDATE entries SET key = substr(key, 1, instr(key, '/receipt/')) || 'book', value = CAST('{book}' AS BLOB)
         WHERE key GLOB '*/receipt/*';
         INSERT INTO entries SELECT replace(key, 'book', 'receipt/' || column1 || '/20399/1/500'), NULL, x''
         FROM entries, (VALUES ('a'), ('b')) WHERE key GLOB '*/book';
         INSERT INTO entries VALUES ('tenants-recall/acme', NULL, x''), ('letter/1/a/run', NULL, x'')"
    )
}

fn books_and_receipts_become_counters(old: Old) {
    let usage = old.project.cli(&["tenant", "usage", "acme"]).json(DONE);
    assert_eq!([&usage["runs"], &usage["cpuMs"]], [&json!(902), &json!(451.0)]);
    let ends =
        json!([{ "day": "2024-10-04", "runs": 2, "cpuMs": 1.0 }, { "day": "2025-11-07", "runs": 4, "cpuMs": 2.0 }]);
    assert_eq!(json!([usage["days"][0], usage["days"][399]]), ends);
    assert_eq!(old.count("entries WHERE key LIKE 'letter/%' OR key LIKE '%recall%' OR key LIKE '%receipt%'"), 0);
}

#[test]
fn a_file_that_an_older_host_has_open_is_left_alone() {
    let old = Old::new("");
    // Every release shows its presence on this byte.
    let file = File::options().read(true).append(true).create(true).open(old.project.path("state.db-lock")).unwrap();
    let mut presence = libc::flock { l_type: libc::F_RDLCK as _, l_whence: 0, l_start: 2, l_len: 1, l_pid: 0 };
    // SAFETY: the descriptor is open, and the command takes a pointer to a `flock`, which outlives the call.
    assert_eq!(unsafe { libc::fcntl(std::os::fd::AsRawFd::as_raw_fd(&file), libc::F_SETLK, &raw mut presence) }, 0);
    assert!(old.project.cli(&["list"]).refused("store_failed").contains("older release"));
    assert_eq!(old.count("runs WHERE checkpointed >= 0"), RUNS);
    drop(file);
    old.show("first");
}

#[test]
#[ignore = "needs Postgres"]
fn a_database_in_which_an_older_host_has_a_lease_is_left_alone() {
    let old = Old::new("").on_postgres();
    let url = &old.postgres.as_ref().unwrap().url;
    let lease = "INSERT INTO wasmstep.hosts VALUES (7, 'infinity'); INSERT INTO wasmstep.claims VALUES ('shared', 7)";
    sql(url, lease);
    assert!(old.project.cli(&["list"]).refused("store_failed").contains("older release"));
    assert_eq!(old.count("runs WHERE checkpointed >= 0"), RUNS);
    sql(url, "UPDATE wasmstep.hosts SET expires_at = now()");
    assert_eq!(old.project.cli(&["recover"]).json(DONE)[0]["runId"], "shared");
}
