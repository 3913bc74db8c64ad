//! What is known of a value before a run: the part of JSON Schema that the chain check reads.
//!
//! Whatever cannot be told exactly is widened, never narrowed, so that a miss is always a real one.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::rc::Rc;

use indexmap::IndexMap;
use serde_json::{Map, Value};

use crate::workflow::units::{printable, quoted};

/// A set of JSON types.
pub(super) type Types = u8;
pub(super) const NULL: Types = 1;
pub(super) const BOOLEAN: Types = 2;
pub(super) const INTEGER: Types = 4;
pub(super) const NUMBER: Types = INTEGER | 8;
pub(super) const STRING: Types = 16;
pub(super) const ARRAY: Types = 32;
pub(super) const OBJECT: Types = 64;
const ANY: Types = 127;

/// Each type's name in a schema and in a message.
const NAMES: [(Types, &str, &str); 7] = [
    (OBJECT, "object", "an object"),
    (ARRAY, "array", "an array"),
    (STRING, "string", "a string"),
    (NUMBER, "number", "a number"),
    (INTEGER, "integer", "an integer"),
    (BOOLEAN, "boolean", "a boolean"),
    (NULL, "null", "null"),
];
/// Keywords that are not read, and under which a schema may list more keys.
const MAY_LIST_KEYS: [&str; 10] = [
    "allOf",
    "anyOf",
    "oneOf",
    "if",
    "const",
    "enum",
    "patternProperties",
    "dependentSchemas",
    "dependentRequired",
    "$dynamicRef",
];
const MAX_DEPTH: usize = 64;
/// Bounds the work on one comparison.
const MAX_PAIRS: usize = 100_000;
/// Shapes with more keys than this are not combined, so that a long chain cannot gather them without end.
const MAX_KEYS: usize = 256;
const SHOWN_MISSES: usize = 5;

#[derive(Clone, Default)]
pub(super) struct Shape {
    pub(super) types: Types,
    /// The JSON text of each value that it can be.
    values: Option<Rc<HashSet<String>>>,
    keys: IndexMap<Rc<str>, Key>,
    unlisted: Unlisted,
    items: Option<Rc<Shape>>,
}

#[derive(Clone)]
struct Key {
    shape: Rc<Shape>,
    required: bool,
}

/// What is taken to hold of the keys that a shape does not list. Later variants say less.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Unlisted {
    #[default]
    Absent,
    /// The input of a file with no schema: it may be anything, but lays no key under an output.
    Unstated,
    Possible,
    /// Nothing at all is known of the value.
    Unknown,
}

impl Shape {
    pub(super) fn unknown() -> Self {
        Self { types: ANY, unlisted: Unlisted::Unknown, ..Self::default() }
    }

    pub(super) fn unstated() -> Self {
        Self { unlisted: Unlisted::Unstated, ..Self::unknown() }
    }

    pub(super) fn of(types: Types) -> Self {
        Self { types, ..Self::default() }
    }

