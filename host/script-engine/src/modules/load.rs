//! Loads and evaluates the units of the bundle as they are needed.

use std::cell::RefCell;
use std::collections::BTreeMap;

use relative_path::RelativePath;
use rquickjs::module::{Declarations, Exports, ModuleDef};
use rquickjs::promise::PromiseState;
use rquickjs::{Ctx, IntoJs, Module, Object, Promise, Result, Value};

use super::bundle::{By, Facade, Fault, Id, Kind, Unit, is_in_package};
use super::order::{Step, order};
use crate::{bytecode, engine};

thread_local! {
    pub static UNITS: RefCell<Vec<Unit>> = const { RefCell::new(Vec::new()) };
    /// QuickJS would load a module again for an import with other attributes.
    static LOADED: RefCell<BTreeMap<Id, Module<'static>>> = const { RefCell::new(BTreeMap::new()) };
}

pub fn name_of(id: Id) -> String {
    UNITS.with_borrow(|units| units[id].name.clone())
}

pub fn id_of(name: &str) -> Option<Id> {
    UNITS.with_borrow(|units| units.iter().position(|unit| unit.name == name))
}

pub fn kind_of(id: Id) -> Kind {
    UNITS.with_borrow(|units| units[id].kind.clone())
}

pub fn is_loaded(id: Id) -> bool {
    LOADED.with_borrow(|loaded| loaded.contains_key(&id))
}

fn take_code(id: Id) -> Vec<u8> {
    UNITS.with_borrow_mut(|units| std::mem::take(&mut units[id].code))
}

fn add(unit: Unit) -> Id {
    UNITS.with_borrow_mut(|units| {
        units.push(unit);
        units.len() - 1
    })
}

/// The unit that a file means by `specifier`. A name that was put together finds only what is there anyway.
pub fn locate(ctx: &Ctx, importer: &str, specifier: &str, is_require: bool) -> Result<Id> {
    let edge = edge(importer, specifier, |by| (by == By::Require) == is_require);
    if let Some(id) = edge.or_else(|| beside(importer, specifier, is_require)) {
        return Ok(id);
    }
    if !engine::call::<bool>(ctx, "isBuiltin", (specifier,))? {
        let reason = "only a file that a .js or .ts step names in a plain string is kept with it";
        return Err(
            Fault::not_found(specifier, reason, if is_require { By::Require } else { By::Call }, None).throw(ctx)
        );
    }
    let named = |name: String, kind| id_of(&name).unwrap_or_else(|| add(Unit { name, kind, ..Unit::default() }));
    let of = named(specifier.into(), Kind::Builtin);
    let facade = Kind::Facade(Facade { of, like_node: true, is_whole: true, names: Vec::new() });
    Ok(if is_require { of } else { named(format!("<{specifier}>"), facade) })
}

/// Whether it is `import()` that asks, and no statement, whose faults would have been found already.
pub fn is_called_for(importer: &str, specifier: &str) -> bool {
    edge(importer, specifier, |by| by == By::Statement).is_none()
}

fn edge(importer: &str, specifier: &str, fits: impl Fn(By) -> bool) -> Option<Id> {
    let id = id_of(importer)?;
    UNITS.with_borrow(|units| Some(units[id].edges.iter().find(|it| it.specifier == specifier && fits(it.by))?.target))
}

fn beside(importer: &str, specifier: &str, is_require: bool) -> Option<Id> {
    let path = RelativePath::new(importer).parent().filter(|_| specifier.starts_with('.'))?.join_normalized(specifier);
    let root = if importer.starts_with('/') { "/" } else { "" };
    let stem = path.as_str().strip_suffix(".js").unwrap_or(path.as_str());
    let id = ["", ".js", ".ts", ".json"].iter().find_map(|ending| id_of(&format!("{root}{stem}{ending}")))?;
    // A package's module may lack the exports that nothing was seen to import.
    let fits = if let Kind::Module { .. } = kind_of(id) { !is_in_package(path.as_str()) } else { is_require };
    fits.then_some(id)
}

/// Gives the steps that evaluate a unit, and loads their modules as far as that runs no code.
pub fn preload(ctx: &Ctx, id: Id) -> Result<Vec<Step>> {
    let steps = UNITS.with_borrow(|units| order(units, id));
    // QuickJS cannot recover from half a load.
    if let Some(fault) = UNITS.with_borrow(|units| steps.iter().find_map(|step| units[step.id].fault.clone())) {
        return Err(fault.throw(ctx));
    }
    // In this order, loading a module does not recurse into its imports.
    for step in &steps {
        match kind_of(step.id) {
            Kind::Facade(Facade { of, is_whole: true, .. })
                if matches!(kind_of(of), Kind::CommonJs | Kind::Module { .. }) =>
            {
                break;
            }
            Kind::Module { .. } | Kind::Facade(_) if step.ends_stage => _ = module(ctx, step.id)?,
            _ => {}
        }
    }
    Ok(steps)
}

