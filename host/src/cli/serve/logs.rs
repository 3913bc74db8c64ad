//! The server's log, on standard error. It holds no input, output, token or link.

use std::io::{IsTerminal, stderr};

use anyhow::Result;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::cli::session::variable;
use crate::store::Row;
use crate::{ErrorCode, Event, EventKind};

pub(super) fn start(is_json: bool) -> Result<()> {
    let levels = variable("WASMSTEP_LOG").unwrap_or_else(|| "warn,wasmstep=info".into());
    let levels: Targets = levels.parse().map_err(|error| {
        ErrorCode::InvalidInput.because(format!("bad WASMSTEP_LOG: {error}; write `warn` or `wasmstep=debug`"))
    })?;
    let lines = tracing_subscriber::fmt::layer().with_writer(stderr).with_target(false).log_internal_errors(false);
    let lines = match is_json {
        true => lines.json().flatten_event(true).boxed(),
        false => lines.with_ansi(stderr().is_terminal() && console::colors_enabled_stderr()).boxed(),
    };
    Ok(tracing_subscriber::registry().with(levels).with(lines).try_init()?)
}

pub(super) fn observe(row: &Row, event: &Event) {
    let (run, workflow) = (&*row.run, &*row.workflow);
    if let Some(error) = event.notify_failure() {
        let (step, code) = (event.step.as_deref(), error.code);
        tracing::warn!(run, workflow, step, %code, "a notify step failed, so perhaps nobody knows of its wait");
    }
    match &event.kind {
        EventKind::RunEnd { error: Some(error), .. } => {
            tracing::warn!(run, workflow, step = &*error.step, code = %error.code, "run failed");
        }
        EventKind::RunEnd { status, .. } => tracing::debug!(run, workflow, %status, "run ended"),
        EventKind::RunStart => tracing::debug!(run, workflow, "run started"),
        _ => {}
    }
}