    pub(super) fn object<'k>(keys: impl IntoIterator<Item = (&'k str, Rc<Shape>)>) -> Self {
        let keys = keys.into_iter().map(|(name, shape)| (name.into(), Key { shape, required: true })).collect();
        Self { keys, ..Self::of(OBJECT) }
    }

    pub(super) fn array(items: Rc<Shape>) -> Self {
        Self { items: Some(items), ..Self::of(ARRAY) }
    }

    pub(super) fn is_unknown(&self) -> bool {
        self.unlisted == Unlisted::Unknown
    }

    fn key(&self, name: &str) -> Option<&Rc<Shape>> {
        self.keys.get(name).map(|key| &key.shape)
    }

    /// What an expression gets that reads this key, which is null where the key is absent.
    pub(super) fn member(&self, name: &str) -> Option<Rc<Shape>> {
        let Key { shape, required } = self.keys.get(name)?;
        let or_null = || Rc::new(Self { types: shape.types | NULL, values: None, ..Self::clone(shape) });
        Some(if *required || shape.types == ANY { shape.clone() } else { or_null() })
    }

    pub(super) fn items(&self) -> Option<&Rc<Shape>> {
        self.items.as_ref()
    }

    /// The same, except that an object which lists no key may have any.
    pub(super) fn lenient(&self) -> Self {
        let unlisted = if self.keys.is_empty() { self.unlisted.max(Unlisted::Possible) } else { self.unlisted };
        Self { unlisted, ..self.clone() }
    }

    /// A schema that lists keys and names no type is meant for objects.
    pub(super) fn as_meant(self: &Rc<Self>) -> Rc<Self> {
        match self.is_meant_for_objects() && self.unlisted == Unlisted::Absent {
            true => Rc::new(self.only(OBJECT)),
            false => self.clone(),
        }
    }

    fn is_meant_for_objects(&self) -> bool {
        self.types == ANY && !self.keys.is_empty()
    }

    /// Those of its values that have one of these types.
    pub(super) fn only(&self, types: Types) -> Self {
        let types = self.types & types;
        match types & OBJECT {
            0 => Self { values: self.values.clone(), items: self.items.clone(), ..Self::of(types) },
            _ => Self { types, ..self.clone() },
        }
    }

    /// A value that is either of the two.
    pub(super) fn or(&self, other: &Self) -> Self {
        if self.types == 0 || other.types == 0 {
            return if self.types == 0 { other } else { self }.clone();
        }
        if self.keys.len() + other.keys.len() > MAX_KEYS {
            return Self::unknown();
        }
        let mut keys = IndexMap::new();
        for (one, another) in [(self, other), (other, self)] {
            for (name, key) in &one.keys {
                keys.entry(name.clone()).or_insert_with(|| match another.keys.get(name) {
                    Some(twin) => {
                        Key { shape: either(&key.shape, &twin.shape), required: key.required && twin.required }
                    }
                    None if another.may_have_any_key() => Key { shape: Self::unknown().into(), required: false },
                    None => Key { required: false, ..key.clone() },
                });
            }
        }
        let items = match (self.types & ARRAY, other.types & ARRAY) {
            (0, _) => other.items.clone(),
            (_, 0) => self.items.clone(),
            _ => self.items.as_ref().zip(other.items.as_ref()).map(|(one, another)| either(one, another)),
        };
        Self { keys, items, unlisted: self.unlisted.max(other.unlisted), ..Self::of(self.types | other.types) }
    }

    fn may_have_any_key(&self) -> bool {
        self.types & OBJECT != 0 && self.unlisted != Unlisted::Absent
    }

    /// A value that is both of the two.
    pub(super) fn and(&self, other: &Self) -> Self {
        let says_nothing = |shape: &Self| matches!(shape.unlisted, Unlisted::Unknown | Unlisted::Unstated);
        if says_nothing(self) || says_nothing(other) {
            return if says_nothing(self) { other } else { self }.clone();
        }
        let mut keys = self.keys.clone();
        for (name, key) in &other.keys {
            let merged = keys.entry(name.clone()).or_insert_with(|| key.clone());
            *merged = Key { shape: both(&merged.shape, &key.shape), required: merged.required || key.required };
        }
        Self {
            types: self.types & other.types,
            values: self.values.clone().or_else(|| other.values.clone()),
            keys,
            unlisted: self.unlisted.max(other.unlisted),
            items: self.items.iter().chain(&other.items).cloned().reduce(|one, another| both(&one, &another)),
        }
    }

    /// This object's keys laid over those of `base`.
    pub(super) fn laid_over(mut self, base: &Self) -> Self {
        if base.types & OBJECT == 0 || base.unlisted == Unlisted::Unstated {
            return self;
        }
        let may_override = self.may_have_any_key();
        for (name, under) in &base.keys {
            match self.keys.get_mut(name) {
                Some(key) if key.required => {}
                Some(key) => key.shape = either(&key.shape, &under.shape),
                None if may_override => {}
                None => drop(self.keys.insert(name.clone(), under.clone())),
            }
        }
        Self { unlisted: self.unlisted.max(base.unlisted.min(Unlisted::Possible)), ..self }
    }
}

// Below the top level, shapes are combined by their types alone: that keeps the work linear.

fn either(one: &Rc<Shape>, another: &Rc<Shape>) -> Rc<Shape> {
    match Rc::ptr_eq(one, another) {
        true => one.clone(),
        false => Rc::new(Shape { unlisted: Unlisted::Possible, ..Shape::of(one.types | another.types) }),
    }
}

