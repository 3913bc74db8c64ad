//! Rows, journals and chunks.

use bytes::Bytes;
use futures::future::try_join_all;

use super::{Bench, bytes, name, put, remove, segment, take};
use crate::clock::END_OF_TIME;
use crate::store::{Change, Commit, Filter, ReadFrom, Row, Store, StoredRun};
use crate::{Result, Status};

pub(super) async fn journals_read_back_from_any_point(Bench { a, b, .. }: &Bench) -> Result<()> {
    assert_eq!(b.read("r", ReadFrom::Checkpoint).await?, None, "a run that was never written is not there");
    let (run, mut checkpointed) = (take(&**a, "r").await?, None);
    for number in 0..6 {
        let mut commit = segment("r", number);
        commit.row = Row {
            tenant: Some("acme".into()),
            status: Status::ALL[number as usize % Status::ALL.len()],
            waiting: number == 1,
            wake_at: [Some(0), None, Some(END_OF_TIME)][number as usize % 3],
            updated_at: END_OF_TIME - u64::from(number),
            ..commit.row
        };
        if matches!(number, 2 | 4) {
            commit.checkpoint = Some(bytes(&format!("up to {number}")));
            checkpointed = commit.checkpoint.clone().zip(Some(number + 1));
        }
        let row = commit.row.clone();
        a.commit(commit).await?;
        let expected = |checkpoint, first: u32| {
            let segments = (first..=number).map(|number| bytes(&number.to_string())).collect();
            Some(StoredRun { row: row.clone(), checkpoint, segments, length: number + 1 })
        };
        for first in (0..number + 3).chain([u32::MAX]) {
            assert_eq!(b.read("r", ReadFrom::Segment(first)).await?, expected(None, first), "from segment {first}");
        }
        let (checkpoint, first) = checkpointed.clone().unzip();
        assert_eq!(b.read("r", ReadFrom::Checkpoint).await?, expected(checkpoint, first.unwrap_or(0)));
    }
    a.release(&run).await;

    let every_byte: Bytes = (0..=255).cycle().take(3 << 20).collect();
    put(&**a, Commit { segment: every_byte.clone(), checkpoint: Some(every_byte.clone()), ..segment("big", 0) })
        .await?;
    let from_checkpoint = b.read("big", ReadFrom::Checkpoint).await?.map(|run| (run.checkpoint, run.segments.len()));
    assert!(from_checkpoint == Some((Some(every_byte.clone()), 0)), "a first commit may have a checkpoint");
    put(&**b, Commit { segment: Bytes::new(), ..segment("big", 1) }).await?;
    let segments = a.read("big", ReadFrom::Segment(0)).await?.map(|run| run.segments);
    assert!(segments == Some(vec![every_byte, Bytes::new()]), "segments of any size and content come back whole");
    Ok(())
}

pub(super) async fn a_commit_out_of_step_changes_nothing(Bench { a, b, .. }: &Bench) -> Result<()> {
    assert!(put(&**a, segment("r", 1)).await.is_err(), "only a first segment creates a run");
    put(&**a, segment("r", 0)).await?;
    put(&**a, Commit { changes: vec![Change::put("key", "kept")], ..segment("r", 1) }).await?;
    let before = b.read("r", ReadFrom::Checkpoint).await?;
    for number in [0, 1, 3] {
        let (chunks, changes) = (vec![(name("x"), bytes("x"))], vec![Change::remove("key")]);
        let commit = Commit { checkpoint: Some(bytes("x")), chunks, changes, ..segment("r", number) };
        assert!(put(&**a, commit).await.is_err(), "a journal of 2 segments is not {number} long");
    }
    assert_eq!(b.read("r", ReadFrom::Checkpoint).await?, before, "a commit that fails leaves the run as it was");
    assert_eq!(b.get("key").await?, Some(bytes("kept")), "entries change with a commit, and only with it");
    assert_eq!(b.chunks_of("r").await?, [], "a commit that fails leaves no chunks");
    Ok(())
}

pub(super) async fn chunks_belong_to_their_run(Bench { a, b, .. }: &Bench) -> Result<()> {
    let chunks = |contents: [&str; 2]| contents.map(|content| (name(content), bytes(content))).to_vec();
    put(&**a, Commit { chunks: chunks(["x", "y"]), ..segment("r", 0) }).await?;
    put(&**a, Commit { chunks: chunks(["y", "z"]), ..segment("r", 1) }).await?;
    put(&**a, Commit { chunks: chunks(["x", "w"]), ..segment("other", 0) }).await?;
    let order = ["z", "x", "y", "x"];
    assert_eq!(b.chunks("r", &order.map(name)).await?, order.map(bytes), "chunks come in the order asked for");
    assert!(b.chunks("r", &["x", "w"].map(name)).await.is_err(), "a chunk that the run lacks is an error");
    let (mut found, mut expected) = (b.chunks_of("r").await?, ["x", "y", "z"].map(name));
    found.sort();
    expected.sort();
    assert_eq!(found, expected, "a run has each of its chunks once");
    remove(&**a, "r").await?;
    assert_eq!(b.chunks("other", &[name("x")]).await?, [bytes("x")], "a delete spares other runs' chunks");
    Ok(())
}

