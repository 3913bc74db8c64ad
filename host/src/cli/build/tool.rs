//! Runs a language's own tools.

use std::io::{self, ErrorKind};
use std::process::{Command, Output, Stdio};

use anyhow::Result;

use crate::ErrorCode;

/// Runs a tool to its end, with all that it prints on standard error. `install` says how to get it.
pub(super) fn run(command: &mut Command, install: &str) -> Result<()> {
    let output = capture(command.stdout(io::stderr()), install)?;
    succeeded(command, &output)
}

/// Runs a tool to its end, and keeps its standard output.
pub(super) fn capture(command: &mut Command, install: &str) -> Result<Output> {
    command.stdin(Stdio::null()).stderr(Stdio::inherit()).output().map_err(|error| {
        let program = command.get_program().display();
        match error.kind() {
            ErrorKind::NotFound => missing(&format!("`{program}`"), install),
            _ => ErrorCode::Unavailable.because(format!("cannot start `{program}`: {error}")).into(),
        }
    })
}

pub(super) fn succeeded(command: &Command, output: &Output) -> Result<()> {
    if output.status.success() {
        return Ok(());
    }
    let message = format!("`{}` failed ({}): its errors are above", command.get_program().display(), output.status);
    Err(ErrorCode::InvalidInput.because(message).into())
}

pub(super) fn missing(what: &str, install: &str) -> anyhow::Error {
    ErrorCode::Unavailable.because(format!("this step needs {what}, which is not installed. {install}")).into()
}
