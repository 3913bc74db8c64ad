//! JSON text to JavaScript values. The host has checked the text, and limits its depth.

use rquickjs::{Ctx, Error, Result, Value, qjs};

use super::MAX_SAFE_INTEGER;
use crate::bytecode::owned;
use crate::engine;

pub fn read<'js>(ctx: &Ctx<'js>, text: &str) -> Result<Value<'js>> {
    let mut reader = Reader { ctx, raw: ctx.as_raw().as_ptr(), text, at: 0, objects: 0 };
    // SAFETY: the runtime is live, and the reader gives owned values.
    unsafe {
        // All that is made here stays in use, so a collection on the way would find nothing.
        let runtime = qjs::JS_GetRuntime(reader.raw);
        let threshold = qjs::JS_GetGCThreshold(runtime);
        qjs::JS_SetGCThreshold(runtime, !0);
        let value = reader.value();
        qjs::JS_SetGCThreshold(runtime, threshold);
        owned(ctx, value?)
    }
}

/// Works on raw values, since large inputs spend most of their time here. It fails only when memory
/// runs out or a number is too long for a `BigInt`, and then leaks what it has built.
struct Reader<'a, 'js> {
    ctx: &'a Ctx<'js>,
    raw: *mut qjs::JSContext,
    text: &'a str,
    at: usize,
    objects: usize,
}

fn checked(value: qjs::JSValue) -> Result<qjs::JSValue> {
    if value == qjs::JS_EXCEPTION { Err(Error::Exception) } else { Ok(value) }
}

impl<'a> Reader<'a, '_> {
    /// The first byte of the next value or closing bracket. In valid text, separators say nothing.
    fn peek(&mut self) -> u8 {
        loop {
            match self.text.as_bytes()[self.at] {
                b' ' | b'\t' | b'\n' | b'\r' | b',' | b':' => self.at += 1,
                byte => return byte,
            }
        }
    }

    fn value(&mut self) -> Result<qjs::JSValue> {
        let (value, length) = match self.peek() {
            b'{' => (self.object()?, 1),
            b'[' => (self.array()?, 1),
            b'"' => (self.string()?, 0),
            b't' => (qjs::JS_TRUE, 4),
            b'f' => (qjs::JS_FALSE, 5),
            b'n' => (qjs::JS_NULL, 4),
            _ => (self.number()?, 0),
        };
        self.at += length;
        Ok(value)
    }

    /// QuickJS enlarges its table of shapes only when it meets a new prototype. Without one now and then, objects
    /// whose keys all differ would take time in the square of their number.
    fn make_room_for_shapes(&self) -> Result<()> {
        // SAFETY: each call gives an owned value, and the prototype is live.
        unsafe {
            let prototype = owned(self.ctx, qjs::JS_NewObject(self.raw))?;
            owned(self.ctx, qjs::JS_NewObjectProto(self.raw, prototype.as_raw())).map(drop)
        }
    }

    fn object(&mut self) -> Result<qjs::JSValue> {
        (self.at, self.objects) = (self.at + 1, self.objects + 1);
        if self.objects.is_multiple_of(256) {
            self.make_room_for_shapes()?;
        }
        // SAFETY: the object is live, and defining a property takes the value's reference.
        unsafe {
            let object = checked(qjs::JS_NewObject(self.raw))?;
            while self.peek() != b'}' {
                let key = self.key()?;
                let value = self.value()?;
                // Defined and not assigned, so that `__proto__` is a key like any other.
                let status = qjs::JS_DefinePropertyValue(self.raw, object, key, value, qjs::JS_PROP_C_W_E as _);
                qjs::JS_FreeAtom(self.raw, key);
                if status < 0 {
                    return Err(Error::Exception);
                }
            }
            Ok(object)
        }
    }

    fn array(&mut self) -> Result<qjs::JSValue> {
        self.at += 1;
        let mut elements = Vec::new();
        while self.peek() != b']' {
            elements.push(self.value()?);
        }
        // SAFETY: the array takes the elements' references.
        checked(unsafe { qjs::JS_NewArrayFrom(self.raw, elements.len() as _, elements.as_ptr()) })
    }

    /// Takes a string, unless it has escapes.
    fn plain_string(&mut self) -> Option<&'a [u8]> {
        let rest = &self.text.as_bytes()[self.at + 1..];
        let end = rest.iter().position(|&byte| byte == b'"' || byte == b'\\').filter(|&end| rest[end] == b'"')?;
        self.at += end + 2;
        Some(&rest[..end])
    }

    fn string(&mut self) -> Result<qjs::JSValue> {
        if let Some(text) = self.plain_string() {
            // SAFETY: the pointer and length describe UTF-8.
            return checked(unsafe { qjs::JS_NewStringLen(self.raw, text.as_ptr().cast(), text.len() as _) });
        }
        let rest = &self.text.as_bytes()[self.at..];
        let mut end = 1;
        while rest[end] != b'"' {
            end += if rest[end] == b'\\' { 2 } else { 1 };
        }
        self.at += end + 1;
        let quoted = [&rest[..=end], b"\0"].concat();
        // SAFETY: the text ends in NUL.
        checked(unsafe { qjs::JS_ParseJSON(self.raw, quoted.as_ptr().cast(), (end + 1) as _, c"<input>".as_ptr()) })
    }

    fn key(&mut self) -> Result<qjs::JSAtom> {
        // SAFETY: the string is live until the atom has its own reference.
        let atom = unsafe {
            let start = self.at;
            // QuickJS looks such bytes up as Latin-1 before it decodes them.
            match self.plain_string().filter(|text| text.is_ascii()) {
                Some(text) => qjs::JS_NewAtomLen(self.raw, text.as_ptr().cast(), text.len() as _),
                None => {
                    self.at = start;
                    qjs::JS_ValueToAtom(self.raw, owned(self.ctx, self.string()?)?.as_raw())
                }
            }
        };
        if atom == qjs::JS_ATOM_NULL { Err(Error::Exception) } else { Ok(atom) }
    }

    fn number(&mut self) -> Result<qjs::JSValue> {
        let rest = &self.text[self.at..];
        let end = rest.bytes().position(|byte| !matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E'));
        let text = &rest[..end.unwrap_or(rest.len())];
        self.at += text.len();
        let number: f64 = text.parse().expect("the host checks JSON");
        if number.abs() <= MAX_SAFE_INTEGER || text.bytes().any(|byte| matches!(byte, b'.' | b'e' | b'E')) {
            return Ok(qjs::JS_NewFloat64(number));
        }
        let integer: Value = engine::call(self.ctx, "toBigInt", (text,))?;
        // SAFETY: the value is live.
        Ok(unsafe { qjs::JS_DupValue(self.raw, integer.as_raw()) })
    }
}
