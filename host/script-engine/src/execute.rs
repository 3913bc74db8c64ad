//! Runs a program that has been loaded.

use std::cell::Cell;

use rquickjs::{Ctx, Error, Exception, Object, Result, Value};

use crate::exports::wasmstep::step::step::Failure;
use crate::wasmstep::step::ctx as step;
use crate::{engine, host, json, program};

thread_local! {
    static REFUSAL: Cell<Option<String>> = const { Cell::new(None) };
}

/// Encodes a value that leaves the script. One that JSON cannot hold ends the execution.
pub fn encode<'js>(ctx: &Ctx<'js>, value: Value<'js>, what: &str) -> Result<String> {
    json::write(ctx, value).map_err(|error| match error {
        json::WriteError::Thrown(error) => error,
        json::WriteError::Unfit(reason) => {
            REFUSAL.set(Some(format!("!{what} is not plain JSON: {reason}")));
            engine::halt(ctx)
        }
    })
}

/// As [`encode`], but what JSON cannot hold is thrown.
pub fn to_json<'js>(ctx: Ctx<'js>, value: Value<'js>) -> Result<String> {
    json::write(&ctx, value).map_err(|error| match error {
        json::WriteError::Thrown(error) => error,
        json::WriteError::Unfit(reason) => Exception::throw_type(&ctx, &reason),
    })
}

pub fn execute(input: String) -> std::result::Result<String, Failure> {
    run(|ctx| {
        let value = json::read(ctx, &input)?;
        drop(input);
        let output = engine::settle(ctx, program::call(ctx, value)?)?;
        engine::throw_unhandled_rejection(ctx)?;
        encode(ctx, output, "the returned value")
    })
    .map_err(|(failure, data)| {
        data.inspect(|data| step::failure_data(data));
        failure
    })
}

/// Having no other way to fail, this gives `!` and the reason.
pub fn describe() -> String {
    run(|ctx| encode(ctx, engine::call(ctx, "describe", ())?, "what the script exports"))
        .unwrap_or_else(|(failure, _)| format!("!{}", failure.message))
}

/// A failure, and its `data`.
type Thrown = (Failure, Option<String>);

/// Runs what the image left of the top level, and then does `work`.
fn run(work: impl FnOnce(&Ctx) -> Result<String>) -> std::result::Result<String, Thrown> {
    host::open();
    engine::with(|ctx| {
        let outcome = || {
            while program::advance(ctx)? {}
            work(ctx)
        };
        let outcome = outcome();
        REFUSAL.take().map_or_else(|| outcome.map_err(|error| explain(ctx, error)), Ok)
    })
}

fn explain(ctx: &Ctx, error: Error) -> Thrown {
    let read = || {
        let thrown: Object = engine::call(ctx, "failure", (engine::thrown(ctx, error),))?;
        let failure = Failure { message: thrown.get("message")?, permanent: thrown.get("permanent")? };
        Result::Ok((failure, thrown.get("data")?))
    };
    let unreadable = "the script threw a value that cannot be read";
    read().unwrap_or_else(|_| (Failure { message: unreadable.into(), permanent: false }, None))
}
