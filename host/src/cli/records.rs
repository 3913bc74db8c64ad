//! The commands that read and delete stored runs.

use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use futures::StreamExt;
use serde_json::json;

use super::backend::Backend;
use super::output::{Exit, json_line};
use super::report::{self, Report};
use super::session::Session;
use super::text::counted;
use crate::{ErrorCode, Filter, Run, Status, parse_duration};

/// How many runs or events are fetched and printed at a time.
const PAGE: usize = 200;

#[derive(clap::Args)]
pub(super) struct Show {
    /// The run's id
    run: String,
}

impl Show {
    pub(super) async fn run(self, session: &Session) -> Result<Exit> {
        let run = session.backend().await?.get(&self.run, true).await?;
        session.output.print(&run, |out| Report::new(session, &run).whole(out))
    }
}

#[derive(clap::Args)]
pub(super) struct List {
    /// Only runs of this workflow
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    workflow: Option<String>,
    /// Only runs that are running, suspended, success, failed or cancelled
    #[arg(long)]
    status: Option<Status>,
    /// Only runs of this tenant
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    tenant: Option<String>,
    /// Only the newest N
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
}

impl List {
    pub(super) async fn run(self, session: &Session) -> Result<Exit> {
        let (backend, output) = (session.backend().await?, &session.output);
        let mut filter =
            Filter { workflow: self.workflow, status: self.status, tenant: self.tenant, ..Filter::default() };
        let (limit, mut shown) = (self.limit.map_or(usize::MAX, |limit| limit as usize), 0);
        loop {
            filter.limit = PAGE.min(limit - shown);
            let page = backend.list(&filter).await?;
            if output.is_json {
                for run in &page.runs {
                    let Some(run) = whole(&*backend, run, &filter).await? else { continue };
                    output.write(|out| {
                        out.write_all(if shown == 0 { b"[" } else { b"," })?;
                        Ok(serde_json::to_writer(out, &run)?)
                    })?;
                    shown += 1;
                }
            } else if !page.runs.is_empty() {
                output.write(|out| report::table(out, &page.runs, shown == 0))?;
                shown += page.runs.len();
            }
            filter.after = page.next;
            if page.next.is_none() || shown >= limit || output.is_closed() {
                break;
            }
        }
        match (shown, output.is_json) {
            (0, _) => output.print(&json!([]), |out| writeln!(out, "No runs.")),
            (_, true) => output.write(|out| writeln!(out, "]")).map(|()| Exit::Done),
            (_, false) => Ok(Exit::Done),
        }
    }
}

/// A listed run with its steps, unless it has gone, or gone on, since.
async fn whole(backend: &dyn Backend, listed: &Run, filter: &Filter) -> Result<Option<Run>> {
    match backend.get(&listed.run_id, true).await {
        Err(error) if error.code == ErrorCode::NotFound => Ok(None),
        run => Ok(Some(run?).filter(|run| filter.statuses().any(|status| status == run.status))),
    }
}

#[derive(clap::Args)]
pub(super) struct Events {
    /// The run's id
    run: String,
    /// Go on printing them as they come, until the run ends
    #[arg(long, short)]
    follow: bool,
}

impl Events {
    pub(super) async fn run(self, session: &Session) -> Result<Exit> {
        let (backend, output) = (session.backend().await?, &session.output);
        let mut batches = backend.events(&self.run, self.follow).await?.ready_chunks(PAGE);
        while !output.is_closed()
            && let Some(batch) = batches.next().await
        {
            output.write(|out| {
                let mut events = batch.iter().flatten();
                events.try_for_each(
                    |event| if output.is_json { json_line(out, event) } else { report::event(out, event) },
                )
            })?;
            batch.into_iter().try_for_each(|event| event.map(drop))?;
        }
        Ok(Exit::Done)
    }
}

#[derive(clap::Args)]
pub(super) struct Delete {
    /// The run's id
    run: String,
}

impl Delete {
    pub(super) async fn run(self, session: &Session) -> Result<Exit> {
        session.backend().await?.delete(&self.run).await?;
        session.output.done(&format!("Deleted run {}.", self.run))
    }
}

#[derive(clap::Args)]
pub(super) struct Prune {
    /// Only runs that have not changed for this long, such as 30d
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    older_than: Duration,
    /// Runs of this status, in place of all finished ones
    #[arg(long)]
    status: Option<Status>,
}

impl Prune {
    pub(super) async fn run(self, session: &Session) -> Result<Exit> {
        let deleted = session.backend().await?.prune(self.older_than, self.status).await?;
        let reply = json!({ "ok": true, "deleted": deleted });
        session.output.print(&reply, |out| writeln!(out, "Deleted {}.", counted(deleted, "run")))
    }
}