pub(super) async fn a_deleted_run_leaves_nothing(Bench { a, b, .. }: &Bench) -> Result<()> {
    put(&**a, Commit { chunks: vec![(name("x"), bytes("x"))], ..segment("r", 0) }).await?;
    let mut second = Commit { checkpoint: Some(bytes("old")), segment: bytes("old"), ..segment("r", 1) };
    second.row.wake_at = Some(0);
    put(&**a, second).await?;
    remove(&**b, "r").await?;
    assert_eq!(a.read("r", ReadFrom::Segment(0)).await?, None, "a deleted run is not there");
    assert_eq!((a.list(&Filter::default()).await?, a.due(1, 9).await?), (vec![], vec![]), "nor is it listed, or due");
    put(&**a, segment("r", 0)).await?;
    put(&**a, segment("r", 1)).await?;
    let again = b.read("r", ReadFrom::Checkpoint).await?.map(|run| (run.checkpoint, run.segments));
    assert_eq!(again, Some((None, vec![bytes("0"), bytes("1")])), "a new run inherits no journal with its id");
    assert_eq!(b.chunks_of("r").await?, [], "nor any chunks");
    Ok(())
}

async fn listed(store: &dyn Store, filter: Filter) -> Result<Vec<Row>> {
    let (mut filter, mut rows) = (Filter { limit: 4, ..filter }, Vec::new());
    loop {
        let page = store.list(&filter).await?;
        assert!(page.len() <= filter.limit, "a page keeps to its limit");
        let Some((last, _)) = page.last() else { return Ok(rows) };
        assert!(filter.after.is_none_or(|after| *last < after), "positions fall from page to page");
        filter.after = Some(*last);
        rows.extend(page.into_iter().map(|(_, row)| row));
    }
}

pub(super) async fn lists_are_filtered_and_paged(Bench { a, b, .. }: &Bench) -> Result<()> {
    let mut rows = Vec::new();
    for number in 0..30 {
        // Neither ids nor times are in the order of creation.
        let (mut commit, status) = (segment(&format!("r{}", number * 7 % 30), 0), Status::ALL[number % 5]);
        commit.row = Row {
            workflow: ["one", "two"][number % 2].into(),
            tenant: [None, Some("acme"), Some("zeta")][number % 3].map(Into::into),
            status,
            waiting: !status.is_finished() && number % 4 != 0,
            updated_at: number as u64 * 11 % 30,
            ..commit.row
        };
        rows.insert(0, commit.row.clone());
        put(&**[a, b][number % 2], commit).await?;
    }
    // A run keeps its place when it changes.
    rows[29].status = Status::Success;
    put(&**a, Commit { row: rows[29].clone(), ..segment("", 1) }).await?;
    for choice in 0..32 {
        let has = |bit: u32| choice >> bit & 1 == 1;
        let filter = Filter {
            workflow: has(0).then(|| "two".into()),
            status: has(1).then_some(Status::Suspended),
            tenant: has(2).then(|| "acme".into()),
            waiting: has(3),
            updated_before: has(4).then_some(11),
            ..Filter::default()
        };
        let passes = |row: &&Row| {
            let tenant = row.tenant.as_deref() == Some("acme");
            let tests =
                [&*row.workflow == "two", row.status == Status::Suspended, tenant, row.waiting, row.updated_at < 11];
            (0..).zip(tests).all(|(bit, passes)| passes || !has(bit))
        };
        assert_eq!(
            listed(&**b, filter.clone()).await?,
            Vec::from_iter(rows.iter().filter(passes).cloned()),
            "{filter:?}"
        );
    }
    Ok(())
}

pub(super) async fn runs_are_listed_in_the_order_begun(Bench { a, b, .. }: &Bench) -> Result<()> {
    let ids: Vec<_> = (0..100).map(|number| format!("r{}", number * 37 % 100)).collect();
    let runs = try_join_all(ids.iter().map(|id| take(&**a, id))).await?;
    try_join_all(runs.iter().map(|run| a.commit(segment(run, 0)))).await?;
    let oldest_first: Vec<_> = listed(&**b, Filter::default()).await?.into_iter().rev().map(|row| row.run).collect();
    assert_eq!(oldest_first, runs, "runs that one host creates at once take their places in the order of its calls");
    for run in &runs {
        a.release(run).await;
    }
    Ok(())
}

pub(super) async fn any_name_can_be_asked_for(Bench { a, b, .. }: &Bench) -> Result<()> {
    let ids = ["r", "R", "r ", "'); --", "%_\\", "é🙂", &"x".repeat(256)];
    for id in ids {
        put(&**a, segment(id, 0)).await?;
    }
    for id in ids {
        assert_eq!(b.read(id, ReadFrom::Checkpoint).await?.map(|run| run.row.run), Some(id.into()));
    }
    let long: String = (0..200).map(|number| name(&number.to_string()).to_string()).collect();
    for absent in ["", "r\0", &long] {
        assert_eq!(b.read(absent, ReadFrom::Checkpoint).await?, None);
        assert_eq!(b.get(absent).await?, None);
        assert_eq!(b.list(&Filter { workflow: Some(absent.into()), ..Filter::default() }).await?, []);
        b.release(&take(&**b, absent).await?).await;
    }
    Ok(())
}
