//! JSON that keeps every digit and the order of keys, and the matchers that cases use.

use std::fmt;

use indexmap::IndexMap;
use serde_json::value::RawValue;

#[derive(Clone, PartialEq)]
pub enum Value {
    Missing,
    /// A number, a boolean or `null`, as written.
    Literal(String),
    Text(String),
    List(Vec<Value>),
    Object(IndexMap<String, Value>),
}

impl Value {
    pub fn parse(text: &str) -> Self {
        let read = |raw: &RawValue| Self::parse(raw.get());
        let raw: &RawValue = serde_json::from_str(text).unwrap_or_else(|error| panic!("{error} in {text:?}"));
        match raw.get().as_bytes()[0] {
            b'"' => Self::Text(serde_json::from_str(text).unwrap()),
            b'[' => Self::List(serde_json::from_str::<Vec<&RawValue>>(text).unwrap().into_iter().map(read).collect()),
            b'{' => {
                let fields: IndexMap<String, &RawValue> = serde_json::from_str(text).unwrap();
                Self::Object(fields.into_iter().map(|(key, raw)| (key, read(raw))).collect())
            }
            _ => Self::Literal(raw.get().into()),
        }
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn count(&self) -> usize {
        self.to_string().parse().unwrap()
    }

    pub fn items(&self) -> &[Value] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub fn fields(&self) -> impl Iterator<Item = (&String, &Value)> {
        if let Self::Object(fields) = self { Some(fields) } else { None }.into_iter().flatten()
    }

    /// Follows a dotted path, in which `*` maps over a list.
    pub fn pick(&self, path: &str) -> Value {
        let (head, rest) = path.split_once('.').unwrap_or((path, ""));
        match (head, self) {
            ("", _) => self.clone(),
            ("*", _) => Self::List(self.items().iter().map(|item| item.pick(rest)).collect()),
            (_, Self::List(items)) => {
                items.get(head.parse().unwrap_or(usize::MAX)).unwrap_or(&Self::Missing).pick(rest)
            }
            _ => self[head].pick(rest),
        }
    }

    /// Whether `got` is this value, or meets the matcher that this value is.
    pub fn matches(&self, got: &Value) -> bool {
        let Some((matcher, wanted)) = self.fields().find(|(key, _)| key.starts_with('$')) else { return self == got };
        let (count, mut rest) =
            (|list: &Value, item| list.items().iter().filter(|it| *it == item).count(), got.items().iter());
        match matcher.as_str() {
            "$anyOrder" => wanted.items().iter().chain(got.items()).all(|item| count(wanted, item) == count(got, item)),
            "$contains" => {
                wanted.items().iter().all(|part| got.text().is_some_and(|it| it.contains(part.text().unwrap())))
            }
            "$mentions" => got.to_string().contains(wanted.text().unwrap()),
            "$length" => matches!(got, Self::List(items) if items.len() == wanted.count()),
            "$keys" => got.fields().map(|(key, _)| Some(key.as_str())).eq(wanted.items().iter().map(Value::text)),
            "$inOrder" => {
                wanted.items().iter().all(|part| rest.any(|item| part.fields().all(|(key, it)| it.matches(&item[key]))))
            }
            other => panic!("there is no matcher {other}"),
        }
    }
}

impl<Key: AsRef<str>> std::ops::Index<Key> for Value {
    type Output = Value;

    fn index(&self, key: Key) -> &Value {
        if let Self::Object(fields) = self { fields.get(key.as_ref()) } else { None }.unwrap_or(&Self::Missing)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing => f.write_str("<missing>"),
            Self::Literal(text) => f.write_str(text),
            Self::Text(text) => serde_json::json!(text).fmt(f),
            Self::List(items) => write!(f, "[{}]", items.iter().map(Self::to_string).collect::<Vec<_>>().join(",")),
            Self::Object(fields) => {
                let fields = fields.iter().map(|(key, value)| format!("{}:{value}", serde_json::json!(key)));
                write!(f, "{{{}}}", fields.collect::<Vec<_>>().join(","))
            }
        }
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
