//! JSON as exact text: checked once where it enters, then shared by reference.

mod raw;
mod sharing;

use std::any::TypeId;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::mem::{ManuallyDrop, transmute_copy};
use std::str::FromStr;
use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use serde::de::{DeserializeOwned, Error as _, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::hash::RandomState;
pub(crate) use sharing::{WeakJson, with_shared_values};

/// The deepest nesting of arrays and objects that a value may have.
pub const MAX_DEPTH: usize = 64;

const USUAL_MEMBERS: usize = 14;

/// A JSON value, kept as compact text so that no digit, character or key order ever changes.
///
/// Cloning is cheap.
///
/// ```
/// let order: wasmstep::Json = r#"{ "id": 9007199254740993, "rate": 0.10 }"#.parse()?;
/// assert_eq!(order.as_str(), r#"{"id":9007199254740993,"rate":0.10}"#);
/// # Ok::<(), wasmstep::JsonError>(())
/// ```
#[derive(Clone)]
pub struct Json(Arc<Box<str>>);

/// Why some text is not acceptable as [`Json`].
#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    /// It is malformed, or does not fit the Rust type asked for.
    #[error(transparent)]
    Malformed(#[from] serde_json::Error),
    /// It nests too deeply.
    #[error("nested deeper than {MAX_DEPTH} levels at byte {0}; flatten it")]
    TooDeep(usize),
    /// It escapes half of a UTF-16 pair, which is no character.
    #[error("a lone surrogate at byte {0}; escape both halves of the character, or neither")]
    LoneSurrogate(usize),
}

/// The JSON type of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum JsonKind {
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
}

impl fmt::Display for JsonKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Null => "nothing",
            Self::Boolean => "a boolean",
            Self::Number => "a number",
            Self::String => "text",
            Self::Array => "an array",
            Self::Object => "an object",
        })
    }
}

impl Json {
    /// Checks `text` and drops the white space between its tokens.
    pub fn parse(text: impl Into<String>) -> Result<Self, JsonError> {
        Self::checked(text.into(), MAX_DEPTH)
    }

    fn checked(text: String, max_depth: usize) -> Result<Self, JsonError> {
        serde_json::from_str::<IgnoredAny>(&text)?;
        Ok(Self::trusted(compact(&text, max_depth)?.unwrap_or(text)))
    }

    /// Checks text that the host wrote, at any depth.
    pub(crate) fn stored(text: String) -> Result<Self, JsonError> {
        Self::checked(text, usize::MAX)
    }

