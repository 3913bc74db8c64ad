//! What one run has to tell another.
//!
//! A notice is an entry that is written with the facts that it follows from, and removed once it has been delivered.
//! The host that wrote it does that at once. Should that host die, any other finds it.

use std::collections::HashSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep};

use super::Engine;
use super::request::{Amendment, Failed, Request};
use crate::format::Parent;
use crate::model::clock;
use crate::run::Notice;
use crate::store::{Change, decode, encode};
use crate::{Error, ErrorCode, Failure, FailureCode, Filter, Json, Millis, Result, Run, Status, Term};

const PREFIX: &str = "notice/";
const AT_ONCE: usize = 64;
const INTERVAL: Duration = Duration::from_millis(500);
/// A notice this old has been abandoned by the host that wrote it.
const ABANDONED_AFTER: Millis = 1000;

/// Keeps this host from delivering a notice twice at once, until it is dropped.
struct InFlight {
    engine: Arc<Engine>,
    key: String,
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.engine.delivering.lock().remove(&self.key);
    }
}

/// The entry for a notice.
pub(super) fn post(notice: &Notice) -> Change {
    Change::put(format!("{PREFIX}{}/{:x}", clock::now(), rand::random::<u64>()), encode(notice))
}

pub(super) async fn keep_delivering(engine: Weak<Engine>) {
    while let Some(engine) = engine.upgrade().filter(|engine| !engine.is_closed()) {
        // Drivers report a store that is out of reach.
        let _ = engine.deliver_abandoned(ABANDONED_AFTER).await;
        drop(engine);
        sleep(INTERVAL).await;
    }
}

impl Engine {
    /// Delivers notices that have just been written, each under its key.
    pub(super) fn deliver_soon(self: &Arc<Self>, notices: Vec<(String, Notice)>) {
        if !notices.is_empty() {
            let notices = notices.into_iter().filter_map(|(key, notice)| Some((self.begin_delivery(key)?, notice)));
            self.deliveries.spawn(deliver_all(notices.collect()));
        }
    }

    /// `None` if this host is delivering that notice already.
    fn begin_delivery(self: &Arc<Self>, key: String) -> Option<InFlight> {
        let is_new = self.delivering.lock().insert(key.clone());
        is_new.then(|| InFlight { engine: self.clone(), key })
    }

    /// Delivers the notices that are at least so old.
    pub(crate) async fn deliver_abandoned(self: &Arc<Self>, age: Millis) -> Result<()> {
        let is_abandoned = |key: &str| {
            key[PREFIX.len()..]
                .split('/')
                .next()
                .and_then(|at| at.parse::<Millis>().ok())
                .is_none_or(|at| at + age <= clock::now())
        };
        let mut notices = Vec::new();
        for (key, bytes) in self.store.entries(PREFIX).await? {
            if is_abandoned(&key)
                && let Ok(notice) = decode(&key, &bytes)
                && let Some(in_flight) = self.begin_delivery(key)
            {
                notices.push((in_flight, notice));
            }
        }
        deliver_all(notices).await;
        Ok(())
    }

    /// The runs that have ended, and whose parents have yet to take their results.
    pub(crate) async fn unheard_children(&self) -> Result<HashSet<Arc<str>>> {
        let children =
            self.store.entries(PREFIX).await?.into_iter().filter_map(|(key, bytes)| match decode(&key, &bytes) {
                Ok(Notice::ChildEnded { child, .. }) => Some(child),
                _ => None,
            });
        Ok(children.collect())
    }

    async fn deliver(self: &Arc<Self>, notice: Notice) -> Result<()> {
        match notice {
            Notice::Cancel { run, reason } => {
                self.amend(&run, Amendment::Cancel { reason: Some(reason) }).await.map(drop)
            }
            Notice::Replace { run, key } => {
                let others = self.store.with_key(&key, usize::MAX).await?;
                let ahead = others.iter().position(|(_, row)| row.run == run).unwrap_or(0);
                // The newest first, so that none gets the key only to lose it.
                for (_, row) in others[..ahead].iter().rev() {
                    match self.amend(&row.run, Amendment::Cancel { reason: Some("replaced".into()) }).await {
                        Ok(_) | Err(Error { code: ErrorCode::NotFound, .. }) => {}
                        Err(error) => return Err(error),
                    }
                }
                Ok(())
            }
            Notice::ChildEnded { child, parent } => self.tell_parent(&child, parent).await,
            Notice::Lost { run } => {
                let waiting = Filter { finished: Some(false), terms: vec![Term::child(&run)], ..Filter::default() };
                for (_, row) in self.store.list(&waiting).await? {
                    let parent = self.view(&row.run).await?.machine().as_parent_of(&run);
                    if let Some(parent) = parent {
                        self.tell_parent(&run, parent).await?;
                    }
                }
                Ok(())
            }
        }
    }

