//! JavaScript and TypeScript with npm packages, with jco.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::tool;

const INSTALL_NODE: &str = "Install Node.js 20 or later from https://nodejs.org";
const INSTALL_JCO: &str = "In the project's folder, run: npm install --save-dev @bytecodealliance/jco";

pub(super) fn build(project: &Path, output: &Path) -> Result<()> {
    let jco = project.join("node_modules/.bin/jco");
    if !jco.exists() {
        let mut npm = Command::new("npm");
        tool::run(
            npm.args(["install", "--include=dev", "--no-audit", "--no-fund"]).current_dir(project),
            INSTALL_NODE,
        )?;
    }
    let mut command = Command::new(jco);
    command.args(["componentize", "component.ts", "--wit=sdk/wit", "--world-name=described-plugin"]);
    // With `fetch-event`, the component would also export an HTTP server.
    command.args(["--disable=fetch-event", "--bundle-config=sdk/bundle.mjs", "--out"]).arg(output);
    tool::run(command.current_dir(project), INSTALL_JCO)
}
