//! The work that the machine hands to the engine.

use std::collections::HashMap;
use std::sync::Arc;

use super::Machine;
use super::frame::{Frame, Phase, Question};
use crate::Json;
use crate::run::handoff::Handed;
use crate::step::{Context, Path};
use crate::workflow::plan::{Kind, NodeId};

/// What one step needs done. Its outcome comes back as a fact.
#[derive(Debug)]
pub(crate) enum Task {
    /// Run the step. Its expressions, if it has any, see the same context.
    Execute { node: NodeId, input: Handed, context: Context },
    /// Evaluate one of the node's expressions, or check a workflow's input or output against its schema.
    Ask { node: NodeId, question: Question, input: Handed, round: Option<(u32, Json)>, context: Context },
    /// Give the URL that answers this wait, once the wait is durable.
    Link { run: Arc<str>, wait: String, key: String },
}

impl Machine {
    /// The step's task, unless it is no longer wanted.
    pub(crate) fn task(&self, path: &Path) -> Option<Task> {
        let frame = self.state.frames.get(path).filter(|frame| frame.phase.has_task())?;
        let (node, input, mut context) = (frame.node, frame.input.clone(), self.context(path, frame));
        Some(match &frame.phase {
            Phase::Asking(question) => {
                let is_branch = matches!(self.plan.node(node).kind, Kind::Branch { .. });
                if is_branch && !matches!(question, Question::When(_)) {
                    context.resume_data = None;
                }
                Task::Ask { node, question: question.clone(), input, round: None, context }
            }
            Phase::Looping { rounds, .. } => {
                context.results.insert(0, rounds.results.clone());
                let round = Some((rounds.finished, rounds.output.clone()));
                Task::Ask { node, question: Question::Until, input, round, context }
            }
            Phase::Waiting { wait, .. } => {
                let wait = self.wait_id(*wait);
                Task::Link { run: self.run_id.clone(), key: self.link_key(&wait), wait }
            }
            _ => {
                if let Some(sees) = self.plan.node(node).step().and_then(|step| step.sees.as_ref()) {
                    let visible = sees.iter().filter_map(|id| Some((id.clone(), context.step_result(id)?.clone())));
                    context.results = vec![Arc::new(visible.collect::<HashMap<_, _>>())];
                    context.input_data = input.value();
                }
                Task::Execute { node, input, context }
            }
        })
    }

    /// The steps that have a task, as a host that takes the run over finds them.
    pub(crate) fn unfinished_tasks(&self) -> Vec<Path> {
        let frames = self.state.frames.iter().filter(|(_, frame)| frame.phase.has_task());
        let mut steps: Vec<_> = frames.map(|(path, _)| path.clone()).collect();
        steps.sort();
        steps
    }

    pub(crate) fn idempotency_key(&self, path: &Path) -> [u8; 16] {
        self.state.start.legacy.keys.get(path).copied().unwrap_or_else(|| self.derive(b'k', path.as_bytes()))
    }

    fn context(&self, path: &Path, frame: &Frame) -> Context {
        let (input_data, results) = self.state.scopes.view(frame.scope);
        Context {
            run_id: self.run_id.clone(),
            workflow_id: self.plan.id().clone(),
            step_id: path.clone(),
            attempt: frame.tries.failed + 1,
            key: self.idempotency_key(path),
            input_data,
            config: self.plan.node(frame.node).step().map_or_else(Json::empty_object, |step| step.config.clone()),
            resume_data: frame.resume_data.clone(),
            suspend_payload: frame.tries.suspend_payload.clone(),
            results,
            tape: frame.tries.tape.clone(),
            approved: frame.tries.approved.clone(),
            refusal: frame.tries.refusal.clone(),
            knows_link: frame.knows_link,
        }
    }
}
