//! The parsing that `fetch` needs.

use data_url::DataUrl;
use data_url::mime::Mime;
use rquickjs::convert::List;
use rquickjs::{Ctx, Exception, Object, Result, String as Text, Value, qjs};

use crate::bytecode::owned;
use crate::host::{Bytes, add, contents};

pub fn add_to(host: &Object) -> Result<()> {
    add(host, "headerLine", header_line)?;
    add(host, "parseJson", parse_json)?;
    add(host, "parseDataUrl", parse_data_url)?;
    add(host, "mimeType", |text: String| text.parse::<Mime>().ok().map(|mime| mime.to_string()))
}

/// A header as `wasmstep:fetch` spells it.
fn header_line<'js>(ctx: Ctx<'js>, name: Text<'js>, value: Text<'js>) -> Result<Text<'js>> {
    let (name, value) = (name.to_cstring()?, value.to_cstring()?);
    let name = String::from_utf8_lossy(name.as_bytes());
    let is_token = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    let refuse = |why: String| Err(Exception::throw_type(&ctx, &why));
    if name.is_empty() || !name.bytes().all(is_token) {
        return refuse(format!("\"{name}\" is not a header name"));
    }
    let value = str::from_utf8(value.as_bytes()).map(|value| value.trim_matches(['\t', '\n', '\r', ' ']));
    match value {
        Ok(value) if !value.contains(|unit| matches!(unit, '\0' | '\n' | '\r' | '\u{100}'..)) => {
            let mut line = ["\n", &name, ":", value].concat();
            line[..=name.len()].make_ascii_lowercase();
            Text::from_str(ctx, &line)
        }
        // The value may be a secret, so the message leaves it out.
        _ => refuse(format!("the header {name} holds a line break, or text that is not Latin-1")),
    }
}

/// `JSON.parse`, without first making a string of the bytes.
fn parse_json<'js>(ctx: Ctx<'js>, bytes: Bytes<'js>) -> Result<Value<'js>> {
    let bytes = contents(&bytes);
    let text = String::from_utf8_lossy(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes));
    let ended = [text.as_bytes(), b"\0"].concat();
    // SAFETY: the text ends in NUL, and the value is owned.
    unsafe {
        owned(
            &ctx,
            qjs::JS_ParseJSON(ctx.as_raw().as_ptr(), ended.as_ptr().cast(), text.len() as _, c"<input>".as_ptr()),
        )
    }
}

fn parse_data_url(ctx: Ctx, url: String) -> Result<Option<List<(String, Bytes)>>> {
    let Ok(url) = DataUrl::process(&url) else { return Ok(None) };
    let Ok((bytes, _)) = url.decode_to_vec() else { return Ok(None) };
    Ok(Some(List((url.mime_type().to_string(), Bytes::new_copy(ctx, bytes)?))))
}
