//! Accepting or refusing what callers ask of a run.

use std::sync::Arc;

use super::Driver;
use crate::engine::mail::Letter;
use crate::engine::order::{Amendment, Caller, NewRun, Order};
use crate::engine::setting::Setting;
use crate::run::{Command, Fact, Machine};
use crate::store::{Change, encode};
use crate::{ErrorCode, Result, Workflow};

impl Driver {
    pub(super) async fn take_order(&mut self, order: Order, caller: Caller) {
        let accepted = match order {
            Order::Start(new) => self.start(&new).await,
            Order::Change(amendment) => self.amend(amendment).await,
            Order::Drive => self.set_going(None, None).await,
            Order::Letter(key) => self.read_letter(key).await,
        };
        match accepted {
            Ok(()) if self.setting.is_some() => self.callers.push(caller),
            // A refusal too may rest on facts that are not on disk yet.
            verdict => self.batch.replies.push((caller, verdict.err())),
        }
    }

    async fn start(&mut self, new: &NewRun) -> Result<()> {
        if self.row.is_none() && self.setting.is_none() {
            new.misfit.clone().map_or(Ok(()), Err)?;
            let started = Fact::Started(Box::new(new.start.clone()));
            return self.set_going(Some(started), Some(new.workflow.clone())).await;
        }
        new.is_repeat_of(&self.machine)?;
        self.set_going(None, None).await
    }

    async fn amend(&mut self, amendment: Amendment) -> Result<()> {
        let (machine, now) = (&self.machine, self.engine.now());
        let fact = match amendment {
            Amendment::Answer { wait, answer, by } => Some(machine.accept_answer(&wait, answer, by, now)?),
            Amendment::Signal { name, data, by } => Some(machine.accept_signal(name, data, by, now)?),
            Amendment::Cancel => machine.can_be_cancelled().then_some(Fact::Cancelled),
        };
        self.set_going(fact, None).await
    }

    /// The reply is written with the facts that it tells of, so a letter takes effect once, whoever dies when.
    async fn read_letter(&mut self, key: String) -> Result<()> {
        if !self.letters.contains(&key)
            && let Some(Letter::Asking(amendment)) = Letter::read(&self.engine, &key).await?
        {
            let reply = Letter::Answered(self.amend(amendment).await);
            self.batch.changes.push(Change::put(&key, encode(&reply)));
            self.letters.insert(key);
        }
        Ok(())
    }

    /// Records an order's fact, and drives the run from now on.
    async fn set_going(&mut self, fact: Option<Fact>, workflow: Option<Workflow>) -> Result<()> {
        let is_cancel = matches!(fact, Some(Fact::Cancelled));
        let mut is_taken_over = false;
        if self.setting.is_none() && !self.machine.status().is_finished() {
            let setting = Setting::gather(&self.engine, &self.machine, workflow).await?;
            // A run can be cancelled from anywhere, unless it has undos that could then not be run.
            if !is_cancel || self.machine.has_undos() {
                setting.check(is_cancel || !self.machine.can_be_cancelled()).await?;
            }
            if let (Some(Fact::Started(_)), Some(tenancy)) = (&fact, &setting.tenancy) {
                tenancy.admit().await?;
            }
            self.setting = Some(Arc::new(setting));
            is_taken_over = self.machine.has_tasks() && !is_cancel;
        }
        if let Some(fact) = fact {
            self.record(fact);
        }
        if is_taken_over {
            // Should these tasks bring this host down too, the next must be able to count that.
            self.record(Fact::Recovered);
            self.batch.holds_tasks = true;
            self.machine.unfinished_tasks().into_iter().for_each(|step| self.tasks.obey(Command::Start(step)));
        }
        Ok(())
    }
}

impl NewRun {
    /// Refuses unless the run that has this id was started with the same workflow, input and tenant, and, where
    /// this is a retry, as the same retry.
    pub(in crate::engine) fn is_repeat_of(&self, existing: &Machine) -> Result<()> {
        let start = existing.start();
        let retry_of = &self.start.legacy.run_id;
        let difference = match () {
            () if self.workflow.id() != &**existing.plan().id() => "workflow",
            () if self.start.tenant != start.tenant => "tenant",
            () if !self.start.input.means_the_same_as(&start.input) => "input",
            () if retry_of.is_some() && *retry_of != start.legacy.run_id => "origin",
            () if retry_of.is_some() && self.workflow.version() != existing.version() => "version",
            () => return Ok(()),
        };
        let message = format!("a run {} exists, with another {difference}; choose another id", existing.run_id());
        Err(ErrorCode::RunExists.because(message))
    }
}
