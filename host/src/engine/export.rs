//! All of a run that a replay needs, in a form that can be taken to another machine.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ptr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Engine;
use crate::format::{Blob, Recorded, StoredStep};
use crate::model::key::StepKey;
use crate::model::value::load_any;
use crate::workflow::access::vars;
use crate::workflow::plan::{Kind, Plan, ROOT, Suspend};
use crate::{Digest, ErrorCode, Failure, Json, Result, Run, Workflow};

#[derive(Serialize, Deserialize)]
pub(crate) struct Export {
    pub(crate) run_id: Arc<str>,
    pub(crate) workflow_id: Arc<str>,
    version: Digest,
    /// That version's plan and code, if they were asked for.
    blobs: Vec<Blob>,
    /// The host's present values of the variables that the version names.
    pub(crate) variables: BTreeMap<String, String>,
    pub(crate) input: Json,
    pub(crate) trigger: Option<Json>,
    pub(crate) previous: Option<Json>,
    /// Why the run was undone, with the number of the last step that began before that.
    pub(super) cause: Option<(u64, Json)>,
    pub(crate) is_cancelled: bool,
    pub(crate) failed_undos: usize,
    /// In the order in which they began.
    pub(crate) steps: Vec<ExportedStep>,
    pub(crate) recordings: Vec<Recorded>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ExportedStep {
    pub(crate) path: StepKey,
    /// Its node's path in the plan, and id.
    pub(crate) node: String,
    pub(super) id: Arc<str>,
    pub(crate) role: Role,
    pub(super) began: u64,
    pub(super) ended: u64,
    pub(super) key: [u8; 16],
    pub(crate) attempts: u32,
    /// `None` if its `with` failed.
    pub(super) input: Option<Json>,
    pub(crate) output: Option<Json>,
    pub(crate) error: Option<Box<Failure>>,
    pub(crate) suspend_payload: Option<Json>,
    /// Whether its output was handed on as an answer, and whether anybody gave it one.
    pub(crate) is_answer: bool,
    pub(crate) was_answered: bool,
    /// Whether its node has `suspend: again`, so that only a recording has its answer.
    pub(crate) runs_again: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Role {
    Step,
    Code,
    /// One of the calls that code makes.
    Call,
    /// With the signal that answers it.
    Wait(Option<Arc<str>>),
    /// A nested file.
    Workflow,
    #[default]
    Other,
}

impl Engine {
    pub(crate) async fn export(&self, run: &Arc<str>, with_code: bool) -> Result<Export> {
        let view = self.view(run).await?;
        let (machine, mut steps) = (view.machine(), Vec::new());
        let (plan, version) = (machine.plan(), machine.version());
        let paths: HashMap<_, _> = plan.paths().into_iter().map(|(path, node)| (node, path)).collect();
        if plan.node(ROOT).code().is_some() {
            steps.push(ExportedStep::of_file(machine.record()));
        }
        for step in view.steps().await? {
            let StoredStep { began, ended, is_answer, .. } = step;
            steps.push(ExportedStep {
                node: paths.get(&step.node).cloned().unwrap_or_default(),
                id: plan.node(step.node).id.clone(),
                role: Role::of(&plan.node(step.node).kind),
                key: machine.key_of(&step),
                attempts: step.attempts.unwrap_or(1),
                input: if step.has_input { Some(step.load_input(&view.chunks).await?) } else { None },
                output: load_any(step.output.as_ref(), &view.chunks).await?,
                suspend_payload: load_any(step.suspend_payload.as_ref(), &view.chunks).await?,
                was_answered: step.answered.is_some(),
                runs_again: plan.node(step.node).step().is_some_and(|it| it.suspend == Some(Suspend::Again)),
                error: step.error,
                path: step.key,
                began,
                ended,
                is_answer,
            });
        }
        let undos = plan.undo_steps();
        let is_undo = |node| plan.node(node).step().is_some_and(|node| undos.iter().any(|it| ptr::eq(*it, node)));
        let undos: HashSet<_> = paths.iter().filter(|(node, _)| is_undo(**node)).map(|(_, path)| path).collect();
        let first_undo = steps.iter().find(|step| step.role == Role::Step && undos.contains(&step.node));
        let values = self.environment.effects.secrets(plan).vars;
        let names = plan.steps().flat_map(|step| step.texts()).flat_map(vars::names);
        let mut blobs = Vec::new();
        if with_code {
            blobs.extend(self.runs.workflow(version).await?.blobs().values().cloned().map(Blob));
        }
        Ok(Export {
            run_id: run.clone(),
            workflow_id: plan.id().clone(),
            version,
            blobs,
            variables: names.filter_map(|name| Some((name.into(), values.get(name)?.clone()))).collect(),
            input: machine.start().input.clone(),
            trigger: machine.start().trigger.clone(),
            previous: machine.state().previous.clone(),
            cause: first_undo.map(|step| step.began - 1).zip(machine.cause()),
            is_cancelled: machine.status() == crate::Status::Cancelled,
            failed_undos: machine.state().unwinding.failures.len(),
            recordings: view.recordings().await?,
            steps,
        })
    }
}

impl Export {
    /// The steps that began once the run was being undone.
    #[cfg(feature = "cli")]
    pub(crate) fn undo_paths(&self) -> HashSet<&str> {
        let is_undo = |step: &&ExportedStep| self.cause.as_ref().is_some_and(|(after, _)| step.began > *after);
        self.steps.iter().filter(is_undo).map(|step| &*step.path).collect()
    }
}

impl ExportedStep {
    /// Whether it is a request that code made outside any function.
    #[cfg(feature = "cli")]
    pub(crate) fn is_fetch(&self) -> bool {
        self.role == Role::Call && self.input.as_ref().is_some_and(|input| input.get("url").is_some())
    }

    /// A file that is code has no step of its own.
    fn of_file(run: Run) -> Self {
        let (input, output, error) = (Some(run.input_data), run.result, run.error.map(Box::new));
        Self { id: run.workflow_id, role: Role::Code, attempts: 1, input, output, error, ..Self::default() }
    }
}

impl Role {
    fn of(kind: &Kind) -> Self {
        match kind {
            Kind::Step(_) => Self::Step,
            Kind::Code(_) => Self::Code,
            Kind::Call => Self::Call,
            Kind::Wait(wait) => Self::Wait(wait.signal.clone()),
            Kind::Workflow { .. } => Self::Workflow,
            _ => Self::Other,
        }
    }
}

impl Export {
    #[cfg(feature = "server")]
    pub(crate) fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(&(crate::format::VERSION, self)).expect("an export is plain data")
    }

    #[cfg(feature = "cli")]
    pub(crate) fn decode(bytes: &[u8]) -> Result<Self> {
        let export = postcard::from_bytes(bytes).ok().filter(|(version, _)| *version == crate::format::VERSION);
        export.map(|(_, export): (u8, _)| export).ok_or_else(unreadable)
    }

    /// The version that the run is on. Code is cached by its digest, so that is checked and not believed.
    pub(crate) fn workflow(&self) -> Result<Workflow> {
        let blobs: HashMap<_, _> = self.blobs.iter().map(|Blob(it)| (Digest::of(it), it.clone())).collect();
        let plan = blobs.get(&self.version).and_then(|plan| serde_json::from_slice::<Plan>(plan).ok());
        Ok(Workflow::stored(Arc::new(plan.ok_or_else(unreadable)?), self.version, blobs))
    }
}

fn unreadable() -> crate::Error {
    ErrorCode::InvalidInput.because("the run cannot be read here; replay it with the release that its server runs")
}
