use schemars::JsonSchema;
use schemars::generate::{Contract, SchemaSettings};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Error, Result, ctx};

/// Schemas are made only when the host asks for them, never in an execution.
type LazySchema = fn(Contract) -> Value;

/// A function, and what the host should know about it. Hand it to [`export!`](crate::export).
pub struct Step<I, O> {
    run: fn(I) -> Result<O>,
    description: Option<&'static str>,
    config: Option<LazySchema>,
    suspension: Option<(&'static str, LazySchema)>,
}

impl<I: DeserializeOwned + JsonSchema, O: Serialize + JsonSchema> Step<I, O> {
    /// A step that calls `run`. Its argument gives the input schema, and its result the output schema.
    pub fn new(run: fn(I) -> Result<O>) -> Self {
        Self { run, description: None, config: None, suspension: None }
    }

    /// Says in a sentence what the step does.
    pub fn description(self, description: &'static str) -> Self {
        Self { description: Some(description), ..self }
    }

    /// Has the node's `config` checked against `C` when the workflow is loaded.
    pub fn config<C: JsonSchema>(self) -> Self {
        Self { config: Some(schema::<C>), ..self }
    }

    /// Lets the step [suspend](ctx::suspend). When answered with an `A` it runs again from its top.
    pub fn suspends_again<A: JsonSchema>(self) -> Self {
        Self { suspension: Some(("again", schema::<A>)), ..self }
    }

    /// Lets the step [suspend](ctx::suspend). When answered with an `A` it is finished, and the
    /// next step gets the answer.
    pub fn suspends_next<A: JsonSchema>(self) -> Self {
        Self { suspension: Some(("next", schema::<A>)), ..self }
    }

    /// Runs the function on JSON text, as the host does.
    pub fn execute(&self, input: &str) -> Result<String> {
        let output = (self.run)(ctx::read("the input", input)?);
        crate::flush_stdout();
        serde_json::to_string(&output?)
            .map_err(|error| Error::permanent(format_args!("cannot write the output as JSON: {error}")))
    }

    /// What the step tells the host about itself.
    pub fn describe(&self) -> Value {
        let entries = [
            ("description", self.description.map(Value::from)),
            ("input", Some(schema::<I>(Contract::Deserialize))),
            ("output", Some(schema::<O>(Contract::Serialize))),
            ("config", self.config.map(|schema| schema(Contract::Deserialize))),
            ("suspend", self.suspension.map(|(mode, _)| mode.into())),
            ("answer", self.suspension.map(|(_, schema)| schema(Contract::Deserialize))),
        ];
        let mut present = Map::new();
        present.extend(entries.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));
        present.into()
    }
}

fn schema<T: JsonSchema>(contract: Contract) -> Value {
    let mut settings = SchemaSettings::draft2020_12();
    settings.contract = contract;
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    settings.into_generator().into_root_schema_for::<T>().into()
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Order {
        id: u128,
        #[serde(default)]
        note: String,
    }

    fn echo() -> Step<Order, Order> {
        Step::new(Ok)
    }

    #[test]
    fn a_defaulted_field_is_optional_going_in_and_promised_coming_out() {
        let described = echo().describe();
        assert_eq!(described["input"]["required"], json!(["id"]));
        assert_eq!(described["output"]["required"], json!(["id", "note"]));
        assert_eq!(described.get("suspend"), None);
    }

    #[test]
    fn a_suspending_step_describes_its_answer() {
        let described = echo().suspends_next::<bool>().describe();
        assert_eq!((&described["suspend"], &described["answer"]["type"]), (&json!("next"), &json!("boolean")));
    }

    #[test]
    fn values_keep_every_digit_and_character() {
        let order = r#"{"id":123456789012345678901234567890,"note":"é🦀"}"#;
        assert_eq!(echo().execute(order).unwrap(), order);
    }

    #[test]
    fn an_input_of_the_wrong_type_fails_for_good_and_other_errors_do_not() {
        let error = echo().execute("{}").unwrap_err();
        assert!(error.is_permanent() && error.to_string().contains("missing field `id`"), "{error}");

        let error = Step::new(|text: String| Ok(text.parse::<u8>()?)).execute(r#""x""#).unwrap_err();
        assert_eq!(error, Error::new("invalid digit found in string"));
    }
}
