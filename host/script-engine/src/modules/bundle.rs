//! A script and all that it imports, compiled, with each import resolved.

use rquickjs::{Ctx, Error, Value};
use serde::{Deserialize, Serialize};

use crate::engine;

/// A unit's place in the bundle.
pub type Id = usize;

pub const ENTRY: Id = 0;

/// Something that can be imported.
#[derive(Default, Serialize, Deserialize)]
pub struct Unit {
    /// For a file, its path as the user knows it, since that is what errors show.
    pub name: String,
    pub kind: Kind,
    /// Bytecode, or the text of JSON. It is dropped once it is loaded.
    pub code: Vec<u8>,
    pub edges: Vec<Edge>,
    /// Why it cannot be used. That is only an error once something needs it.
    pub fault: Option<Fault>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub enum Kind {
    Module {
        awaits: bool,
        uses_meta: bool,
    },
    CommonJs,
    Json,
    Builtin,
    #[default]
    Empty,
    Facade(Facade),
}

/// An ES module that exports the properties of what `require` gives for a unit.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Facade {
    pub of: Id,
    /// Whether the default export is the whole, as in Node, even if that says `__esModule`.
    pub like_node: bool,
    /// Whether it exports every key, which takes running its unit before it is linked.
    pub is_whole: bool,
    /// The names that are imported, each with the error for when a user asked for it and it is not there.
    pub names: Vec<(String, Option<Fault>)>,
}

#[derive(Serialize, Deserialize)]
pub struct Edge {
    pub specifier: String,
    pub by: By,
    pub target: Id,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum By {
    /// `import` or `export … from`.
    Statement,
    /// `import()`.
    Call,
    Require,
}

/// An error that is kept until it matters.
#[derive(Clone, Serialize, Deserialize)]
pub struct Fault {
    pub message: String,
    /// As Node's errors have. Packages test it to tell that something optional is absent.
    pub code: Option<String>,
    pub place: Option<Place>,
}

#[derive(Clone, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Place {
    pub file: String,
    pub line: u32,
    pub column: u32,
}

impl Fault {
    pub fn not_found(specifier: &str, reason: &str, by: By, place: Option<Place>) -> Self {
        let (message, code) = match by {
            By::Require => (format!("Cannot find module '{specifier}': {reason}"), "MODULE_NOT_FOUND"),
            _ => (format!("cannot import \"{specifier}\": {reason}"), "ERR_MODULE_NOT_FOUND"),
        };
        Self { message, code: Some(code.into()), place }
    }

    pub fn throw(self, ctx: &Ctx) -> Error {
        let (file, line, column) = self.place.map_or((None, 0, 0), |at| (Some(at.file), at.line, at.column));
        let error = engine::call::<Value>(ctx, "importError", (self.message, self.code, file, line, column));
        error.map_or_else(|error| error, |error| ctx.throw(error))
    }
}

pub fn is_in_package(name: &str) -> bool {
    name.split('/').any(|part| part == "node_modules")
}
