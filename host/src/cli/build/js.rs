//! JavaScript and TypeScript with npm packages, with jco.

use std::path::Path;
use std::process::Command;
use std::{fs, io};

use anyhow::{Context as _, Result};

use super::tool;

const INSTALL_NODE: &str = "Install Node.js 20 or later from https://nodejs.org";
const INSTALL_JCO: &str = "In the project's folder, run: npm install --save-dev @bytecodealliance/jco";

/// How the interfaces begin through which jco has a component ask its host for Node's own modules.
pub(super) const NODE_IMPORTS: &str = "jco:node/";
pub(super) const NODE_ADVICE: &str = "\n`jco:node/NAME` stands for the module `node:NAME`, which only Node.js has. \
    Remove the import, or the package that has it. If there is none, replace sdk/wit with that of a new project";

pub(super) fn build(project: &Path, output: &Path) -> Result<()> {
    let jco = project.join("node_modules/.bin/jco");
    if !jco.exists() {
        let mut npm = Command::new("npm");
        tool::run(
            npm.args(["install", "--include=dev", "--no-audit", "--no-fund"]).current_dir(project),
            INSTALL_NODE,
        )?;
    }
    // jco edits the WIT that it is given, to add what a `node:` import needs.
    let wit = output.with_file_name("wit");
    copy_folder(&project.join("sdk/wit"), &wit).context("cannot read sdk/wit; copy it from a new project")?;
    let mut command = Command::new(jco);
    command.args(["componentize", "component.ts", "--world-name=described-plugin", "--wit"]).arg(wit);
    // With `fetch-event`, the component would also export an HTTP server.
    command.args(["--disable=fetch-event", "--bundle-config=sdk/bundle.mjs", "--out"]).arg(output);
    tool::run(command.current_dir(project), INSTALL_JCO)
}

fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    fs::read_dir(from)?.try_for_each(|entry| {
        let name = entry?.file_name();
        let (from, to) = (from.join(&name), to.join(&name));
        if from.is_dir() { copy_folder(&from, &to) } else { fs::copy(from, to).map(drop) }
    })
}
