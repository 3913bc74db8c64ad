//! What a step may ask of the host while it runs.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::wasmstep::step::ctx as host;
use crate::{Error, Result};

pub use host::RunInfo;

/// The run, the step, the attempt and the idempotency key.
pub fn info() -> RunInfo {
    host::info()
}

/// The input that the workflow was started with.
pub fn input_data<T: DeserializeOwned>() -> Result<T> {
    read("the workflow's input", &host::input_data())
}

/// The node's `config` from the workflow file, or `{}`.
pub fn config<T: DeserializeOwned>() -> Result<T> {
    read("the config", &host::config())
}

/// The answer to a suspension, for the one step that it is meant for.
pub fn resume_data<T: DeserializeOwned>() -> Result<Option<T>> {
    host::resume_data().map(|json| read("the answer", &json)).transpose()
}

/// For a step that runs again with its answer: what it suspended with.
pub fn suspend_payload<T: DeserializeOwned>() -> Result<Option<T>> {
    host::suspend_payload().map(|json| read("the suspend payload", &json)).transpose()
}

/// The output of an earlier step, if that step has finished.
pub fn get_step_result<T: DeserializeOwned>(step_id: &str) -> Result<Option<T>> {
    host::get_step_result(step_id).map(|json| read(&format!("the result of `{step_id}`"), &json)).transpose()
}

/// Parks the run until someone answers, and shows them `payload`. No destructor runs.
///
/// Declare how the run goes on with [`Step::suspends_again`](crate::Step::suspends_again) or
/// [`Step::suspends_next`](crate::Step::suspends_next).
///
/// # Panics
/// If `payload` cannot be written as JSON.
pub fn suspend(payload: &impl Serialize) -> ! {
    let payload = serde_json::to_string(payload).expect("the suspend payload cannot be written as JSON");
    crate::flush_stdout();
    host::suspend(Some(&payload));
    unreachable!("the host never returns from `suspend`")
}

/// Should this try fail, the next one starts no sooner than `delay` from now.
pub fn retry_after(delay: Duration) {
    host::retry_after(delay.as_millis().try_into().unwrap_or(u64::MAX));
}

/// Tells those who watch the run at once, by the event `step.emit`.
///
/// # Panics
/// If `value` cannot be written as JSON.
pub fn emit(value: &impl Serialize) {
    host::emit(&serde_json::to_string(value).expect("the emitted value cannot be written as JSON"));
}

/// Another try would be handed the same JSON, so a mismatch is permanent.
pub(crate) fn read<T: DeserializeOwned>(what: &str, json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| Error::permanent(format_args!("cannot read {what}: {error}")))
}
