//! The gates on their own, on a paused clock.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use tokio::time::{Instant, sleep};

use super::*;
use crate::MemoryStore;

const MIB: u64 = 1 << 20;
const SECOND: Duration = Duration::from_secs(1);

fn admission(options: Options) -> Arc<Admission> {
    clock::follow_runtime();
    Admission::new(
        Arc::new(MemoryStore::new()),
        Options { max_memory: options.max_memory.or(Some(1 << 40)), ..options },
    )
}

fn applicant(admission: &Arc<Admission>, tenant: &str) -> Arc<Applicant> {
    Applicant::new(admission, Flow { tenant: Some(tenant.into()), workflow: "flow".into() })
}

fn sandbox<'a>() -> Needs<'a> {
    Needs { sandbox: true, ..Needs::default() }
}

#[tokio::test(start_paused = true)]
async fn a_step_does_not_begin_behind_a_long_rate_queue_and_the_wait_is_not_its_time() {
    let (admission, rate) = (admission(Options::default()), Rate { key: "api".into(), interval: SECOND / 5 });
    let step = async |_| {
        let permit = applicant(&admission, "a").admit(Needs { rates: vec![&rate], ..sandbox() }).await;
        let began = Instant::now();
        permit.take_turns(&[&rate]).await;
        assert!(began.elapsed() <= SECOND + rate.interval && !permit.is_out_of_time(1));
        Instant::now()
    };
    let mut sent = join_all((0..100).map(step)).await;
    sent.sort();
    assert!(sent.windows(2).all(|pair| pair[1] - pair[0] == rate.interval), "the rate was passed, or not used");
}

#[tokio::test(start_paused = true)]
async fn guests_that_grow_at_random_keep_to_the_budget_and_all_end() {
    for seed in 0..20 {
        let (resident, mut random) = (Arc::new(AtomicU64::new(50 * MIB)), SmallRng::seed_from_u64(seed));
        let measured = resident.clone();
        let admission = admission(Options {
            max_memory: Some(1024 * MIB),
            resident: Arc::new(move || measured.load(Relaxed)),
            ..Options::default()
        });
        let guests = Vec::from_iter((0..40).map(|_| {
            let stages = [(); 4].map(|()| (random.random_range(1..64) * MIB, SECOND * random.random_range(0..3)));
            let (applicant, resident) = (applicant(&admission, ["a", "b", "c"][random.random_range(0..3)]), &resident);
            async move {
                let permit = applicant.admit(sandbox()).await;
                for (bytes, pause) in stages {
                    permit.grow(bytes, 256 * MIB).await;
                    // A guest may touch what it was granted much later.
                    sleep(pause).await;
                    assert!(resident.fetch_add(bytes, Relaxed) + bytes <= 1024 * MIB, "with the seed {seed}");
                }
                assert!(!permit.is_out_of_time(8100), "waiting for memory took the step's time");
                resident.fetch_sub(stages.iter().map(|(bytes, _)| bytes).sum(), Relaxed);
            }
        }));
        tokio::time::timeout(1000 * SECOND, join_all(guests)).await.expect("the guests wait for each other");
    }
}

#[tokio::test(start_paused = true)]
async fn starts_are_refused_once_their_workflow_has_waited_five_seconds_for_a_core() {
    let (admission, computing) = (admission(Options::default()), || Needs { core: true, ..sandbox() });
    let (run, waiting) = (applicant(&admission, "a"), applicant(&admission, "a"));
    let permits = Vec::from_iter(std::iter::from_fn(|| run.admit(computing()).now_or_never()));
    let mut next = Box::pin(waiting.admit(computing()));
    assert!((&mut next).now_or_never().is_none());
    let refusals = || ["a", "b"].map(|tenant| applicant(&admission, tenant).start(0).err().map(|error| error.code));
    sleep(4 * SECOND).await;
    assert_eq!(refusals(), [None, None]);
    sleep(2 * SECOND).await;
    assert_eq!(refusals(), [Some(ErrorCode::Overloaded), None]);
    drop(permits);
    next.await;
    assert_eq!(refusals(), [None, None]);
}

#[tokio::test(start_paused = true)]
async fn only_runs_beyond_a_short_line_become_rows_and_they_are_no_load() {
    let admission = admission(Options { max_active: 4, ..Options::default() });
    let limit = Concurrency { owner: "a".into(), count: 1 };
    let runs = Vec::from_iter((0..100).map(|_| applicant(&admission, "a")));
    let mut steps =
        Vec::from_iter(runs.iter().map(|run| Box::pin(run.admit(Needs { concurrency: Some(&limit), ..sandbox() }))));
    let permits = Vec::from_iter(steps.iter_mut().filter_map(FutureExt::now_or_never));
    let standings = Vec::from_iter(runs.iter().map(|run| run.update(1, false).map(|(_, _, is_far_back)| is_far_back)));
    let counts = [None, Some(false), Some(true)].map(|it| standings.iter().filter(|standing| **standing == it).count());
    assert_eq!((permits.len(), counts), (1, [1, 32, 67]));
    assert_eq!(applicant(&admission, "a").start(0), Ok(()));
}

#[tokio::test(start_paused = true)]
async fn before_the_crash_that_would_fail_it_a_run_has_the_host_to_itself() {
    let admission = admission(Options::default());
    let [suspect, other] = ["a", "b"].map(|tenant| applicant(&admission, tenant));
    assert!(suspect.clone().isolate(1).await.is_none());
    let earlier = other.admit(sandbox()).await;
    drop(suspect.clone().isolate(MAX_CRASHES - 2).now_or_never().unwrap());
    let mut alone = Box::pin(suspect.clone().isolate(MAX_CRASHES - 1));
    assert!((&mut alone).now_or_never().is_none());
    drop(earlier);
    let isolation = alone.await;
    assert!(suspect.admit(sandbox()).now_or_never().is_some() && other.admit(sandbox()).now_or_never().is_none());
    drop(isolation);
    assert!(other.admit(sandbox()).now_or_never().is_some());
}
