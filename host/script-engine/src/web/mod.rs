//! The native side of the web's globals.

mod url;

use rquickjs::{Ctx, Object, Result};

use crate::host::{Bytes, add, contents};

pub fn add_to(host: &Object) -> Result<()> {
    add(host, "encode", encode)?;
    add(host, "decode", decode)?;
    add(host, "parseUrl", url::parse)?;
    add(host, "changeUrl", url::change)?;
    add(host, "parseQuery", url::parse_query)?;
    add(host, "formatQuery", url::format_query)
}

fn encode<'js>(ctx: Ctx<'js>, text: rquickjs::String<'js>) -> Result<Bytes<'js>> {
    Bytes::new_copy(ctx, text.to_cstring()?.as_bytes())
}

fn decode<'js>(ctx: Ctx<'js>, bytes: Bytes<'js>) -> Result<rquickjs::String<'js>> {
    rquickjs::String::from_str(ctx, &String::from_utf8_lossy(contents(&bytes)))
}
