//! How nodes begin and end, and how lists of them advance.

use std::sync::Arc;

use super::frame::{Frame, Lane, ListName, Phase, Question, Rounds};
use super::scopes::{Outer, ScopeId};
use super::{Command, Ending, Machine, Move};
use crate::json::JsonKind;
use crate::run::handoff::Handed;
use crate::run::{Composition, EventKind, StepKind};
use crate::step::{Path, Results};
use crate::workflow::plan::{Kind, Loop, Node, ROOT, Sleep};
use crate::{Failure, FailureCode, Json, Millis, clock};

/// What a list leaves behind.
pub(super) struct LaneEnd {
    pub(super) list: ListName,
    pub(super) output: Json,
    /// What finished in its scope, if it had one of its own.
    pub(super) results: Results,
    pub(super) had_slot: bool,
}

impl Machine {
    pub(super) fn reach(&mut self, path: Path, frame: Frame) {
        self.state.frames.insert(path.clone(), frame);
        self.agenda.push_back(Move::Enter(path));
    }

    pub(super) fn enter(&mut self, path: &Path) {
        match self.plan.node(self.frame(path).node).with {
            Some(_) => self.ask(path, Question::With),
            None => self.begin(path),
        }
    }

    fn ask(&mut self, path: &Path, question: Question) {
        self.set_phase(path, Phase::Asking(question));
    }

    /// Starts a node whose input is settled.
    fn begin(&mut self, path: &Path) {
        let plan = self.plan.clone();
        let id = self.frame(path).node;
        let node = plan.node(id);
        if let Some(sees) = node.step().and_then(|step| step.sees.as_ref()) {
            // An answer is the result of the wait before, so a sealed step gets it only if it may see that.
            let sees_answer = self.node_before(path).is_some_and(|wait| sees.contains(&wait.id));
            let frame = self.frame_mut(path);
            frame.input.seal();
            frame.resume_data.take_if(|_| !sees_answer);
        }
        let (input, scope) = (self.frame(path).input.clone(), self.frame(path).scope);
        self.announce(path);
        let has_payload = matches!(&node.kind, Kind::Wait(wait) if wait.payload.is_some());
        if !has_payload && self.reuse(path, &Json::null()) {
            return;
        }
        match &node.kind {
            Kind::Step(_) => drop(self.set_phase(path, Phase::Executing)),
            Kind::Steps(_) => self.open_lane(path, ListName::Steps, input, scope),
            // The run's own input was checked before it was accepted.
            Kind::Workflow { input, .. } if id != ROOT && !input.is_empty() => self.ask(path, Question::InputFits),
            Kind::Workflow { .. } => self.enter_file(path),
            Kind::Parallel(members) => self.fan_out(path, members.len()),
            Kind::Foreach { .. } => match self.recall(path) {
                Some(items) => self.spread(path, &items),
                None => self.ask(path, Question::Items),
            },
            Kind::Branch { arms, .. } => match self.recall_arm(path, arms.len()) {
                Some(arm) => self.take_arm(path, arm),
                None => self.try_arm(path, 0),
            },
            Kind::Loop(_) => {
                let (output, results) = (Json::null(), Results::default());
                let rounds = Rounds { finished: 0, collected: Vec::new(), output, results, next_input: input };
                self.begin_round(path, Box::new(rounds));
            }
            Kind::Sleep(Sleep::For(time)) => self.sleep(path, clock::after(self.state.now, *time)),
            Kind::Sleep(Sleep::Until(_)) => self.ask(path, Question::WakeTime),
            Kind::Wait(_) if has_payload => self.ask(path, Question::Payload),
            Kind::Wait(_) => self.suspend(path, Json::null()),
        }
    }

    fn node_before(&self, path: &Path) -> Option<&Node> {
        let (owner, index) = self.frame(path).parent.as_ref()?;
        let Frame { node, lanes, .. } = self.frame(owner);
        let Lane { list, position, .. } = lanes.get(index)?;
        Some(self.plan.node(list.of(self.plan.node(*node))[position.checked_sub(1)? as usize]))
    }

