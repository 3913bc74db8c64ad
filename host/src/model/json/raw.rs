//! Passing text through `serde_json` as it is, in the way of its `RawValue`.
//!
//! That way is a struct with a reserved name. `RawValue` itself refuses any object that begins with the name as its
//! key, and `Value` takes such an object for the text in it, though it is JSON like any other.

use std::fmt;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::de::{Error, MapAccess, Unexpected, Visitor};
use serde::ser::SerializeStruct;
use serde::{Deserializer, Serializer};

use super::{Json, JsonKind, string_end};

const RESERVED: &str = "$serde_json::private::RawValue";

impl Json {
    /// Whether any object in it begins with the reserved key, however that is spelt.
    pub(crate) fn has_reserved_key(&self) -> bool {
        static OPENINGS: LazyLock<[Finder; 2]> = LazyLock::new(|| [r#"{"$"#, r#"{"\"#].map(Finder::new));
        let text = self.as_str();
        let is_reserved = |brace: usize| {
            let key = &text[brace + 1..string_end(text.as_bytes(), brace + 1)];
            key.len() > RESERVED.len() && serde_json::from_str::<String>(key).is_ok_and(|key| key == RESERVED)
        };
        text.len() > RESERVED.len() && OPENINGS.iter().any(|it| it.find_iter(text.as_bytes()).any(is_reserved))
    }
}

pub(super) fn serialize<S: Serializer>(json: &Json, serializer: S) -> Result<S::Ok, S::Error> {
    // The serializer may be building a `Value`, which would misread the key in text.
    match json.kind() {
        JsonKind::Array if json.has_reserved_key() => serializer.collect_seq(json.elements()),
        JsonKind::Object if json.has_reserved_key() => {
            serializer.collect_map(json.members().map(|(key, member)| (key, Json::value_of(member))))
        }
        _ => {
            let mut raw = serializer.serialize_struct(RESERVED, 1)?;
            raw.serialize_field(RESERVED, json.as_str())?;
            raw.end()
        }
    }
}

/// The text of the next value, unchecked.
pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    struct Text;

    impl<'de> Visitor<'de> for Text {
        type Value = String;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("any JSON value")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<String, A::Error> {
            match map.next_entry::<String, String>()? {
                Some((key, text)) if key == RESERVED => Ok(text),
                _ => Err(A::Error::invalid_type(Unexpected::Map, &self)),
            }
        }
    }

    deserializer.deserialize_newtype_struct(RESERVED, Text)
}
