//! The pooled client that all executions share.

use std::borrow::Cow;
use std::error::Error;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH};
use http::{HeaderMap, Method, StatusCode};
use percent_encoding::{CONTROLS, percent_encode};
use reqwest::Client;
use url::Url;

use super::address::PublicOnly;
use super::blank::{Blanker, Origin, Patterns};
use super::coding::{self, codings};
use super::message::{Allowance, Kind, Problem, Reply, Request};
use crate::admission::FairSemaphore;
use crate::rehearsal::Rehearsal;
use crate::sandbox::{SandboxOptions, blocking, os};
use crate::step::Synced;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);
const IDLE_PER_SITE: usize = 64;
const MAX_HEADERS: usize = 1000;
/// Searching a larger reply would hold up other tasks.
const MAX_BYTES_IN_PLACE: usize = 128 << 10;

pub(crate) struct Network {
    client: OnceLock<Result<Client, Problem>>,
    pub(super) patterns: Patterns,
    /// Leaves half of the process's descriptors to the store and the server.
    pub(super) connections: Arc<FairSemaphore>,
    pub(crate) rehearsal: Option<Arc<dyn Rehearsal>>,
}

impl Network {
    pub(crate) fn new(options: &SandboxOptions) -> Self {
        Self {
            client: OnceLock::new(),
            patterns: Patterns::new(),
            rehearsal: options.rehearsal.clone(),
            connections: FairSemaphore::keeping_room(os::descriptor_limit() / 2),
        }
    }

    fn client(&self) -> Result<&Client, Problem> {
        let build = || {
            // A proxy would look names up for itself, and a retry would send a request twice.
            let client = crate::tls::http_client().no_proxy().retry(reqwest::retry::never());
            let client = client.redirect(reqwest::redirect::Policy::none()).dns_resolver(PublicOnly);
            let client = client.pool_idle_timeout(IDLE_TIMEOUT).pool_max_idle_per_host(IDLE_PER_SITE);
            let client = client.http1_allow_obsolete_multiline_headers_in_responses(true);
            let client = client.http1_allow_spaces_after_header_name_in_responses(true).http1_max_headers(MAX_HEADERS);
            client.connect_timeout(CONNECT_TIMEOUT).build().map_err(problem)
        };
        self.client.get_or_init(build).as_ref().map_err(Problem::clone)
    }

    /// The one place where a request leaves the host. `added` replaces headers of the same names.
    pub(super) async fn send(
        &self,
        _: Synced,
        request: Request,
        added: HeaderMap,
        blanker: Blanker,
        allowance: &Arc<Allowance>,
    ) -> Result<Reply, Problem> {
        let Request { method, target, mut headers, body, timeouts, is_chat } = request;
        headers.extend(added);
        if !headers.get(ACCEPT_ENCODING).is_some_and(coding::invites_readable) {
            headers.remove(ACCEPT_ENCODING);
        }
        if let Some(rehearsal) = &self.rehearsal {
            return cleaned(
                rehearsed(&**rehearsal, method, target.url(), headers, body)?,
                is_chat,
                &blanker,
                allowance,
            );
        }
        if matches!(method, Method::POST | Method::PUT | Method::PATCH) {
            headers.insert(CONTENT_LENGTH, body.len().into());
        }
        let mut outgoing = reqwest::Request::new(method, target.url().clone());
        (*outgoing.headers_mut(), *outgoing.body_mut()) = (headers, (!body.is_empty()).then(|| body.into()));

        let connecting = timeouts.connect_timeout.unwrap_or_default();
        let first_byte = timeouts.first_byte_timeout.map(|timeout| timeout.saturating_add(connecting));
        let mut response = within(first_byte, self.client()?.execute(outgoing)).await?;
        let mut body = allowance.body(Kind::ReplyTooLarge);
        while let Some(chunk) = within(timeouts.between_bytes_timeout, response.chunk()).await? {
            body.push(&chunk)?;
        }
        let reply = reply(response.status(), response.headers(), body.finish());

        if codings(&reply).is_empty() && (blanker.is_idle() || reply.body.len() <= MAX_BYTES_IN_PLACE) {
            return cleaned(reply, is_chat, &blanker, allowance);
        }
        let allowance = allowance.clone();
        blocking(move || cleaned(reply, is_chat, &blanker, &allowance))
            .await
            .map_err(|error| Kind::Other.because(error.message))?
    }
}

