//! Rust, with cargo. No flags are set here, so the user's `RUSTFLAGS` and cargo settings hold.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde::Deserialize;

use super::tool;
use crate::ErrorCode;

const INSTALL_TARGET: &str = "Run: rustup target add wasm32-wasip2";
const INSTALL_RUST: &str = "Install Rust from https://rustup.rs, then run: rustup target add wasm32-wasip2";

/// A line of cargo's JSON output.
#[derive(Deserialize)]
struct Report {
    manifest_path: PathBuf,
    #[serde(default)]
    filenames: Vec<PathBuf>,
    message: Option<Diagnostic>,
}

#[derive(Deserialize)]
struct Diagnostic {
    message: String,
    rendered: String,
}

pub(super) fn build(project: &Path, output: &Path) -> Result<()> {
    let format = if console::colors_enabled_stderr() { "json-diagnostic-rendered-ansi" } else { "json" };
    let mut cargo = Command::new("cargo");
    cargo.args(["build", "--release", "--target=wasm32-wasip2", "--message-format", format]).current_dir(project);
    let finished = tool::capture(&mut cargo, INSTALL_RUST)?;
    let lines = finished.stdout.split(|&byte| byte == b'\n');
    let reports: Vec<Report> = lines.filter_map(|line| serde_json::from_slice(line).ok()).collect();

    let diagnostics = || reports.iter().filter_map(|report| report.message.as_ref());
    if diagnostics().any(|it| ["can't find crate for `core`", "can't find crate for `std`"].contains(&&*it.message)) {
        return Err(tool::missing("Rust's standard library for WebAssembly", INSTALL_TARGET));
    }
    diagnostics().for_each(|diagnostic| eprint!("{}", diagnostic.rendered));
    tool::succeeded(&cargo, &finished)?;

    let own = reports.iter().filter(|report| report.manifest_path.parent() == Some(project));
    let component = own.flat_map(|report| &report.filenames).find(|file| file.extension() == Some("wasm".as_ref()));
    let advice = r#"cargo built no component: Cargo.toml needs `crate-type = ["cdylib"]` under `[lib]`"#;
    fs::copy(component.ok_or_else(|| ErrorCode::InvalidInput.because(advice))?, output)?;
    Ok(())
}
