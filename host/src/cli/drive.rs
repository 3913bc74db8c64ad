//! The commands that set a run going, and stay with it until it has ended or been suspended.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::pin::pin;

use anyhow::Result;
use serde_json::json;

use super::backend::{Backend, Order};
use super::output::{self, Exit};
use super::report::{self, Report};
use super::session::Session;
use super::{argument, interrupt, text};
use crate::{ErrorCode, Json, Run, Status};

#[derive(clap::Args)]
pub(super) struct Start {
    /// The workflow, in YAML or JSON
    file: PathBuf,
    /// The run's input: JSON, @file, or - for standard input
    #[arg(long, value_name = "JSON", default_value = "{}", allow_hyphen_values = true)]
    input: String,
    /// The run's id. Starting it again with the same input gives the run that exists
    #[arg(long)]
    id: Option<String>,
    /// Run it for this tenant, with the tenant's plugins and secrets
    #[arg(long)]
    tenant: Option<String>,
}

impl Start {
    pub(super) async fn run(self, session: &Session) -> Result<Exit> {
        let input = argument::input(&self.input)?;
        let backend = session.backend_or_new().await?;
        let workflow = backend.load(&self.file).await?;
        drive(session, &*backend, Order::Start { workflow, input, id: self.id, tenant: self.tenant }).await
    }
}

#[derive(clap::Args)]
pub(super) struct Resume {
    /// The run's id
    run: String,
    /// The answer: JSON, @file, or - for standard input
    #[arg(long, value_name = "JSON", allow_hyphen_values = true)]
    data: String,
    /// Answer the wait with this id, and no other
    #[arg(long, value_name = "ID", conflicts_with = "step")]
    wait: Option<String>,
    /// Answer the wait that is open at this step
    #[arg(long, value_name = "PATH")]
    step: Option<String>,
}

impl Resume {
    pub(super) async fn run(self, session: &Session) -> Result<Exit> {
        let Self { run, data, wait, step } = self;
        let order = Order::Answer { run, answer: argument::data(&data)?, wait, step };
        drive(session, &*session.backend().await?, order).await
    }
}

#[derive(clap::Args)]
pub(super) struct Signal {
    /// The run's id
    run: String,
    /// The signal's name
    name: String,
    /// What it carries: JSON, @file, or - for standard input
    #[arg(long, value_name = "JSON", default_value = "{}", allow_hyphen_values = true)]
    data: String,
}

impl Signal {
    pub(super) async fn run(self, session: &Session) -> Result<Exit> {
        let order = Order::Signal { run: self.run, name: self.name, data: argument::data(&self.data)? };
        drive(session, &*session.backend().await?, order).await
    }
}

#[derive(clap::Args)]
pub(super) struct Retry {
    /// The finished run's id
    run: String,
    /// Go again from this step, and not from the one that failed
    #[arg(long, value_name = "PATH")]
    from: Option<String>,
    /// Run this version of the workflow, and not the one that the run was pinned to
    #[arg(long, value_name = "FILE")]
    with: Option<PathBuf>,
    /// The new run's id
    #[arg(long)]
    id: Option<String>,
}

impl Retry {
    pub(super) async fn run(self, session: &Session) -> Result<Exit> {
        let backend = session.backend().await?;
        let workflow = match &self.with {
            Some(file) => Some(backend.load(file).await?),
            None => None,
        };
        drive(session, &*backend, Order::Retry { run: self.run, from: self.from, workflow, id: self.id }).await
    }
}

#[derive(clap::Args)]
pub(super) struct Cancel {
    /// The run's id
    run: String,
}

impl Cancel {
    pub(super) async fn run(self, session: &Session) -> Result<Exit> {
        match drive(session, &*session.backend().await?, Order::Cancel { run: self.run }).await? {
            interrupted @ Exit::Interrupted(_) => Ok(interrupted),
            _ => Ok(Exit::Done),
        }
    }
}

#[derive(clap::Args)]
pub(super) struct Recover {}

