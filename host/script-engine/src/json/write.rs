//! JavaScript values to JSON text.

use rquickjs::atom::PredefinedAtom;
use rquickjs::{Atom, Coerced, Ctx, Error, Object, Value, qjs};

use super::MAX_SAFE_INTEGER;
use crate::engine;

/// Past the host's own limit, which gives the exact rule. This one only ends the recursion.
const MAX_DEPTH: usize = 100;

pub enum WriteError {
    /// A getter or a `toJSON` threw.
    Thrown(Error),
    /// What JSON cannot hold, and where it is.
    Unfit(String),
}

impl From<Error> for WriteError {
    fn from(error: Error) -> Self {
        Self::Thrown(error)
    }
}

type Result<T> = std::result::Result<T, WriteError>;

pub fn write<'js>(ctx: &Ctx<'js>, value: Value<'js>) -> Result<String> {
    let mut writer =
        Writer { ctx, text: String::new(), path: Vec::new(), plain: Object::new(ctx.clone())?.get_prototype() };
    let value = writer.replaced(value)?;
    writer.value(&value)?;
    Ok(writer.text)
}

enum Key<'js> {
    Index(usize),
    Name(Atom<'js>),
}

struct Writer<'a, 'js> {
    ctx: &'a Ctx<'js>,
    text: String,
    /// Each object that is being written, and how far it has got.
    path: Vec<(qjs::JSValue, Key<'js>)>,
    /// `Object.prototype`.
    plain: Option<Object<'js>>,
}

impl<'js> Writer<'_, 'js> {
    /// Honours `toJSON`, and refuses objects that keep their contents out of their keys.
    fn replaced(&self, value: Value<'js>) -> Result<Value<'js>> {
        let Some(object) = value.as_object() else { return Ok(value) };
        let ordinary = value.is_array() || (!value.is_proxy() && object.get_prototype() == self.plain);
        if ordinary && !object.contains_key(PredefinedAtom::ToJSON)? {
            return Ok(value);
        }
        let key = match self.path.last() {
            Some((_, key)) => self.key_value(key)?,
            None => Value::new_undefined(self.ctx.clone()),
        };
        let outcome: Object = engine::call(self.ctx, "toPlain", (value, key))?;
        match outcome.get::<_, Option<String>>("unfit")? {
            Some(what) => Err(self.unfit(&what)),
            None => Ok(outcome.get("value")?),
        }
    }

    fn value(&mut self, value: &Value<'js>) -> Result<()> {
        if let Some(string) = value.as_string() {
            return self.string(string.clone());
        } else if let Some(integer) = value.as_int() {
            self.text.push_str(itoa::Buffer::new().format(integer));
        } else if let Some(truth) = value.as_bool() {
            self.text.push_str(if truth { "true" } else { "false" });
        } else if value.is_null() || value.is_undefined() {
            self.text.push_str("null");
        } else if value.as_number().is_some_and(|number| number.is_finite() && number.abs() > MAX_SAFE_INTEGER) {
            // As whole digits it would be read back as a BigInt.
            self.text.push_str(&engine::call::<String>(self.ctx, "toExponential", (value.clone(),))?);
        } else if value.is_number() || value.is_big_int() {
            let digits = value.get::<Coerced<String>>()?.0;
            if value.as_number().is_some_and(|number| !number.is_finite()) {
                return Err(self.unfit(&digits));
            }
            self.text.push_str(&digits);
        } else if value.is_function() {
            return Err(self.unfit("a function"));
        } else if let Some(object) = value.as_object() {
            let is_array =
                value.is_array() || (value.is_proxy() && engine::call(self.ctx, "isArray", (value.clone(),))?);
            if is_array { self.array(object)? } else { self.object(object)? }
        } else {
            return Err(self.unfit("a symbol"));
        }
        Ok(())
    }

    fn enter(&mut self, container: &Value<'js>, bracket: char) -> Result<()> {
        if self.path.iter().any(|(outer, _)| *outer == container.as_raw()) {
            return Err(self.unfit("a cycle: it leads back to an object that holds it"));
        } else if self.path.len() >= MAX_DEPTH {
            return Err(self.unfit("nested too deeply"));
        }
        self.text.push(bracket);
        Ok(())
    }

    fn array(&mut self, array: &Object<'js>) -> Result<()> {
        self.enter(array, '[')?;
        for index in 0..array.get::<_, f64>(PredefinedAtom::Length)? as usize {
            if index > 0 {
                self.text.push(',');
            }
            self.path.push((array.as_raw(), Key::Index(index)));
            let element = self.replaced(array.get(index as u32)?)?;
            self.value(&element)?;
            self.path.pop();
        }
        self.text.push(']');
        Ok(())
    }

    fn object(&mut self, object: &Object<'js>) -> Result<()> {
        self.enter(object, '{')?;
        let start = self.text.len();
        for key in object.keys::<Atom>() {
            let key = key?;
            self.path.push((object.as_raw(), Key::Name(key.clone())));
            let field = self.replaced(object.get(key.clone())?)?;
            if !field.is_undefined() {
                if self.text.len() > start {
                    self.text.push(',');
                }
                self.string(key.to_js_string()?)?;
                self.text.push(':');
                self.value(&field)?;
            }
            self.path.pop();
        }
        self.text.push('}');
        Ok(())
    }

    fn string(&mut self, string: rquickjs::String<'js>) -> Result<()> {
        let bytes = string.to_cstring()?;
        let Ok(mut rest) = str::from_utf8(bytes.as_bytes()) else {
            return Err(self.unfit("text with a lone surrogate: half of a character, as `slice` can leave behind"));
        };
        self.text.reserve(rest.len() + 2);
        self.text.push('"');
        while let Some(at) = rest.bytes().position(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
            self.text.push_str(&rest[..at]);
            match rest.as_bytes()[at] {
                b'"' => self.text.push_str("\\\""),
                b'\\' => self.text.push_str("\\\\"),
                b'\n' => self.text.push_str("\\n"),
                b'\r' => self.text.push_str("\\r"),
                b'\t' => self.text.push_str("\\t"),
                control => self.text.push_str(&format!("\\u{control:04x}")),
            }
            rest = &rest[at + 1..];
        }
        self.text.push_str(rest);
        self.text.push('"');
        Ok(())
    }

    fn key_value(&self, key: &Key<'js>) -> rquickjs::Result<Value<'js>> {
        match key {
            Key::Index(index) => Ok(Value::new_number(self.ctx.clone(), *index as f64)),
            Key::Name(name) => Ok(name.to_js_string()?.into_value()),
        }
    }

    fn unfit(&self, what: &str) -> WriteError {
        let keys: rquickjs::Result<Vec<_>> = self.path.iter().map(|(_, key)| self.key_value(key)).collect();
        match keys.and_then(|keys| engine::call::<String>(self.ctx, "showPath", (keys,))) {
            Ok(path) => WriteError::Unfit(format!("{path} is {what}")),
            Err(error) => error.into(),
        }
    }
}
