//! The form that an answer's schema calls for, and the answer that a filled one stands for.

use indexmap::IndexMap;

use crate::model::json::JsonKind;
use crate::{ErrorCode, Json, Result};

/// What a browser sent, by the name of each control.
pub(super) type Entries = IndexMap<String, String>;

/// The control that holds a whole answer, where that is not an object with known fields.
const WHOLE: &str = "$answer";

/// The button. It has a name so that a person's form is never empty, as a machine's stray POST is.
pub(super) const SEND: &str = "$send";

/// How many references and `allOf`s are followed on the way to one value's keywords.
const MAX_HOPS: usize = 32;

pub(super) struct Form {
    pub(super) fields: Vec<Field>,
    is_object: bool,
}

pub(super) struct Field {
    pub(super) name: String,
    pub(super) label: String,
    pub(super) help: Option<String>,
    pub(super) is_required: bool,
    pub(super) control: Control,
    /// What it holds at first.
    pub(super) preset: String,
}

#[derive(Debug, PartialEq)]
pub(super) enum Control {
    /// Each option's label and value.
    Choice(Vec<(String, Json)>),
    Number,
    Text,
    Json,
    /// JSON if it reads as that, and otherwise text.
    Any,
}

/// A schema with those that it takes in by `$ref` or `allOf`.
struct Keywords(Vec<Json>);

impl Keywords {
    fn of(schema: Json, root: &Json) -> Self {
        let (mut all, mut pending) = (Vec::new(), vec![schema]);
        while let Some(schema) = pending.pop().filter(|_| all.len() < MAX_HOPS) {
            let pointer = schema.get("$ref").and_then(|it| it.to::<String>().ok());
            let keys = pointer.as_deref().and_then(|it| it.strip_prefix("#/")).map(|it| it.split('/'));
            pending.extend(keys.and_then(|mut keys| keys.try_fold(root.clone(), |at, key| at.get(key))));
            pending.extend(schema.get("allOf").iter().flat_map(Json::elements));
            all.push(schema);
        }
        Self(all)
    }

    fn each<T: serde::de::DeserializeOwned>(&self, keyword: &str) -> impl Iterator<Item = T> {
        self.0.iter().filter_map(move |schema| schema.get(keyword)?.to().ok())
    }

    fn first<T: serde::de::DeserializeOwned>(&self, keyword: &str) -> Option<T> {
        self.each(keyword).next()
    }

    /// Its one type, leaving `null` aside.
    fn kind(&self) -> Option<String> {
        let mut kinds = self.first::<Vec<String>>("type").unwrap_or_default();
        kinds.retain(|kind| kind != "null");
        self.first("type").or(kinds.pop().filter(|_| kinds.is_empty()))
    }
}

impl Form {
    pub(super) fn of(schema: &Json) -> Self {
        let keywords = Keywords::of(schema.clone(), schema);
        let required: Vec<_> = keywords.each::<Vec<String>>("required").flatten().collect();
        let mut properties: IndexMap<_, _> = keywords.each::<IndexMap<String, Json>>("properties").flatten().collect();
        for name in &required {
            properties.entry(name.clone()).or_insert_with(Json::empty_object);
        }
        let is_object = keywords.kind().is_none_or(|kind| kind == "object") && keywords.first::<Json>("enum").is_none();
        if properties.is_empty() || !is_object {
            return Self { fields: vec![Field::of(WHOLE, &keywords, !is_object)], is_object };
        }
        let field =
            |(name, own): (String, Json)| Field::of(&name, &Keywords::of(own, schema), required.contains(&name));
        Self { fields: properties.into_iter().map(field).collect(), is_object }
    }

    /// A field that was left empty is left out. One that the form does not have is kept, for the schema to judge.
    pub(super) fn read(&self, entries: &Entries) -> Result<Json> {
        let mut members = IndexMap::new();
        for (name, text) in entries.iter().filter(|(name, text)| *name != SEND && !text.trim().is_empty()) {
            let field = self.fields.iter().find(|field| field.name == *name);
            let value = field.map_or(&Control::Any, |field| &field.control).read(text).map_err(|cause| {
                ErrorCode::InvalidAnswer.because(format!("{}: {cause}", field.map_or(name, |field| &field.label)))
            })?;
            members.insert(name.as_str(), value);
        }
        if members.is_empty() && !entries.contains_key(SEND) {
            let message = "no field has a value; fill in the form, or send JSON with `Content-Type: application/json`";
            return Err(ErrorCode::InvalidAnswer.because(message));
        }
        match members.swap_remove(WHOLE) {
            Some(whole) => Ok(whole),
            None if !self.is_object => Err(ErrorCode::InvalidAnswer.because("the answer is empty")),
            None => Json::from_value(&members).map_err(|error| ErrorCode::InvalidAnswer.because(error.to_string())),
        }
    }
}

