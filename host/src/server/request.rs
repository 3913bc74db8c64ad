//! Reading a request's path, query and body, under limits. Whatever is wrong with them is an ordinary refusal.

use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::{self, FromRequest, FromRequestParts, Request};
use bytes::Bytes;
use bytesize::ByteSize;
use futures::FutureExt;
use http::Uri;
use http::request::Parts;
use http_body_util::BodyExt;
use serde::de::{self, DeserializeOwned, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tokio::sync::SemaphorePermit;
use tokio::time::{Instant, timeout_at};

use super::access::Caller;
use super::listen::CLIENT_TIMEOUT;
use super::{App, Server};
use crate::workflow::units::{printable, quoted};
use crate::{Error, ErrorCode, Json, Result};

/// Once its first [`CLIENT_TIMEOUT`] is over, a body has to have come at this many bytes a second.
const MIN_BYTES_PER_SECOND: f64 = 8192.0;

/// A body up to this size is taken however busy the server is.
const SMALL_BODY: usize = 64 << 10;

/// No name has a NUL in it, and not every store can even be asked for one that has.
const NUL: &str = "%00";

/// The parameters in a route's path.
pub(super) struct Path<T>(pub(super) T);

impl<T: DeserializeOwned + Send> FromRequestParts<App> for Path<T> {
    type Rejection = Error;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self> {
        match extract::Path::from_request_parts(request, app).await {
            Ok(extract::Path(values)) if !request.uri.path().contains(NUL) => Ok(Self(values)),
            _ => Err(ErrorCode::NotFound.because("the path holds something that is no name or version")),
        }
    }
}

/// A query. A parameter that is empty counts as absent.
pub(super) struct Query<T>(pub(super) T);

impl<T: DeserializeOwned> FromRequestParts<App> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(request: &mut Parts, _: &App) -> Result<Self> {
        Self::parse(&request.uri).map(Self)
    }
}

impl<T: DeserializeOwned> Query<T> {
    /// Refuses a parameter that is no field of `T`, as a misspelt filter or `dryRun` must not be passed over.
    pub(super) fn strictly(uri: &Uri) -> Result<T> {
        let mut known = FieldNames(&[]);
        let _ = T::deserialize(&mut known);
        let mut pairs = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        let Some((name, _)) = pairs.find(|(name, _)| !known.0.contains(&&**name)) else { return Self::parse(uri) };
        let known = if known.0.is_empty() { "none".into() } else { known.0.join(", ") };
        let message = format!("bad query: there is no parameter {}; this route takes {known}", quoted(&name));
        Err(ErrorCode::InvalidInput.because(message))
    }

    fn parse(uri: &Uri) -> Result<T> {
        let query = uri.query().unwrap_or_default();
        let refuse = |cause: &str| ErrorCode::InvalidInput.because(format!("bad query: {}", printable(cause, 400)));
        if query.contains(NUL) {
            return Err(refuse("it holds a NUL"));
        }
        let has_value = |pair: &&str| pair.split_once('=').is_some_and(|(_, value)| !value.is_empty());
        let kept = Vec::from_iter(query.split('&').filter(has_value)).join("&");
        let parameters = serde_html_form::Deserializer::from_bytes(kept.as_bytes());
        serde_path_to_error::deserialize(parameters).map_err(|error| refuse(&error.to_string()))
    }
}

/// Learns the names of a struct's fields, which its `Deserialize` tells before it reads anything.
struct FieldNames(&'static [&'static str]);

impl<'de> Deserializer<'de> for &mut FieldNames {
    type Error = de::value::Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        self.0 = fields;
        self.deserialize_any(visitor)
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom(""))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

/// A whole body, of at most the server's `max_body`.
pub(super) struct Body(pub(super) Bytes);

/// A whole body with code in it, of at most the server's `max_upload`.
pub(super) struct Upload(pub(super) Body);

impl FromRequest<App> for Body {
    type Rejection = Error;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        Self::read(request, app, app.max_body, "--max-body").await
    }
}