fn reply(status: StatusCode, headers: &HeaderMap, body: Bytes) -> Reply {
    let headers = headers.iter().map(|(name, value)| (name.as_str().into(), value.as_bytes().into()));
    Reply { status: status.as_u16(), headers: headers.collect(), body }
}

fn rehearsed(by: &dyn Rehearsal, method: Method, url: &Url, headers: HeaderMap, body: Bytes) -> Result<Reply, Problem> {
    let request = http::Request::builder().method(method).uri(url.as_str()).body(body);
    let mut request = request.map_err(|error| Kind::Other.because(error.to_string()))?;
    *request.headers_mut() = headers;
    let (head, body) = by.reply(request).map_err(|why| Kind::NoConnection.because(why))?.into_parts();
    Ok(reply(head.status, &head.headers, body))
}

async fn within<T>(timeout: Option<Duration>, step: impl Future<Output = reqwest::Result<T>>) -> Result<T, Problem> {
    let Some(timeout) = timeout else { return step.await.map_err(problem) };
    let late = |_| Kind::TimedOut.because("the server was silent for longer than the step's own timeout");
    tokio::time::timeout(timeout, step).await.map_err(late)?.map_err(problem)
}

fn problem(error: reqwest::Error) -> Problem {
    let causes = std::iter::successors(Some(&error as &(dyn Error + 'static)), |&cause| cause.source());
    let root = causes.last().unwrap_or(&error);
    let is_tls = root.downcast_ref::<std::io::Error>().is_some_and(|error| error.raw_os_error().is_none());
    match root.downcast_ref::<Problem>() {
        Some(ours) => ours.clone(),
        None if error.is_timeout() => Kind::TimedOut.because("the server did not accept a connection in time"),
        None if error.is_connect() && is_tls => Kind::Other.because(format!("TLS failed: {root}")),
        None if error.is_connect() => Kind::NoConnection.because(format!("could not connect: {root}")),
        None => Kind::CutOff.because(format!("no whole reply came: {root}")),
    }
}

/// The reply unpacked, and without secrets.
fn cleaned(mut reply: Reply, is_chat: bool, blanker: &Blanker, allowance: &Arc<Allowance>) -> Result<Reply, Problem> {
    let length = reply.body.len();
    if !coding::unpack(&mut reply, allowance)? && !blanker.is_idle() {
        return Err(Kind::Other.because("the reply is packed in a way that cannot be searched for secrets"));
    }
    let origin = match is_chat {
        true if reply.status < 300 && memchr::memmem::find(&reply.body, br#""choices""#).is_some() => Origin::Model,
        true => Origin::ModelServer,
        false => Origin::Service,
    };
    if let Cow::Owned(blanked) = blanker.blank(&reply.body, origin)? {
        let mut body = allowance.body(Kind::ReplyTooLarge);
        body.push(&blanked)?;
        reply.body = body.finish();
    }
    reply.headers.retain(|(name, _)| !blanker.is_in_name(name));
    for (name, value) in &mut reply.headers {
        *value = match name.as_str() {
            "content-length" if reply.body.len() != length => reply.body.len().to_string().into(),
            // Servers write it in UTF-8, and guests read headers as Latin-1.
            "location" => percent_encode(&blanker.blank(value, origin)?, CONTROLS).to_string().into(),
            "content-length" | "content-type" | "date" | "server" => blanker.blank(value, Origin::Protocol)?.into(),
            _ if is_chat => blanker.blank(value, Origin::Protocol)?.into(),
            _ => blanker.blank(value, origin)?.into(),
        };
    }
    Ok(reply)
}