fn both(one: &Rc<Shape>, another: &Rc<Shape>) -> Rc<Shape> {
    match (one.is_unknown() || Rc::ptr_eq(one, another), another.is_unknown()) {
        (true, _) => another.clone(),
        (_, true) => one.clone(),
        _ => {
            let values = one.values.clone().or_else(|| another.values.clone());
            Rc::new(Shape { values, unlisted: Unlisted::Possible, ..Shape::of(one.types & another.types) })
        }
    }
}

/// Reads the shape that a schema describes.
pub(super) fn read(schema: &Value) -> Rc<Shape> {
    SchemaReader { root: schema, targets: HashMap::new() }.shape(schema, 0)
}

struct SchemaReader<'a> {
    root: &'a Value,
    /// A reference that is still being followed stands for the unknown, which ends every cycle.
    targets: HashMap<&'a str, Rc<Shape>>,
}

impl<'a> SchemaReader<'a> {
    fn shape(&mut self, schema: &'a Value, depth: usize) -> Rc<Shape> {
        // An `$id` changes what the references inside it mean.
        let readable = |schema: &&Map<_, _>| depth < MAX_DEPTH && (depth == 0 || !schema.contains_key("$id"));
        let Some(schema) = schema.as_object().filter(readable) else { return Shape::unknown().into() };
        let own = self.own_shape(schema, depth);
        match schema.get("$ref").and_then(Value::as_str).map(|reference| self.target(reference, depth)) {
            Some(target) if own.is_unknown() => target,
            Some(target) if target.is_unknown() => Rc::new(Shape { unlisted: Unlisted::Possible, ..own }),
            Some(target) if target.keys.len() < MAX_KEYS => Rc::new(own.and(&target)),
            Some(_) => Shape::unknown().into(),
            None => Rc::new(own),
        }
    }

    fn target(&mut self, reference: &'a str, depth: usize) -> Rc<Shape> {
        if !self.targets.contains_key(reference) {
            self.targets.insert(reference, Shape::unknown().into());
            let pointer = reference.strip_prefix('#').map(|text| percent_encoding::percent_decode_str(text));
            if let Some(schema) = pointer.and_then(|pointer| self.root.pointer(&pointer.decode_utf8_lossy())) {
                let shape = self.shape(schema, depth + 1);
                self.targets.insert(reference, shape);
            }
        }
        self.targets[reference].clone()
    }

    fn own_shape(&mut self, schema: &'a Map<String, Value>, depth: usize) -> Shape {
        let list = |keyword| schema.get(keyword).and_then(Value::as_array);
        let mut shape = Shape::of(schema.get("type").map_or(ANY, named_types));
        if let Some(values) = list("enum") {
            shape.types &= values.iter().fold(0, |types, value| types | type_of(value));
            shape.values = values.iter().map(comparable).collect::<Option<_>>().map(Rc::new);
        }
        for (name, schema) in schema.get("properties").and_then(Value::as_object).into_iter().flatten() {
            shape.keys.insert(name.as_str().into(), Key { shape: self.shape(schema, depth + 1), required: false });
        }
        for name in list("required").into_iter().flatten().filter_map(Value::as_str) {
            let unlisted = || Key { shape: Shape::unknown().into(), required: true };
            shape.keys.entry(name.into()).or_insert_with(unlisted).required = true;
        }
        if !schema.contains_key("prefixItems") {
            shape.items = schema.get("items").map(|items| self.shape(items, depth + 1));
        }
        let is_map = schema.get("additionalProperties").and_then(Value::as_object).is_some_and(|rest| !rest.is_empty());
        if is_map || MAY_LIST_KEYS.iter().any(|keyword| schema.contains_key(*keyword)) {
            shape.unlisted = Unlisted::Possible;
        } else if shape.types == ANY && shape.keys.is_empty() && shape.items.is_none() {
            shape.unlisted = Unlisted::Unknown;
        }
        shape
    }
}

fn named_types(names: &Value) -> Types {
    match names {
        Value::Array(names) => names.iter().fold(0, |types, name| types | named_types(name)),
        _ => NAMES.iter().find(|(_, name, _)| names == name).map_or(ANY, |(types, ..)| *types),
    }
}

