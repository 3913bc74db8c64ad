//! What standard error shows while runs go on: what steps print and, at a terminal, the steps themselves.

use super::output::tell;
use super::text::line;
use crate::{Event, EventKind, HostBuilder};

#[derive(Clone)]
pub(super) struct Progress {}

impl Progress {
    pub(super) fn new() -> Self {
        Self {}
    }

    pub(super) fn watch(&self, host: HostBuilder) -> HostBuilder {
        let progress = self.clone();
        host.on_progress(move |_, event| progress.show(event))
    }

    pub(super) fn show(&self, event: &Event) {
        if let (EventKind::StepLog { message }, Some(step)) = (&event.kind, &event.step) {
            tell(&format!("{} | {}", line(step), line(message)));
        }
    }

    /// Leaves the terminal ready for other output.
    pub(super) fn clear(&self) {}
}
