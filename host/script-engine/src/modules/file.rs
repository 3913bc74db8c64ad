//! Compiles one file as what it is: an ES module, CommonJS or JSON.

use rquickjs::{Ctx, Error, Module, Result, WriteOptions};

use super::bundle::{By, Fault, Kind, Place, is_in_package};
use super::calls::calls;
use super::outline::{Outline, Reader};
use crate::exports::wasmstep::script::compiler::Problem;
use crate::wasmstep::script::source;
use crate::{bytecode, engine, prepare};

/// `Function.prototype.toString` gives the source of a user's own file up to this size, which a bundle exceeds.
const MAX_KEPT_SOURCE: usize = 64 << 10;
/// It takes two lines, as QuickJS can start counting at -1 but not at 0.
const WRAPPER: &str = "(function (exports, require, module, __filename, __dirname) {\n\n";
/// A package's build for bundlers may mix `require` with `import`.
const REQUIRE: &str = "\n;function require(name) { return import.meta.require(name) }";

#[derive(Default)]
pub struct File {
    pub kind: Kind,
    pub code: Vec<u8>,
    pub outline: Outline,
    /// What it may ask for as it runs.
    pub calls: Vec<(String, By)>,
}

/// The first file of a script is always an ES module.
pub fn compile(ctx: &Ctx, name: &str, text: &str, is_entry: bool) -> std::result::Result<File, Fault> {
    let fault = |error| fault(ctx, error);
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension).to_ascii_lowercase();
    let stripped: String;
    let text = match extension.as_str() {
        "json" => {
            engine::call::<()>(ctx, "checkJson", (name, text)).map_err(fault)?;
            return Ok(File { kind: Kind::Json, code: text.into(), ..File::default() });
        }
        "ts" | "mts" | "cts" => {
            stripped = engine::call(ctx, "stripTypes", (name, text)).map_err(fault)?;
            &stripped
        }
        _ => text,
    };
    let hints_at_commonjs = || is_in_package(name) || ["require(", "exports"].iter().any(|word| text.contains(word));
    let is_module = match extension.as_str() {
        "mjs" | "mts" => true,
        "cjs" | "cts" => false,
        _ => is_entry || !hints_at_commonjs() || source::scope_of(name).is_module,
    };
    if is_module {
        return module(ctx, name, text).map_err(fault);
    }
    commonjs(ctx, name, text).map_err(fault).or_else(|first| {
        let mixes = is_in_package(name) && text.contains("require(");
        let mixed = mixes.then(|| module(ctx, name, &format!("{text}{REQUIRE}")).map_err(fault).ok()).flatten();
        // The parser gets further with what the file was meant to be.
        let further = |second: Fault| if second.place >= first.place { second } else { first };
        mixed.map_or_else(|| module(ctx, name, text).map_err(fault).map_err(further), Ok)
    })
}

fn module(ctx: &Ctx, name: &str, text: &str) -> Result<File> {
    let strip_source = is_in_package(name) || text.len() > MAX_KEPT_SOURCE;
    let module = Module::declare(ctx.clone(), name, text.replace('\0', "\\x00"))?;
    let code = module.write(WriteOptions { strip_source, ..Default::default() })?;
    let reader = Reader::new(ctx, &code);
    let (calls, outline) = (calls_in_code(text, &reader), reader.outline()?);
    let kind = Kind::Module { awaits: outline.awaits, uses_meta: text.contains("import.meta") };
    Ok(File { kind, code, outline, calls })
}

fn commonjs(ctx: &Ctx, name: &str, text: &str) -> Result<File> {
    let code = bytecode::compile(ctx, &format!("{WRAPPER}{text}\n}})"), Some(name), (-1i32).cast_unsigned())?;
    let calls = calls_in_code(text, &Reader::new(ctx, &code));
    Ok(File { kind: Kind::CommonJs, code, calls, ..File::default() })
}

fn calls_in_code(text: &str, reader: &Reader) -> Vec<(String, By)> {
    let mut found = Vec::new();
    for call in calls(text) {
        if !found.contains(&call) && reader.has_literal(call.0) {
            found.push(call);
        }
    }
    found.into_iter().map(|(specifier, by)| (specifier.into(), by)).collect()
}

fn fault(ctx: &Ctx, error: Error) -> Fault {
    let Problem { message, place } = prepare::problem(ctx, error, "the file could not be compiled");
    Fault { message, code: None, place: place.map(|at| Place { file: at.file, line: at.line, column: at.column }) }
}
