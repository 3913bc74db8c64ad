//! Finds, compiles and loads the files that a script imports.
//!
//! A module's name is its path as the user knows it, since that is what errors show.

use std::cell::RefCell;

use relative_path::RelativePath;
use rquickjs::loader::{ImportAttributes, Loader, Resolver};
use rquickjs::{Ctx, Error, Module, Object, Result, Value, WriteOptions};

use crate::engine;
use crate::wasmstep::script::source;

#[derive(Default)]
struct State {
    /// While compiling: the entry file's name, and the text of each file read so far.
    entry: Option<String>,
    sources: Vec<(String, String)>,
    bytecode: Vec<(String, Vec<u8>)>,
    imports_late: bool,
}

thread_local! {
    static STATE: RefCell<State> = RefCell::default();
}

pub fn add_to(_host: &Object) -> Result<()> {
    Ok(())
}

fn find<T: Clone>(files: &[(String, T)], name: &str) -> Option<T> {
    files.iter().find(|file| file.0 == name).map(|file| file.1.clone())
}

/// Gives the same text however an editor saved it.
pub fn tidy(text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    match text.strip_prefix("#!") {
        Some(rest) => format!("//{rest}"),
        None => text,
    }
}

/// Gives a bundle: the bytecode of a script and of all that it imports.
pub fn compile(ctx: &Ctx, entry: &str, text: &str) -> Result<Vec<u8>> {
    STATE.set(State { entry: Some(entry.into()), sources: vec![(entry.into(), text.into())], ..State::default() });
    compile_file(ctx, entry)?;
    let mut next = 0;
    while let Some((name, text)) = STATE.with_borrow(|state| state.sources.get(next).cloned()) {
        next += 1;
        for specifier in engine::call::<Vec<String>>(ctx, "lateImports", (text,))? {
            // It may be in a comment, or behind a `catch`. If not, it fails when it is reached.
            let Ok(found) = locate(&name, &specifier) else { continue };
            STATE.with_borrow_mut(|state| state.imports_late = true);
            if STATE.with_borrow(|state| state.bytecode.iter().all(|file| file.0 != found)) {
                compile_file(ctx, &found)?;
            }
        }
    }
    let mut files = STATE.with_borrow_mut(|state| std::mem::take(&mut state.bytecode));
    files.sort_by_key(|file| file.0 == entry);
    Ok(postcard::to_allocvec(&files).expect("all of it can be encoded"))
}

fn compile_file<'js>(ctx: &Ctx<'js>, name: &str) -> Result<Module<'js>> {
    let text = STATE.with_borrow(|state| find(&state.sources, name)).unwrap_or_default();
    let module = Module::declare(ctx.clone(), name, engine::call::<String>(ctx, "toJavaScript", (name, text))?)?;
    let bytecode = module.write(WriteOptions { strip_source: true, ..Default::default() })?;
    STATE.with_borrow_mut(|state| state.bytecode.push((name.into(), bytecode)));
    Ok(module)
}

/// Takes in what [`compile`] made, and gives the number of stages. It runs none of the script.
pub fn link(_ctx: &Ctx, bundle: &[u8]) -> Result<usize> {
    let bytecode = postcard::from_bytes(bundle).expect("not a bundle of this engine");
    STATE.with_borrow_mut(|state| (state.entry, state.bytecode) = (None, bytecode));
    Ok(1)
}

/// The stages, run in order, evaluate the script, and leave its exports with the core library.
pub fn run_stage(ctx: &Ctx, _index: usize) -> Result<()> {
    let entry = STATE.with_borrow(|state| state.bytecode.last().expect("no entry").0.clone());
    let (module, done) = Files.load(ctx, &entry, None)?.eval().map_err(|error| place_missing_export(ctx, error))?;
    engine::settle(ctx, done.into_value())?;
    engine::call(ctx, "adopt", (module.namespace()?, entry))
}

/// Whether the script may still need what Rust keeps for it, once all stages have run.
pub fn imports_late() -> bool {
    STATE.with_borrow(|state| state.imports_late)
}

/// QuickJS gives no place for the import of a name that is not exported.
fn place_missing_export(ctx: &Ctx, error: Error) -> Error {
    let sources: Vec<_> =
        STATE.with_borrow(|state| state.sources.iter().cloned().map(<[_; 2]>::from).map(Vec::from).collect());
    let thrown = engine::thrown(ctx, error);
    engine::call(ctx, "placeMissingExport", (thrown, sources)).map_or_else(|error| error, |placed| ctx.throw(placed))
}

/// The paths that an import may mean, as TypeScript and bundlers see it.
fn candidates(path: &str) -> Vec<String> {
    match path.rsplit_once('.') {
        Some((stem, "js")) => vec![path.into(), format!("{stem}.ts")],
        Some((stem, "mjs")) => vec![path.into(), format!("{stem}.mts")],
        Some((_, "ts" | "mts" | "json")) => vec![path.into()],
        _ => [".ts", ".js", "/index.ts", "/index.js"].map(|ending| format!("{path}{ending}")).into(),
    }
}

/// Gives the name of the file that `importer` means by `specifier`, or why there is none.
fn locate(importer: &str, specifier: &str) -> std::result::Result<String, String> {
    if !matches!(specifier.split('/').next(), Some("." | "..")) {
        return Err("a script can only import files beside it, such as \"./util.js\". To use an npm package, \
                    bundle it into one with `esbuild --bundle --format=esm`; Node's own modules do not exist here"
            .into());
    }
    let folder_of = |name| RelativePath::new(name).parent().unwrap_or(RelativePath::new(""));
    let path = folder_of(importer).join_normalized(specifier);
    let entry = STATE.with_borrow(|state| state.entry.clone());
    let mut reasons = Vec::new();
    STATE.with_borrow_mut(|state| {
        for name in candidates(path.as_str()) {
            let same = |known: &&String| RelativePath::new(known).normalize() == RelativePath::new(&name);
            let mut known = state.sources.iter().map(|file| &file.0).chain(state.bytecode.iter().map(|file| &file.0));
            if let Some(known) = known.find(same) {
                return Ok(known.clone());
            }
            let Some(entry) = &entry else { continue };
            match source::read(folder_of(entry).relative(&name).as_str()) {
                Ok(text) => {
                    let name = if entry.starts_with('/') { format!("/{name}") } else { name };
                    state.sources.push((name.clone(), tidy(&text)));
                    return Ok(name);
                }
                Err(reason) => reasons.push(reason),
            }
        }
        let unpinned = "only a file that a .js or .ts step names in a plain string is kept with it";
        Err(reasons.into_iter().next().unwrap_or(unpinned.into()))
    })
}

/// Where QuickJS looks for modules.
pub struct Files;

impl Resolver for Files {
    fn resolve<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        importer: &str,
        specifier: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> Result<String> {
        locate(importer, specifier).or_else(|reason| {
            let text = STATE.with_borrow(|state| find(&state.sources, importer));
            Err(ctx.throw(engine::call::<Value>(ctx, "importError", (specifier, reason, importer, text))?))
        })
    }
}

impl Loader for Files {
    fn load<'js>(&mut self, ctx: &Ctx<'js>, name: &str, _: Option<ImportAttributes<'js>>) -> Result<Module<'js>> {
        match STATE.with_borrow(|state| find(&state.bytecode, name)) {
            // SAFETY: the bytecode comes from this build, and QuickJS copies what it keeps.
            Some(bytecode) => unsafe { Module::load(ctx.clone(), &bytecode) },
            None => compile_file(ctx, name),
        }
    }
}
