//! Gathers a script's bundle by following its imports.
//!
//! What a package without side effects only passes on, with `export … from`, is left out unless something imports it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;

use rquickjs::{Ctx, Result};

use super::bundle::{By, Edge, Facade, Fault, Id, Kind, Place, Unit, is_in_package};
use super::file;
use super::outline::{NAMESPACE, Outline};
use crate::engine;
use crate::wasmstep::script::source::{self, Request, Target};

/// What is known of a unit while the bundle is gathered.
#[derive(Default)]
struct Notes {
    text: String,
    outline: Rc<Outline>,
    calls: Vec<(String, By)>,
    /// For each request that has been resolved, its target.
    targets: BTreeMap<usize, Id>,
    /// The requests whose targets are in the bundle for this unit's sake.
    followed: BTreeSet<usize>,
    is_needed: bool,
    wanted: BTreeSet<String>,
}

struct Graph<'a, 'js> {
    ctx: &'a Ctx<'js>,
    units: Vec<Unit>,
    notes: Vec<Notes>,
    ids: BTreeMap<String, Id>,
    /// Units that are needed, each with an export that is, if any.
    queue: VecDeque<(Id, Option<String>)>,
}

pub fn gather(ctx: &Ctx, entry: &str, text: &str) -> Result<Vec<Unit>> {
    let mut graph = Graph { ctx, units: Vec::new(), notes: Vec::new(), ids: BTreeMap::new(), queue: VecDeque::new() };
    let id = graph.add_file(entry, text.into());
    graph.queue.push_back((id, Some(NAMESPACE.into())));
    while let Some((id, name)) = graph.queue.pop_front() {
        if !std::mem::replace(&mut graph.notes[id].is_needed, true) {
            graph.include(id);
        }
        if let Some(name) = name.filter(|name| graph.notes[id].wanted.insert(name.clone())) {
            graph.export(id, &name);
        }
    }
    graph.finish()
}

impl Graph<'_, '_> {
    fn add(&mut self, unit: Unit) -> Id {
        let id = self.units.len();
        self.ids.insert(unit.name.clone(), id);
        self.units.push(unit);
        self.notes.push(Notes::default());
        id
    }

    fn named(&mut self, name: &str, kind: Kind) -> Id {
        self.ids.get(name).copied().unwrap_or_else(|| self.add(Unit { name: name.into(), kind, ..Unit::default() }))
    }

    fn add_file(&mut self, name: &str, text: String) -> Id {
        match file::compile(self.ctx, name, &text, self.units.is_empty()) {
            Ok(file::File { kind, code, outline, calls }) => {
                let id = self.add(Unit { name: name.into(), kind, code, ..Unit::default() });
                self.notes[id] = Notes { text, outline: outline.into(), calls, ..Notes::default() };
                id
            }
            Err(fault) => self.add(Unit { name: name.into(), fault: Some(fault), ..Unit::default() }),
        }
    }

    /// The unit that `importer` means by `specifier`. For an `import`, that is an ES module, or has a fault.
    fn resolve(&mut self, importer: Id, specifier: &str, by: By) -> Id {
        let request = if by == By::Require { Request::Require } else { Request::Import };
        let is_builtin = || engine::call(self.ctx, "isBuiltin", (specifier,)).unwrap_or(false);
        let target = match source::resolve(&self.units[importer].name, specifier, request) {
            Err(_) if is_builtin() => Ok(Target::Builtin(specifier.into())),
            target => target,
        };
        let found = target.and_then(|target| match target {
            Target::Builtin(name) => Ok(self.named(&name, Kind::Builtin)),
            Target::Empty => Ok(self.named("<empty>", Kind::Empty)),
            Target::File(name) => match self.ids.get(&name) {
                Some(id) => Ok(*id),
                None => source::read(&name).map(|text| self.add_file(&name, super::tidy(&text))),
            },
        });
        let id = found.unwrap_or_else(|reason| {
            // The stack of a `require` tells more than its place.
            let place = (by != By::Require).then(|| self.place(importer, specifier, None));
            self.add(Unit { fault: Some(Fault::not_found(specifier, &reason, by, place)), ..Unit::default() })
        });
        match &self.units[id] {
            Unit { kind: Kind::Module { .. }, .. } | Unit { fault: Some(_), .. } => id,
            _ if by == By::Require => id,
            Unit { kind, .. } => {
                let name = &self.units[importer].name;
                let says_module =
                    || name.ends_with(".mjs") || name.ends_with(".mts") || source::scope_of(name).is_module;
                self.facade(id, !matches!(kind, Kind::CommonJs) || says_module())
            }
        }
    }

