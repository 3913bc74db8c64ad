//! The links that `notify` steps are given.

use super::Host;
use crate::engine::Replay;
use crate::run::History;
use crate::{Error, ErrorCode, EventKind, Result, StepRecord, Wait};

/// What a link leads to.
#[derive(Clone, Debug, PartialEq)]
pub enum Linked {
    /// A wait that can be answered.
    Open(Wait),
    /// The record of a step whose wait has been answered, has timed out or was cancelled.
    Closed(StepRecord),
}

impl Host {
    /// Follows a link, without changing anything. A wrong one is `not_found`, whichever part of it is wrong.
    pub async fn follow_link(&self, run: &str, wait: &str, key: &str) -> Result<Linked> {
        let wrong = || ErrorCode::NotFound.because("this link leads nowhere: it is incomplete, or its run was deleted");
        let machine = match Replay::latest(&self.engine, run).await {
            Ok(replay) if replay.machine.is_link(wait, key) => replay.machine,
            Ok(_) | Err(Error { code: ErrorCode::NotFound, .. }) => return Err(wrong()),
            Err(error) => return Err(error),
        };
        if let Some(open) = machine.record().waits.into_iter().find(|open| open.id == wait) {
            return Ok(Linked::Open(open));
        }
        let (mut history, mut path) = (History::default(), None);
        let mut audience = |seen: crate::run::Happening| {
            if matches!(&seen.event.kind, EventKind::WaitOpen { wait: opened } if opened == wait) {
                path = seen.event.step.clone();
            }
            history.absorb(seen);
        };
        let machine = Replay::whole(&self.engine, run, Some(&mut audience)).await?.machine;
        let step = history.into_run(&machine).steps.zip(path).and_then(|(mut steps, path)| steps.swap_remove(&path));
        step.map(Linked::Closed).ok_or_else(wrong)
    }
}
