//! Runs a [`Program`].

use std::cell::Cell;

use rquickjs::{Ctx, Error, Function, Object, Result, Value};

use crate::exports::wasmstep::step::step::Failure;
use crate::program::Program;
use crate::wasmstep::script::source;
use crate::{bytecode, engine, heap, host, json, modules};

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

pub fn execute(input: String) -> std::result::Result<String, Failure> {
    run(|ctx, program| {
        let core = engine::core(ctx)?;
        let context: Object = core.get("ctx")?;
        let value = json::read(ctx, &input)?;
        drop(input);
        match program {
            Program::Function { is_expression: true, .. } => engine::call(ctx, "enterExpression", (value,))?,
            _ => context.set("input", value)?,
        }
        let step: Function = match program {
            Program::Function { bytecode, .. } => bytecode::run(ctx, bytecode)?.get()?,
            _ => core.get::<_, Object>("script")?.get("step")?,
        };
        let output = engine::settle(ctx, step.call((context,))?)?;
        engine::throw_unhandled_rejection(ctx)?;
        encode(ctx, output, "the returned value")
    })
}

/// Having no other way to fail, this gives `!` and the reason.
pub fn describe() -> String {
    run(|ctx, _| encode(ctx, engine::call(ctx, "describe", ())?, "what the script exports"))
        .unwrap_or_else(|failure| format!("!{}", failure.message))
}

/// Runs the top level of a script and of its imports.
pub fn evaluate(ctx: &Ctx, bundle: &[u8]) -> Result<()> {
    (0..modules::link(ctx, bundle)?).try_for_each(|stage| modules::run_stage(ctx, stage))
}

/// Loads the program, and then does `work`.
fn run(work: impl FnOnce(&Ctx, &Program) -> Result<String>) -> std::result::Result<String, Failure> {
    host::open();
    let bytes = source::program();
    let program = Program::decode(&bytes);
    match &program {
        // SAFETY: the host keeps a program with the engine that made it, and this instance is fresh.
        Program::Image(patches) => unsafe { heap::apply(patches) },
        Program::Function { origin, .. } => host::set_origin(*origin),
        Program::Modules(_) => {}
    }
    engine::with(|ctx| {
        let loaded = match &program {
            Program::Modules(bundle) => evaluate(ctx, bundle),
            _ => Ok(()),
        };
        let outcome = loaded.and_then(|()| work(ctx, &program));
        REFUSAL.take().map_or_else(|| outcome.map_err(|error| failure(ctx, error)), Ok)
    })
}

fn failure(ctx: &Ctx, error: Error) -> Failure {
    let explain = || {
        let failure: Object = engine::call(ctx, "failure", (engine::thrown(ctx, error),))?;
        if let Some(data) = failure.get::<_, Option<String>>("data")?.filter(|_| host::is_executing()) {
            step::failure_data(&data);
        }
        Result::Ok(Failure { message: failure.get("message")?, permanent: failure.get("permanent")? })
    };
    explain().unwrap_or_else(|_| Failure {
        message: "the script threw a value that cannot be read".into(),
        permanent: false,
    })
}
