//! Commits that are refused, and commits that are repeated.

use futures::future::try_join_all;

use super::{Hosts, bytes, name, put, segment, take, try_put, write};
use crate::Result;
use crate::store::{Change, Commit, Committed, Store, read_row};

/// A commit that would leave a trace in every part of the store.
fn full(run: &str, number: u32) -> Commit {
    Commit {
        segment: bytes("full"),
        is_snapshot: true,
        pages: vec![(number.into(), bytes("page"))],
        chunks: vec![(name("x"), bytes("x"))],
        changes: vec![Change::add("count", 1)],
        ..segment(run, number)
    }
}

fn retry(run: &str, of: &str) -> Commit {
    Commit { retries: Some(of.into()), ..full(run, 0) }
}

/// Makes a commit, of a run with no pages or chunks, that has to be refused so and change nothing.
async fn refuse(store: &dyn Store, commit: Commit, outcome: Committed, why: &str) -> Result<()> {
    let run = commit.row.run.clone();
    let before = (store.read(&run, 0).await?, store.entries("").await?);
    assert_eq!(try_put(store, commit).await?, outcome, "{why}");
    assert_eq!((store.read(&run, 0).await?, store.entries("").await?), before, "a refused commit changes nothing");
    let parts = (store.pages(&run, 0..99, 99).await?, store.chunks_of(&run).await?);
    assert_eq!(parts, (vec![], vec![]), "a refused commit leaves no pages or chunks");
    Ok(())
}

async fn retried_by(store: &dyn Store, run: &str) -> Result<Option<String>> {
    Ok(read_row(store, run).await?.and_then(|row| row.retried_by).map(|id| id.to_string()))
}

pub(super) async fn a_commit_out_of_step_changes_nothing(Hosts { a, .. }: &Hosts) -> Result<()> {
    refuse(&**a, full("r", 1), Committed::Lost, "only a first segment creates a run").await?;
    put(&**a, segment("r", 0)).await?;
    let mut same_id = segment("r", 0);
    same_id.row.nonce = 7;
    refuse(&**a, same_id, Committed::Lost, "a commit with another nonce is no repeat").await?;
    let mut of_deleted_run = full("r", 1);
    of_deleted_run.row.nonce = 7;
    refuse(&**a, of_deleted_run, Committed::Lost, "a run takes no commit of another that had its id").await?;
    put(&**a, segment("r", 1)).await?;
    for number in [0, 1, 3] {
        refuse(&**a, full("r", number), Committed::Lost, &format!("a journal of 2 is not {number} long")).await?;
    }
    Ok(())
}

pub(super) async fn a_repeated_commit_takes_effect_once(Hosts { a, b }: &Hosts) -> Result<()> {
    put(&**a, segment("failed", 0)).await?;
    let run = "r".into();
    a.claim(&run, None).await?;
    let commits = [
        Commit { changes: vec![Change::add("count", 1).up_to(1)], ..retry("r", "failed") },
        Commit { is_snapshot: false, ..full("r", 1) },
        Commit { segment: vec![7; 100_000].into(), ..full("r", 2) },
        Commit { is_last: true, ..full("r", 3) },
    ];
    for (commit, length) in commits.into_iter().zip(1..) {
        for _ in 0..2 {
            assert_eq!(a.commit(commit.clone()).await?, Committed::Done, "a repeat has the outcome of the first");
        }
        let (stored, count) = (b.read("r", 0).await?.map(|run| run.length), b.get("count").await?);
        assert_eq!((stored, count), (Some(length), Some(bytes(&length.to_string()))), "a repeat does nothing");
    }
    a.release(&run).await;
    put(&**b, segment("r", 4)).await
}

pub(super) async fn an_unmet_commit_changes_nothing(Hosts { a, b }: &Hosts) -> Result<()> {
    let unmet = [Change::add("count", 1).up_to(1), Change::put("key", "new").expecting(Some(bytes("old")))];
    for number in [0, 1] {
        for change in &unmet {
            let mut commit = full("r", number);
            commit.changes.push(change.clone());
            refuse(&**a, commit, Committed::Unmet, "a commit depends on its changes").await?;
        }
        put(&**a, segment("r", number)).await?;
    }
    let run = "new".into();
    a.claim(&run, None).await?;
    let refused = Commit { changes: unmet.into(), is_last: true, ..segment("new", 0) };
    assert_eq!(a.commit(refused).await?, Committed::Unmet);
    write(&**a, segment("new", 0)).await?;
    assert!(a.confirm(&run).await?, "a claim outlasts a commit that is refused");
    a.release(&run).await;
    put(&**b, segment("new", 1)).await
}

pub(super) async fn a_run_is_retried_once(Hosts { a, b }: &Hosts) -> Result<()> {
    refuse(&**a, retry("first", "r"), Committed::NotRetried, "a run that is not there has no retry").await?;
    let run = take(&**b, "r").await?;
    write(&**b, segment("r", 0)).await?;
    let unmet = Commit { changes: vec![Change::add("count", 1).up_to(0)], ..retry("first", "r") };
    refuse(&**a, unmet, Committed::Unmet, "a retry depends on its changes").await?;
    put(&**a, retry("first", "r")).await?;
    write(&**b, segment("r", 1)).await?;
    b.release(&run).await;
    refuse(&**a, retry("second", "r"), Committed::NotRetried, "a run has one retry").await?;
    assert_eq!(retried_by(&**b, "r").await?, Some("first".into()), "a later commit leaves `retried_by` alone");
    Ok(())
}

pub(super) async fn of_racing_retries_one_wins(Hosts { a, b }: &Hosts) -> Result<()> {
    put(&**a, segment("r", 0)).await?;
    let ids = Vec::from_iter((0..20).map(|number| format!("retry{number}")));
    let race = ids.iter().zip([a, b].into_iter().cycle());
    let bare = |id| Commit { changes: Vec::new(), ..retry(id, "r") };
    let outcomes = try_join_all(race.map(|(id, store)| try_put(&**store, bare(id)))).await?;
    let winners = ids.iter().zip(outcomes).filter(|(_, outcome)| *outcome != Committed::NotRetried);
    let winners = Vec::from_iter(winners.map(|(id, _)| id.clone()));
    assert_eq!(winners, Vec::from_iter(retried_by(&**b, "r").await?), "only the retry that the run names is written");
    assert_eq!(winners.len(), 1, "one of racing retries wins");
    Ok(())
}