    /// Goes on with the value of the frame's task.
    pub(super) fn returned(&mut self, path: &Path, value: Json) {
        let question = match &mut self.frame_mut(path).phase {
            Phase::Asking(question) => question.clone(),
            Phase::Looping { .. } => Question::Until,
            Phase::Waiting { linking, .. } => {
                *linking = false;
                self.state.tasks -= 1;
                self.commands.push(Command::Stop(path.clone()));
                return self.notify(path, &value);
            }
            _ => return self.succeed(path, value, false),
        };
        match question {
            Question::With => {
                self.frame_mut(path).input = Handed::bare(value);
                self.begin(path);
            }
            Question::InputFits => self.enter_file(path),
            Question::OutputFits(output) => self.succeed(path, output, false),
            Question::Items => self.spread(path, &value),
            Question::When(arm) if value.is_truthy() => self.take_arm(path, ListName::Arm(arm)),
            Question::When(arm) => self.try_arm(path, arm + 1),
            Question::Until => self.judge_round(path, value.is_truthy()),
            Question::WakeTime => self.sleep(path, value.to().unwrap_or(0)),
            Question::Payload if self.reuse(path, &value) => {}
            Question::Payload => self.suspend(path, value),
        }
    }

    pub(super) fn try_failed(&mut self, failure: Failure, retry_at: Option<Millis>) {
        let path = &failure.step.clone();
        let Some(retry_at) = retry_at else { return self.fail(path, failure) };
        let tries = &mut self.frame_mut(path).tries;
        tries.failed += 1;
        (tries.tape, tries.approved) = (None, None);
        if failure.code == FailureCode::InvalidOutput {
            tries.refusal = Some(failure.message.clone());
        }
        let attempt = tries.failed;
        self.emit(path, || EventKind::StepRetry { attempt, error: failure, retry_at }, || None);
        self.set_phase(path, Phase::BackingOff);
        self.set_timer(path, retry_at);
    }

    fn sleep(&mut self, path: &Path, until: Millis) {
        self.set_phase(path, Phase::Sleeping);
        self.set_timer(path, until);
    }

    fn enter_file(&mut self, path: &Path) {
        let input = self.frame(path).input.clone();
        let scope = self.state.scopes.open(Outer::File(input.value()));
        self.set_phase(path, Phase::Running);
        self.open_lane(path, ListName::Steps, input, scope);
    }

    fn try_arm(&mut self, path: &Path, arm: u32) {
        match &self.plan.node(self.frame(path).node).kind {
            Kind::Branch { arms, .. } if (arm as usize) < arms.len() => self.ask(path, Question::When(arm)),
            _ => self.take_arm(path, ListName::Otherwise),
        }
    }

    /// Runs one of a branch's lists on the branch's own input, in its own scope.
    fn take_arm(&mut self, path: &Path, list: ListName) {
        self.compare_choice(path, |machine| Json::of(&machine.first_of(path, list)));
        if self.first_of(path, list).is_none() {
            return self.succeed(path, Json::null(), false);
        }
        self.set_phase(path, Phase::Running);
        let Frame { input, scope, .. } = self.frame(path);
        self.open_lane(path, list, input.clone(), *scope);
    }

    /// The id of the first node in one of a node's lists.
    pub(super) fn first_of(&self, path: &Path, list: ListName) -> Option<&str> {
        list.of(self.plan.node(self.frame(path).node)).first().map(|id| &*self.plan.node(*id).id)
    }

    fn begin_round(&mut self, path: &Path, mut rounds: Box<Rounds>) {
        (rounds.output, rounds.results) = (Json::null(), Results::default());
        let (list, input) = (ListName::Round(rounds.finished), rounds.next_input.clone());
        self.set_phase(path, Phase::Looping { rounds, testing: false });
        self.open_scoped_lane(path, list, input);
    }

    fn end_round(&mut self, path: &Path, repeat: &Loop, end: LaneEnd, next_input: Handed) {
        let Phase::Looping { mut rounds, .. } = self.set_phase(path, Phase::Running) else { return };
        rounds.finished += 1;
        rounds.collected.extend(repeat.collect.then(|| end.output.clone()));
        (rounds.output, rounds.results, rounds.next_input) = (end.output, end.results, next_input);
        self.set_phase(path, Phase::Looping { rounds, testing: repeat.until.is_some() });
        if repeat.until.is_none() {
            self.judge_round(path, false);
        }
    }

    fn judge_round(&mut self, path: &Path, is_done: bool) {
        let plan = self.plan.clone();
        let Kind::Loop(repeat) = &plan.node(self.frame(path).node).kind else { return };
        let Phase::Looping { rounds, .. } = self.set_phase(path, Phase::Running) else { return };
        if !is_done && rounds.finished < repeat.max {
            return self.begin_round(path, rounds);
        }
        self.state.scopes.record_all(self.frame(path).scope, &rounds.results);
        if is_done || repeat.until.is_none() || repeat.continue_when_exhausted {
            return self.succeed(path, if repeat.collect { Json::of(&rounds.collected) } else { rounds.output }, false);
        }
        let message =
            format!("`until` was still false after {} rounds; raise `max`, or set `exhausted: continue`", repeat.max);
        self.fail(path, Failure { code: FailureCode::LoopExhausted, message, step: path.clone() });
    }

