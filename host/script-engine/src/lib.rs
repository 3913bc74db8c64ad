//! The script engine: QuickJS as a step. `README.md` explains how its parts fit.

mod bytecode;
mod crypto;
mod engine;
mod env;
mod execute;
mod heap;
mod host;
mod http;
mod intl;
mod json;
mod modules;
mod node;
mod prepare;
mod program;
mod rejections;
mod snapshot;
mod web;

use exports::wasmstep::script::compiler::{self, Form, Place, Problem};
use exports::wasmstep::step::meta;
use exports::wasmstep::step::step::{self, Failure};

wit_bindgen::generate!({
    path: ["../../wit", "wit", "wit/engine"],
    world: "wasmstep:script-engine/engine",
    generate_all,
});

struct Component;
export!(Component);

impl compiler::Guest for Component {
    fn prepare(form: Form, text: String, start: Place) -> Result<Vec<u8>, Problem> {
        engine::claim();
        prepare::prepare(form, &text, &start)
    }
}

impl step::Guest for Component {
    fn execute(input: String) -> Result<String, Failure> {
        engine::claim();
        execute::execute(input)
    }
}

impl meta::Guest for Component {
    fn describe() -> String {
        engine::claim();
        execute::describe()
    }
}
