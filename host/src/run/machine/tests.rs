//! Orders of facts that the simulation does not produce.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;

use super::Machine;
use crate::format::{Entry, Fact, Series, Start, State};
use crate::run::{Disk, Journal, Upgrade};
use crate::workflow::plan::{Action, Expr, ExprForm, ExprRoot, Kind, List, Node, Plan, Sleep, Step, Wait};
use crate::{Digest, FailureCode, Json};

const VERSION: Digest = Digest([0; 32]);

fn node(id: &str, kind: Kind) -> Node {
    Node { id: id.into(), name: None, description: None, kind, with: None, on_error: List::new(), undo: List::new() }
}

fn sleep(id: &str) -> Node {
    node(id, Kind::Sleep(Sleep::For(10)))
}

fn wait(id: &str, signal: Option<&str>, notify: List) -> Node {
    let (signal, answer) = (signal.map(Into::into), Default::default());
    node(id, Kind::Wait(Box::new(Wait { payload: None, signal, timeout: None, default: None, notify, answer })))
}

fn step(id: &str, action: Action) -> Node {
    let (input, output, answer, suspend, retry, limits, allow, sees, record, approvals) = Default::default();
    let config = Json::empty_object();
    let step = Step { action, config, input, output, answer, suspend, retry, limits, allow, sees, record, approvals };
    node(id, Kind::Step(Box::new(step)))
}

/// A workflow of `steps`. `nodes` are numbered from 1.
fn plan(steps: List, mut nodes: Vec<Node>) -> Arc<Plan> {
    nodes.insert(0, node("flow", Kind::Workflow { steps, input: Default::default(), output: Default::default() }));
    Arc::new(Plan { nodes, triggers: Default::default(), coordination: Default::default() })
}

fn started(plan: Arc<Plan>) -> Machine {
    let mut machine = Machine::new("r".into(), VERSION, plan, Start::new(Json::null(), [0; 32]), None);
    apply(&mut machine, [Fact::Started]);
    machine
}

fn apply(machine: &mut Machine, facts: impl IntoIterator<Item = Fact>) {
    facts.into_iter().for_each(|fact| machine.apply(Entry { at: 0, fact }));
}

fn fired(step: &str) -> Fact {
    Fact::Fired { step: step.into() }
}

fn answered(step: &str) -> Fact {
    Fact::Answered { step: step.into(), answer: Json::empty_object(), by: "someone".into() }
}

/// Each element sleeps, and then waits twice in parallel.
fn foreach_plan(concurrency: u32) -> Arc<Plan> {
    let items = Expr { text: String::new(), form: ExprForm::Path { root: ExprRoot::Input, keys: Vec::new() } };
    let nodes = vec![
        node("each", Kind::Foreach { items, body: vec![2, 3], concurrency }),
        sleep("first"),
        Node { on_error: vec![7], ..node("both", Kind::Parallel(vec![4, 5])) },
        wait("a", None, List::new()),
        wait("b", None, vec![6]),
        sleep("notify"),
        sleep("handle"),
    ];
    plan(vec![1], nodes)
}

/// Element 1 has the only slot, and element 0 is queued for it.
fn with_queued_element() -> Machine {
    let mut machine = started(foreach_plan(1));
    let listed = Fact::Returned { step: "each".into(), value: Json::of(&[0, 1]) };
    apply(&mut machine, [listed, fired("each[0]/first"), answered("each[0]/both/a")]);
    assert_eq!(machine.frame("each").cursors[&0].stalled.len(), 1);
    machine
}

#[test]
fn an_element_may_end_while_it_is_queued_for_a_slot() {
    let mut machine = with_queued_element();
    let (step, code) = ("each[0]/both/b".into(), FailureCode::Trap);
    let failed = Fact::Failed { step, code, message: String::new(), data: None, retry_at: None };
    apply(&mut machine, [failed, fired("each[0]/both/handle"), fired("each[1]/first")]);
    assert!(machine.frame("each").cursors.keys().eq(&[1]));
    assert!(machine.is_suspended("each"));
}

#[test]
fn a_queued_element_takes_one_slot_after_concurrency_is_raised() {
    let mut machine = with_queued_element();
    machine.upgrade(VERSION, foreach_plan(2), machine.state().clone());
    apply(&mut machine, [answered("each[0]/both/b"), fired("each[1]/first")]);
    assert!(machine.frame("each").cursors.keys().eq(&[1]));
    assert!(machine.is_suspended("each"));
}

#[test]
fn a_closed_wait_leaves_no_signal_name_behind() {
    let mut machine = started(plan(vec![1, 2], vec![wait("ask", Some("go"), List::new()), sleep("after")]));
    assert_eq!(machine.state().waits.by_signal.len(), 1);
    apply(&mut machine, [answered("ask")]);
    assert!(!machine.status().is_finished() && machine.state().waits.by_signal.is_empty());
}

#[test]
fn a_late_fact_leaves_a_finished_run_its_records() {
    let (plan, mut disk) = (plan(vec![1], vec![sleep("nap")]), Disk::default());
    let mut journal = Journal::new(started(plan.clone()));
    for _ in 0..2 {
        journal.apply(Entry { at: 0, fact: fired("nap") });
        disk.write(&mut journal);
        let stored = disk.read(&plan).unwrap();
        assert!(stored.machine.status().is_finished());
        assert_eq!(stored.unpaged(Series::Steps, 0..u64::MAX).steps.len(), 1);
    }
}

#[test]
fn an_upgrade_that_adds_a_native_step_loads_large_results() {
    let with_last =
        |last| plan(vec![1, 2, 3], vec![step("big", Action::Plugin("p".into())), wait("ask", None, List::new()), last]);
    let result = |state: &State| state.scopes.open[0].results["big"].whole().cloned();
    let (mut journal, value) = (Journal::new(started(with_last(sleep("last")))), Json::of(&"x".repeat(100_000)));
    journal.apply(Entry { at: 0, fact: Fact::Returned { step: "big".into(), value: value.clone() } });
    journal.append();
    assert!(result(journal.machine.state()).is_none());

    let new = with_last(step("last", Action::Native("n".into())));
    let upgrade = Upgrade::new(&journal.machine, &new).unwrap();
    let state = upgrade.state(&[], BTreeMap::new(), &Disk::default()).now_or_never().unwrap().unwrap();
    assert!(result(&state) == Some(value));
}
