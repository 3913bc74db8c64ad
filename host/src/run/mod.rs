//! The state of one run, as a pure machine: facts go in; commands and events come out.
//!
//! Nothing here reads a clock, a disk or a random number. A run's journal is the list of its facts, and
//! loading a run applies them again.

mod event;
mod fact;
mod handoff;
mod machine;
mod record;
mod reuse;
#[cfg(test)]
mod simulation;

pub use event::{Composition, Event, EventKind, StepKind};
pub use record::{Run, Status, StepRecord, Wait};

pub(crate) use event::Happening;
pub(crate) use fact::{Entry, Fact, Legacy, Start};
pub(crate) use handoff::Handed;
pub(crate) use machine::{Command, Machine, Question, State, Task, WaitChoice};
pub(crate) use record::History;
pub(crate) use reuse::Survey;
#[cfg(test)]
pub(crate) use simulation::plans::random_plan;
