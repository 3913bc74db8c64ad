//! What is particular to Postgres: connecting, migrating, leases, lost replies and poolers.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use url::Url;
use wasmstep::store::{Change, Claim, Commit, Committed, conformance};
use wasmstep::{PostgresStore, Store};

use super::segment;
use crate::support::postgres::{Database, Postgres, sql};
use crate::support::{DONE, Project, eventually, repository};

async fn connect(url: &str) -> PostgresStore {
    PostgresStore::connect(url).await.unwrap()
}

async fn refusal(url: &str) -> String {
    PostgresStore::connect(url).await.err().expect("the connection is refused").message
}

async fn claims(store: &PostgresStore, run: &Arc<str>) -> bool {
    !matches!(store.claim(run, Some(0)).await.unwrap(), Claim::Busy)
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn hosts_that_start_together_migrate_once_and_a_newer_format_is_refused() {
    let database = Database::new();
    sql(&database.url, "CREATE TABLE runs (of_another_program int)");
    let stores = join_all((0..8).map(|_| connect(&database.url))).await;
    assert!(stores[0].update(vec![Change::put("key", "value")]).await.unwrap());
    assert_eq!(stores[7].keys("").await.unwrap(), ["key"]);

    let apart = connect(&format!("{}?options=-c%20search_path%3Dstaging", database.url)).await;
    assert!(apart.keys("").await.unwrap().is_empty());
    assert_eq!(sql(&database.url, "SELECT count(*) FROM staging.hosts"), "1");

    sql(&database.url, "UPDATE wasmstep.format SET version = 999");
    let message = refusal(&database.url).await;
    assert!(message.contains("999") && message.contains("upgrade"), "{message}");
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_host_that_lost_its_lease_is_fenced_off_and_recovers() {
    let (database, run) = (Database::new(), Arc::from("r"));
    let paused = connect(&database.url).await;
    assert!(claims(&paused, &run).await);
    assert_eq!(paused.commit(segment(&run, 0)).await, Ok(Committed::Done));
    sql(&database.url, "SET search_path = wasmstep; SELECT end_lease(id) FROM hosts");

    // The journal is as the old owner left it, so only the fence can stop these.
    let heir = connect(&database.url).await;
    assert!(claims(&heir, &run).await);
    assert_eq!(paused.confirm(&run).await, Ok(false));
    assert_eq!(paused.commit(segment(&run, 1)).await, Ok(Committed::Lost));
    assert!(paused.reschedule(&segment(&run, 1).row).await.is_err());
    assert!(paused.delete(&run).await.is_err());
    paused.release(&run).await;
    assert!(!claims(&paused, &run).await);

    assert_eq!(heir.commit(segment(&run, 1)).await, Ok(Committed::Done));
    heir.release(&run).await;
    assert!(claims(&paused, &run).await);
    assert_eq!(paused.commit(segment(&run, 2)).await, Ok(Committed::Done));
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_claim_that_nobody_waits_for_is_let_go() {
    let (database, run) = (Database::new(), Arc::from("r"));
    let (impatient, other) = (connect(&database.url).await, connect(&database.url).await);
    assert!(impatient.claim(&run, Some(0)).now_or_never().is_none());
    impatient.update(Vec::new()).await.unwrap();
    assert!(claims(&other, &run).await);
    other.release(&run).await;
    assert!(claims(&impatient, &run).await);
}

#[derive(Default)]
struct Faults {
    /// Cuts the next connection that replies to a write.
    cuts: AtomicBool,
    /// Keeps connections open, and passes nothing on.
    hangs: AtomicBool,
}

/// Passes connections on to a database.
async fn proxy(database: &str) -> (String, Arc<Faults>) {
    let (mut url, listener) = (Url::parse(database).unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (server, faults) = (url.socket_addrs(|| Some(5432)).unwrap(), Arc::<Faults>::default());
    url.set_host(Some("127.0.0.1")).unwrap();
    url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
    url.set_query(Some("sslmode=disable"));
    let shared = faults.clone();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(relay(client, TcpStream::connect(&server[..]).await.unwrap(), shared.clone()));
        }
    });
    (url.into(), faults)
}

async fn relay(mut client: TcpStream, mut server: TcpStream, faults: Arc<Faults>) -> std::io::Result<()> {
    let (mut asked, mut replied, mut is_writer) = (Vec::new(), Vec::new(), false);
    let has = |bytes: &[u8], part: &[u8]| bytes.windows(part.len()).any(|window| window == part);
    loop {
        tokio::select! {
            Ok(1..) = client.read_buf(&mut asked) => {
                if faults.hangs.load(SeqCst) {
                    continue;
                }
                is_writer |= has(&asked, b"SELECT write(");
                server.write_all(&std::mem::take(&mut asked)).await?;
            }
            Ok(1..) = server.read_buf(&mut replied) => {
                if is_writer && has(&replied, b"COMMIT\0") && faults.cuts.swap(false, SeqCst) {
                    return Ok(());
                }
                client.write_all(&std::mem::take(&mut replied)).await?;
            }
            else => return Ok(()),
        }
    }
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_write_whose_reply_is_lost_is_made_once() {
    let (database, run) = (Database::new(), Arc::from("r"));
    let (url, faults) = proxy(&database.url).await;
    let (store, other) = (connect(&url).await, connect(&database.url).await);
    store.update(Vec::new()).await.unwrap();
    let cut_next = || assert!(!faults.cuts.swap(true, SeqCst), "the last reply was not cut");

    cut_next();
    assert!(claims(&store, &run).await);
    for number in 0..3 {
        cut_next();
        assert_eq!(store.commit(Commit { is_last: number == 2, ..segment(&run, number) }).await, Ok(Committed::Done));
    }
    store.release(&run).await;
    cut_next();
    assert!(store.update(vec![Change::put("key", "first").expecting(None)]).await.unwrap());
    cut_next();
    assert_eq!(other.read("r", 0).await.unwrap().unwrap().segments, ["0", "1", "2"]);
    assert!(claims(&other, &run).await);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn a_crash_of_the_database_only_delays_calls() {
    let (server, run) = (Postgres::new(), Arc::from("r"));
    // The store has to sync even where the server would not.
    fs::write(server.path("extra.conf"), "synchronous_commit = off\nwal_writer_delay = 10s").unwrap();
    let store = Arc::new(connect(&server.start()).await);
    assert!(claims(&store, &run).await);
    assert_eq!(store.commit(segment(&run, 0)).await, Ok(Committed::Done));
    server.crash();
    let during = tokio::spawn(async move {
        let (committed, read) = tokio::join!(store.commit(segment(&run, 1)), store.read("r", 0));
        assert_eq!((committed, store.confirm(&run).await), (Ok(Committed::Done), Ok(true)));
        read
    });
    tokio::time::sleep(Duration::from_millis(200)).await;
    assert!(!during.is_finished());
    server.start();
    assert_eq!(during.await.unwrap().unwrap().unwrap().segments[0], "0");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn a_failed_commit_keeps_its_claim_and_takes_effect_once_when_repeated() {
    let database = Database::new();
    let (url, faults) = proxy(&database.url).await;
    let (store, other) = (connect(&url).await, connect(&database.url).await);
    let length = async |run| other.read(run, 0).await.unwrap().map_or(0, |stored| stored.length);
    for (id, from) in [("chosen", Some(0)), ("made-up", None)] {
        let run = Arc::from(id);
        store.claim(&run, from).await.unwrap();
        for number in 0..3 {
            let commit = Commit { is_last: number == 2, ..segment(&run, number) };
            sql(&database.url, "ALTER TABLE wasmstep.runs ADD CONSTRAINT broken CHECK (false) NOT VALID");
            assert!(store.commit(commit.clone()).await.unwrap_err().message.contains("broken"));
            sql(&database.url, "ALTER TABLE wasmstep.runs DROP CONSTRAINT broken");
            store.update(Vec::new()).await.unwrap();
            assert_eq!(length(id).await, number);
            assert!(from.is_none() && number == 0 || !claims(&other, &run).await);

            // The commit lands, its reply is lost, and the store cannot ask again.
            database.alter("ALLOW_CONNECTIONS false");
            faults.cuts.store(true, SeqCst);
            store.commit(commit.clone()).await.unwrap_err();
            store.commit(commit.clone()).await.unwrap_err();
            database.alter("ALLOW_CONNECTIONS true");
            assert_eq!(length(id).await, number + 1);
            store.update(Vec::new()).await.unwrap();
            assert_eq!(store.commit(commit).await, Ok(Committed::Done));
            assert_eq!((length(id).await, claims(&other, &run).await), (number + 1, number == 2));
        }
    }
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_release_that_fails_is_made_later() {
    let (database, run) = (Database::new(), Arc::from("r"));
    let (store, other) = (connect(&database.url).await, connect(&database.url).await);
    assert!(claims(&store, &run).await);
    sql(&database.url, "ALTER FUNCTION wasmstep.write RENAME TO away");
    store.release(&run).await;
    sql(&database.url, "ALTER FUNCTION wasmstep.away RENAME TO write");
    store.update(Vec::new()).await.unwrap();
    assert!(claims(&other, &run).await);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn locks_and_the_servers_timeouts_only_delay_calls() {
    let (database, run) = (Database::new(), Arc::from("r"));
    database.alter("SET lock_timeout = '50ms'");
    database.alter("SET statement_timeout = '500ms'");
    let (store, other) = (connect(&database.url).await, connect(&database.url).await);
    assert!(claims(&store, &run).await);
    let url = format!("{}?options=-cstatement_timeout%3D0%20-clock_timeout%3D0", database.url);
    let locks = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()";
    let upkeep = std::thread::spawn({
        let url = url.clone();
        // For longer than a lease.
        move || sql(&url, "LOCK wasmstep.hosts, wasmstep.runs; SELECT pg_sleep(11)")
    });
    eventually("the lock", || (upkeep.is_finished() || sql(&url, locks) == "1").then_some(()));
    assert_eq!(store.commit(segment(&run, 0)).await, Ok(Committed::Done));
    upkeep.join().unwrap();
    assert!(!claims(&other, &run).await);
    assert!(store.confirm(&run).await.unwrap());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn hosts_that_hang_are_passed_over() {
    let (database, run) = (Database::new(), Arc::from("r"));
    let [(first, hung), (second, hanging)] = [proxy(&database.url).await, proxy(&database.url).await];
    let address = |url: &str| format!("127.0.0.1:{}", Url::parse(url).unwrap().port().unwrap());
    let all = [&first, &second, &database.url].map(|url| address(url)).join(",");
    hung.hangs.store(true, SeqCst);
    let store = connect(&format!("{}&connect_timeout=2", first.replace(&address(&first), &all))).await;
    assert!(claims(&store, &run).await);
    hanging.hangs.store(true, SeqCst);
    let (committed, read) = tokio::join!(store.commit(segment(&run, 0)), store.get("key"));
    assert_eq!((committed, read), (Ok(Committed::Done), Ok(None)));
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn the_store_conforms_behind_a_transaction_pooler_and_leaves_nothing_on_its_connections() {
    let server = Postgres::new();
    server.start();
    let url = server.pool(1);
    let state = "SELECT name, setting FROM pg_settings WHERE name <> 'application_name'
                 UNION ALL SELECT name, statement FROM pg_prepared_statements
                 UNION ALL SELECT mode, locktype FROM pg_locks WHERE locktype = 'advisory'
                 UNION ALL SELECT 'listens to', pg_listening_channels()";
    // Some settings are listed only once this language is loaded.
    sql(&url, "DO $$ BEGIN END $$");
    let before = sql(&url, state);
    let apart = format!("{url}?options=-c%20search_path%3Dstaging");
    conformance::check(async || PostgresStore::connect(&apart).await).await.unwrap();
    assert_eq!(sql(&url, state), before);
    assert_eq!(sql(&url, "SELECT DISTINCT schemaname FROM pg_stat_user_tables"), "staging");

    let stranger = url.replace("//postgres:", "//postgres:wrong");
    assert!(PostgresStore::connect_while(&stranger, |error| panic!("it waits: {error}")).await.is_err());
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_store_of_format_1_is_migrated_under_a_publication_of_all_tables() {
    let database = Database::new();
    let released = ["1-runs", "2-functions"]
        .map(|name| fs::read_to_string(repository(&format!("host/src/store/postgres/{name}.sql"))).unwrap());
    let rows = "UPDATE format SET version = 2; INSERT INTO hosts VALUES (1, now())";
    sql(&database.url, &format!("CREATE SCHEMA wasmstep; SET search_path = wasmstep; {} {rows}", released.concat()));
    sql(&database.url, "CREATE PUBLICATION changes FOR ALL TABLES");
    assert!(connect(&database.url).await.update(vec![Change::put("key", "value")]).await.unwrap());
    let keyless = "SELECT relname FROM pg_stat_user_tables
                   WHERE NOT EXISTS (SELECT FROM pg_index WHERE indrelid = relid AND indisprimary)";
    assert_eq!(sql(&database.url, keyless), "");
}

#[test]
#[ignore = "needs Postgres"]
fn a_refusal_names_the_database_and_not_the_password() {
    let (database, project) = (Database::new(), Project::new());
    let mut url = Url::parse(&database.url).unwrap();
    let password = url.password().unwrap_or_default().to_owned();
    url.set_password(None).unwrap();
    let list = project.command(&["list", "--db", url.as_str()]).env("PGPASSWORD", password).output().unwrap();
    assert_eq!(list.status.code(), Some(DONE));

    url.set_username("stranger").unwrap();
    url.set_password(Some("hunter2")).unwrap();
    let reply = project.text(&["list", "--db", url.as_str()]);
    assert!(reply.stderr.contains("stranger") && reply.stderr.contains(url.path()), "{reply:?}");
    assert!(!format!("{reply:?}").contains("hunter2"));
}
