//! Runs random workflows with crashes, lost writes, cancels and answers in any order, and compares each with a
//! run that nothing disturbed. `WASMSTEP_SIMULATIONS=1000000` sets the number of cases.

mod audit;
pub(super) mod plans;
mod world;

use std::collections::{BTreeMap, HashSet};
use std::panic::catch_unwind;
use std::sync::Arc;

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::{Command, Entry, Event, Fact, Legacy, Machine, Run, Start, Status, Task, WaitChoice};
use crate::model::key::StepKey;
use crate::workflow::plan::{NodeId, Plan};
use crate::{Digest, ErrorCode, Json, Millis};

#[test]
fn no_disturbance_changes_what_a_run_does() {
    let cases = std::env::var("WASMSTEP_SIMULATIONS").map_or(1500, |cases| cases.parse().unwrap());
    let mut endings = std::collections::HashMap::<_, u64>::new();
    for seed in 0..cases {
        let status = catch_unwind(|| compare(seed)).unwrap_or_else(|_| panic!("with the seed {seed}"));
        *endings.entry(status).or_default() += 1;
    }
    for status in [Status::Success, Status::Failed, Status::Cancelled] {
        assert!(endings[&status] > cases / 50, "too few runs ended as {status}: {endings:?}");
    }
}

fn compare(seed: u64) -> Status {
    let plan = Arc::new(plans::random_plan(&mut SmallRng::seed_from_u64(seed)));
    let calm = Simulation::new(seed, &plan, false).run();
    let rough = Simulation::new(seed, &plan, true).run();
    if rough.status != Status::Cancelled {
        assert_eq!((rough.status, &rough.result), (calm.status, &calm.result));
    }
    rough.status
}

/// An execution of a step: its path, its attempt, and what it has been answered with so far.
type Execution = (StepKey, u32, [Option<String>; 2]);

/// One host after another driving one run, and the disk that they share.
struct Simulation {
    seed: u64,
    is_rough: bool,
    random: SmallRng,
    now: Millis,
    /// The nodes inside an `undo` or a `notify`, which may not ask for approval.
    unattended: HashSet<NodeId>,
    machine: Machine,
    tasks: BTreeMap<StepKey, Task>,
    /// Each entry, with the execution that it is the outcome of.
    journal: Vec<(Entry, Option<Execution>)>,
    synced: usize,
    /// A state as the store would hold it, and how many entries it stands for.
    checkpoint: Option<(Vec<u8>, usize)>,
    events: Vec<Event>,
    crashes_left: u32,
}

impl Simulation {
    fn new(seed: u64, plan: &Arc<Plan>, is_rough: bool) -> Self {
        let input = r#"{"top":0}"#.parse().unwrap();
        let start = Start { input, seed: [7; 32], tenant: None, plugins: BTreeMap::new(), legacy: Legacy::default() };
        let mut simulation = Self {
            seed,
            is_rough,
            random: SmallRng::seed_from_u64(!seed),
            now: 0,
            unattended: audit::unattended(plan),
            machine: Machine::new("r".into(), Digest([0; 32]), plan.clone(), start.clone()),
            tasks: BTreeMap::new(),
            journal: Vec::new(),
            synced: 1,
            checkpoint: None,
            events: Vec::new(),
            // A fifth would fail the run.
            crashes_left: 4,
        };
        simulation.machine.watch();
        simulation.record(Fact::Started(Box::new(start)), None);
        simulation
    }

    fn run(mut self) -> Run {
        while !self.machine.status().is_finished() {
            if self.is_rough {
                self.disturb();
            }
            while let Some(fact) = self.machine.next_due(self.now) {
                self.record(fact, None);
            }
            audit::concurrency(self.machine.plan(), &self.tasks, &self.unattended);
            if !self.machine.status().is_finished() && !self.act() {
                // An idle run is on disk. Otherwise an answer could be lost, and its wait time out meanwhile.
                self.synced = self.journal.len();
                self.now = self.machine.wake_at().expect("the run is stuck");
            }
        }
        assert!(self.tasks.is_empty(), "tasks outlived their run");
        let (replayed, events) = self.replay(self.journal.len());
        assert_eq!(
            (replayed.record(), &events),
            (self.machine.record(), &self.events),
            "replaying tells another story"
        );
        audit::events(self.machine.plan(), &self.machine.record(), &events);
        self.machine.record()
    }

    fn disturb(&mut self) {
        match self.random.random_range(0..200) {
            0 => self.record(Fact::Cancelled, None),
            1..12 if self.crashes_left > 0 => self.crash(),
            12..40 => self.synced = self.journal.len(),
            40..55 => {
                self.synced = self.journal.len();
                self.checkpoint = Some((postcard::to_stdvec(self.machine.state()).unwrap(), self.synced));
            }
            55..60 => self.signal(world::bell()),
            60..63 => self.signal(Json::null()),
            63..80 => self.now += 4,
            _ => {}
        }
    }

