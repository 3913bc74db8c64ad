//! Runs random workflows with crashes, lost writes, cancels and answers in any order, and compares each with a run that
//! nothing disturbed. Then retries it, and that retry, against a ledger of effects.
//! `WASMSTEP_SIMULATIONS=1000000` sets the number of cases.

mod audit;
pub(super) mod disk;
mod ledger;
pub(super) mod plans;
mod upgrades;
mod world;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::panic::catch_unwind;
use std::sync::Arc;

use futures::FutureExt;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::{Command, Journal, Machine, Retry, Task, WaitChoice};
use crate::format::{Entry, Fact, Prior, Start, StoredStep};
use crate::model::key::StepKey;
use crate::workflow::plan::{NodeId, Plan, Step};
use crate::{Digest, ErrorCode, Event, FailureCode, Json, Millis, Run, Status};
use disk::Disk;
use ledger::Ledger;
use world::World;

const RETRIES: u8 = 3;

#[test]
fn no_disturbance_changes_what_a_run_does_and_no_retry_repeats_an_effect() {
    let cases = std::env::var("WASMSTEP_SIMULATIONS").map_or(1000, |cases| cases.parse().unwrap());
    let threads = crate::system::os::cores().min(1 + cases as usize / 10_000);
    let play = |first: usize| {
        let mut endings = HashMap::<_, u64>::new();
        for seed in (first as u64..cases).step_by(threads) {
            let seen = catch_unwind(|| case(seed)).unwrap_or_else(|_| panic!("with the seed {seed}"));
            seen.into_iter().for_each(|ending| *endings.entry(ending).or_default() += 1);
        }
        endings
    };
    let all: Vec<_> = std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..threads).map(|first| scope.spawn(move || play(first))));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    for ending in ["success", "failed", "cancelled", "retry success", "retry failed", "retry diverged"] {
        let count: u64 = all.iter().filter_map(|endings| endings.get(ending)).sum();
        println!("{ending}: {count}");
        assert!(count > cases / 200, "too few runs ended as {ending}: {all:?}");
    }
}

#[test]
fn rare_cases_hold_too() {
    // A result of a run that succeeded, inside a node that fails; effects that a reused failure cuts short; a
    // handler's effect, and a failed step's key, after a divergence; and the list of a `foreach` that was handled.
    for seed in [6778, 8063, 9893, 24_141, 33_967, 47_030, 325_910, 586_865] {
        case(seed);
    }
}

/// Gives how each of its disturbed runs ended.
fn case(seed: u64) -> Vec<String> {
    let mut random = SmallRng::seed_from_u64(seed);
    let (plan, mut world) = (Arc::new(plans::random_plan(&mut random)), World::new(seed));
    let undisturbed = Simulation::new(&world, &plan, None, false, &mut Ledger::default()).run();
    let mut ledger = Ledger::default();
    let mut last = Simulation::new(&world, &plan, None, true, &mut ledger).run();
    if last.record.status != Status::Cancelled {
        assert_eq!((last.record.status, &last.record.result), (undisturbed.record.status, &undisturbed.record.result));
    }
    let mut endings = vec![last.record.status.to_string()];
    for _ in 0..RETRIES {
        let (machine, steps) = (&last.journal.machine, &last.steps[..]);
        ledger.close_run(machine, steps);
        let unwinding = &machine.state().unwinding;
        let must_name = machine.status() == Status::Success || !unwinding.failures.is_empty();
        let own = Vec::from_iter(steps.iter().filter(|step| step.began <= unwinding.began && !step.knows_link));
        let named = own.choose(&mut random).filter(|_| must_name || random.random_ratio(1, 5));
        named.iter().for_each(|named| ledger.release(named, steps, last.has_diverged()));
        let has_new_keys = random.random_ratio(1, 8);
        if has_new_keys {
            ledger.forget_keys();
        }
        // The same plan as another version has every input compared.
        let (from, other) = (named.map(|step| &*step.key), random.random_ratio(1, 4).then_some(&*plan));
        let retry =
            Retry { machine, steps, recordings: &[], chunks: &Disk::default(), plan: other, from, has_new_keys };
        let prior = match retry.prior().now_or_never().unwrap() {
            Ok(prior) => prior,
            Err(refusal) => {
                assert!(must_name && named.is_none(), "{refusal}");
                return endings;
            }
        };
        world.go_again(last.record.error.as_ref().map(|error| error.step.clone()));
        last = Simulation::new(&world, &plan, Some(prior), true, &mut ledger).run();
        endings.push(if last.has_diverged() {
            "retry diverged".into()
        } else {
            format!("retry {}", last.record.status)
        });
        if last.record.status == Status::Success && !random.random_ratio(1, 4) {
            break;
        }
    }
    ledger.close_run(&last.journal.machine, &last.steps);
    endings
}

