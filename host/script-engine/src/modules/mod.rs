//! The files that a script imports: [`compile`] gathers them into a bundle, which [`link`] and [`run_stage`] evaluate.

mod bundle;
mod calls;
mod file;
mod graph;
mod load;
mod order;
mod outline;

use std::cell::{Cell, RefCell};

use rquickjs::loader::{ImportAttributes, Loader, Resolver};
use rquickjs::module::ModuleDef;
use rquickjs::{Ctx, Module, Object, Result};

use crate::{engine, host};
use bundle::{ENTRY, Id};

thread_local! {
    static IS_COMPILING: Cell<bool> = const { Cell::new(false) };
    /// The module that each stage evaluates.
    static STAGES: RefCell<Vec<Id>> = const { RefCell::new(Vec::new()) };
}

pub fn add_to(host: &Object) -> Result<()> {
    host::add(host, "locateUnit", |ctx: Ctx, from: String, name: String| load::locate(&ctx, &from, &name, true))?;
    host::add(host, "unitName", load::name_of)?;
    host::add(host, "openUnit", load::open)
}

/// Gives the same text however an editor saved it.
pub fn tidy(text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    match text.strip_prefix("#!") {
        Some(rest) => format!("//{rest}"),
        None => text,
    }
}

/// Gives a bundle: the bytecode of a script and of all that it imports. It leaves the context unfit to [`link`] in.
pub fn compile(ctx: &Ctx, entry: &str, text: &str) -> Result<Vec<u8>> {
    IS_COMPILING.set(true);
    let units = graph::gather(ctx, entry, text);
    IS_COMPILING.set(false);
    Ok(postcard::to_allocvec(&units?).expect("all of it can be encoded"))
}

/// Takes in what [`compile`] made, and gives the number of stages. It runs none of the script.
pub fn link(ctx: &Ctx, bundle: &[u8]) -> Result<usize> {
    load::UNITS.set(postcard::from_bytes(bundle).expect("not a bundle of this engine"));
    let steps = load::preload(ctx, ENTRY)?;
    STAGES.set(steps.iter().filter(|step| step.ends_stage).map(|step| step.id).collect());
    Ok(STAGES.with_borrow(Vec::len))
}

/// The stages, run in order, evaluate the script, and leave its exports with the core library.
pub fn run_stage(ctx: &Ctx, index: usize) -> Result<()> {
    let id = STAGES.with_borrow(|stages| stages[index]);
    // Jobs wait for the last stage, as they would if the entry were evaluated at once.
    let done = load::evaluate(ctx, id)?;
    if id != ENTRY {
        return Ok(());
    }
    engine::settle(ctx, done.into_value())?;
    engine::call(ctx, "adopt", (load::module(ctx, id)?.namespace()?, load::name_of(id)))
}

/// Where QuickJS looks for modules.
pub struct Files;

/// What every import leads to while compiling, as QuickJS insists on loading them.
struct Placeholder;

impl ModuleDef for Placeholder {}

impl Resolver for Files {
    fn resolve<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        importer: &str,
        specifier: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> Result<String> {
        if IS_COMPILING.get() {
            return Ok("<placeholder>".into());
        }
        let id = load::locate(ctx, importer, specifier, false)?;
        if !load::is_loaded(id) && load::is_called_for(importer, specifier) {
            load::preload(ctx, id)?;
        }
        Ok(load::name_of(id))
    }
}

impl Loader for Files {
    fn load<'js>(&mut self, ctx: &Ctx<'js>, name: &str, _: Option<ImportAttributes<'js>>) -> Result<Module<'js>> {
        match load::id_of(name) {
            Some(id) if !IS_COMPILING.get() => load::module(ctx, id),
            _ => Module::declare_def::<Placeholder, _>(ctx.clone(), name),
        }
    }
}