/// An ES module, with all that its statements import.
pub fn module<'js>(ctx: &Ctx<'js>, id: Id) -> Result<Module<'js>> {
    if let Some(module) = LOADED.with_borrow(|loaded| loaded.get(&id).cloned()) {
        // SAFETY: there is one context, which is never freed, and it keeps its modules.
        return Ok(unsafe { std::mem::transmute::<Module<'static>, Module<'js>>(module) });
    }
    let module = match kind_of(id) {
        Kind::Module { uses_meta, .. } => {
            // SAFETY: the bytecode comes from this build, and QuickJS copies what it keeps.
            let module = unsafe { Module::load(ctx.clone(), &take_code(id)) }?;
            if uses_meta {
                engine::call::<()>(ctx, "fillMeta", (module.meta()?, name_of(id)))?;
            }
            module
        }
        _ => Module::declare_def::<Facade, _>(ctx.clone(), name_of(id))?,
    };
    // SAFETY: as above.
    let kept = unsafe { std::mem::transmute::<Module<'js>, Module<'static>>(module.clone()) };
    LOADED.with_borrow_mut(|loaded| loaded.insert(id, kept));
    Ok(module)
}

/// Evaluates an ES module as far as that goes without waiting.
pub fn evaluate<'js>(ctx: &Ctx<'js>, id: Id) -> Result<Promise<'js>> {
    let (_, done) = module(ctx, id)?.eval()?;
    if engine::halted() {
        return Err(engine::halt(ctx));
    }
    if done.state() != PromiseState::Resolved {
        // The failure goes to whatever imports it.
        engine::call::<()>(ctx, "ignoreRejection", (done.clone(),))?;
    }
    done.result::<Value>().transpose()?;
    Ok(done)
}

/// For `require`: a unit's kind, its name, and what there is of it.
pub fn open<'js>(ctx: Ctx<'js>, id: Id) -> Result<Object<'js>> {
    let steps = preload(&ctx, id)?;
    let (kind, content) = match kind_of(id) {
        Kind::CommonJs => ("commonjs", bytecode::run(&ctx, &take_code(id))?),
        Kind::Json => ("json", ctx.json_parse(take_code(id))?),
        Kind::Builtin => ("builtin", Value::new_undefined(ctx.clone())),
        Kind::Empty => ("json", Object::new(ctx.clone())?.into_js(&ctx)?),
        Kind::Module { .. } | Kind::Facade(_) => {
            if steps.iter().any(|step| matches!(kind_of(step.id), Kind::Module { awaits: true, .. })) {
                let message = format!("cannot require `{}`, which awaits at its top level; import it", name_of(id));
                return Err(Fault { message, code: Some("ERR_REQUIRE_ASYNC_MODULE".into()), place: None }.throw(&ctx));
            }
            evaluate(&ctx, id)?;
            ("module", module(&ctx, id)?.namespace()?.into_value())
        }
    };
    let opened = Object::new(ctx)?;
    opened.set("kind", kind)?;
    opened.set("content", content)?;
    Ok(opened)
}

fn facade_of(module: &Module) -> Result<(Id, Facade)> {
    let id = id_of(&module.name::<String>()?).expect("a unit was declared");
    let Kind::Facade(facade) = kind_of(id) else { unreachable!("only a facade is declared so") };
    Ok((id, facade))
}

impl ModuleDef for Facade {
    fn declare(declarations: &Declarations) -> Result<()> {
        let (id, mut facade) = facade_of(declarations.module())?;
        if facade.is_whole {
            let keys: Vec<String> = engine::call(declarations.module().ctx(), "exportedNames", (facade.of,))?;
            let asked = facade.names.clone();
            let others = keys.into_iter().filter(|key| asked.iter().all(|known| known.0 != *key));
            facade.names.extend(others.map(|key| (key, None)));
        }
        facade.names.iter().try_for_each(|(name, _)| declarations.declare(name.as_str()).map(drop))?;
        UNITS.with_borrow_mut(|units| units[id].kind = Kind::Facade(facade));
        Ok(())
    }

    fn evaluate<'js>(ctx: &Ctx<'js>, exports: &Exports<'js>) -> Result<()> {
        let (_, Facade { of, like_node, names, .. }) = facade_of(exports.module())?;
        let whole: Value = engine::call(ctx, "importedValue", (of,))?;
        for (name, fault) in names {
            let value: Vec<Value> = engine::call(ctx, "exportedValue", (whole.clone(), name.as_str(), like_node))?;
            if let Some(fault) = fault.filter(|_| value.is_empty()) {
                return Err(fault.throw(ctx));
            }
            exports.export(name, value.into_iter().next())?;
        }
        Ok(())
    }
}
