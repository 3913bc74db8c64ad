//! What all executions' requests share, and how a reply is read: whole, unpacked, and without secrets.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use futures::TryFutureExt;
use http::HeaderMap;
use http::header::ACCEPT_ENCODING;
use percent_encoding::{CONTROLS, percent_encode};

use super::blank::{Blanker, Origin, Patterns};
use super::body::Allowance;
use super::client::problem;
use super::coding;
use super::message::Request;
use crate::admission::FairSemaphore;
use crate::format::recording::{Kind, Problem, Reply};
use crate::sandbox::blocking;
use crate::sandbox::effects::Effects;
use crate::sandbox::report::Synced;
use crate::system::os;

/// Searching a larger reply would hold up other tasks.
const MAX_BYTES_IN_PLACE: usize = 128 << 10;

pub(crate) struct Network {
    pub(crate) effects: Arc<dyn Effects>,
    pub(super) patterns: Patterns,
    /// Leaves half of the process's descriptors to the store and the server.
    pub(super) connections: Arc<FairSemaphore>,
}

impl Network {
    pub(crate) fn new(effects: Arc<dyn Effects>) -> Self {
        let connections = FairSemaphore::keeping_room(os::descriptor_limit() / 2);
        Self { effects, patterns: Patterns::new(), connections }
    }

    /// `added` replaces headers of the same names.
    pub(super) async fn send(
        &self,
        synced: Synced,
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
        let mut outgoing = reqwest::Request::new(method, target.url().clone());
        (*outgoing.headers_mut(), *outgoing.body_mut()) = (headers, (!body.is_empty()).then(|| body.into()));

        let connecting = timeouts.connect_timeout.unwrap_or_default();
        let first_byte = timeouts.first_byte_timeout.map(|timeout| timeout.saturating_add(connecting));
        let mut response = within(first_byte, self.effects.send(synced, outgoing)).await?;
        let mut body = allowance.body(Kind::ReplyTooLarge);
        while let Some(chunk) = within(timeouts.between_bytes_timeout, response.chunk().map_err(problem)).await? {
            body.write(&chunk).await?;
        }
        let headers = response.headers().iter().map(|(name, value)| (name.as_str().into(), value.as_bytes().into()));
        let mut reply = Reply { status: response.status().as_u16(), headers: headers.collect(), body: body.finish() };

        let length = reply.body.len();
        if !coding::unpack(&mut reply, allowance).await? && !blanker.is_idle() {
            return Err(Kind::Other.because("the reply is packed in a way that cannot be searched for secrets"));
        }
        if blanker.is_idle() || reply.body.len() <= MAX_BYTES_IN_PLACE {
            return cleaned(reply, length, is_chat, &blanker, allowance);
        }
        let allowance = allowance.clone();
        blocking(move || cleaned(reply, length, is_chat, &blanker, &allowance))
            .await
            .map_err(|error| Kind::Other.because(error.message))?
    }
}

async fn within<T>(timeout: Option<Duration>, step: impl Future<Output = Result<T, Problem>>) -> Result<T, Problem> {
    let Some(timeout) = timeout else { return step.await };
    let late = |_| Kind::TimedOut.because("the server was silent for longer than the step's own timeout");
    tokio::time::timeout(timeout, step).await.map_err(late)?
}

/// The reply without secrets. `length` is that of its body as it came.
fn cleaned(
    mut reply: Reply,
    length: usize,
    is_chat: bool,
    blanker: &Blanker,
    allowance: &Arc<Allowance>,
) -> Result<Reply, Problem> {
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
