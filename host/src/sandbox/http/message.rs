//! Requests and replies, held whole.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_LENGTH, EXPECT, HOST, TE, TRAILER};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method};
use wasmtime_wasi_http::RequestOptions;

use crate::format::recording::{Kind, Problem};
use crate::sandbox::size;
use crate::workflow::access::Target;

pub(super) const MAX_BODY_BYTES: usize = 32 << 20;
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

/// The bytes of bodies that the host may hold for one execution at a time.
pub(super) struct Allowance {
    limit: u64,
    held: AtomicU64,
}

impl Allowance {
    pub(super) fn new(limit: u64) -> Arc<Self> {
        Arc::new(Self { limit, held: AtomicU64::new(0) })
    }

    /// `too_large` is the kind of problem to report.
    pub(super) fn body(self: &Arc<Self>, too_large: Kind) -> Body {
        Body { bytes: Vec::new(), allowance: self.clone(), too_large }
    }
}

/// A body that counts against an [`Allowance`] for as long as any of it is in use.
pub(super) struct Body {
    bytes: Vec<u8>,
    allowance: Arc<Allowance>,
    too_large: Kind,
}

impl Body {
    pub(super) fn push(&mut self, chunk: &[u8]) -> Result<(), Problem> {
        if self.bytes.len() + chunk.len() > MAX_BODY_BYTES {
            let limit = size(MAX_BODY_BYTES as u64);
            return Err(self.too_large.because(format!("a body is larger than {limit}; move it in several requests")));
        }
        let Allowance { limit, held } = &*self.allowance;
        let more = |held: u64| Some(held + chunk.len() as u64).filter(|held| held <= limit);
        if held.fetch_update(Relaxed, Relaxed, more).is_err() {
            let limit = size(*limit);
            return Err(self.too_large.because(format!("the step's open bodies pass {limit}; raise `limits.memory`")));
        }
        self.bytes.extend_from_slice(chunk);
        Ok(())
    }

    pub(super) fn finish(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for Body {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Body {
    fn drop(&mut self) {
        self.allowance.held.fetch_sub(self.bytes.len() as u64, Relaxed);
    }
}
