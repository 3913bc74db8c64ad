//! Calls to a server's HTTP API.

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Method};
use percent_encoding::utf8_percent_encode;
use reqwest::{RequestBuilder, Response};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::time::Duration;
use url::{Host, Url};

use crate::engine::PATH_SEGMENT;
use crate::workflow::units::quoted;
use crate::{Error, ErrorCode, Event, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(in crate::cli) struct Client {
    http: reqwest::Client,
    /// Without a final slash.
    base: String,
    authorization: HeaderValue,
}

#[derive(Deserialize)]
struct Refusal {
    error: Error,
}

impl Client {
    pub(in crate::cli) fn new(url: &str, token: Option<String>) -> Result<Self> {
        let is_usable = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && url.username().is_empty()
                && [url.password(), url.query(), url.fragment()] == [None; 3]
        };
        let url = Url::parse(url).ok().filter(is_usable).ok_or_else(|| {
            ErrorCode::InvalidInput.because("--server is a URL such as http://127.0.0.1:7878, with no user or query")
        })?;
        let authorization = token.and_then(|token| HeaderValue::try_from(format!("Bearer {}", token.trim())).ok());
        let mut authorization = authorization.ok_or_else(|| {
            ErrorCode::Unauthorized.because("a server takes no call without a token; set WASMSTEP_TOKEN to one")
        })?;
        authorization.set_sensitive(true);

        // The token goes to the server that was named, and nowhere else.
        let http = crate::tls::http_client().redirect(reqwest::redirect::Policy::none());
        let http = if is_this_machine(&url) { http.no_proxy() } else { http };
        let base = url.as_str().trim_end_matches('/').to_owned();
        let http = http.connect_timeout(CONNECT_TIMEOUT).build().map_err(|error| unreachable(&base, &error))?;
        Ok(Self { http, base, authorization })
    }

    /// A call to `/v1/` and these segments, which may hold any text.
    pub(in crate::cli) fn call(&self, method: Method, segments: &[&str]) -> Call<'_> {
        let path: String = segments.iter().map(|it| format!("/{}", utf8_percent_encode(it, PATH_SEGMENT))).collect();
        let request = self.http.request(method, format!("{}/v1{path}", self.base));
        // A URL cannot carry these as names: they would lead to another call.
        let request = match segments.iter().find(|segment| matches!(**segment, "" | "." | "..")) {
            Some(name) => Err(ErrorCode::NotFound.because(format!("nothing is named {}", quoted(name)))),
            None => Ok(request.header(AUTHORIZATION, self.authorization.clone())),
        };
        Call { base: &self.base, request }
    }
}

#[must_use]
pub(in crate::cli) struct Call<'a> {
    base: &'a str,
    request: Result<RequestBuilder>,
}

impl Call<'_> {
    /// Adds a parameter to the query, if it has a value.
    pub(in crate::cli) fn query(self, name: &str, value: Option<impl ToString>) -> Self {
        let pair = Vec::from_iter(value.map(|value| (name, value.to_string())));
        Self { request: self.request.map(|request| request.query(&pair)), ..self }
    }

    pub(in crate::cli) fn json(self, body: &impl Serialize) -> Self {
        match serde_json::to_vec(body) {
            Ok(body) => self.body("application/json", body),
            Err(error) => Self { request: Err(ErrorCode::InvalidInput.because(error.to_string())), ..self },
        }
    }

    pub(in crate::cli) fn body(self, content_type: &str, body: Vec<u8>) -> Self {
        Self { request: self.request.map(|request| request.header(CONTENT_TYPE, content_type).body(body)), ..self }
    }

    /// Sends it, and reads the reply as JSON. A refusal is the error.
    pub(in crate::cli) async fn reply<T: DeserializeOwned>(self) -> Result<T> {
        let base = self.base;
        let body = self.send().await?.bytes().await.map_err(|error| unreachable(base, &error))?;
        parse(base, &body)
    }

    /// Sends it, and gives the reply's body as it comes.
    pub(super) async fn chunks(self) -> Result<BoxStream<'static, Result<bytes::Bytes>>> {
        let base = self.base.to_owned();
        Ok(self.send().await?.bytes_stream().map_err(move |error| unreachable(&base, &error)).boxed())
    }

    /// Sends it, and reads the reply as server-sent events. The server writes each on one line.
    pub(super) async fn events(self) -> Result<BoxStream<'static, Result<Event>>> {
        let (base, mut unread) = (self.base.to_owned(), Vec::new());
        let split = move |chunk: bytes::Bytes| {
            let whole = memchr::memrchr(b'\n', &chunk).map_or(0, |end| unread.len() + end + 1);
            unread.extend_from_slice(&chunk);
            let data = unread[..whole].split(|byte| *byte == b'\n').filter_map(|line| line.strip_prefix(b"data:"));
            let events: Vec<_> = data.map(|data| parse(&base, data)).collect();
            unread.drain(..whole);
            stream::iter(events)
        };
        Ok(self.chunks().await?.map_ok(split).try_flatten().boxed())
    }

    async fn send(self) -> Result<Response> {
        let response = self.request?.send().await.map_err(|error| unreachable(self.base, &error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        Err(match serde_json::from_slice(&response.bytes().await.unwrap_or_default()) {
            Ok(Refusal { error }) => error,
            Err(_) => foreign(self.base, &status),
        })
    }
}

fn is_this_machine(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    }
}

fn parse<T: DeserializeOwned>(base: &str, body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(|error| foreign(base, &error))
}

fn foreign(base: &str, what: &dyn std::fmt::Display) -> Error {
    ErrorCode::Unavailable.because(format!("{base} does not reply as a wasmstep server does ({what}); check the URL"))
}

fn unreachable(base: &str, error: &reqwest::Error) -> Error {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source());
    let cause = causes.last().unwrap_or(error);
    ErrorCode::Unavailable.because(match error.is_connect() {
        true => format!("cannot reach {base}: {cause}; check the URL, and that `wasmstep serve` is running there"),
        false => format!("the connection to {base} broke off ({cause}); the call may still have taken effect"),
    })
}
