//! Python, with componentize-py. Packages come from the project's `.venv`, or else the active environment.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::tool;

const INSTALL: &str =
    "In the project's folder, run: python3 -m venv .venv && .venv/bin/pip install 'componentize-py~=0.25.1'";

pub(super) fn build(project: &Path, output: &Path) -> Result<()> {
    let environment = project.join(".venv");
    let local = environment.join("bin/componentize-py");
    let mut command = if local.exists() { Command::new(local) } else { Command::new("componentize-py") };
    if environment.is_dir() {
        command.env("VIRTUAL_ENV", environment);
    }
    command.args(["--quiet", "--wit-path=sdk/wit", "--world=sdk", "componentize", "wasmstep_component"]);
    command.args(["--python-path=.", "--python-path=sdk", "--output"]).arg(output);
    tool::run(command.current_dir(project), INSTALL)
}
