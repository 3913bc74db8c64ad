//! Who owns a run.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{try_join, try_join_all};
use tokio::time::{Instant, sleep};

use super::{Bench, bytes, put, segment, take};
use crate::store::{Claim, Commit, ReadFrom, Store};
use crate::{Millis, Result};

/// Twice what a store may take, to allow for a loaded machine.
const LAPSE: Duration = Duration::from_secs(30);

fn waking(run: &str, number: u32, at: Option<Millis>) -> Commit {
    let mut commit = segment(run, number);
    commit.row.wake_at = at;
    commit
}

async fn is_busy(store: &dyn Store, run: &Arc<str>) -> Result<bool> {
    Ok(matches!(store.claim(run, false).await?, Claim::Busy))
}

pub(super) async fn a_run_has_one_owner(Bench { a, b, .. }: &Bench) -> Result<()> {
    let run = "r".into();
    assert!(matches!(a.claim(&run, false).await?, Claim::Vacant), "an id that no run has is vacant");
    assert!(is_busy(&**b, &run).await?, "an id is owned even before its run is written");
    assert!(is_busy(&**a, &run).await?, "a host cannot claim what it owns");
    assert_eq!(b.read("r", ReadFrom::Checkpoint).await?, None, "a claim is not a run");
    a.commit(Commit { checkpoint: Some(bytes("so far")), ..segment("r", 0) }).await?;
    a.commit(segment("r", 1)).await?;
    a.confirm(&run).await?;
    b.release(&run).await;
    assert!(is_busy(&**b, &run).await?, "neither a commit nor another host's release ends a claim");
    a.release(&run).await;
    let Claim::Held(held) = b.claim(&run, false).await? else { panic!("a released run can be claimed at once") };
    assert_eq!(Some(held), a.read("r", ReadFrom::Checkpoint).await?, "a claim reads from the checkpoint");
    b.delete(&run).await?;
    assert!(is_busy(&**a, &run).await?, "a delete does not end a claim");
    b.release(&run).await;
    Ok(())
}

pub(super) async fn a_new_id_is_claimed_too(Bench { a, b, .. }: &Bench) -> Result<()> {
    let run = "new".into();
    assert!(matches!(a.claim(&run, true).await?, Claim::Vacant), "a new id is vacant");
    assert!(is_busy(&**a, &run).await?, "a host cannot claim what it owns");
    a.commit(waking("new", 0, Some(0))).await?;
    a.confirm(&run).await?;
    assert!(is_busy(&**b, &run).await? && b.due(0, 9).await?.is_empty(), "a new run is owned once it can be seen");
    a.commit(Commit { is_last: true, ..segment("new", 1) }).await?;
    a.release(&run).await;
    put(&**b, segment("new", 2)).await
}

pub(super) async fn of_racing_claims_one_wins(Bench { a, b, .. }: &Bench) -> Result<()> {
    let runs: Vec<Arc<str>> = (0..100).map(|number| format!("r{number}").into()).collect();
    let forwards = try_join_all(runs.iter().map(|run| is_busy(&**a, run)));
    let backwards = try_join_all(runs.iter().rev().map(|run| is_busy(&**b, run)));
    let (lost_by_a, lost_by_b) = try_join(forwards, backwards).await?;
    for ((run, a_lost), b_lost) in runs.iter().zip(lost_by_a).zip(lost_by_b.into_iter().rev()) {
        assert_ne!(a_lost, b_lost, "exactly one of two hosts gets {run}");
        (if a_lost { b } else { a }).release(run).await;
    }
    Ok(())
}

pub(super) async fn due_runs_have_no_owner(Bench { a, b, .. }: &Bench) -> Result<()> {
    for (run, at) in [("late", Some(30)), ("never", None), ("early", Some(10)), ("middle", Some(20))] {
        put(&**a, waking(run, 0, at)).await?;
    }
    let due = async |store: &dyn Store, until, limit| Ok::<_, crate::Error>(store.due(until, limit).await?.join(" "));
    assert_eq!(due(&**b, Millis::MAX, usize::MAX).await?, "early middle late", "the earliest come first");
    assert_eq!(due(&**b, 20, 9).await?, "early middle", "a run is due at its time, and not before");
    assert_eq!(due(&**b, 30, 0).await?, "", "the limit may be 0");
    let early = take(&**a, "early").await?;
    for store in [a, b] {
        assert_eq!(due(&**store, 30, 1).await?, "middle", "a run with an owner is not due, and does not count");
    }
    a.commit(waking("early", 1, Some(40))).await?;
    a.release(&early).await;
    put(&**a, waking("middle", 1, None)).await?;
    assert_eq!(due(&**b, 40, 9).await?, "late early", "a commit replaces the time");
    Ok(())
}

pub(super) async fn closing_frees_claims_at_once(Bench { b, .. }: &Bench, leaving: impl Store) -> Result<()> {
    take(&leaving, "r").await?;
    leaving.commit(waking("r", 0, Some(0))).await?;
    leaving.close().await;
    assert_eq!(b.due(0, 9).await?, ["r".into()], "a host that has closed its store owns nothing");
    put(&**b, segment("r", 1)).await
}

pub(super) async fn only_a_dead_hosts_claims_lapse(Bench { a, b, .. }: &Bench, dying: impl Store) -> Result<()> {
    let kept = take(&**a, "kept").await?;
    a.commit(waking("kept", 0, Some(0))).await?;
    take(&dying, "unwritten").await?;
    take(&dying, "orphan").await?;
    dying.commit(waking("orphan", 0, Some(0))).await?;
    drop(dying);
    let died = Instant::now();
    while b.due(0, 9).await?.is_empty() {
        assert!(died.elapsed() < LAPSE, "a dead host's claims have to lapse within 15 s");
        sleep(Duration::from_millis(50)).await;
    }
    assert_eq!(b.due(0, 9).await?, ["orphan".into()], "the dead host's run is due, and the live one's is not");
    put(&**b, segment("orphan", 1)).await?;
    put(&**b, segment("unwritten", 0)).await?;
    a.confirm(&kept).await?;
    a.commit(segment("kept", 1)).await?;
    a.release(&kept).await;
    Ok(())
}
