//! JSON Schema, for inputs, outputs and answers.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use jsonschema::json::JsonText;
use jsonschema::{PatternOptions, Validator};
use serde::{Deserialize, Serialize};

use crate::Json;

/// Real schemas take a few kilobytes.
const MAX_BYTES: usize = 1 << 20;
const SHOWN_PROBLEMS: usize = 5;

/// A JSON Schema, compiled when it is first used.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Schema {
    pub(crate) json: Json,
    #[serde(skip)]
    validator: Arc<OnceLock<Result<Validator<JsonText>, String>>>,
}

impl Schema {
    /// Takes `json` if it is a usable schema, and otherwise says why not.
    pub(crate) fn new(json: Json) -> Result<Self, String> {
        let schema = Self { json, validator: Arc::default() };
        schema.validator()?;
        Ok(schema)
    }

    fn validator(&self) -> Result<&Validator<JsonText>, String> {
        self.validator.get_or_init(|| compile(&self.json)).as_ref().map_err(Clone::clone)
    }
}

/// Compiles each distinct schema of a workflow once.
#[derive(Default)]
pub(crate) struct SchemaCache(HashMap<String, Result<Schema, String>>);

impl SchemaCache {
    pub(crate) fn get(&mut self, json: Json) -> Result<Schema, String> {
        self.0.entry(json.to_string()).or_insert_with(|| Schema::new(json)).clone()
    }
}

fn compile(schema: &Json) -> Result<Validator<JsonText>, String> {
    if schema.as_str().len() > MAX_BYTES {
        return Err("the schema is larger than 1 MiB; trim it".into());
    }
    let value: serde_json::Value = schema.to().map_err(|error| error.to_string())?;
    // No `$ref` is fetched, and no pattern can backtrack: steps that nobody trusts bring schemas too.
    let options = jsonschema::options_for::<JsonText>().offline().with_pattern_options(PatternOptions::regex());
    options.build(&value).map_err(|error| match error.instance_path().to_string() {
        place if place.is_empty() => error.to_string(),
        place if place.ends_with("/type") => format!(
            "at {place}: {} is not among \"object\", \"array\", \"string\", \"number\", \"integer\", \"boolean\" and \"null\"",
            error.instance()
        ),
        place => format!("at {place}: {error}"),
    })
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
        let any_object =
            || Schema { json: Json::of(&serde_json::json!({ "type": "object" })), validator: Arc::default() };
        if self.is_empty() { Self(vec![any_object()]) } else { self }
    }

    /// Says where and how `value` misses, if it does. The value itself is left out: it may be huge, or private.
    pub(crate) fn check(&self, value: &Json) -> Result<(), String> {
        if self.is_empty() {
            return Ok(());
        }
        let document = JsonText::parse(value.as_str().as_bytes()).map_err(|error| error.to_string())?;
        for schema in &self.0 {
            let validator = schema.validator()?;
            if !validator.is_valid(document.root()) {
                let problems =
                    validator.iter_errors(document.root()).take(SHOWN_PROBLEMS).map(|problem| {
                        match problem.instance_path().to_string().as_str() {
                            "" => problem.masked().to_string(),
                            place => format!("at {place}: {}", problem.masked()),
                        }
                    });
                return Err(problems.collect::<Vec<_>>().join("; "));
            }
        }
        Ok(())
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
