//! What an execution tells its run on the way, and the barrier before each effect.

use std::sync::Arc;

use tokio::sync::oneshot;

use crate::format::Note;
use crate::model::key::StepKey;

/// What an execution sends to whoever drives its run.
pub(crate) enum Report {
    Note(StepKey, Note),
    /// Answer once all that the run has recorded so far is on disk.
    Sync(oneshot::Sender<()>),
}

/// An execution's line to its run.
#[derive(Clone)]
pub(crate) struct Reporter {
    pub(crate) step: StepKey,
    pub(crate) run: Arc<dyn Fn(Report) + Send + Sync>,
}

/// Proof that all that a run had recorded is on disk. Whatever acts on the outside world asks for one.
pub(crate) struct Synced(());

impl Reporter {
    pub(crate) fn note(&self, note: Note) {
        (self.run)(Report::Note(self.step.clone(), note));
    }

    /// The sync barrier. Steps run ahead of the disk, so each effect waits here first.
    ///
    /// Should the state be lost, or the run go to another host, this never returns: the execution is dropped.
    pub(crate) async fn sync(&self) -> Synced {
        let (sender, synced) = oneshot::channel();
        (self.run)(Report::Sync(sender));
        match synced.await {
            Ok(()) => Synced(()),
            Err(_) => std::future::pending().await,
        }
    }
}
