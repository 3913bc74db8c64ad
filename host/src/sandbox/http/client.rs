//! The pooled client that all executions share.

use std::error::Error;
use std::io::Read;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http::header::CONTENT_LENGTH;
use http::{HeaderMap, Method, StatusCode};
use reqwest::Client;
use url::Url;

use super::address::PublicOnly;
use super::blank::{Blanker, Patterns};
use super::message::{Allowance, Kind, Problem, Reply, Request};
use super::rate::Limiter;
use crate::rehearsal::Rehearsal;
use crate::sandbox::schedule::Turns;
use crate::sandbox::{SandboxOptions, blocking, os};
use crate::step::Synced;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);
const IDLE_PER_SITE: usize = 64;
/// Searching a larger reply would hold up other tasks.
const MAX_BYTES_IN_PLACE: usize = 128 << 10;

pub(crate) struct Network {
    client: OnceLock<Result<Client, Problem>>,
    pub(super) limiter: Limiter,
    pub(super) patterns: Patterns,
    /// Leaves half of the process's descriptors to the store and the server.
    pub(super) connections: Arc<Turns>,
    pub(crate) rehearsal: Option<Arc<dyn Rehearsal>>,
}

impl Network {
    pub(crate) fn new(options: &SandboxOptions) -> Self {
        Self {
            client: OnceLock::new(),
            limiter: Limiter::new(options.rates.clone()),
            patterns: Patterns::new(),
            rehearsal: options.rehearsal.clone(),
            connections: Turns::keeping_room(os::descriptor_limit() / 2),
        }
    }

    fn client(&self) -> Result<&Client, Problem> {
        let build = || {
            // A proxy would look names up for itself, and a retry would send a request twice.
            let client = crate::tls::http_client().no_proxy().retry(reqwest::retry::never());
            let client = client.redirect(reqwest::redirect::Policy::none()).dns_resolver(PublicOnly);
            let client = client.pool_idle_timeout(IDLE_TIMEOUT).pool_max_idle_per_host(IDLE_PER_SITE);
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
        let Request { method, target, mut headers, body, timeouts } = request;
        headers.extend(added);
        if let Some(rehearsal) = &self.rehearsal {
            return cleaned(rehearsed(&**rehearsal, method, target.url(), headers, body)?, &blanker, allowance);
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
            return cleaned(reply, &blanker, allowance);
        }
        let allowance = allowance.clone();
        blocking(move || cleaned(reply, &blanker, &allowance))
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

/// How the body is packed, in the order of packing. Servers are not asked to compress, but some do.
fn codings(reply: &Reply) -> Vec<String> {
    let named = |wanted| reply.headers.iter().filter(move |(name, _)| name == wanted && !reply.body.is_empty());
    let lists = named("content-encoding").chain(named("transfer-encoding"));
    let codings = lists.flat_map(|(_, list)| list.split(|byte| *byte == b','));
    let codings = codings.map(|coding| String::from_utf8_lossy(coding.trim_ascii()).to_ascii_lowercase());
    codings.filter(|coding| !matches!(coding.as_str(), "" | "identity" | "chunked")).collect()
}

/// The reply unpacked, and without secrets.
fn cleaned(mut reply: Reply, blanker: &Blanker, allowance: &Arc<Allowance>) -> Result<Reply, Problem> {
    let length = reply.body.len();
    match codings(&reply).iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => {}
        [coding @ ("gzip" | "x-gzip" | "deflate")] => {
            reply.body = match coding {
                "deflate" => read_all(ZlibDecoder::new(&*reply.body), allowance)?,
                _ => read_all(MultiGzDecoder::new(&*reply.body), allowance)?,
            };
            reply.headers.retain(|(name, _)| name != "content-encoding");
        }
        _ if blanker.is_idle() => {}
        _ => return Err(Kind::Other.because("the reply is packed in a way that cannot be searched for secrets")),
    }
    if let std::borrow::Cow::Owned(blanked) = blanker.blank(&reply.body) {
        reply.body = read_all(&*blanked, allowance)?;
    }
    reply.headers.retain(|(name, _)| !blanker.is_in_name(name));
    for (name, value) in &mut reply.headers {
        *value = match name.as_str() {
            "content-length" if reply.body.len() != length => reply.body.len().to_string().into(),
            _ => blanker.blank(value).into(),
        };
    }
    Ok(reply)
}

fn read_all(mut source: impl Read, allowance: &Arc<Allowance>) -> Result<Bytes, Problem> {
    let (mut body, mut buffer) = (allowance.body(Kind::ReplyTooLarge), [0; 16 << 10]);
    loop {
        match source.read(&mut buffer) {
            Ok(0) => return Ok(body.finish()),
            Ok(length) => body.push(&buffer[..length])?,
            Err(error) => return Err(Kind::Other.because(format!("the reply could not be unpacked: {error}"))),
        }
    }
}
