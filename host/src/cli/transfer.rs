//! `move`: from SQLite to Postgres.

use std::io::Write;

use anyhow::Result;
use serde_json::json;

use super::output::Exit;
use super::session::{Session, show_warnings};
use crate::store::{Transferred, transfer};
use crate::tenant::KEY_FILE;
use crate::{ErrorCode, PostgresStore, SqliteStore, Store};

#[derive(clap::Args)]
pub(super) struct Move {
    /// The postgres:// URL of the database to move the store that --db names into
    #[arg(value_name = "URL")]
    to: String,
}

impl Move {
    pub(super) async fn run(self, session: &Session) -> Result<Exit> {
        let Some(file) = session.sqlite_file().filter(|_| !session.is_remote()) else {
            return Err(ErrorCode::InvalidInput
                .because("only a SQLite store is moved; name its file with --db")
                .into());
        };
        if !file.exists() {
            let message = format!("there is no store {}; name its file with --db", file.display());
            return Err(ErrorCode::NotFound.because(message).into());
        }
        show_warnings();
        let from = SqliteStore::open_alone(file)?;
        let to = PostgresStore::connect(&self.to).await?;
        let transferred = transfer(&from, &to).await;
        tokio::join!(from.close(), to.close());
        let Transferred { runs, entries, was_done } = transferred?;
        let key = from.folder().map(|folder| folder.join(KEY_FILE)).filter(|key| key.exists());
        session.output.print(&json!({ "ok": true, "runs": runs, "entries": entries, "wasDone": was_done }), |out| {
            let verb = if was_done { "Already moved" } else { "Moved" };
            writeln!(out, "{verb}. Runs: {runs}. Entries (deployments, tokens, tenants): {entries}.")?;
            if let Some(key) = key {
                writeln!(
                    out,
                    "Tenants' secrets need their key: set WASMSTEP_TENANT_KEY to the text of {}.",
                    key.display()
                )?;
            }
            writeln!(out, "From now on give --db the URL. Run no host on {}, or its runs go on twice.", file.display())
        })
    }
}