    async fn tell_parent(self: &Arc<Self>, child: &Arc<str>, parent: Parent) -> Result<()> {
        let result = match self.view(child).await.map(|view| view.record()) {
            Ok(run) => result_of(&run).ok_or_else(|| ErrorCode::RunActive.because("the child is still there"))?,
            Err(Error { code: ErrorCode::NotFound, .. }) => Err(child_failed(format!("run {child} was deleted"), None)),
            Err(error) => return Err(error),
        };
        self.amend(&parent.run.clone(), Amendment::ChildEnded { parent, result }).await.map(drop)
    }

    /// Carries out an amendment, and returns as soon as that is on disk.
    pub(crate) async fn amend(self: &Arc<Self>, run: &Arc<str>, amendment: Amendment) -> Result<Run> {
        self.submit(run, Request::Change(amendment), Some(Instant::now()), false).await
    }

    /// Has a parent that waits for this run hear of it, once it is deleted.
    pub(crate) async fn post_deletion(&self, run: &Arc<str>) -> Result<Vec<(String, Notice)>> {
        let notice = match self.view(run).await.map(|view| view.machine().start().parent.clone()) {
            Ok(Some(parent)) if parent.waits => Notice::ChildEnded { child: run.clone(), parent: *parent },
            Ok(_) => return Ok(Vec::new()),
            // A damaged run has to be deletable all the same. In an outage, the write fails too.
            Err(_) => Notice::Lost { run: run.clone() },
        };
        let change = post(&notice);
        let key = change.key.clone();
        self.store.update(vec![change]).await.map(|_| vec![(key, notice)])
    }
}

async fn deliver_all(notices: Vec<(InFlight, Notice)>) {
    let deliver = |(in_flight, notice): (InFlight, Notice)| async move {
        let InFlight { engine, key } = &in_flight;
        let removed = match engine.deliver(notice).await {
            Ok(()) | Err(Error { code: ErrorCode::NotFound, .. }) => {
                engine.store.update(vec![Change::remove(key)]).await.map(drop)
            }
            Err(error) => Err(error),
        };
        if let Err(error) = removed {
            tracing::debug!(%error, "a notice will be delivered later");
        }
    };
    stream::iter(notices).for_each_concurrent(AT_ONCE, deliver).await;
}

/// How a child ends the try that waits for it. `None` while it is under way.
pub(crate) fn result_of(child: &Run) -> Option<Result<Json, Failed>> {
    // A chain of failed children would otherwise nest `data` once for each run.
    let error =
        child.error.clone().map(|it| Failure { data: it.data.filter(|_| it.code != FailureCode::ChildFailed), ..it });
    let data = || Some(Json::of(&Ended { run_id: &child.run_id, status: child.status, error: &error }));
    Some(match (child.status, &child.error) {
        (Status::Success, _) => Ok(child.result.clone().unwrap_or_else(Json::null)),
        (Status::Failed, Some(error)) => {
            Err(child_failed(format!("run {} failed with {}: {}", child.run_id, error.code, error.message), data()))
        }
        (Status::Failed | Status::Cancelled, _) => {
            Err(child_failed(format!("run {} was cancelled", child.run_id), data()))
        }
        _ => return None,
    })
}

/// The `data` of a `child_failed`.
#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct Ended<'a> {
    run_id: &'a str,
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: &'a Option<Failure>,
}

fn child_failed(message: String, data: Option<Json>) -> Failed {
    Failed { code: FailureCode::ChildFailed, message, permanent: false, data }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::{Host, MemoryStore};

    #[tokio::test]
    async fn a_recovery_that_is_dropped_leaves_its_notices_to_the_next() {
        let host = Host::builder(MemoryStore::new()).recover_unasked(false).build();
        let notice = Notice::Cancel { run: "gone".into(), reason: "why".into() };
        host.store().update(vec![post(&notice)]).await.unwrap();
        assert!(host.recover().now_or_never().is_none());
        host.recover().await.unwrap();
        assert!(host.store().keys(PREFIX).await.unwrap().is_empty());
    }
}