    /// For `deserialize_with`: a value from outside, held to all the rules of [`Json::parse`].
    #[cfg(feature = "server")]
    pub(crate) fn deserialize_checked<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(raw::deserialize(deserializer)?).map_err(D::Error::custom)
    }

    /// The JSON form of a Rust value.
    pub fn from_value(value: &(impl Serialize + ?Sized)) -> Result<Self, JsonError> {
        Self::parse(serde_json::to_string(value)?)
    }

    /// `null`.
    pub fn null() -> Self {
        static NULL: LazyLock<Json> = LazyLock::new(|| Json::trusted("null".into()));
        NULL.clone()
    }

    /// `{}`.
    pub fn empty_object() -> Self {
        static EMPTY: LazyLock<Json> = LazyLock::new(|| Json::trusted("{}".into()));
        EMPTY.clone()
    }

    /// The value as compact text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Reads the value into a Rust type.
    pub fn to<T: DeserializeOwned>(&self) -> Result<T, JsonError> {
        if typeid::of::<T>() == TypeId::of::<Value>() && self.has_reserved_key() {
            let tree = ManuallyDrop::new(self.tree("")?);
            // SAFETY: `T` is `Value`, which has no lifetime for `typeid` to overlook, and the original is not dropped.
            return Ok(unsafe { transmute_copy::<Value, T>(&tree) });
        }
        serde_json::from_str(self.as_str()).map_err(|error| self.explain(error))
    }

    /// Builds the tree that `serde_json` would, if it had no reserved key. `pointer` is where this value stands.
    fn tree(&self, pointer: &str) -> Result<Value, JsonError> {
        let child =
            |key: &str, value: Json| value.tree(&format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1")));
        match self.kind() {
            JsonKind::Array => self.elements().enumerate().map(|(index, it)| child(&index.to_string(), it)).collect(),
            JsonKind::Object => {
                self.members().map(|(key, it)| child(&key, Self::value_of(it)).map(|value| (key, value))).collect()
            }
            // Of all scalars, only a number can be well-formed and still not fit.
            _ => serde_json::from_str(self.as_str()).map_err(|_| {
                let place = if pointer.is_empty() { String::new() } else { format!(" at {pointer:.200}") };
                let why = format!("the number{place} is too large for a 64-bit float (1.8e308); write it as text");
                serde_json::Error::custom(why).into()
            }),
        }
    }

    /// Words an error from reading this value, for which `serde_json` gives only a column of the compact text.
    pub(crate) fn explain(&self, error: serde_json::Error) -> JsonError {
        // The text is well-formed, so a fault of syntax is a number's range or the depth.
        let is_range = error.is_syntax() && self.extent().0 <= 2 * MAX_DEPTH;
        is_range.then(|| self.tree("").err()).flatten().unwrap_or(error.into())
    }

    /// The member of that name, if this is an object that has one.
    pub fn get(&self, key: &str) -> Option<Json> {
        let (_, member) = self.members().filter(|(name, _)| name == key).last()?;
        Some(Self::value_of(member))
    }

    pub(crate) fn value_of(member: &str) -> Json {
        Self::trusted(member[string_end(member.as_bytes(), 0) + 1..].into())
    }

    /// Wraps text that is known to be one compact, well-formed value.
    fn trusted(text: String) -> Self {
        Self(Arc::new(text.into_boxed_str()))
    }

    /// The JSON form of one of the host's own values, which may wrap values of the greatest depth.
    pub(crate) fn of(value: &(impl Serialize + ?Sized)) -> Self {
        Self::trusted(serde_json::to_string(value).expect("the host's own types are plain data"))
    }

    pub(crate) fn kind(&self) -> JsonKind {
        match self.as_str().as_bytes()[0] {
            b'n' => JsonKind::Null,
            b't' | b'f' => JsonKind::Boolean,
            b'"' => JsonKind::String,
            b'[' => JsonKind::Array,
            b'{' => JsonKind::Object,
            _ => JsonKind::Number,
        }
    }

    /// Whether JavaScript takes the value for true.
    pub(crate) fn is_truthy(&self) -> bool {
        match self.kind() {
            JsonKind::Number => self.as_str().parse() != Ok(0.0),
            _ => !matches!(self.as_str(), "null" | "false" | "\"\""),
        }
    }

    /// How deeply it nests, and at most how many values it holds.
    pub(crate) fn extent(&self) -> (usize, usize) {
        let bytes = self.as_str().as_bytes();
        let (mut at, mut depth, mut deepest, mut values) = (0, 0, 0, 1);
        while at < bytes.len() {
            match bytes[at] {
                b'"' => at = string_end(bytes, at) - 1,
                b'[' | b'{' => (depth, deepest, values) = (depth + 1, deepest.max(depth + 1), values + 1),
                b']' | b'}' => depth -= 1,
                b',' => values += 1,
                _ => {}
            }
            at += 1;
        }
        (deepest, values)
    }

    /// Whether the two differ in nothing but the order and the spelling of keys and strings.
    pub(crate) fn means_the_same_as(&self, other: &Json) -> bool {
        let fields = |json: &Json| -> BTreeMap<String, Json> {
            json.members().map(|(key, member)| (key.into_owned(), Self::value_of(member))).collect()
        };
        let all_same = |ours: Vec<Json>, theirs: Vec<Json>| {
            ours.len() == theirs.len() && ours.iter().zip(&theirs).all(|(a, b)| a.means_the_same_as(b))
        };
        match (self.kind(), other.kind()) {
            _ if self == other => true,
            (JsonKind::String, JsonKind::String) => self.to::<String>().ok() == other.to().ok(),
            (JsonKind::Array, JsonKind::Array) => all_same(self.elements().collect(), other.elements().collect()),
            (JsonKind::Object, JsonKind::Object) => {
                let (ours, theirs) = (fields(self), fields(other));
                ours.keys().eq(theirs.keys()) && all_same(ours.into_values().collect(), theirs.into_values().collect())
            }
            _ => false,
        }
    }

    /// The elements of an array; none for any other value.
    pub(crate) fn elements(&self) -> impl Iterator<Item = Json> {
        self.parts(JsonKind::Array).map(|part| Self::trusted(part.into()))
    }

    /// This object's keys laid over those of `base`, one level deep. Unless both are objects, just this.
    pub(crate) fn laid_over(&self, base: &Json) -> Json {
        if self.kind() != JsonKind::Object || base.kind() != JsonKind::Object || base.as_str() == "{}" {
            return self.clone();
        }
        // Most steps give back the keys that they were handed, in their order, and then `base` adds nothing.
        let mut own = self.members();
        if base.members().all(|(key, _)| own.next().is_some_and(|(own, _)| own == key)) {
            return self.clone();
        }
        let mut members = IndexMap::with_capacity_and_hasher(USUAL_MEMBERS, RandomState::default());
        members.extend(base.members().chain(self.members()));
        let mut text = String::with_capacity(members.values().map(|member| member.len() + 1).sum::<usize>() + 1);
        for member in members.values() {
            text.push(if text.is_empty() { '{' } else { ',' });
            text.push_str(member);
        }
        text.push('}');
        if text == self.as_str() { self.clone() } else { Self::trusted(text) }
    }

    /// Each key of an object, decoded, with the text of its whole `"key":value` member.
    pub(crate) fn members(&self) -> impl Iterator<Item = (Cow<'_, str>, &str)> {
        self.parts(JsonKind::Object).map(|member| {
            let quoted = &member[..string_end(member.as_bytes(), 0)];
            let key = match quoted.contains('\\') {
                true => Cow::Owned(serde_json::from_str(quoted).expect("the key was checked")),
                false => Cow::Borrowed(&quoted[1..quoted.len() - 1]),
            };
            (key, member)
        })
    }

    /// The text between the top-level commas of a container of that kind.
    fn parts(&self, kind: JsonKind) -> impl Iterator<Item = &str> {
        let text = self.as_str();
        let mut rest = if self.kind() == kind { &text[1..text.len() - 1] } else { "" };
        std::iter::from_fn(move || {
            let (bytes, mut at, mut depth) = (rest.as_bytes(), 0, 0);
            while at < bytes.len() {
                match bytes[at] {
                    b'"' => at = string_end(bytes, at) - 1,
                    b'[' | b'{' => depth += 1,
                    b']' | b'}' => depth -= 1,
                    b',' if depth == 0 => break,
                    _ => {}
                }
                at += 1;
            }
            let part = &rest[..at];
            rest = rest.get(at + 1..).unwrap_or("");
            (at > 0).then_some(part)
        })
    }
}