    /// Runs one of the node's lists in a scope of its own.
    pub(super) fn open_scoped_lane(&mut self, path: &Path, list: ListName, input: Handed) {
        let scope = self.state.scopes.open(Outer::Scope(self.frame(path).scope));
        self.open_lane(path, list, input, scope);
    }

    pub(super) fn open_lane(&mut self, path: &Path, list: ListName, input: Handed, scope: ScopeId) {
        let under = (list == ListName::Steps).then(|| input.value()).filter(|input| input.kind() == JsonKind::Object);
        let lane =
            Lane { list, position: 0, current: Path::default(), scope, under, has_slot: true, stalled: Vec::new() };
        self.frame_mut(path).lanes.insert(list.lane(), lane);
        self.reach_current(path, list.lane(), input, None);
    }

    /// Makes the frame for the node at the lane's position.
    fn reach_current(&mut self, owner: &Path, index: u32, input: Handed, resume_data: Option<Json>) {
        let frame = self.state.frames.get_mut(owner).expect("the lane's frame is under way");
        let lane = frame.lanes.get_mut(&index).expect("the lane is under way");
        let node = lane.list.of(self.plan.node(frame.node))[lane.position as usize];
        lane.current = lane.list.path(owner, &self.plan.node(node).id);
        let (path, knows_link) = (lane.current.clone(), frame.knows_link || lane.list == ListName::Notify);
        let parent = Some((owner.clone(), index));
        let child = Frame { parent, resume_data, knows_link, ..Frame::new(node, lane.scope, input) };
        self.reach(path, child);
    }

    /// Takes a lane off its frame. The node that it was at has ended, or is about to be cancelled.
    pub(super) fn remove_lane(&mut self, path: &Path, index: u32) -> (Lane, Results) {
        let frame = self.frame_mut(path);
        let lane = frame.lanes.remove(&index).expect("the lane is under way");
        let results = if lane.scope == frame.scope { Results::default() } else { self.state.scopes.close(lane.scope) };
        (lane, results)
    }

    /// Ends a node with an output, which is an answer to its wait if `answered`.
    pub(super) fn succeed(&mut self, path: &Path, output: Json, answered: bool) {
        let plan = self.plan.clone();
        let output = self.frame(path).input.share(output);
        self.compare_output(path, Some(&output));
        let ending = Ending::Success(output.clone());
        let phase = self.conclude(path, &ending);
        let frame = self.state.frames.remove(path).expect("the frame is under way");
        let Some((owner, index)) = &frame.parent else {
            return if matches!(phase, Phase::Undoing) { self.undone_one(path, None) } else { self.end_run(ending) };
        };
        let node = plan.node(frame.node);
        let was_mended = matches!(phase, Phase::Mending);
        self.state.scopes.record(frame.scope, &node.id, &output);
        if !was_mended {
            self.remember_undo(path, &frame, &output);
        }

        let parent = self.frame_mut(owner);
        let lane = parent.lanes.get_mut(index).expect("the lane is under way");
        lane.position += 1;
        let next = lane.list.of(plan.node(parent.node)).get(lane.position as usize).map(|next| plan.node(*next));
        let input = match output.kind() {
            _ if answered && next.is_some() => frame.input,
            _ if is_sealed(node) && !was_mended => Handed::output(&output, None),
            JsonKind::Null => frame.input,
            _ => Handed::output(&output, lane.under.as_ref()),
        };
        match next {
            Some(next) => {
                let resume_data = (answered && takes_answer(next)).then_some(output);
                self.reach_current(owner, *index, input, resume_data);
            }
            None => {
                let (lane, results) = self.remove_lane(owner, *index);
                self.lane_ended(owner, LaneEnd { list: lane.list, output, results, had_slot: lane.has_slot }, input);
            }
        }
    }

