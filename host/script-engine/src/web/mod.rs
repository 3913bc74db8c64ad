//! The native side of the web's globals.

mod text;
mod url;

use rquickjs::{Object, Result};

use crate::host::add;
use crate::rejections;

pub fn add_to(host: &Object) -> Result<()> {
    add(host, "encode", text::encode)?;
    add(host, "decode", text::decode)?;
    add(host, "encodingOf", text::encoding_of)?;
    add(host, "decoder", text::decoder)?;
    add(host, "watchRejections", rejections::watch)?;
    add(host, "parseUrl", url::parse)?;
    add(host, "changeUrl", url::change)?;
    add(host, "parseQuery", url::parse_query)?;
    add(host, "formatQuery", url::format_query)
}
