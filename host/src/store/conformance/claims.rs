//! Who owns a run.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{try_join, try_join_all};
use tokio::time::{Instant, sleep};

use super::{Hosts, QUEUE, put, segment, take, waking, write};
use crate::Result;
use crate::store::{Claim, Commit, Committed, Store};

/// Twice what a store may take, to allow for a loaded machine.
const LAPSE: Duration = Duration::from_secs(30);

async fn is_busy(store: &dyn Store, run: &Arc<str>) -> Result<bool> {
    Ok(matches!(store.claim(run, Some(0)).await?, Claim::Busy))
}

pub(super) async fn a_run_has_one_owner(Hosts { a, b }: &Hosts) -> Result<()> {
    let run = "r".into();
    assert!(matches!(a.claim(&run, Some(0)).await?, Claim::Vacant), "an id that no run has is vacant");
    assert!(is_busy(&**b, &run).await?, "an id is owned even before its run is written");
    assert!(is_busy(&**a, &run).await?, "a host cannot claim what it owns");
    assert_eq!(b.read("r", 0).await?, None, "a claim is not a run");
    write(&**a, segment("r", 0)).await?;
    write(&**a, segment("r", 1)).await?;
    assert!(a.confirm(&run).await?, "a live host's claim stands");
    b.release(&run).await;
    assert!(is_busy(&**b, &run).await?, "neither a commit nor another host's release ends a claim");
    a.release(&run).await;
    let Claim::Held(held) = b.claim(&run, Some(1)).await? else { panic!("a released run can be claimed at once") };
    assert_eq!(Some(held), a.read("r", 1).await?, "a claim reads from the segment asked for");
    b.delete(&run).await?;
    assert!(is_busy(&**a, &run).await?, "a delete does not end a claim");
    b.release(&run).await;
    Ok(())
}

pub(super) async fn a_new_id_is_claimed_too(Hosts { a, b }: &Hosts) -> Result<()> {
    let run = "new".into();
    assert!(matches!(a.claim(&run, None).await?, Claim::Vacant), "a new id is vacant");
    assert!(is_busy(&**a, &run).await?, "a host cannot claim what it owns");
    write(&**a, waking("new", 0, Some(0))).await?;
    assert!(a.confirm(&run).await?, "a live host's claim stands");
    assert!(
        is_busy(&**b, &run).await? && b.due(QUEUE, 0, 9).await?.is_empty(),
        "a new run is owned once it can be seen"
    );
    write(&**a, Commit { is_last: true, ..segment("new", 1) }).await?;
    a.release(&run).await;
    put(&**b, segment("new", 2)).await
}

pub(super) async fn an_unread_claim_is_settled_by_its_first_commit(Hosts { a, b }: &Hosts) -> Result<()> {
    let run = "r".into();
    let presumed = |number| Commit { is_presumed: true, ..segment("r", number) };
    let try_commit = async |store: &dyn Store, number| {
        let is_done = store.claim_unread(&run).await? && store.commit(presumed(number)).await?.is_done();
        store.release(&run).await;
        Result::<_>::Ok(is_done)
    };
    take(&**b, "r").await?;
    assert!(!try_commit(&**a, 0).await?, "an id that another host has claimed takes no run");
    assert!(is_busy(&**a, &run).await?, "a claim outlasts another host's attempt");
    b.release(&run).await;

    assert!(a.claim_unread(&run).await? && !a.claim_unread(&run).await?, "a host cannot claim what it owns");
    assert_eq!(a.commit(presumed(0)).await?, Committed::Done, "a free id takes a run");
    assert!(a.confirm(&run).await? && is_busy(&**b, &run).await?, "the commit leaves the run claimed");
    a.release(&run).await;

    assert!(try_commit(&**b, 1).await?, "a run that is as the host believes takes its commit");
    assert!(!try_commit(&**a, 0).await?, "a run that has gone on since takes none");
    assert!(!try_commit(&**a, 1).await?, "another host's commit with the same bytes is not this one");
    assert!(a.claim_unread(&run).await?, "a lost commit's claim can be released");
    a.release(&run).await;
    put(&**b, segment("r", 2)).await
}

pub(super) async fn of_racing_claims_one_wins(Hosts { a, b }: &Hosts) -> Result<()> {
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

pub(super) async fn a_lock_has_one_holder(Hosts { a, b }: &Hosts) -> Result<()> {
    assert!(a.try_lock("r").await?, "a lock is free at first");
    assert!(!a.try_lock("r").await? && !b.try_lock("r").await?, "a lock that is held is refused, even to its holder");
    put(&**b, segment("r", 0)).await?;
    b.unlock("r").await;
    assert!(!b.try_lock("r").await?, "neither another host nor a run of its name frees a lock");
    a.unlock("r").await;
    assert!(b.try_lock("r").await?, "a lock that was given up can be taken at once");
    b.unlock("r").await;
    Ok(())
}

pub(super) async fn closing_frees_claims_at_once(Hosts { b, .. }: &Hosts, leaving: impl Store) -> Result<()> {
    take(&leaving, "r").await?;
    write(&leaving, waking("r", 0, Some(0))).await?;
    leaving.close().await;
    assert_eq!(b.due(QUEUE, 0, 9).await?, ["r".into()], "a host that has closed its store owns nothing");
    put(&**b, segment("r", 1)).await
}

pub(super) async fn only_a_dead_hosts_claims_lapse(Hosts { a, b }: &Hosts, dying: impl Store) -> Result<()> {
    let kept = take(&**a, "kept").await?;
    write(&**a, waking("kept", 0, Some(0))).await?;
    take(&dying, "unwritten").await?;
    take(&dying, "orphan").await?;
    assert!(dying.try_lock("lock").await?);
    write(&dying, waking("orphan", 0, Some(0))).await?;
    drop(dying);
    let died = Instant::now();
    while b.due(QUEUE, 0, 9).await?.is_empty() {
        assert!(died.elapsed() < LAPSE, "a dead host's claims have to lapse within 15 s");
        sleep(Duration::from_millis(50)).await;
    }
    assert_eq!(b.due(QUEUE, 0, 9).await?, ["orphan".into()], "the dead host's run is due, and the live one's is not");
    put(&**b, segment("orphan", 1)).await?;
    put(&**b, segment("unwritten", 0)).await?;
    assert!(b.try_lock("lock").await?, "a dead host's locks lapse with its claims");
    assert!(a.confirm(&kept).await?, "a live host's claim stands");
    write(&**a, segment("kept", 1)).await?;
    a.release(&kept).await;
    Ok(())
}