impl Field {
    fn of(name: &str, keywords: &Keywords, is_required: bool) -> Self {
        let either =
            |yes: &str, no: &str| Control::Choice(vec![(yes.into(), Json::of(&true)), (no.into(), Json::of(&false))]);
        let options = keywords.first::<Vec<Json>>("enum").or_else(|| keywords.first("const").map(|only| vec![only]));
        let control = match (options, keywords.kind().as_deref()) {
            (Some(options), _) => Control::Choice(options.into_iter().map(|value| (words(&value), value)).collect()),
            // `required: [approved]` alone is the usual way to ask for a verdict.
            (_, Some("boolean") | None) if name == "approved" => either("Approve", "Reject"),
            (_, Some("boolean")) => either("Yes", "No"),
            (_, Some("number" | "integer")) => Control::Number,
            (_, Some("string")) => Control::Text,
            (_, None) if name != WHOLE => Control::Any,
            _ => Control::Json,
        };
        let preset = keywords.first::<Json>("default").map(|value| match control {
            Control::Json => value.to_string(),
            _ => words(&value),
        });
        Self {
            name: name.into(),
            label: keywords.first("title").unwrap_or_else(|| if name == WHOLE { "answer" } else { name }.into()),
            help: keywords.first("description"),
            is_required,
            control,
            preset: preset.unwrap_or_default(),
        }
    }
}

impl Control {
    fn read(&self, text: &str) -> Result<Json, String> {
        let as_text = || Json::of(&text.replace("\r\n", "\n"));
        match self {
            Self::Choice(options) => {
                let chosen = options.iter().find(|(_, value)| words(value).eq(text));
                chosen.map(|(_, value)| value.clone()).ok_or_else(|| "choose one of the options".into())
            }
            // A browser also lets `.5` and `007` through.
            Self::Number => (Json::parse(text).ok().filter(|value| value.kind() == JsonKind::Number))
                .or_else(|| Json::parse(text.trim().parse::<f64>().ok()?.to_string()).ok())
                .ok_or_else(|| "write a number, such as 12.5".into()),
            Self::Text => Ok(as_text()),
            Self::Json => Json::parse(text).map_err(|error| format!("this has to be JSON: {error}")),
            Self::Any => Ok(Json::parse(text).unwrap_or_else(|_| as_text())),
        }
    }
}

/// Text as itself, and any other value as JSON.
pub(super) fn words(value: &Json) -> String {
    value.to().unwrap_or_else(|_| value.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(schema: &str, body: &str) -> Result<String, String> {
        let entries = url::form_urlencoded::parse(body.as_bytes()).into_owned().collect();
        let answer = Form::of(&schema.parse().unwrap()).read(&entries);
        answer.map(|answer| answer.to_string()).map_err(|error| error.message)
    }

    #[test]
    fn each_field_is_read_as_its_type() {
        let schema = r##"{"$defs":{"size":{"enum":["S",2]}},"properties":{"ok":{"type":"boolean"},"n":{"type":"number"},
            "note":{"type":["string","null"]},"size":{"$ref":"#/$defs/size"},"tags":{"type":"array"}}}"##;
        let all = "ok=false&n=9007199254740993&note=true%0D%0A2&size=2&tags=[1]&%24send=";
        assert_eq!(
            read(schema, all).unwrap(),
            r#"{"ok":false,"n":9007199254740993,"note":"true\n2","size":2,"tags":[1]}"#
        );
        assert_eq!(read(schema, "n=.5&note=").unwrap(), r#"{"n":0.5}"#);
        for bad in ["ok=off", "n=NaN", "n=1,5", "size=M", "tags=a", ""] {
            assert!(read(schema, bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_rejection_is_never_truthy_text() {
        for schema in [r#"{"required":["approved"]}"#, r#"{"type":"object"}"#] {
            assert_eq!(read(schema, "approved=false").unwrap(), r#"{"approved":false}"#);
        }
        assert!(read(r#"{"required":["approved"]}"#, "approved=no").is_err());
        assert!(read(r#"{"type":"object"}"#, "false").is_err());
    }

    #[test]
    fn an_answer_without_fields_is_one_control() {
        assert_eq!(read(r#"{"type":"object"}"#, "%24answer=&%24send=").unwrap(), "{}");
        assert_eq!(read(r#"{"type":"string"}"#, "%24answer=12").unwrap(), r#""12""#);
        assert_eq!(read(r#"{"enum":["a","b"]}"#, "%24answer=b").unwrap(), r#""b""#);
        assert!(
            read(r##"{"$ref":"#/$defs/a","$defs":{"a":{"$ref":"#/$defs/a"}},"type":"integer"}"##, "%24send=").is_err()
        );
    }
}