fn type_of(value: &Value) -> Types {
    match value {
        Value::Null => NULL,
        Value::Bool(_) => BOOLEAN,
        Value::Number(number) if number.as_f64().is_some_and(|number| number.fract() == 0.0) => INTEGER,
        Value::Number(_) => NUMBER & !INTEGER,
        Value::String(_) => STRING,
        Value::Array(_) => ARRAY,
        Value::Object(_) => OBJECT,
    }
}

/// Text that is the same for equal scalars, such as `1` and `1.0`.
fn comparable(value: &Value) -> Option<String> {
    match value {
        Value::Array(_) | Value::Object(_) => None,
        Value::Number(number) => number.as_f64().map(|number| (number + 0.0).to_string()),
        _ => Some(value.to_string()),
    }
}

/// One way in which a value cannot meet a schema.
pub(crate) struct Miss {
    /// Such as `items[].sku`; empty for the value itself.
    path: String,
    fault: Fault,
}

enum Fault {
    Absent,
    Type { given: Types, wanted: Types },
    Value { wanted: Rc<HashSet<String>> },
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = if self.path.is_empty() { "the value".into() } else { quoted(&self.path) };
        match &self.fault {
            Fault::Absent => write!(f, "{subject} is needed, but not there"),
            Fault::Type { given, wanted } => {
                write!(f, "{subject} must be {}, but is {}", in_words(*wanted), in_words(*given))
            }
            Fault::Value { wanted } => {
                let mut values: Vec<_> = wanted.iter().map(String::as_str).collect();
                values.sort_unstable();
                write!(f, "{subject} must be one of {}, but never is", printable(&values.join(", "), 200))
            }
        }
    }
}

fn in_words(mut types: Types) -> String {
    let mut words = Vec::new();
    for (named, _, word) in NAMES {
        if types & named != 0 && (named != NUMBER || types & named != INTEGER) {
            words.push(word);
            types &= !named;
        }
    }
    words.join(" or ")
}

/// Why no value of the shape `given` meets `wanted`. Empty if one might.
pub(super) fn misses(given: &Shape, wanted: &Shape) -> Vec<Miss> {
    let mut comparison = Comparison { seen: HashSet::new(), misses: Vec::new() };
    comparison.compare(given, wanted, "", 0);
    comparison.misses.truncate(SHOWN_MISSES);
    comparison.misses
}

struct Comparison {
    seen: HashSet<(*const Shape, *const Shape)>,
    misses: Vec<Miss>,
}

impl Comparison {
    fn compare(&mut self, given: &Shape, wanted: &Shape, path: &str, depth: usize) {
        let spent = depth > MAX_DEPTH || self.seen.len() > MAX_PAIRS || self.misses.len() >= SHOWN_MISSES;
        if spent || given.types == 0 || wanted.types == 0 || !self.seen.insert((given, wanted)) {
            return;
        }
        let shared = given.types & wanted.types;
        let mut miss = |fault| self.misses.push(Miss { path: path.into(), fault });
        if shared == 0 {
            miss(Fault::Type { given: given.types, wanted: wanted.types });
        } else if let (Some(given), Some(wanted)) = (&given.values, &wanted.values)
            && given.is_disjoint(wanted)
        {
            return miss(Fault::Value { wanted: wanted.clone() });
        }
        let meant_for_objects = shared == ANY && given.is_meant_for_objects();
        let wholly_wrong = shared == 0 && wanted.types == OBJECT && path.is_empty();
        if shared == OBJECT || meant_for_objects || wholly_wrong {
            self.compare_keys(given, wanted, path, depth);
        } else if let (ARRAY, Some(given), Some(wanted)) = (shared, &given.items, &wanted.items) {
            self.compare(given, wanted, &format!("{path}[]"), depth + 1);
        }
    }

    fn compare_keys(&mut self, given: &Shape, wanted: &Shape, path: &str, depth: usize) {
        for (name, key) in &wanted.keys {
            let path = || if path.is_empty() { printable(name, 80) } else { format!("{path}.{}", printable(name, 80)) };
            match given.key(name) {
                Some(shape) => self.compare(shape, &key.shape, &path(), depth + 1),
                None if key.required && !given.may_have_any_key() => {
                    self.misses.push(Miss { path: path(), fault: Fault::Absent });
                }
                None => {}
            }
        }
    }
}
