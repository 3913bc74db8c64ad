//! The loops of `Buffer` that would be slow in JavaScript.

use std::slice;

use rquickjs::{Ctx, Error, Object, Result, String, Value, qjs};

use crate::bytecode::owned;
use crate::host::{Bytes, add, contents};

pub fn add_to(host: &Object) -> Result<()> {
    add(host, "toCodeUnits", to_code_units)?;
    add(host, "fromLatin1", from_latin1)?;
    add(host, "fromUtf16", from_utf16)?;
    add(host, "compareBytes", |a: Bytes, b: Bytes| contents(&a).cmp(contents(&b)) as i32)?;
    add(host, "findBytes", find)
}

/// The low `width` bytes of each UTF-16 code unit.
fn to_code_units<'js>(ctx: Ctx<'js>, text: String<'js>, width: usize) -> Result<Bytes<'js>> {
    let (raw, mut length) = (ctx.as_raw().as_ptr(), 0);
    // SAFETY: QuickJS gives `length` units, which are copied before they are freed.
    let bytes: Vec<u8> = unsafe {
        let start = qjs::JS_ToCStringLenUTF16(raw, &mut length, text.as_raw());
        if start.is_null() {
            return Err(Error::Exception);
        }
        let units = slice::from_raw_parts(start, length as usize).iter();
        let bytes = match width {
            1 => units.map(|&unit| unit as u8).collect(),
            _ => units.flat_map(|unit| unit.to_le_bytes()).collect(),
        };
        qjs::JS_FreeCStringUTF16(raw, start);
        bytes
    };
    Bytes::new_copy(ctx, bytes)
}

fn from_latin1<'js>(ctx: Ctx<'js>, bytes: Bytes<'js>, mask: u8) -> Result<String<'js>> {
    let text: std::string::String = contents(&bytes).iter().map(|byte| char::from(byte & mask)).collect();
    String::from_str(ctx, &text)
}

/// Unlike a `TextDecoder`, this keeps half of a surrogate pair.
fn from_utf16<'js>(ctx: Ctx<'js>, bytes: Bytes<'js>) -> Result<Value<'js>> {
    let units: Vec<u16> = contents(&bytes).as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair)).collect();
    // SAFETY: QuickJS copies the units.
    unsafe { owned(&ctx, qjs::JS_NewStringUTF16(ctx.as_raw().as_ptr(), units.as_ptr(), units.len() as _)) }
}

fn find(haystack: Bytes, needle: Bytes, backwards: bool) -> Option<usize> {
    let needle = contents(&needle);
    let first = needle.first()?;
    let matches = |window: &[u8]| window[0] == *first && window == needle;
    let mut windows = contents(&haystack).windows(needle.len());
    if backwards { windows.rposition(matches) } else { windows.position(matches) }
}
