//! All that a run's steps need from outside its journal: code, secrets and native steps.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use super::Engine;
use super::tenancy::Tenancy;
use crate::run::Machine;
use crate::sandbox::Blobs;
use crate::workflow::access::{SecretName, Secrets, Template};
use crate::workflow::plan::{Action, Plan, Step};
use crate::{Digest, Error, ErrorCode, Result, Workflow};

/// Shared by the tasks of one run.
pub(crate) struct Setting {
    pub(super) engine: Arc<Engine>,
    pub(super) plan: Arc<Plan>,
    /// For a run that is ahead of the disk, whose code the store may not have yet.
    pub(super) workflow: Option<Workflow>,
    pub(super) secrets: Secrets,
    pub(super) tenancy: Option<Arc<Tenancy>>,
}

impl Setting {
    pub(super) async fn gather(engine: &Arc<Engine>, machine: &Machine, workflow: Option<Workflow>) -> Result<Self> {
        Ok(Self { workflow, tenancy: Tenancy::of(engine, machine).await?, ..Self::bare(engine, machine.plan()) })
    }

    /// For work that belongs to no run.
    pub(crate) fn bare(engine: &Arc<Engine>, plan: &Arc<Plan>) -> Self {
        let secrets = match engine.options.rehearsal {
            Some(_) => made_up_secrets(plan),
            None => Secrets { host: engine.options.secrets.clone(), tenant: Arc::default() },
        };
        Self { engine: engine.clone(), plan: plan.clone(), workflow: None, secrets, tenancy: None }
    }

    /// Text with the host's secrets in place.
    pub(crate) fn fill(&self, template: &Template) -> Result<String> {
        template.fill(&self.secrets).map_err(|missing| self.lacks(missing))
    }

    /// The refusal that awaits the workflow's runs or deliveries here, if one of the host's secrets is not set.
    pub(crate) fn missing_secret(&self) -> Option<Error> {
        let of_webhook = self.plan.triggers.webhook.iter().flat_map(|hook| hook.secret.secrets());
        let mut names = of_webhook.chain(self.plan.steps().flat_map(secrets_of));
        names
            .find(|name| matches!(name, SecretName::Host(_)) && self.secrets.get(name).is_none())
            .map(|it| self.lacks(it))
    }

    fn lacks(&self, secret: SecretName) -> Error {
        let workflow = self.plan.id();
        ErrorCode::MissingSecret.because(match secret {
            SecretName::Host(name) => {
                format!("workflow {workflow} needs the secret {name}; set the variable WASMSTEP_SECRET_{name}")
            }
            SecretName::Tenant(name) => {
                format!("workflow {workflow} needs the tenant's secret {name}; run it for a tenant that has one")
            }
        })
    }

    /// Refuses a run that this host could not see through, before anything of it is done.
    pub(super) async fn check(&self, only_undos: bool) -> Result<()> {
        if self.engine.options.rehearsal.is_some() {
            return Ok(());
        }
        let steps = if only_undos { self.plan.undo_steps() } else { self.plan.steps().collect() };
        if let Some(tenancy) = &self.tenancy {
            tenancy.check(&steps).await?;
        }
        let is_missing = |name: &SecretName| match name {
            SecretName::Host(_) => self.secrets.get(name).is_none(),
            SecretName::Tenant(_) => self.tenancy.is_none(),
        };
        let workflow = self.plan.id();
        for step in steps {
            if let Some(missing) = secrets_of(step).find(is_missing) {
                return Err(self.lacks(missing));
            }
            if let Action::Native(name) = &step.action
                && self.engine.native(name).is_none()
            {
                let message =
                    format!("workflow {workflow} needs the native step {name}; run it in a program that has it");
                return Err(ErrorCode::InvalidWorkflow.because(message));
            }
        }
        Ok(())
    }
}

pub(super) fn secrets_of(step: &Step) -> impl Iterator<Item = SecretName> {
    let key = if let Action::Llm(llm) = &step.action { llm.key.as_ref() } else { None };
    step.allow.http.iter().flat_map(|rule| rule.secrets()).chain(key.into_iter().flat_map(|key| key.secrets()))
}

fn made_up_secrets(plan: &Plan) -> Secrets {
    let names = plan.steps().flat_map(secrets_of).map(|(SecretName::Host(name) | SecretName::Tenant(name))| name);
    let values = Arc::new(names.map(|name| (name.to_string(), format!("secret-{name}"))).collect());
    Secrets { host: Arc::clone(&values), tenant: values }
}

#[async_trait]
impl Blobs for Setting {
    async fn get(&self, name: Digest) -> Result<Bytes> {
        match self.workflow.as_ref().and_then(|workflow| workflow.blobs().get(&name)) {
            Some(bytes) => Ok(bytes.clone()),
            None => self.engine.blob(name).await,
        }
    }
}
