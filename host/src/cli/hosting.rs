//! The commands that look after a server's workflows and store.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use super::output::Exit;
use super::session::Session;
use super::text::line;
use crate::Preview;
use crate::server::api::workflows::{DeployWorkflow, How};
use crate::server::payload::Files;

#[derive(clap::Args)]
pub(super) struct Deploy {
    /// The workflow, in YAML or JSON
    file: PathBuf,
    /// Say what would change, and deploy nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
struct Deployed<'a> {
    ok: bool,
    #[serde(flatten)]
    preview: &'a Preview,
}

impl Deploy {
    pub(super) async fn run(self, session: &Session) -> Result<Exit> {
        let workflow = session.load(&self.file).await?;
        let backend = if self.dry_run { session.backend().await? } else { session.backend_or_new().await? };
        let (id, how) = (workflow.id().into(), How { dry_run: Some(self.dry_run) });
        let preview = backend.call(DeployWorkflow { workflow: id, how, files: Files::Loaded(workflow) }).await?;
        session.output.print(&Deployed { ok: true, preview: &preview }, |out| {
            let what = format!("{} version {:.12}", line(&preview.id), preview.version.to_string());
            let place = line(&session.place());
            match self.dry_run {
                _ if preview.replaces == Some(preview.version) => {
                    writeln!(out, "{what} is deployed to {place} already.")
                }
                true => write!(out, "Deploying {what} to {place} would change:\n{preview}"),
                false => write!(out, "Deployed {what} to {place}:\n{preview}"),
            }
        })
    }
}

#[derive(clap::Args)]
pub(super) struct Backup {
    /// The file to write, on this machine. It must not exist
    path: PathBuf,
}

impl Backup {
    pub(super) async fn run(self, session: &Session) -> Result<Exit> {
        session.backend().await?.backup(&self.path).await?;
        session.output.done(&format!("Copied the store to {}.", self.path.display()))
    }
}