    fn lane_ended(&mut self, path: &Path, end: LaneEnd, next_input: Handed) {
        let plan = self.plan.clone();
        match (end.list, &plan.node(self.frame(path).node).kind) {
            (ListName::Notify, _) => self.agenda.push_back(Move::Settle(path.clone())),
            (ListName::Member(_) | ListName::Element(_), _) => self.gather(path, end),
            (ListName::Round(_), Kind::Loop(repeat)) => self.end_round(path, repeat, end, next_input),
            (ListName::Steps, Kind::Workflow { output, .. }) if !output.is_empty() => {
                self.ask(path, Question::OutputFits(end.output));
            }
            _ => self.succeed(path, end.output, false),
        }
    }

    /// Ends a node, and all inside it, for good. Its `onError` runs if it has one; otherwise the failure goes up.
    pub(super) fn fail(&mut self, path: &Path, failure: Failure) {
        if let Phase::Asking(Question::With) = self.frame(path).phase {
            self.announce(path);
        }
        let phase = self.conclude(path, &Ending::Failed(failure.clone()));
        let frame = self.frame(path);
        if phase.is_announced() && !self.plan.node(frame.node).on_error.is_empty() {
            let (input, scope) = (frame.input.with_error(&failure), frame.scope);
            self.compare_output(&failure.step, None);
            self.set_phase(path, Phase::Mending);
            return self.open_lane(path, ListName::OnError, input, scope);
        }
        let frame = self.state.frames.remove(path).expect("the frame is under way");
        match frame.parent {
            // A wait outlives a failed attempt to tell someone of it.
            Some((owner, index)) => match self.remove_lane(&owner, index).0.list {
                ListName::Notify => self.agenda.push_back(Move::Settle(owner)),
                _ => self.fail(&owner, failure),
            },
            None if matches!(phase, Phase::Undoing) => self.undone_one(path, Some((failure, frame.knows_link))),
            None => self.end_run(Ending::Failed(failure)),
        }
    }

    /// Stops all that runs inside a node.
    pub(super) fn cancel_lanes(&mut self, path: &Path) {
        while let Some((&index, _)) = self.frame(path).lanes.first_key_value() {
            let (lane, _) = self.remove_lane(path, index);
            self.conclude(&lane.current, &Ending::Cancelled);
            self.state.frames.remove(&lane.current);
        }
    }

    /// Tells of the node's beginning.
    fn announce(&mut self, path: &Path) {
        self.set_phase(path, Phase::Running);
        let plan = self.plan.clone();
        let (node, input) = (plan.node(self.frame(path).node), self.frame(path).input.clone());
        let kind = || match shape(node) {
            Ok(kind) => EventKind::StepStart { kind },
            Err(kind) => EventKind::CompositionEnter { kind, id: node.id.clone(), name: name(node) },
        };
        self.emit(path, kind, || Some(input));
    }

    /// Stops all that a node has under way, and tells of its end. Returns the phase that it was in.
    pub(super) fn conclude(&mut self, path: &Path, ending: &Ending) -> Phase {
        self.cancel_lanes(path);
        let phase = self.set_phase(path, Phase::Running);
        if phase.is_announced() {
            let plan = self.plan.clone();
            let (node, status) = (plan.node(self.frame(path).node), ending.status());
            let kind = || match (shape(node), ending.error()) {
                (Ok(_), error) => EventKind::StepEnd { status, error },
                (Err(kind), error) => {
                    EventKind::CompositionExit { kind, id: node.id.clone(), name: name(node), status, error }
                }
            };
            self.emit(path, kind, || ending.output().map(Handed::bare));
        }
        phase
    }
}

/// Which kind of step a node is, or else which kind of composition.
fn shape(node: &Node) -> Result<StepKind, Composition> {
    match node.kind {
        Kind::Step(_) => Ok(StepKind::Run),
        Kind::Wait(_) => Ok(StepKind::Wait),
        Kind::Sleep(_) => Ok(StepKind::Sleep),
        Kind::Steps(_) | Kind::Workflow { .. } => Err(Composition::Sequence),
        Kind::Parallel(_) => Err(Composition::Parallel),
        Kind::Branch { .. } => Err(Composition::Conditional),
        Kind::Loop(_) => Err(Composition::Loop),
        Kind::Foreach { .. } => Err(Composition::Foreach),
    }
}

fn name(node: &Node) -> Arc<str> {
    node.name.as_ref().unwrap_or(&node.id).clone()
}

fn is_sealed(node: &Node) -> bool {
    node.step().is_some_and(|step| step.sees.is_some())
}

/// Whether a node gets the answer to the wait before it.
fn takes_answer(node: &Node) -> bool {
    match &node.kind {
        Kind::Step(step) => step.suspend.is_none(),
        Kind::Branch { .. } => true,
        _ => false,
    }
}