    /// Ends a task or answers a wait. Returns false if there is neither to do.
    fn act(&mut self) -> bool {
        let waits = self.machine.record().waits;
        let answers: Vec<_> = waits.iter().filter_map(|wait| Some((wait, world::answer(self.seed, wait)?))).collect();
        let choices: Vec<_> = (0..self.tasks.len() + answers.len()).collect();
        let Some(&choice) = (if self.is_rough { choices.choose(&mut self.random) } else { choices.first() }) else {
            return false;
        };
        match self.tasks.keys().nth(choice).cloned() {
            Some(step) => self.finish_task(step),
            None => match &answers[choice - self.tasks.len()] {
                (wait, bell) if wait.signal.is_some() && self.random.random() => self.signal(bell.clone()),
                (wait, answer) => self.answer(WaitChoice::Id(wait.id.clone()), answer),
            },
        }
        true
    }

    fn finish_task(&mut self, step: StepKey) {
        let task = self.tasks.remove(&step).unwrap();
        let may_ask = matches!(&task, Task::Execute { node, .. } if !self.unattended.contains(node));
        self.record(world::outcome(self.seed, self.machine.plan(), step, &task, may_ask, self.now), execution(&task));
    }

    fn answer(&mut self, wait: WaitChoice, answer: &Json) {
        let accept = |machine: &Machine, now| machine.accept_answer(&wait, answer.clone(), "someone".into(), now);
        self.record(accept(&self.machine, self.now).unwrap(), None);
        assert_eq!(accept(&self.machine, self.now).unwrap_err().code, ErrorCode::NotWaiting, "a wait took two answers");
    }

    fn signal(&mut self, data: Json) {
        if let Ok(fact) = self.machine.accept_signal("bell".into(), data, "someone".into(), self.now) {
            self.record(fact, None);
        }
    }

    fn record(&mut self, fact: Fact, outcome_of: Option<Execution>) {
        let entry = Entry { at: self.now, fact };
        self.journal.push((entry.clone(), outcome_of));
        self.machine.apply(entry);
        self.events.extend(self.machine.happenings().map(|happening| happening.event));
        for command in Vec::from_iter(self.machine.commands()) {
            match command {
                Command::Start(step) => self.start(step),
                Command::Stop(step) => drop(self.tasks.remove(&step)),
            }
        }
        assert!(self.tasks.keys().eq(&self.machine.unfinished_tasks()), "the commands and the state disagree");
    }

    fn start(&mut self, step: StepKey) {
        let Some(task) = self.machine.task(&step) else { return };
        let execution = execution(&task);
        let is_repeat = execution.is_some() && self.journal.iter().any(|(_, finished)| *finished == execution);
        assert!(!is_repeat, "{step} runs again although its outcome is in the journal");
        audit::answer_reaches_its_node(self.machine.plan(), &task);
        self.tasks.insert(step, task);
    }

    /// Loses some or all of what was not synced, and has a new host go on from the rest.
    fn crash(&mut self) {
        self.crashes_left -= 1;
        self.journal.truncate(self.random.random_range(self.synced..=self.journal.len()));
        (self.machine, self.events) = self.replay(self.journal.len());
        if let Some((state, length)) = &self.checkpoint {
            let (plan, state) = (self.machine.plan().clone(), postcard::from_bytes(state).unwrap());
            self.machine = Machine::restore("r".into(), Digest([0; 32]), plan, state);
            self.journal[*length..].iter().for_each(|(entry, _)| self.machine.apply(entry.clone()));
            self.machine.watch();
        }
        self.machine.commands().for_each(drop);
        self.tasks.clear();
        self.machine.unfinished_tasks().into_iter().for_each(|step| self.start(step));
        self.record(Fact::Recovered, None);
        self.synced = self.journal.len();
    }

    fn replay(&self, length: usize) -> (Machine, Vec<Event>) {
        let mut machine =
            Machine::new("r".into(), Digest([0; 32]), self.machine.plan().clone(), self.machine.start().clone());
        machine.watch();
        for (entry, _) in &self.journal[..length] {
            machine.apply(postcard::from_bytes(&postcard::to_stdvec(entry).unwrap()).unwrap());
        }
        let events = machine.happenings().map(|happening| happening.event).collect();
        (machine, events)
    }
}

fn execution(task: &Task) -> Option<Execution> {
    let Task::Execute { context, .. } = task else { return None };
    let answered = [&context.suspend_payload, &context.approved].map(|it| it.as_ref().map(Json::to_string));
    Some((context.step_id.clone(), context.attempt, answered))
}
