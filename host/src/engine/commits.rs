//! Tells those who watch a run of each commit that this host makes to it, so that they need not poll.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::Engine;
use crate::model::hash::HashMap;

#[derive(Default)]
pub(super) struct Commits(Mutex<HashMap<Arc<str>, watch::Sender<()>>>);

impl Commits {
    pub(super) fn announce(&self, run: &str) {
        self.0.lock().get(run).inspect(|subscribers| subscribers.send_replace(()));
    }
}

pub(crate) struct Subscription {
    engine: Arc<Engine>,
    run: Arc<str>,
    /// There until it is dropped.
    commits: Option<watch::Receiver<()>>,
}

impl Engine {
    pub(crate) fn subscribe(self: &Arc<Self>, run: &Arc<str>) -> Subscription {
        let commits = Some(self.commits.0.lock().entry(run.clone()).or_default().subscribe());
        Subscription { engine: self.clone(), run: run.clone(), commits }
    }
}

impl Subscription {
    /// Whether the run is driven here, so that its commits are announced.
    pub(crate) fn is_local(&self) -> bool {
        self.engine.active.lock().contains_key(&self.run)
    }

    /// Returns once there has been a commit since the last call, or else after `patience`.
    pub(crate) async fn next(&mut self, patience: Duration) {
        if let Some(commits) = &mut self.commits {
            let _ = tokio::time::timeout(patience, commits.changed()).await;
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut all = self.engine.commits.0.lock();
        self.commits = None;
        if all.get(&self.run).is_some_and(watch::Sender::is_closed) {
            all.remove(&self.run);
        }
    }
}