impl Recover {
    pub(super) async fn run(self, session: &Session) -> Result<Exit> {
        let backend = session.backend().await?;
        let (outcomes, interrupted) = until_interrupted(session, &*backend, backend.recover()).await;
        let (mut runs, mut refusals) = (Vec::new(), Vec::new());
        for outcome in outcomes? {
            match outcome {
                Ok(run) => runs.push(printable(session, &*backend, run).await?),
                Err(refusal) if interrupted.is_none() => refusals.push(refusal),
                Err(_) => {}
            }
        }
        // The command as a whole is refused only if it changed nothing.
        let last = refusals.pop_if(|_| runs.is_empty());
        refusals.iter().for_each(output::complain);
        if let Some(refusal) = last {
            return Err(refusal.into());
        }
        session.output.print(&runs, |out| match &runs[..] {
            [] => writeln!(out, "No run needs recovering."),
            runs => report::table(out, runs, true),
        })?;
        Ok(interrupted.unwrap_or(Exit::Done))
    }
}

/// Carries out an order, and then the answers that the person at the terminal gives to requests for approval.
async fn drive(session: &Session, backend: &dyn Backend, mut order: Order) -> Result<Exit> {
    session.progress.show_steps();
    loop {
        let (run, interrupted) = until_interrupted(session, backend, backend.drive(order)).await;
        let run = match (run, interrupted) {
            (Err(error), Some(exit)) if error.code == ErrorCode::Unavailable => {
                session.output.refuse(&error.code.because("interrupted; the run is not cancelled").into());
                return Ok(exit);
            }
            (run, _) => run?,
        };
        if interrupted.is_none()
            && let Some(answer) = ask_for_approval(session, &run)?
        {
            order = answer;
            continue;
        }
        let run = printable(session, backend, run).await?;
        let report = Report::new(session, &run);
        if !session.output.is_json {
            // Standard output has only the result, so that it can be piped.
            output::tell_with(|out| report.outcome(out));
        }
        session.output.print(&run, |out| report.result(out))?;
        if run.status == Status::Running {
            output::tell(&report.how_to_go_on());
        }
        return Ok(interrupted.filter(|_| run.status == Status::Running).unwrap_or(Exit::of(run.status)));
    }
}

/// `--json` prints whole records.
async fn printable(session: &Session, backend: &dyn Backend, run: Run) -> Result<Run> {
    Ok(if session.output.is_json { backend.get(&run.run_id, true).await? } else { run })
}

/// Awaits `work`. At a signal it lets go of the runs, which has `work` return early.
async fn until_interrupted<T>(
    session: &Session,
    backend: &dyn Backend,
    work: impl Future<Output = T>,
) -> (T, Option<Exit>) {
    let (signal, mut work) = (interrupt::catch(), pin!(work));
    let ended = tokio::select! {
        biased;
        done = &mut work => (done, None),
        Ok(exit) = signal => (tokio::join!(work, backend.let_go()).0, Some(exit)),
    };
    session.progress.clear();
    ended
}

/// Shows the oldest request that waits for approval, if a person is there to decide.
fn ask_for_approval(session: &Session, run: &Run) -> Result<Option<Order>> {
    let is_attended = io::stdin().is_terminal() && io::stderr().is_terminal() && !session.output.is_json;
    let Some(wait) = run.waits.iter().find(|wait| wait.request && is_attended) else { return Ok(None) };
    // What was typed before the request was shown is no answer to it.
    // SAFETY: the call takes no pointer, and only drops the terminal's unread input.
    unsafe { libc::tcflush(libc::STDIN_FILENO, libc::TCIFLUSH) };
    output::tell(&format!("\n{} wants to send this request:\n\n{}\n", text::line(&wait.step), report::request(wait)));
    let approved = loop {
        write!(io::stderr(), "Send it? yes, no, or Enter to decide later: ")?;
        let mut reply = String::new();
        io::stdin().read_line(&mut reply)?;
        match reply.trim().to_lowercase().as_str() {
            "y" | "yes" => break true,
            "n" | "no" => break false,
            "" => return Ok(None),
            _ => {}
        }
    };
    let answer = Json::of(&json!({ "approved": approved }));
    Ok(Some(Order::Answer { run: run.run_id.to_string(), answer, wait: Some(wait.id.clone()), step: None }))
}
