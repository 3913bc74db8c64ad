//! JSON Schema, for inputs, outputs and answers.

mod cost;
mod formats;
mod required;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Once, OnceLock};

use jsonschema::json::{Json as Representation, JsonText, SerdeJson};
use jsonschema::{PatternOptions, Retrieve, ValidationError, ValidationOptions, Validator};
use serde::{Deserialize, Serialize};

use super::units::printable;
use crate::{Json, JsonError};
use cost::Cost;

/// Real schemas take a few kilobytes.
const MAX_BYTES: usize = 1 << 20;
/// What all of a schema's patterns may compile to.
const MAX_PATTERN_BYTES: usize = 96 << 20;
const SHOWN_PROBLEMS: usize = 5;
/// The most errors that may be gathered to explain one miss.
const MOST_ERRORS: u64 = 1_000_000;
const TYPES: &str = r#""object", "array", "string", "number", "integer", "boolean" and "null""#;

/// A JSON Schema, compiled when it is first used.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Schema {
    pub(crate) json: Json,
    #[serde(skip)]
    compiled: Arc<OnceLock<Result<Compiled, String>>>,
}

impl Schema {
    /// Takes `json` if it is a usable schema, and otherwise says why not.
    pub(crate) fn new(json: Json) -> Result<Self, String> {
        let schema = Self::unchecked(json);
        schema.compiled()?;
        Ok(schema)
    }

    fn unchecked(json: Json) -> Self {
        Self { json, compiled: Arc::default() }
    }

    /// Why it is no usable schema, if it is not.
    pub(crate) fn fault(&self) -> Option<String> {
        self.compiled().err()
    }

    fn compiled(&self) -> Result<&Compiled, String> {
        self.compiled.get_or_init(|| compile(&self.json)).as_ref().map_err(Clone::clone)
    }

    fn tree_validator(&self) -> Result<&Validator, String> {
        let build = || parsed(&self.json).and_then(|it| options::<SerdeJson>(&it).build(&it).map_err(explain_fault));
        Ok(self.compiled()?.tree_validator.get_or_init(build).as_ref()?)
    }

    /// `root` is `value` in the form that `validator` reads.
    fn check<'a, F: Representation>(
        &self,
        validator: &'a Validator<F>,
        root: F::Node<'a>,
        value: &Json,
    ) -> Result<(), String> {
        if validator.is_valid(root.clone()) {
            return Ok(());
        }
        let cost = self.compiled()?.cost.get_or_init(|| Cost::of(&parsed(&self.json)?)).as_ref()?;
        let problems: Vec<_> = match cost.most_errors(value) {
            ..MOST_ERRORS => validator.iter_errors(root).take(SHOWN_PROBLEMS).collect(),
            _ if cost.has_alternatives => return Err("it is too large or too deep to say where".into()),
            _ => validator.validate(root).err().into_iter().collect(),
        };
        Err(problems.iter().map(explain).collect::<Vec<_>>().join("; "))
    }
}

/// Compiles each distinct schema of a workflow once.
#[derive(Default)]
pub(crate) struct SchemaCache(HashMap<String, Schema>);

impl SchemaCache {
    /// The caller asks it for its [`Schema::fault`].
    pub(crate) fn get(&mut self, json: Json) -> Schema {
        self.0.entry(json.to_string()).or_insert_with(|| Schema::unchecked(json)).clone()
    }
}

fn any_object() -> Schema {
    Schema::unchecked(Json::of(&serde_json::json!({ "type": "object" })))
}

/// A process's first schema also pays for compiling the meta-schema, which takes longer than the rest of a small
/// load. This has another thread start on that.
pub(crate) fn warm_up() {
    static STARTED: Once = Once::new();
    // Without the thread, the first schema just does the work itself.
    STARTED.call_once(|| drop(std::thread::Builder::new().spawn(|| any_object().fault())));
}

type Options<F> = ValidationOptions<'static, Arc<dyn Retrieve>, F>;

struct Compiled {
    validator: Validator<JsonText>,
    /// For values with the key that `serde_json` reserves, parts of which the other validator would misread.
    tree_validator: OnceLock<Result<Validator, String>>,
    /// For a schema without references, worked out only once a value has missed it.
    cost: OnceLock<Result<Cost, String>>,
}

fn parsed(schema: &Json) -> Result<serde_json::Value, String> {
    schema.to().map_err(|error| error.to_string())
}

