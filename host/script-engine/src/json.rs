//! JSON as steps exchange it. Unlike JavaScript's own, it keeps big integers and drops nothing silently.

mod read;
mod write;

pub use read::read;
pub use write::{WriteError, write};
