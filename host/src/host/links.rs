//! The links that `notify` steps are given.

use super::Host;
use crate::{Error, ErrorCode, Result, StepRecord, Wait};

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
        let view = match self.engine.view(&run.into()).await {
            Ok(view) if view.machine().is_link(wait, key) => view,
            Ok(_) | Err(Error { code: ErrorCode::NotFound, .. }) => return Err(wrong()),
            Err(error) => return Err(error),
        };
        let number = view.machine().wait_number(wait).filter(|number| *number > 0).ok_or_else(wrong)?;
        if let Some((_, open)) = view.machine().open_waits(number - 1).next().filter(|(found, _)| *found == number) {
            return Ok(Linked::Open(open));
        }
        view.step_record(&view.step_of_link(number).await?.ok_or_else(wrong)?).await.map(Linked::Closed)
    }
}