/// The index just past the well-formed string that opens at `start`.
fn string_end(bytes: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    loop {
        at = next_special(bytes, at);
        if bytes[at] == b'"' {
            return at + 1;
        }
        at += 2;
    }
}

/// The index of the next quote or backslash inside a well-formed string.
fn next_special(bytes: &[u8], from: usize) -> usize {
    // Most strings are short, and end before a vector search has paid for its set-up.
    let head = &bytes[from..bytes.len().min(from + 12)];
    let found = head.iter().position(|byte| matches!(byte, b'"' | b'\\'));
    from + found.or_else(|| memchr::memchr2(b'"', b'\\', &bytes[from..])).expect("the string is closed")
}

/// Applies the rules that `serde_json` leaves out to well-formed text. Returns a copy if it had white space.
fn compact(text: &str, max_depth: usize) -> Result<Option<String>, JsonError> {
    let bytes = text.as_bytes();
    let (mut at, mut depth, mut copied, mut copy) = (0, 0, 0, String::new());
    while at < bytes.len() {
        match bytes[at] {
            b'"' => at = checked_string_end(text, at)? - 1,
            b'[' | b'{' if depth == max_depth => return Err(JsonError::TooDeep(at)),
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            b' ' | b'\n' | b'\r' | b'\t' => {
                copy.push_str(&text[copied..at]);
                copied = at + 1;
            }
            _ => {}
        }
        at += 1;
    }
    Ok((copied > 0).then(|| copy + &text[copied..]))
}

/// As [`string_end`], refusing lone surrogates on the way.
fn checked_string_end(text: &str, start: usize) -> Result<usize, JsonError> {
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let mut at = start + 1;
    loop {
        at = next_special(text.as_bytes(), at);
        if text.as_bytes()[at] == b'"' {
            return Ok(at + 1);
        }
        at += match unit(at) {
            Some(0xD800..=0xDBFF) if matches!(unit(at + 6), Some(0xDC00..=0xDFFF)) => 12,
            Some(0xD800..=0xDFFF) => return Err(JsonError::LoneSurrogate(at)),
            _ => 2,
        };
    }
}

impl FromStr for Json {
    type Err = JsonError;

    fn from_str(text: &str) -> Result<Self, JsonError> {
        Self::parse(text)
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.as_str() == other.as_str()
    }
}

impl Eq for Json {}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// In JSON the value stands as itself; in a binary format, as its text.
impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => raw::serialize(self, serializer),
            false => sharing::serialize(self, serializer),
        }
    }
}

