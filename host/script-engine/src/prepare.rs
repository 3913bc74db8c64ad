//! Turns source text into a [`Program`].

use rquickjs::{Ctx, Error, Object};

use crate::exports::wasmstep::script::compiler::{Form, Place, Problem};
use crate::heap::Checkpoint;
use crate::program::{Origin, Program};
use crate::{bytecode, engine, execute, host, modules};

pub fn prepare(form: Form, text: &str, start: &Place) -> Result<Vec<u8>, Problem> {
    let text = modules::tidy(text);
    match form {
        Form::Module => module(&text, &start.file),
        Form::Body => function(&text, false, start),
        Form::Expression => function(text.trim_end().trim_end_matches(';'), true, start),
    }
}

fn function(text: &str, is_expression: bool, start: &Place) -> Result<Vec<u8>, Problem> {
    let (open, close) = if is_expression { ("(async ctx => (", "\n))") } else { ("(async function (ctx) {", "\n})") };
    let origin = Origin { line: start.line, indent: start.column.saturating_sub(1), wrapper: open.len() as u32 };
    host::set_origin(origin);
    engine::with(|ctx| match bytecode::compile(ctx, &format!("{open}{text}{close}"), Some(&start.file), start.line) {
        Ok(bytecode) => Ok(Program::Function { is_expression, origin, bytecode: &bytecode }.encode()),
        Err(error) => Err(within(problem(ctx, error), text.trim_end(), start)),
    })
}

/// Something left open is only noticed in the wrapper's last line, which the user never wrote.
fn within(mut problem: Problem, text: &str, start: &Place) -> Problem {
    let (before, last) = text.split('\n').enumerate().last().unwrap_or_default();
    let line = start.line + before as u32;
    if let Some(place) = problem.place.as_mut().filter(|place| place.line > line) {
        (place.line, place.column) = (line, start.column + last.chars().count() as u32);
        problem.message = "SyntaxError: the code ends too soon; is a bracket or a quote left open?".into();
    }
    problem
}

fn module(text: &str, entry: &str) -> Result<Vec<u8>, Problem> {
    let snapshot = Checkpoint::take();
    let bundle = engine::with(|ctx| modules::compile(ctx, entry, text).map_err(|error| problem(ctx, error)))?;
    // SAFETY: all that is kept of compiling is bytes.
    unsafe { snapshot.restore() };

    // Run the top level now. Unless it reaches for a clock, a log or the like, no execution has to do it again.
    engine::with(|ctx| match execute::evaluate(ctx, &bundle) {
        Err(error) if !engine::halted() => Err(problem(ctx, error)),
        _ => Ok(()),
    })?;
    let finished = !engine::halted() && !engine::has_unhandled_rejection() && !modules::imports_late();
    Ok(match snapshot.changes().filter(|_| finished) {
        Some(patches) => Program::Image(patches).encode(),
        None => Program::Modules(&bundle).encode(),
    })
}

fn problem(ctx: &Ctx, error: Error) -> Problem {
    let explain = || {
        let problem: Object = engine::call(ctx, "problem", (engine::thrown(ctx, error),))?;
        let place = match problem.get::<_, Option<Object>>("place")? {
            Some(at) => Some(Place { file: at.get("file")?, line: at.get("line")?, column: at.get("column")? }),
            None => None,
        };
        rquickjs::Result::Ok(Problem { message: problem.get("message")?, place })
    };
    explain().unwrap_or_else(|_| Problem { message: "the script could not be loaded".into(), place: None })
}
