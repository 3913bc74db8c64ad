//! Cases that drive the command line, each action in a process of its own. With `WASMSTEP_TEST_POSTGRES` set
//! they run on that server.
//!
//! A case is `{name, workflow, files?, actions, calls?, order?, distinct?}`. `calls` counts the executions of
//! `js` nodes by id or path, `order` lists them, and `distinct` counts the different values that steps printed
//! as `<<tag value>>`.
//!
//! An action's `do` is a command (`start` for `run`), or `write`, `pause`, `race` or `join`. It may have:
//! - `run`, the run's id or label (`r1`); `as`, a label for the run that it makes;
//! - `refused`, a code; `expect`, values or matchers by dotted path;
//! - `remember`, labels for the ids of waits by step, which a later `wait` names;
//! - `killAt` or `detachAt`, a step at which the process is killed, or left running until `join`.

mod trial;
mod value;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, Once};

use serde_json::json;

use crate::support::{DONE, Project};
use trial::Trial;
use value::Value;

/// Most of a case's time goes in waiting.
const AT_ONCE: usize = 3;

fn run_all(cases: &str) {
    // Cases have timers, which must not run while the script engine is being compiled.
    static WARM_UP: Once = Once::new();
    WARM_UP.call_once(|| drop(Project::new().run(json!([{ "id": "a", "js": "return 1" }]), json!({})).json(DONE)));

    let cases = Value::parse(cases);
    let (queue, failed) = (Mutex::new(cases.items().iter()), Mutex::new(Vec::new()));
    std::thread::scope(|scope| {
        for _ in 0..AT_ONCE {
            scope.spawn(|| {
                for case in std::iter::from_fn(|| queue.lock().unwrap().next()) {
                    if catch_unwind(AssertUnwindSafe(|| Trial::new().run(case))).is_err() {
                        failed.lock().unwrap().push(case["name"].clone());
                    }
                }
            });
        }
    });
    assert!(!cases.items().is_empty());
    assert_eq!(failed.into_inner().unwrap(), []);
}

#[test]
fn chain() {
    run_all(include_str!("cases/chain.json"));
}

#[test]
fn suspend() {
    run_all(include_str!("cases/suspend.json"));
}

#[test]
fn compose() {
    run_all(include_str!("cases/compose.json"));
}

#[test]
fn time() {
    run_all(include_str!("cases/time.json"));
}

#[test]
fn crash() {
    run_all(include_str!("cases/crash.json"));
}

#[test]
fn combinations() {
    run_all(include_str!("cases/combinations.json"));
}