/// Depth is not limited here: what the host composes, such as a list of outputs, may nest a little deeper
/// than what it takes in. Outside text goes through [`Json::parse`].
impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let check = |text| Self::stored(text).map_err(D::Error::custom);
        if deserializer.is_human_readable() {
            return check(raw::deserialize(deserializer)?);
        }
        let text = String::deserialize(deserializer)?;
        sharing::look_up(&text).map_or_else(|| check(text), Ok)
    }
}

impl schemars::JsonSchema for Json {
    fn schema_name() -> Cow<'static, str> {
        "Json".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "description": "Any JSON value." })
    }
}

/// For `deserialize_with`: reads a field that is there as `Some`, even where it is `null`.
pub(crate) fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Json>, D::Error> {
    Json::deserialize(deserializer).map(Some)
}

/// For `deserialize_with`: reads a struct from an object only, where serde would also take a list of its fields.
pub(crate) fn object<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<T, D::Error> {
    match Json::deserialize(deserializer)? {
        json if json.kind() == JsonKind::Object => json.to().map_err(serde::de::Error::custom),
        json => Err(serde::de::Error::custom(format!("expected an object, and found {}", json.kind()))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json(text: &str) -> Json {
        text.parse().unwrap()
    }

    #[test]
    fn only_white_space_between_tokens_is_dropped() {
        let text = " {\"a b\" : [ 1.50 ,\r\n\t1e999 , \"\\\" \\u0041\\\\\" ] } ";
        assert_eq!(json(text).as_str(), r#"{"a b":[1.50,1e999,"\" \u0041\\"]}"#);
    }

    #[test]
    fn the_key_that_serde_json_reserves_is_a_key_like_any_other() {
        let key = "$serde_json::private::RawValue";
        let expected = serde_json::json!([{ "a": { key: "1" } }, { key: { key: null } }]);
        let (plain, escaped) = (json(&expected.to_string()), json(&expected.to_string().replace('$', "\\u0024")));
        for value in [&plain, &escaped] {
            assert_eq!(value.to::<Value>().unwrap(), expected);
            assert_eq!(serde_json::to_value(value).unwrap(), expected);
            assert_eq!(&value.to::<Json>().unwrap(), value);
            assert_eq!(&postcard::from_bytes::<Json>(&postcard::to_stdvec(value).unwrap()).unwrap(), value);
            assert_eq!(Json::of(value), plain);
        }
    }

    #[test]
    fn a_number_that_no_float_holds_is_named_by_its_place() {
        let message = json(r#"{"a/b":[0,-1e400]}"#).to::<Value>().unwrap_err().to_string();
        assert!(message.starts_with("the number at /a~1b/1 is too large"), "{message}");
    }

    #[test]
    fn depth_is_limited() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(Json::parse(nested(MAX_DEPTH)).is_ok());
        assert!(matches!(Json::parse(nested(MAX_DEPTH + 1)), Err(JsonError::TooDeep(64))));
        assert!(Json::parse(format!("\"{}\"", nested(100))).is_ok());
    }

    #[test]
    fn surrogates_come_in_pairs() {
        for good in [r#""\ud83d\ude00""#, r#""\\ud800""#, r#""\né日本語""#] {
            assert!(Json::parse(good).is_ok(), "{good}");
        }
        for bad in [r#""\ud800""#, r#""\ude00\ud83d""#, r#"{"\ud83dx":1}"#, r#""\ud83d\u0041""#] {
            assert!(matches!(Json::parse(bad), Err(JsonError::LoneSurrogate(_))), "{bad}");
        }
    }

    #[test]
    fn keys_are_laid_over_in_place_however_they_are_spelt() {
        let base = json(r#"{"z":1,"a":{"x":[1,2]},"s":"},"}"#);
        assert_eq!(json(r#"{"new":0,"\u0061":2}"#).laid_over(&base), json(r#"{"z":1,"\u0061":2,"s":"},","new":0}"#));
        assert_eq!(json("{}").laid_over(&base), base);
        assert_eq!(json("[1]").laid_over(&base), json("[1]"));
        assert_eq!(base.laid_over(&json("[1]")), base);
    }

    #[test]
    fn containers_split_at_their_own_commas() {
        let elements: Vec<_> = json(r#"[1,[2,3],{"a":",","b":[]},"]"]"#).elements().collect();
        assert_eq!(elements, ["1", "[2,3]", r#"{"a":",","b":[]}"#, r#""]""#].map(json));
        assert_eq!(json("[]").elements().count(), 0);
        assert_eq!(json(r#"{"a:":1,"a":2,"a":[3]}"#).get("a"), Some(json("[3]")));
    }
}