impl FromRequest<App> for Upload {
    type Rejection = Error;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        Body::read(request, app, app.max_upload, "--max-upload").await.map(Self)
    }
}

impl Body {
    async fn read(request: Request, server: &Server, limit: usize, option: &str) -> Result<Self> {
        let is_anonymous = request.extensions().get::<Caller>().is_none();
        let (mut body, mut bytes, mut began) = (request.into_body(), Vec::new(), None);
        let mut held: Vec<SemaphorePermit> = Vec::new();
        loop {
            if (bytes.len() as u64).saturating_add(body.size_hint().lower()) > limit as u64 {
                let limit = ByteSize(limit as u64);
                let message = format!("the body is larger than {limit}; send less, or raise the server's {option}");
                return Err(ErrorCode::TooLarge.because(message));
            }
            if body.is_end_stream() {
                return Ok(Self(bytes.into()));
            }
            // Most bodies have come with their head, and need no timer.
            let frame = match body.frame().now_or_never() {
                Some(frame) => frame,
                None => {
                    let (now, earned) =
                        (Instant::now(), Duration::from_secs_f64(bytes.len() as f64 / MIN_BYTES_PER_SECOND));
                    let deadline = (*began.get_or_insert(now) + earned).min(now) + CLIENT_TIMEOUT;
                    timeout_at(deadline, body.frame()).await.map_err(|_| broken("it came too slowly"))?
                }
            };
            let Some(frame) = frame else { return Ok(Self(bytes.into())) };
            let data = frame.map_err(broken)?.into_data().unwrap_or_default();
            if bytes.len() + data.len() > SMALL_BODY {
                if is_anonymous {
                    held.push(server.anonymous_bytes.try_acquire_many(data.len() as u32).map_err(|_| {
                        ErrorCode::Overloaded.because("too many large bodies are being sent at once; try again shortly")
                    })?);
                }
                server.host.engine.admission.check_memory(data.len())?;
            }
            bytes.extend_from_slice(&data);
        }
    }

    /// The body as text, without a byte order mark or white space around it.
    pub(super) fn text(&self) -> Result<&str, &'static str> {
        Ok(str::from_utf8(&self.0).map_err(|_| "it is not UTF-8")?.trim_start_matches('\u{feff}').trim_ascii())
    }

    /// The body as one value, which is refused with `code` if it is none.
    pub(super) fn value(&self, code: ErrorCode) -> Result<Json> {
        let refuse = |cause: &dyn std::fmt::Display| code.because(format!("the body has to be JSON: {cause}"));
        match self.text().map_err(|cause| refuse(&cause))? {
            "" => Err(refuse(&"it is empty; send at least `{}`")),
            text => Json::parse(text).map_err(|error| refuse(&error)),
        }
    }

    /// The body as an object with the fields of `T`. An empty one stands for `{}`.
    pub(super) fn fields<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        let refuse = |cause: &str| ErrorCode::InvalidInput.because(format!("bad body: {}", printable(cause, 400)));
        let text = match self.text().map_err(refuse)? {
            "" => "{}",
            text if text.starts_with('{') => text,
            _ => return Err(refuse("it has to be a JSON object")),
        };
        serde_json::from_str(text).map_err(|error| refuse(&error.to_string()))
    }
}

fn broken(cause: impl std::fmt::Display) -> Error {
    ErrorCode::InvalidInput.because(format!("the body could not be read: {cause}; send it again"))
}

/// A length of time, such as `250ms`, `30s`, `2h` or `7d`.
#[derive(Clone, Copy, Default, schemars::JsonSchema)]
#[schemars(inline, example = &"30s", extend("pattern" = "^(0|[0-9]{1,9}(ms|s|m|h|d))$"))]
pub(crate) struct Span(#[schemars(with = "String")] pub(crate) Duration);

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{}ms", crate::model::clock::millis(self.0)))
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        crate::parse_duration(&String::deserialize(deserializer)?).map(Self).map_err(serde::de::Error::custom)
    }
}
