//! Picks up runs that need a host: those whose timer is about to run out, and those whose host died.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::StreamExt;
use tokio::time::{Instant, sleep};

use super::order::{Order, Verdict};
use super::{Engine, POLL};
use crate::{Millis, Result, clock};

const INTERVAL: Duration = Duration::from_millis(250);

/// A run is picked up this long before its timer runs out, so that its driver can fire it on time.
pub(super) const HORIZON: Millis = 500;

/// How long a run that this host could not drive is left alone.
const REST: Duration = Duration::from_secs(5);

const PAGE: usize = 512;

/// Where hosts share the work, each begins with a page this small, and doubles it for as long as there is more.
const FIRST_PAGE: usize = 2;

pub(super) async fn sweep(engine: Weak<Engine>) {
    let (mut resting, mut picked) = (HashMap::new(), 0);
    while let Some(engine) = engine.upgrade().filter(|engine| !engine.is_closed()) {
        resting.retain(|_, since: &mut Instant| since.elapsed() < REST);
        let page = if engine.store.has_peers() { (2 * picked).clamp(FIRST_PAGE, PAGE) } else { PAGE };
        let outcome = pick_up(&engine, page, &mut resting).await;
        picked = outcome.inspect_err(|error| tracing::debug!(%error, "no sweep")).unwrap_or(0);
        if picked == page {
            // In this time what was picked up gets going. A host that is then busy leaves the rest to others a while.
            sleep(POLL).await;
            if !engine.should_share() {
                continue;
            }
        }
        drop(engine);
        sleep(INTERVAL).await;
    }
}

async fn pick_up(engine: &Arc<Engine>, page: usize, resting: &mut HashMap<Arc<str>, Instant>) -> Result<usize> {
    // Half of the room stays free for new runs.
    let room = (engine.options.max_active.div_ceil(2)).saturating_sub(engine.active.lock().len()).min(page);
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