/// An execution of a step: its path, its attempt, and what it has been answered with so far.
type Execution = (StepKey, u32, [Option<String>; 2]);

/// One host after another driving one run, and the disk that they share.
struct Simulation<'a> {
    world: &'a World,
    ledger: &'a mut Ledger,
    plan: &'a Arc<Plan>,
    is_disturbed: bool,
    random: SmallRng,
    now: Millis,
    /// The nodes inside an `undo` or a `notify`, which may not ask for approval.
    unattended: HashSet<NodeId>,
    journal: Journal,
    disk: Disk,
    tasks: BTreeMap<StepKey, Task>,
    /// The events as they happened, and the executions that have an outcome, with how many of each are on disk.
    events: (Vec<Event>, usize),
    finished: (Vec<Execution>, usize),
    crashes_left: u32,
}

/// A run that has ended, as read from the disk.
struct Ended {
    journal: Journal,
    record: Run,
    steps: Vec<StoredStep>,
}

impl Ended {
    fn has_diverged(&self) -> bool {
        self.record.error.as_ref().is_some_and(|error| error.code == FailureCode::Diverged)
    }
}

impl<'a> Simulation<'a> {
    fn new(
        world: &'a World,
        plan: &'a Arc<Plan>,
        prior: Option<Prior>,
        is_disturbed: bool,
        ledger: &'a mut Ledger,
    ) -> Self {
        let (input, seed) = (r#"{"top":0}"#.parse().unwrap(), [world.generation; 32]);
        let start = Start::new(input, seed);
        let mut simulation = Self {
            world,
            ledger,
            plan,
            is_disturbed,
            random: SmallRng::seed_from_u64(!world.seed - u64::from(world.generation)),
            now: 0,
            unattended: audit::unattended(plan),
            journal: Journal::new(Machine::new("r".into(), Digest([0; 32]), plan.clone(), start, prior)),
            disk: Disk::default(),
            tasks: BTreeMap::new(),
            events: Default::default(),
            finished: Default::default(),
            // A fifth would fail the run.
            crashes_left: 4,
        };
        simulation.record(Fact::Started);
        simulation.sync();
        simulation
    }

    fn machine(&self) -> &Machine {
        &self.journal.machine
    }

    fn run(mut self) -> Ended {
        while !self.machine().status().is_finished() {
            self.advance();
        }
        assert!(self.tasks.is_empty(), "tasks outlived their run");
        self.disk.write(&mut self.journal);
        let journal = self.disk.read(self.plan).unwrap();
        let (record, history) = (journal.machine.record(), self.disk.history(&journal));
        assert_eq!(
            (&record, &history.events),
            (&self.machine().record(), &self.events.0),
            "the disk tells another story"
        );
        audit::events(self.plan, &record, &history);
        audit::counts(&journal.machine, &history.steps);
        Ended { journal, record, steps: history.steps }
    }

    /// Has one thing happen to the run.
    fn advance(&mut self) {
        if self.is_disturbed {
            self.disturb();
        }
        while let Some(fact) = self.machine().next_due(self.now) {
            self.record(fact);
        }
        audit::concurrency(self.plan, &self.tasks, &self.unattended);
        if !self.machine().status().is_finished() && !self.act() {
            // An idle run is on disk. Otherwise an answer could be lost, and its wait time out meanwhile.
            self.sync();
            self.now = self.machine().wake_at().expect("the run is stuck");
        }
    }

    fn disturb(&mut self) {
        match self.random.random_range(0..200) {
            0 => self.record(Fact::Cancelled { reason: None }),
            1..12 if self.crashes_left > 0 => self.crash(),
            12..45 => self.sync(),
            55..60 => self.signal(world::bell()),
            60..63 => self.signal(Json::null()),
            63..80 => self.now += 4,
            _ => {}
        }
    }

    /// Ends a task or answers a wait. Returns false if there is neither to do.
    fn act(&mut self) -> bool {
        let waits = self.machine().record().waits;
        let answers: Vec<_> = waits.iter().filter_map(|wait| Some((wait, self.world.answer(wait)?))).collect();
        let count = self.tasks.len() + answers.len();
        if count == 0 {
            return false;
        }
        let choice = if self.is_disturbed { self.random.random_range(0..count) } else { 0 };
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
        let node = if let Task::Execute { node, .. } = &task { Some(*node) } else { None };
        let may_ask = node.is_some_and(|node| !self.unattended.contains(&node));
        let fact = self.world.outcome(self.plan, step, &task, may_ask, self.now);
        if let Fact::Returned { value, .. } = &fact {
            let is_effect = node.and_then(|node| self.plan.node(node).step()).is_some_and(Step::may_change_anything);
            self.ledger.note_value(&task, is_effect, value);
        }
        self.finished.0.extend(execution(&task));
        self.record(fact);
    }

    fn answer(&mut self, wait: WaitChoice, answer: &Json) {
        let accept = |machine: &Machine, now| machine.accept_answer(&wait, answer.clone(), "someone".into(), now);
        self.record(accept(self.machine(), self.now).unwrap());
        assert_eq!(
            accept(self.machine(), self.now).unwrap_err().code,
            ErrorCode::NotWaiting,
            "a wait took two answers"
        );
    }

    fn signal(&mut self, data: Json) {
        if let Ok(Some(fact)) = self.machine().accept_signal("bell".into(), data, "someone".into(), None, self.now) {
            self.record(fact);
        }
    }

    fn record(&mut self, fact: Fact) {
        let told = self.machine().new_events().len();
        self.journal.apply(Entry { at: self.now, fact });
        self.events.0.extend_from_slice(&self.journal.machine.new_events()[told..]);
        for command in Vec::from_iter(self.journal.machine.commands()) {
            match command {
                Command::Start(step) => self.start(step),
                Command::Tell(_) => unreachable!("these runs have no others"),
                Command::Stop(step) => drop(self.tasks.remove(&step)),
            }
        }
        assert!(self.tasks.keys().eq(&self.machine().unfinished_tasks()), "the commands and the state disagree");
        audit::statuses(self.machine());
    }

    fn start(&mut self, step: StepKey) {
        let Some(task) = self.machine().task(&step) else { return };
        let is_repeat = execution(&task).is_some_and(|execution| self.finished.0.contains(&execution));
        assert!(!is_repeat, "{step} runs again although its outcome is in the journal");
        audit::answer_reaches_its_node(self.plan, &task);
        if let Task::Execute { node, .. } | Task::Evaluate { node, .. } = &task
            && !self.unattended.contains(node)
        {
            self.ledger.admit(&step, &task);
        }
        self.tasks.insert(step, task);
    }

    fn sync(&mut self) {
        if self.journal.unwritten_bytes() > 0 && !self.machine().status().is_finished() {
            self.disk.write(&mut self.journal);
            (self.events.1, self.finished.1) = (self.events.0.len(), self.finished.0.len());
        }
    }

    /// Loses what was not synced, and has a new host go on from the rest.
    fn crash(&mut self) {
        self.crashes_left -= 1;
        self.journal = self.disk.read(self.plan).unwrap();
        self.events.0.truncate(self.events.1);
        self.finished.0.truncate(self.finished.1);
        self.tasks.clear();
        self.machine().unfinished_tasks().into_iter().for_each(|step| self.start(step));
        self.record(Fact::Recovered);
        self.sync();
    }
}

fn execution(task: &Task) -> Option<Execution> {
    let Task::Execute { context, .. } = task else { return None };
    let answered = [&context.suspend_payload, &context.approved].map(|it| it.as_ref().map(Json::to_string));
    Some((context.step_id.clone(), context.attempt, answered))
}
