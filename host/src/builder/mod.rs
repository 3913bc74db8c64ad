//! Workflows built in Rust.
//!
//! A [`Builder`] of [`Node`]s can say all that a workflow file can. A [`Chain`] of [`Step`]s adds types, so that steps
//! which do not line up do not compile. Both write workflow files in memory and load those, so every rule about files
//! holds for them too.

mod compose;
mod node;
mod typed;

pub use compose::{Answered, Branch, Notice, Wait};
pub use node::{Builder, Node};
pub use typed::{Chain, Failed, Message, Part, Step, Takes};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/builder.md")]
struct Manual;
