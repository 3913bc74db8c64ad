//! `required`, for long lists. The validator's own searches the whole object again for each name.

use indexmap::IndexSet;
use jsonschema::json::{Json, JsonText, Node, Object};
use jsonschema::paths::Location;
use jsonschema::{Keyword, ValidationError};
use serde_json::{Map, Value};

/// Up to this many searches cost less than hashing every key.
pub(super) const LONG: usize = 64;

type Instance<'i> = <JsonText as Json>::Node<'i>;

struct Required(IndexSet<String>);

pub(super) fn keyword<'a>(
    _: &'a Map<String, Value>,
    names: &'a Value,
    _: Location,
) -> Result<Box<dyn for<'i> Keyword<'i, JsonText>>, ValidationError<'a>> {
    let names = names.as_array().into_iter().flatten().filter_map(Value::as_str);
    Ok(Box::new(Required(names.map(String::from).collect())))
}

impl Required {
    fn missing(&self, instance: &Instance<'_>) -> impl Iterator<Item = &str> {
        let object = instance.as_object();
        let mut is_met = vec![object.is_none(); self.0.len()];
        for (name, _) in object.iter().flat_map(Object::members) {
            self.0.get_index_of(name.as_ref()).into_iter().for_each(|index| is_met[index] = true);
        }
        self.0.iter().zip(is_met).filter(|(_, is_met)| !is_met).map(|(name, _)| name.as_str())
    }
}

impl<'i> Keyword<'i, JsonText> for Required {
    fn validate(&self, instance: Instance<'i>) -> Result<(), ValidationError<'i>> {
        let missing = self.missing(&instance).next();
        missing.map_or(Ok(()), |name| {
            Err(ValidationError::custom(format!("{} is a required property", Value::from(name))))
        })
    }

    fn is_valid(&self, instance: Instance<'i>) -> bool {
        self.missing(&instance).next().is_none()
    }
}