    fn facade(&mut self, of: Id, like_node: bool) -> Id {
        self.named(&format!("<{of} {like_node}>"), Kind::Facade(Facade { of, like_node, ..Facade::default() }))
    }

    /// Gives the ES build of a CommonJS package the default export that the package has in Node.
    fn with_default(&mut self, id: Id, specifier: &str) -> Id {
        let Unit { name, kind, .. } = &self.units[id];
        let lacks_it = matches!(kind, Kind::Module { awaits: false, .. })
            && !specifier.starts_with('.')
            && is_in_package(name)
            && !self.notes[id].outline.exports.contains_key("default")
            && !source::scope_of(name).is_module;
        if lacks_it { self.facade(id, true) } else { id }
    }

    fn target(&mut self, id: Id, request: usize) -> Id {
        self.notes[id].targets.get(&request).copied().unwrap_or_else(|| {
            let outline = self.notes[id].outline.clone();
            let specifier = &outline.requests[request];
            let mut target = self.resolve(id, specifier, By::Statement);
            let mut taken = outline.imports.iter().chain(outline.exports.values().flatten());
            if taken.any(|(from, name)| *from == request && name == "default") {
                target = self.with_default(target, specifier);
            }
            *self.notes[id].targets.entry(request).or_insert(target)
        })
    }

    /// Adds what a unit needs in order to run.
    fn include(&mut self, id: Id) {
        if let Kind::Facade(Facade { of, .. }) = self.units[id].kind {
            return self.queue.push_back((of, Some(NAMESPACE.into())));
        }
        let outline = self.notes[id].outline.clone();
        let passed_on: BTreeSet<_> = outline.exports.values().flatten().map(|(request, _)| *request).collect();
        let imported: BTreeSet<_> = outline.imports.iter().map(|(request, _)| *request).collect();
        let name = &self.units[id].name;
        let passes_on = !passed_on.is_empty() || !outline.stars.is_empty();
        let is_pure = passes_on && is_in_package(name) && !source::scope_of(name).has_side_effects;
        for (request, specifier) in outline.requests.iter().enumerate() {
            // One stand-in serves for `export *` and another for names, so a request for both is followed.
            let only_passes_on = passed_on.contains(&request) != outline.stars.contains(&request);
            if !(is_pure && only_passes_on && !imported.contains(&request) && specifier.starts_with('.')) {
                self.follow(id, request);
            }
        }
        for (request, name) in &outline.imports {
            self.import(id, *request, name);
        }
        for (specifier, by) in std::mem::take(&mut self.notes[id].calls) {
            let target = self.resolve(id, &specifier, by);
            self.queue.push_back((target, Some(NAMESPACE.into())));
            self.units[id].edges.push(Edge { specifier, by, target });
        }
    }

    fn follow(&mut self, id: Id, request: usize) -> Id {
        let target = self.target(id, request);
        if self.notes[id].followed.insert(request) {
            self.queue.push_back((target, None));
            // QuickJS links every name that is passed on, whether or not it is used.
            let outline = self.notes[id].outline.clone();
            for (_, name) in outline.exports.values().flatten().filter(|(from, _)| *from == request) {
                self.import(id, request, name);
            }
        }
        target
    }

    /// Notes that a unit takes `name` from one of its requests.
    fn import(&mut self, id: Id, request: usize, name: &str) {
        let target = self.target(id, request);
        self.queue.push_back((target, Some(name.into())));
        if name == NAMESPACE {
            return;
        }
        if let Kind::Facade(Facade { of, .. }) = self.units[target].kind {
            // Packages import names that they go on to test for, which bundlers allow.
            let fault = (!is_in_package(&self.units[id].name)).then(|| self.missing_export(id, request, name, of));
            let Kind::Facade(Facade { names, .. }) = &mut self.units[target].kind else { return };
            match names.iter_mut().find(|known| known.0 == name) {
                Some((_, known)) => *known = known.take().or(fault),
                None => names.push((name.into(), fault)),
            }
        } else if !self.may_export(target, name, &mut BTreeSet::new()) {
            let fault = self.missing_export(id, request, name, target);
            self.units[id].fault.get_or_insert(fault);
        }
    }

