//! `wasmstep build`: turns a project into `step.wasm` with its language's own tools.

mod c;
mod go;
mod js;
mod preview1;
mod python;
mod rust;
mod tool;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use clap::ValueEnum;

use super::output::Exit;
use super::session::Session;
use crate::ErrorCode;

const OUTPUT: &str = "step.wasm";

/// A language whose steps are built to components.
#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Language {
    Rust,
    /// With componentize-py
    #[value(alias = "py")]
    Python,
    #[value(alias = "golang")]
    Go,
    C,
    /// JavaScript or TypeScript with npm packages, with jco
    #[value(aliases = ["javascript", "jco"])]
    Js,
}

impl Language {
    /// The file that shows a folder to be a project in this language.
    fn marker(self) -> &'static str {
        match self {
            Self::Rust => "Cargo.toml",
            Self::Python => "step.py",
            Self::Go => "go.mod",
            Self::C => "step.c",
            Self::Js => "component.ts",
        }
    }

    fn of(project: &Path) -> Result<Self> {
        let all = Self::value_variants();
        let found: Vec<_> = all.iter().copied().filter(|language| project.join(language.marker()).is_file()).collect();
        let markers = |languages: &[Self]| languages.iter().map(|language| language.marker()).collect::<Vec<_>>();
        let problem = match found[..] {
            [language] => return Ok(language),
            [] => format!(
                "has none of {}, so there is nothing to build. A script runs as it is, and \
                 `wasmstep new DIR --lang L` makes a project to build",
                markers(all).join(", ")
            ),
            _ => format!("has {}: give each step a folder of its own", markers(&found).join(" and ")),
        };
        Err(ErrorCode::InvalidInput.because(format!("{} {problem}", project.display())).into())
    }

    /// Builds `project` and writes the component to `output`. Both paths are absolute.
    fn build(self, project: &Path, output: &Path) -> Result<()> {
        match self {
            Self::Rust => rust::build(project, output),
            Self::Python => python::build(project, output),
            Self::Go => go::build(project, output),
            Self::C => c::build(project, output),
            Self::Js => js::build(project, output),
        }
    }
}

#[derive(clap::Args)]
pub(super) struct Build {
    /// Folders that `wasmstep new --lang` made
    #[arg(default_value = ".", value_name = "DIR")]
    projects: Vec<PathBuf>,
}

impl Build {
    pub(super) fn run(self, session: &Session) -> Result<Exit> {
        let built: Result<Vec<_>> = self.projects.iter().map(|project| build(project)).collect();
        session.output.done(&built?.join("\n"))
    }
}

fn build(named: &Path) -> Result<String> {
    let project = fs::canonicalize(named)
        .map_err(|error| ErrorCode::InvalidInput.because(format!("cannot open {}: {error}", named.display())))?;
    let language = Language::of(&project)?;

    // A failed build leaves the last component as it was, and no run ever reads half of one.
    let scratch = tempfile::Builder::new().prefix(".build").tempdir_in(&project);
    let scratch = scratch.with_context(|| format!("cannot write in {}", named.display()))?;
    let output = scratch.path().join(OUTPUT);
    language.build(&project, &output)?;
    let size = bytesize::ByteSize(fs::metadata(&output)?.len());
    let shown = named.join(OUTPUT);
    fs::rename(&output, project.join(OUTPUT)).with_context(|| format!("cannot write {}", shown.display()))?;
    Ok(format!("Built {} ({size})", shown.display()))
}