fn compile(schema: &Json) -> Result<Compiled, String> {
    if schema.as_str().len() > MAX_BYTES {
        return Err("the schema is larger than 1 MiB; trim it".into());
    }
    let value = parsed(schema)?;
    let is_long = |names: &serde_json::Value| names.as_array().is_some_and(|names| names.len() > required::LONG);
    let options = match count(&value, &|key, names| (key == "required" && is_long(names)).into()) {
        0 => options(&value),
        _ => options(&value).with_keyword("required", required::keyword),
    };
    let validator = options.build(&value).map_err(explain_fault)?;
    let references = count(&value, &|key, _| matches!(key, "$ref" | "$dynamicRef" | "$recursiveRef").into());
    let cost = if references > 0 { OnceLock::from(Ok(Cost::of(&value)?)) } else { OnceLock::new() };
    Ok(Compiled { validator, tree_validator: OnceLock::new(), cost })
}

fn options<F: Representation>(schema: &serde_json::Value) -> Options<F> {
    // No `$ref` is fetched, and no pattern can backtrack: steps that nobody trusts bring schemas too.
    let patterns = count(schema, &|key, value| match key {
        "pattern" => 1,
        "patternProperties" => value.as_object().map_or(0, |patterns| patterns.len()),
        _ => 0,
    });
    let patterns = PatternOptions::regex().size_limit(MAX_PATTERN_BYTES / patterns.max(8));
    formats::alike_in_every_draft(jsonschema::options_for().offline().with_pattern_options(patterns))
}

fn explain_fault(error: ValidationError) -> String {
    match error.instance_path().to_string() {
        place if place.is_empty() => error.to_string(),
        place if place.ends_with("/type") => format!("at {place}: {} is not among {TYPES}", error.instance()),
        place => format!("at {place}: {error}"),
    }
}

/// Adds up `weigh` over every member of every object in `value`.
fn count(value: &serde_json::Value, weigh: &dyn Fn(&str, &serde_json::Value) -> usize) -> usize {
    match value {
        serde_json::Value::Object(keys) => {
            keys.iter().map(|(key, value)| weigh(key, value) + count(value, weigh)).sum()
        }
        serde_json::Value::Array(items) => items.iter().map(|item| count(item, weigh)).sum(),
        _ => 0,
    }
}

fn explain(problem: &ValidationError) -> String {
    let message = printable(&problem.masked().to_string(), 400);
    match problem.instance_path().to_string().as_str() {
        "" => message,
        place => format!("at {}: {message}", printable(place, 200)),
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.json.fmt(f)
    }
}

/// The schemas that one value has to meet: its node's, and the one that its step describes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Schemas(pub(crate) Vec<Schema>);

impl Schemas {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds those of `others` that it lacks.
    pub(crate) fn add(&mut self, others: &Schemas) {
        for schema in &others.0 {
            if !self.0.iter().any(|held| held.json == schema.json) {
                self.0.push(schema.clone());
            }
        }
    }

    /// These, or if there are none, what an answer has to meet by default.
    pub(crate) fn or_any_object(self) -> Self {
        if self.is_empty() { Self(vec![any_object()]) } else { self }
    }

    /// Says where and how `value` misses, if it does. The value itself is left out: it may be huge, or private.
    pub(crate) fn check(&self, value: &Json) -> Result<(), String> {
        if self.is_empty() {
            return Ok(());
        }
        let unreadable = |error: JsonError| printable(&format!("it cannot be checked, as {error}"), 400);
        if value.has_reserved_key() {
            let tree = value.to().map_err(unreadable)?;
            return self.0.iter().try_for_each(|schema| schema.check(schema.tree_validator()?, &tree, value));
        }
        let document = JsonText::parse(value.as_str().as_bytes()).map_err(|error| unreadable(value.explain(error)))?;
        self.0.iter().try_for_each(|schema| schema.check(&schema.compiled()?.validator, document.root(), value))
    }

    /// One schema that stands for all of them.
    pub(crate) fn as_json(&self) -> Json {
        match self.0.as_slice() {
            [] => Json::empty_object(),
            [only] => only.json.clone(),
            several => {
                // An `$id` of its own keeps each schema's local references pointing into itself.
                let named = |(index, schema): (usize, &Schema)| {
                    schema.json.laid_over(&Json::of(&serde_json::json!({ "$id": format!("urn:wasmstep:{index}") })))
                };
                let all: Vec<_> = several.iter().enumerate().map(named).collect();
                Json::of(&std::collections::BTreeMap::from([("allOf", all)]))
            }
        }
    }
}