    /// Adds what a unit needs in order to export `name`.
    fn export(&mut self, id: Id, name: &str) {
        let outline = self.notes[id].outline.clone();
        if name == NAMESPACE {
            if let Kind::Facade(facade) = &mut self.units[id].kind {
                facade.is_whole = true;
            }
            for request in 0..outline.requests.len() {
                let target = self.follow(id, request);
                self.queue.extend(outline.stars.contains(&request).then(|| (target, Some(NAMESPACE.into()))));
            }
        } else if let Some(from) = outline.exports.get(name) {
            from.iter().for_each(|(request, _)| _ = self.follow(id, *request));
        } else {
            for &request in &outline.stars {
                let target = self.target(id, request);
                if self.may_export(target, name, &mut BTreeSet::new()) {
                    let is_facade = matches!(self.units[target].kind, Kind::Facade(_));
                    self.follow(id, request);
                    self.queue.push_back((target, Some(if is_facade { NAMESPACE } else { name }.into())));
                }
            }
        }
    }

    /// Only running it tells what something other than an ES module exports.
    fn may_export(&mut self, id: Id, name: &str, visited: &mut BTreeSet<Id>) -> bool {
        let outline = self.notes[id].outline.clone();
        if !matches!(self.units[id].kind, Kind::Module { .. }) || outline.exports.contains_key(name) {
            return true;
        }
        let is_open = name != "default" && visited.insert(id);
        is_open
            && outline.stars.iter().any(|request| {
                let target = self.target(id, *request);
                self.may_export(target, name, visited)
            })
    }

    fn missing_export(&self, id: Id, request: usize, name: &str, exporter: Id) -> Fault {
        let message = format!("SyntaxError: Could not find export '{name}' in module '{}'", self.units[exporter].name);
        Fault {
            message,
            code: None,
            place: Some(self.place(id, &self.notes[id].outline.requests[request], Some(name))),
        }
    }

    /// Where a unit names `specifier`, or where the statement starts that takes `name` from it.
    fn place(&self, id: Id, specifier: &str, name: Option<&str>) -> Place {
        let text = &self.notes[id].text;
        let quoted = ['"', '\'', '`'].map(|quote| format!("{quote}{specifier}{quote}"));
        let ends: BTreeSet<_> = quoted.iter().flat_map(|it| text.match_indices(it)).map(|(at, _)| at).collect();
        let mut at = ends.first().copied().unwrap_or(0);
        if let Some(name) = name {
            let start_of = |end: usize| text[..end].rfind("import ").max(text[..end].rfind("export ")).unwrap_or(end);
            at = start_of(ends.into_iter().find(|end| text[start_of(*end)..*end].contains(name)).unwrap_or(at));
        }
        let before = &text[..at];
        let (line, start) = before.split('\n').enumerate().last().unwrap_or_default();
        Place { file: self.units[id].name.clone(), line: line as u32 + 1, column: start.chars().count() as u32 + 1 }
    }

    /// Gives each statement its edge, and drops what was only looked at.
    fn finish(mut self) -> Result<Vec<Unit>> {
        let mut left_out = BTreeSet::new();
        let (no_names, all_names) = (self.units.len(), self.units.len() + 1);
        for (unit, notes) in self.units.iter_mut().zip(&self.notes) {
            if !notes.is_needed {
                *unit = Unit::default();
                continue;
            }
            for (request, specifier) in notes.outline.requests.iter().enumerate() {
                let stand_in = if notes.outline.stars.contains(&request) { no_names } else { all_names };
                let target = if notes.followed.contains(&request) { notes.targets[&request] } else { stand_in };
                unit.edges.push(Edge { specifier: specifier.clone(), by: By::Statement, target });
            }
            let passed_on = notes.outline.exports.values().flatten();
            left_out.extend(passed_on.filter(|(request, _)| !notes.followed.contains(request)).map(|it| it.1.clone()));
        }
        let of = all_names + 1;
        for (name, names) in [("<no names>", BTreeSet::new()), ("<all names>", left_out)] {
            let facade =
                Facade { of, names: names.into_iter().map(|name| (name, None)).collect(), ..Facade::default() };
            self.units.push(Unit { name: name.into(), kind: Kind::Facade(facade), ..Unit::default() });
        }
        self.units.push(Unit::default());

        // A user's own file must be sound even if it is only imported later. A package's may never be reached.
        for unit in self.units.iter().filter(|unit| !unit.name.is_empty() && !is_in_package(&unit.name)) {
            let imports =
                unit.edges.iter().filter(|edge| edge.by == By::Statement).map(|edge| &self.units[edge.target]);
            let missing = imports.filter(|unit| unit.name.is_empty());
            if let Some(fault) = missing.chain([unit]).find_map(|unit| unit.fault.clone()) {
                return Err(fault.throw(self.ctx));
            }
        }
        Ok(self.units)
    }
}
