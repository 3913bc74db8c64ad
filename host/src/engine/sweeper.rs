//! Picks up runs that need a host: those whose timer is about to run out, and those whose host died.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::StreamExt;
use tokio::time::{Instant, sleep};

use super::Engine;
use super::order::{Order, Verdict};
use crate::{Millis, Result, clock};

const INTERVAL: Duration = Duration::from_millis(250);

/// A run is picked up this long before its timer runs out, so that its driver can fire it on time.
pub(super) const HORIZON: Millis = 500;

/// How long a run that this host could not drive is left alone.
const REST: Duration = Duration::from_secs(5);

const PAGE: usize = 512;

pub(super) async fn sweep(engine: Weak<Engine>) {
    let mut resting = HashMap::new();
    while let Some(engine) = engine.upgrade().filter(|engine| !engine.is_closed()) {
        resting.retain(|_, since: &mut Instant| since.elapsed() < REST);
        let picked = pick_up(&engine, &mut resting).await.inspect_err(|error| tracing::debug!(%error, "no sweep"));
        drop(engine);
        if picked != Ok(PAGE) {
            sleep(INTERVAL).await;
        }
    }
}

async fn pick_up(engine: &Arc<Engine>, resting: &mut HashMap<Arc<str>, Instant>) -> Result<usize> {
    // Half of the room stays free for new runs.
    let room = (engine.options.max_active.div_ceil(2)).saturating_sub(engine.active.lock().len()).min(PAGE);
    let mut due = engine.store.due(clock::now() + HORIZON, room + resting.len()).await?;
    due.retain(|run| !resting.contains_key(run));
    due.truncate(room);
    let picked = due.len();
    let drive = |run: Arc<str>| async move { (engine.dispatch(&run, Order::Drive, Some(Instant::now())).await, run) };
    let mut verdicts = futures::stream::iter(due).map(drive).buffer_unordered(PAGE);
    while let Some((verdict, run)) = verdicts.next().await {
        if let Verdict::Done(Err(error)) = verdict {
            tracing::warn!(run = &*run, %error, "a run that is due cannot be driven here");
            resting.insert(run, Instant::now());
        }
    }
    Ok(picked)
}
