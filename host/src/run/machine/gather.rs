//! Fanning out and joining: `parallel` and `foreach`.
//!
//! A `foreach` has `concurrency` slots. An element gives up its slot while it only waits, and has to get one
//! back before it goes on, so that a thousand answers at once do not start a thousand steps.

use indexmap::IndexMap;

use super::flow::LaneEnd;
use super::frame::{Frame, Gather, Lane, ListName, Phase};
use super::{Machine, Move};
use crate::run::handoff::Handed;
use crate::step::Path;
use crate::workflow::plan::Kind;
use crate::{EventKind, Json};

impl Machine {
    pub(super) fn fan_out(&mut self, path: &Path, members: usize) {
        let gather = Gather { outputs: vec![Json::null(); members], ..Gather::default() };
        self.set_phase(path, Phase::Gathering(Box::new(gather)));
        for member in 0..members as u32 {
            self.open_scoped_lane(path, ListName::Member(member), self.frame(path).input.clone());
        }
    }

    pub(super) fn spread(&mut self, path: &Path, items: &Json) {
        self.compare_choice(path, |_| items.clone());
        let gather = Gather { items: items.elements().collect(), ..Gather::default() };
        self.emit(
            path,
            || EventKind::ForeachList { elements: gather.items.len() as u64 },
            || Some(Handed::bare(items.clone())),
        );
        self.set_phase(path, Phase::Gathering(Box::new(gather)));
        self.go_on_gathering(path);
    }

    pub(super) fn gather(&mut self, path: &Path, end: LaneEnd) {
        let gather = self.gathering(path);
        gather.outputs[end.list.lane() as usize] = end.output;
        match end.list {
            ListName::Member(_) => gather.results.push(end.results),
            _ => gather.slots_taken -= u32::from(end.had_slot),
        }
        self.go_on_gathering(path);
    }

    fn go_on_gathering(&mut self, path: &Path) {
        self.fill_slots(path);
        if !self.frame(path).lanes.is_empty() {
            return self.agenda.push_back(Move::Settle(path.clone()));
        }
        let Gather { outputs, results, .. } = std::mem::take(self.gathering(path));
        let Frame { node, scope, .. } = *self.frame(path);
        results.iter().for_each(|results| self.state.scopes.record_all(scope, results));
        let output = match &self.plan.node(node).kind {
            Kind::Parallel(members) => {
                Json::of(&members.iter().map(|id| &self.plan.node(*id).id).zip(outputs).collect::<IndexMap<_, _>>())
            }
            _ => Json::of(&outputs),
        };
        self.succeed(path, output, false);
    }

    /// Gives the free slots of a `foreach` to elements that have been answered, and then to new ones.
    fn fill_slots(&mut self, path: &Path) {
        while self.has_free_slot(path) {
            let gather = self.gathering(path);
            if let Some(index) = gather.queue.pop_front() {
                self.set_slot(path, index, true);
                let stalled = std::mem::take(&mut self.lane_mut(path, index).stalled);
                self.agenda.extend(stalled.into_iter().map(Move::Wake));
            } else if let Some(item) = gather.items.pop_front() {
                let index = gather.outputs.len() as u32;
                gather.outputs.push(Json::null());
                gather.slots_taken += 1;
                self.compare_element(path, index, &item);
                self.open_scoped_lane(path, ListName::Element(index), Handed::bare(item));
            } else {
                break;
            }
        }
    }

    /// Gets a slot for each element around a frame. Where one has none free, joins the line there.
    pub(super) fn take_slots(&mut self, path: &Path) -> bool {
        for (foreach, index) in self.elements_around(path).into_iter().rev() {
            if self.frame(&foreach).lanes[&index].has_slot {
                continue;
            }
            if !self.has_free_slot(&foreach) {
                let stalled = &mut self.lane_mut(&foreach, index).stalled;
                stalled.push(path.clone());
                if stalled.len() == 1 {
                    self.gathering(&foreach).queue.push_back(index);
                }
                return false;
            }
            self.set_slot(&foreach, index, true);
        }
        true
    }

    pub(super) fn settle(&mut self, path: &Path) {
        for (foreach, index) in self.elements_around(path) {
            let lane = &self.frame(&foreach).lanes[&index];
            if !lane.has_slot || !self.is_suspended(&lane.current) {
                break;
            }
            self.set_slot(&foreach, index, false);
            self.fill_slots(&foreach);
        }
    }

    /// Whether all that the node has under way is waiting for an answer.
    pub(crate) fn is_suspended(&self, path: &str) -> bool {
        let Some(frame) = self.state.frames.get(path) else { return false };
        match (&frame.phase, &self.plan.node(frame.node).kind) {
            (Phase::Waiting { .. }, _) => true,
            (Phase::Gathering(gather), Kind::Foreach { .. }) => gather.slots_taken == 0,
            (Phase::Closed(_), _) => false,
            _ => !frame.lanes.is_empty() && frame.lanes.values().all(|lane| self.is_suspended(&lane.current)),
        }
    }

    /// Each `foreach` around a frame, from the inside out, with the index of the element that the frame is in.
    /// A `notify` is no part of its element's work.
    fn elements_around(&self, path: &Path) -> Vec<(Path, u32)> {
        std::iter::successors(self.frame(path).parent.as_ref(), |(owner, _)| self.frame(owner).parent.as_ref())
            .map(|parent| (parent, self.frame(&parent.0).lanes[&parent.1].list))
            .take_while(|(_, list)| *list != ListName::Notify)
            .filter(|(_, list)| matches!(list, ListName::Element(_)))
            .map(|(parent, _)| parent.clone())
            .collect()
    }

    fn has_free_slot(&self, path: &Path) -> bool {
        let frame = self.frame(path);
        match (&frame.phase, &self.plan.node(frame.node).kind) {
            (Phase::Gathering(gather), Kind::Foreach { concurrency, .. }) => gather.slots_taken < *concurrency,
            _ => false,
        }
    }

    fn set_slot(&mut self, foreach: &Path, index: u32, has_slot: bool) {
        self.lane_mut(foreach, index).has_slot = has_slot;
        let taken = &mut self.gathering(foreach).slots_taken;
        *taken = if has_slot { *taken + 1 } else { *taken - 1 };
    }

    fn lane_mut(&mut self, path: &Path, index: u32) -> &mut Lane {
        self.frame_mut(path).lanes.get_mut(&index).expect("the lane is under way")
    }

    fn gathering(&mut self, path: &Path) -> &mut Gather {
        match &mut self.frame_mut(path).phase {
            Phase::Gathering(gather) => gather,
            phase => unreachable!("{path} has members or elements, but is {phase:?}"),
        }
    }
}
