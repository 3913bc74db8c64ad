//! Requests, held whole.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_LENGTH, EXPECT, HOST, TE, TRAILER};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method};
use wasmtime_wasi_http::RequestOptions;

use crate::format::recording::{Kind, Problem};
use crate::workflow::access::Target;

const MAX_LABEL_BYTES: usize = 2 << 10;

/// A request without the headers that rules add.
pub(crate) struct Request {
    pub(super) method: Method,
    pub(super) target: Target,
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
    pub(super) timeouts: RequestOptions,
    /// Whether it is an `llm` node's.
    pub(super) is_chat: bool,
}

/// The method and URL of a guest's request, short enough to record.
pub(super) fn label(head: &Parts) -> (String, String) {
    (shortened(head.method.as_str()), shortened(&head.uri.to_string()))
}

pub(super) fn shortened(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_LABEL_BYTES)].into()
}

impl Request {
    pub(crate) fn chat(target: Target, body: String) -> Self {
        let json = HeaderValue::from_static("application/json");
        let headers = HeaderMap::from_iter([(http::header::CONTENT_TYPE, json.clone()), (ACCEPT, json)]);
        Self {
            method: Method::POST,
            target,
            headers,
            body: body.into(),
            timeouts: RequestOptions::default(),
            is_chat: true,
        }
    }

    /// A guest's request, with its body yet to come.
    pub(super) fn from_head(head: Parts, timeouts: RequestOptions) -> Result<Self, Problem> {
        let target = Target::parse(&head.uri.to_string()).map_err(|why| Kind::Denied.because(why))?;
        // Some servers read `post` as `POST`, so the rules have to.
        let method = head.method.as_str().to_ascii_uppercase().parse().unwrap_or(head.method);
        if matches!(method, Method::CONNECT | Method::TRACE) {
            return Err(Kind::Denied.because(format!("no rule can allow {method}")));
        }
        // How a message is framed and packed is between the host and the server.
        let mut headers = head.headers;
        for name in [HOST, CONTENT_LENGTH, ACCEPT_ENCODING, EXPECT, TE, TRAILER] {
            headers.remove(name);
        }
        // The client would add this unseen.
        headers.entry(ACCEPT).or_insert(HeaderValue::from_static("*/*"));
        Ok(Self { method, target, headers, body: Bytes::new(), timeouts, is_chat: false })
    }

    /// The headers by name, with the values of a repeated one joined as HTTP defines.
    pub(super) fn joined_headers(&self) -> BTreeMap<&str, Vec<u8>> {
        let joined =
            |name| self.headers.get_all(name).iter().map(HeaderValue::as_bytes).collect::<Vec<_>>().join(&b", "[..]);
        self.headers.keys().map(|name| (name.as_str(), joined(name))).collect()
    }
}
