//! What `prepare` makes and `execute` runs.

use serde::{Deserialize, Serialize};

use crate::heap::Patch;

#[derive(Serialize, Deserialize)]
pub enum Program<'a> {
    /// A body or an expression: a script whose value is a function of `ctx`.
    Function { is_expression: bool, origin: Origin, bytecode: &'a [u8] },
    /// The heap after a module and its imports have been evaluated.
    Image(#[serde(borrow)] Vec<Patch<'a>>),
    /// The bytecode of a module and its imports, for when there can be no image.
    Modules(&'a [u8]),
}

/// How columns in a wrapped body differ from those in the user's file. Lines do not.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Origin {
    pub line: u32,
    /// To be added on every line.
    pub indent: u32,
    /// To be taken away on the first line.
    pub wrapper: u32,
}

impl<'a> Program<'a> {
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_allocvec(self).expect("all of it can be encoded")
    }

    pub fn decode(bytes: &'a [u8]) -> Self {
        postcard::from_bytes(bytes).expect("not a program of this engine")
    }
}
