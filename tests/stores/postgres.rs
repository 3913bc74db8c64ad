//! What is particular to Postgres: connecting, migrating, leases and lost replies.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use url::Url;
use wasmstep::store::{Change, Claim, Commit, ReadFrom};
use wasmstep::{PostgresStore, Store};

use super::segment;
use crate::support::postgres::{Database, Postgres, sql};
use crate::support::{DONE, Project};

async fn connect(url: &str) -> PostgresStore {
    PostgresStore::connect(url).await.unwrap()
}

async fn refusal(url: &str) -> String {
    PostgresStore::connect(url).await.err().expect("the connection is refused").message
}

async fn claims(store: &PostgresStore, run: &Arc<str>) -> bool {
    !matches!(store.claim(run, false).await.unwrap(), Claim::Busy)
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
    paused.commit(segment(&run, 0)).await.unwrap();
    sql(&database.url, "SET search_path = wasmstep; SELECT end_lease(id) FROM hosts");

    // The journal is as the old owner left it, so only the fence can stop these.
    let heir = connect(&database.url).await;
    assert!(claims(&heir, &run).await);
    assert!(paused.confirm(&run).await.is_err());
    assert!(paused.commit(segment(&run, 1)).await.is_err());
    assert!(paused.delete(&run).await.is_err());
    paused.release(&run).await;
    assert!(!claims(&paused, &run).await);

    heir.commit(segment(&run, 1)).await.unwrap();
    heir.release(&run).await;
    assert!(claims(&paused, &run).await);
    paused.commit(segment(&run, 2)).await.unwrap();
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_claim_that_nobody_waits_for_is_let_go() {
    let (database, run) = (Database::new(), Arc::from("r"));
    let (impatient, other) = (connect(&database.url).await, connect(&database.url).await);
    assert!(impatient.claim(&run, false).now_or_never().is_none());
    impatient.update(Vec::new()).await.unwrap();
    assert!(claims(&other, &run).await);
    other.release(&run).await;
    assert!(claims(&impatient, &run).await);
}

/// Passes connections on to a database. Once the flag is set, it cuts the next that replies to a write.
async fn cutter(database: &str) -> (String, Arc<AtomicBool>) {
    let (mut url, listener) = (Url::parse(database).unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (server, cuts) = (url.socket_addrs(|| Some(5432)).unwrap(), Arc::<AtomicBool>::default());
    url.set_host(Some("127.0.0.1")).unwrap();
    url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
    url.set_query(Some("sslmode=disable"));
    let flag = cuts.clone();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(relay(client, TcpStream::connect(&server[..]).await.unwrap(), flag.clone()));
        }
    });
    (url.into(), cuts)
}

async fn relay(mut client: TcpStream, mut server: TcpStream, cuts: Arc<AtomicBool>) -> std::io::Result<()> {
    let (mut asked, mut replied, mut is_writer) = (Vec::new(), Vec::new(), false);
    let has = |bytes: &[u8], part: &[u8]| bytes.windows(part.len()).any(|window| window == part);
    loop {
        tokio::select! {
            Ok(1..) = client.read_buf(&mut asked) => {
                is_writer |= has(&asked, b"SELECT write(");
                server.write_all(&std::mem::take(&mut asked)).await?;
            }
            Ok(1..) = server.read_buf(&mut replied) => {
                if is_writer && has(&replied, b"SELECT 1\0") && cuts.swap(false, SeqCst) {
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
    let (url, cuts) = cutter(&database.url).await;
    let (store, other) = (connect(&url).await, connect(&database.url).await);
    store.update(Vec::new()).await.unwrap();
    let cut_next = || assert!(!cuts.swap(true, SeqCst), "the last reply was not cut");

    cut_next();
    assert!(claims(&store, &run).await);
    for number in 0..3 {
        cut_next();
        store.commit(Commit { is_last: number == 2, ..segment(&run, number) }).await.unwrap();
    }
    store.release(&run).await;
    cut_next();
    assert!(store.update(vec![Change::put("key", "first").expecting(None)]).await.unwrap());
    cut_next();
    assert_eq!(other.read("r", ReadFrom::Segment(0)).await.unwrap().unwrap().segments, ["0", "1", "2"]);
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
    store.commit(segment(&run, 0)).await.unwrap();
    server.crash();
    let during = tokio::spawn(async move {
        let (committed, read) = tokio::join!(store.commit(segment(&run, 1)), store.read("r", ReadFrom::Checkpoint));
        committed.and(store.confirm(&run).await).and(read)
    });
    tokio::time::sleep(Duration::from_millis(200)).await;
    assert!(!during.is_finished());
    server.start();
    assert_eq!(during.await.unwrap().unwrap().unwrap().segments[0], "0");
}

fn authority(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn sslmode_means_what_it_does_to_libpq() {
    let (server, ours) = (Postgres::new(), authority("ours"));
    let url = server.start();
    assert!(refusal(&format!("{url}?sslmode=require")).await.contains("TLS"));
    server.crash();

    let write = |name: &str, text: &str| fs::write(server.path(name), text).unwrap();
    for (file, name) in [("server", "localhost"), ("client", "postgres")] {
        let (mut params, key) = (CertificateParams::new([name.into()]).unwrap(), KeyPair::generate().unwrap());
        params.distinguished_name.push(DnType::CommonName, name);
        write(&format!("{file}.pem"), &(params.signed_by(&key, &ours).unwrap().pem() + &key.serialize_pem()));
    }
    write("ours.pem", &ours.pem());
    write("theirs.pem", &authority("theirs").pem());
    write("data/pg_hba.conf", "hostssl template1 all all cert\nhostssl all all all scram-sha-256\n");
    write(
        "extra.conf",
        "ssl=on\nssl_cert_file='../server.pem'\nssl_key_file='../server.pem'\nssl_ca_file='../ours.pem'",
    );
    server.start();
    for (host, query, fault) in [
        ("127.0.0.1", "postgres", ""),
        ("127.0.0.1", "postgres?sslmode=disable", "no encryption"),
        ("127.0.0.1", "postgres?sslmode=require&channel_binding=require", ""),
        ("127.0.0.1", "postgres?sslmode=require&sslrootcert=./theirs.pem", "UnknownIssuer"),
        ("127.0.0.1", "postgres?sslmode=verify-ca&sslrootcert=./ours.pem", ""),
        ("127.0.0.1", "postgres?sslmode=verify-full&sslrootcert=./ours.pem", "not valid for name"),
        ("localhost", "postgres?sslmode=verify-full&sslrootcert=./ours.pem", ""),
        ("localhost", "postgres?sslmode=verify-full&sslrootcert=./server.pem", ""),
        ("localhost", "postgres?sslmode=verify-full&sslrootcert=./theirs.pem", "UnknownIssuer"),
        ("localhost", "postgres?sslrootcert=system", "TLS handshake"),
        ("localhost", "template1", "client certificate"),
        ("localhost", "template1?sslcert=./client.pem&sslkey=./client.pem", ""),
    ] {
        let base = url.replace("127.0.0.1", host);
        let url =
            format!("{}{}", base.trim_end_matches("postgres"), query.replace("./", server.path("").to_str().unwrap()));
        match PostgresStore::connect(&url).await {
            Ok(_) => assert_eq!(fault, "", "{query} was let through"),
            Err(error) => assert!(!fault.is_empty() && error.message.contains(fault), "{query}: {error}"),
        }
    }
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
