//! URLs and queries, by the parser that the host's rules use too.

use ::url::{ParseError, Url, form_urlencoded, quirks};
use rquickjs::{Ctx, Object, Result};

/// Gives nothing for text that is no URL.
pub fn parse(ctx: Ctx, text: String, base: Option<String>) -> Result<Option<Object>> {
    let url = match base {
        Some(base) => Url::parse(&base).and_then(|base| join(&base, &text)),
        None => Url::parse(&text),
    };
    url.ok().map(|url| parts(ctx, &url)).transpose()
}

/// `Url::join` refuses more than two slashes before a host. After a scheme, the parser takes any number.
fn join(base: &Url, text: &str) -> std::result::Result<Url, ParseError> {
    match base.join(text) {
        Err(ParseError::EmptyHost) if text.starts_with(['/', '\\']) => Url::parse(&format!("{}:{text}", base.scheme())),
        joined => joined,
    }
}

/// Sets one part. As the standard has it, a value that does not fit changes nothing.
pub fn change(ctx: Ctx, href: String, part: String, value: String) -> Result<Option<Object>> {
    let Ok(mut url) = Url::parse(&href) else { return Ok(None) };
    match part.as_str() {
        "protocol" => _ = quirks::set_protocol(&mut url, &value),
        "username" => _ = quirks::set_username(&mut url, &value),
        "password" => _ = quirks::set_password(&mut url, &value),
        "host" => _ = quirks::set_host(&mut url, &value),
        "hostname" => _ = quirks::set_hostname(&mut url, &value),
        "port" => _ = quirks::set_port(&mut url, &value),
        "pathname" => quirks::set_pathname(&mut url, &value),
        "search" => quirks::set_search(&mut url, &value),
        _ => quirks::set_hash(&mut url, &value),
    }
    parts(ctx, &url).map(Some)
}

fn parts<'js>(ctx: Ctx<'js>, url: &Url) -> Result<Object<'js>> {
    let parts = [
        ("href", quirks::href(url)),
        ("origin", &quirks::origin(url)),
        ("protocol", quirks::protocol(url)),
        ("username", quirks::username(url)),
        ("password", quirks::password(url)),
        ("host", quirks::host(url)),
        ("hostname", quirks::hostname(url)),
        ("port", quirks::port(url)),
        ("pathname", quirks::pathname(url)),
        ("search", quirks::search(url)),
        ("hash", quirks::hash(url)),
    ];
    let object = Object::new(ctx)?;
    parts.into_iter().try_for_each(|(name, text)| object.set(name, text))?;
    Ok(object)
}

pub fn parse_query(text: String) -> Vec<Vec<String>> {
    form_urlencoded::parse(text.as_bytes()).into_owned().map(|(name, value)| vec![name, value]).collect()
}

pub fn format_query(pairs: Vec<Vec<String>>) -> String {
    let pairs = pairs.iter().filter_map(|pair| pair.first().zip(pair.last()));
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}
