//! JSON as steps exchange it. Unlike JavaScript's own, it keeps big integers and drops nothing silently.

mod read;
mod write;

pub use read::read;
pub use write::{WriteError, write};

const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;
