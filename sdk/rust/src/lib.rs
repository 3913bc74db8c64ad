//! Turns a typed Rust function into a wasmstep step. The step's schemas come from its types.
//!
//! ```
//! use schemars::JsonSchema;
//! use serde::Deserialize;
//! use wasmstep_sdk::{Result, Step};
//!
//! #[derive(Deserialize, JsonSchema)]
//! struct Person {
//!     name: String,
//! }
//!
//! fn greet(person: Person) -> Result<String> {
//!     Ok(format!("Hello, {}!", person.name))
//! }
//!
//! wasmstep_sdk::export!(Step::new(greet).description("Greets a person"));
//! ```

pub mod ctx;
mod error;
#[cfg(any(test, all(feature = "heap", target_arch = "wasm32")))]
mod heap;
pub mod http;
mod step;

pub use error::{Error, Result};
pub use step::Step;

#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({
        world: "described-plugin",
        pub_export_macro: true,
        export_macro_name: "export_world",
        default_bindings_module: "wasmstep_sdk::bindings",
    });
}

/// Makes a [`Step`] the one that this component exports.
///
/// It exports nothing on other targets than WebAssembly, so `cargo test` works on a step's crate.
#[macro_export]
macro_rules! export {
    ($step:expr $(,)?) => {
        #[cfg_attr(not(target_arch = "wasm32"), allow(dead_code, reason = "only WebAssembly exports it"))]
        #[doc(hidden)]
        pub struct ExportedStep;

        const _: () = {
            use $crate::bindings::exports::wasmstep::step as world;

            impl world::step::Guest for ExportedStep {
                fn execute(input: String) -> ::core::result::Result<String, world::step::Failure> {
                    $crate::Step::execute(&$step, &input).map_err(Into::into)
                }
            }

            impl world::meta::Guest for ExportedStep {
                fn describe() -> String {
                    $crate::Step::describe(&$step).to_string()
                }
            }

            #[cfg(target_arch = "wasm32")]
    $crate::bindings::export_world!(ExportedStep with_types_in $crate::bindings);
        };
    };
}

/// The host never comes back to an instance, so text left in the buffer would be lost.
fn flush_stdout() {
    // A log that cannot be written is no reason to fail the step.
    let _ = std::io::Write::flush(&mut std::io::stdout());
}
