//! The work that the machine hands to the engine.

use std::sync::Arc;

use super::Machine;
use crate::Json;
use crate::format::{Evaluation, Frame, NodeInput, Phase, StoredStep};
use crate::model::key::StepKey;
use crate::model::step::Context;
use crate::workflow::plan::{Kind, NodeId};

/// What one step needs done. Its outcome comes back as a fact.
#[derive(Debug)]
pub(crate) enum Task {
    /// Run the step. Its expressions, if it has any, see the same context.
    Execute { node: NodeId, input: NodeInput, context: Context },
    /// Evaluate one of the node's expressions, or check a workflow's input or output against its schema.
    Evaluate { node: NodeId, evaluation: Evaluation, input: NodeInput, round: Option<(u32, Json)>, context: Context },
    /// Give the URL that answers this wait, once the wait is durable.
    Link { run: Arc<str>, wait: String, key: String },
}

impl Machine {
    /// The step's task, unless it is no longer wanted.
    pub(crate) fn task(&self, path: &StepKey) -> Option<Task> {
        let frame = self.state.frames.get(path).filter(|frame| frame.phase.has_task())?;
        let (node, input, mut context) = (frame.node, frame.input.clone(), self.context(path, frame));
        Some(match &frame.phase {
            Phase::Evaluating(evaluation) => {
                let is_branch = matches!(self.plan.node(node).kind, Kind::Branch { .. });
                if is_branch && !matches!(evaluation, Evaluation::When(_)) {
                    context.resume_data = None;
                }
                Task::Evaluate { node, evaluation: evaluation.clone(), input, round: None, context }
            }
            Phase::Looping { rounds, .. } => {
                context.results.insert(0, rounds.results.clone());
                let round = Some((rounds.finished, rounds.output.clone()));
                Task::Evaluate { node, evaluation: Evaluation::Until(rounds.finished), input, round, context }
            }
            Phase::Waiting { wait, .. } => {
                let wait = self.wait_id(*wait);
                Task::Link { run: self.run_id.clone(), key: self.link_key(&wait), wait }
            }
            _ => {
                if let Some(sees) = self.plan.node(node).step().and_then(|step| step.sees.as_ref()) {
                    let visible = sees.iter().filter_map(|id| Some((id.clone(), context.result(id)?.clone())));
                    context.results = vec![Arc::new(visible.collect())];
                    context.input_data = input.value();
                }
                Task::Execute { node, input, context }
            }
        })
    }

    /// The steps that have a task, as a host that takes the run over finds them.
    pub(crate) fn unfinished_tasks(&self) -> Vec<StepKey> {
        let frames = self.state.frames.iter().filter(|(_, frame)| frame.phase.has_task());
        let mut steps: Vec<_> = frames.map(|(path, _)| path.clone()).collect();
        steps.sort();
        steps
    }

    /// The idempotency key that a step had.
    pub(crate) fn key_of(&self, step: &StoredStep) -> [u8; 16] {
        step.inherited_key.unwrap_or_else(|| self.derive(b'k', step.key.as_bytes()))
    }

    pub(super) fn inherited_key(&self, path: &StepKey) -> Option<[u8; 16]> {
        self.past.as_deref().or_else(|| Some(self.state.prior.as_deref()?))?.idempotency_key(path)
    }

    fn context(&self, path: &StepKey, frame: &Frame) -> Context {
        let (input_data, results) = self.state.scopes.view(frame.scope);
        Context {
            run_id: self.run_id.clone(),
            workflow_id: self.plan.id().clone(),
            step_id: path.clone(),
            attempt: frame.tries.failed + 1,
            key: self.inherited_key(path).unwrap_or_else(|| self.derive(b'k', path.as_bytes())),
            input_data,
            config: self.plan.node(frame.node).step().map_or_else(Json::empty_object, |step| step.config.clone()),
            resume_data: frame.resume_data.clone(),
            suspend_payload: frame.tries.suspend_payload.clone(),
            results,
            recording: frame.tries.recording.clone(),
            approved: frame.tries.approved.clone(),
            refusal: frame.tries.refusal.clone(),
            knows_link: frame.knows_link,
        }
    }
}
