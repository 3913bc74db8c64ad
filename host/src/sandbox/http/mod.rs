//! A guest's one way to the network.
//!
//! This file speaks `wasi:http`. A request is read whole, [`session`] decides whether it may go, and [`sender`]
//! sends it. The reply is read whole too, so that no secret can slip through in two halves.

mod address;
mod blank;
mod body;
mod client;
mod coding;
mod message;
mod network;
mod recorder;
mod sender;
mod session;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use http_body_util::{BodyExt, Full};
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks};

use super::guest::Log;
use crate::format::recording::{Kind, Problem, Reply};
pub(super) use client::Client;
pub(super) use message::Request;
pub(super) use network::Network;
pub(super) use sender::Sender;
pub(super) use session::Session;

/// Each open request body can make the host hold two of these.
const UPLOAD_CHUNK_BYTES: usize = 64 << 10;

pub(super) struct Outbound {
    log: Arc<Log>,
    /// `None` for a step with no rules, which is most.
    pub(super) session: Option<Arc<Session>>,
}

impl Outbound {
    pub(super) fn closed(log: Arc<Log>) -> Self {
        Self { log, session: None }
    }
}

type Done = Box<dyn Future<Output = Result<(), Error>> + Send>;

impl WasiHttpHooks for Outbound {
    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Done,
    ) -> Box<dyn Future<Output = Result<(http::Response<WasiBody>, Done), Error>> + Send> {
        let (head, mut body) = request.into_parts();
        let (method, url) = message::label(&head);
        let head = Request::from_head(head, options.unwrap_or_default());
        let (log, pending) = (self.log.clone(), self.session.as_ref().map(Session::enqueue));
        Box::new(async move {
            let reply = match (head, pending) {
                (Err(problem), _) => Err(problem),
                (Ok(head), None) => Err(session::no_rule_for(&head, &[])),
                (Ok(head), Some(pending)) => pending.exchange(head, &mut body).await,
            };
            match reply {
                Ok(reply) => Ok((response(reply)?, Box::new(async { Ok(()) }) as Done)),
                Err(problem) => {
                    log.failed_request(method, url, &problem);
                    if !matches!(problem.kind, Kind::RequestTooLarge | Kind::CutOff) {
                        // jco's engine aborts, with nothing to catch, when a body's stream closes under it.
                        while let Some(Ok(_)) = body.frame().await {}
                    }
                    Err(problem.into())
                }
            }
        })
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        UPLOAD_CHUNK_BYTES
    }
}

fn response(Reply { status, headers, body }: Reply) -> Result<http::Response<WasiBody>, Error> {
    let head = headers.into_iter().fold(http::Response::builder(), |head, (name, value)| head.header(name, value));
    head.status(status).body(Full::new(body).map_err(Error::from).boxed_unsync()).map_err(|_| Error::HttpProtocolError)
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        match problem.kind {
            Kind::Denied => Self::HttpRequestDenied,
            Kind::PrivateAddress => Self::DestinationIpProhibited,
            Kind::UnknownName => Self::DnsError { rcode: None, info_code: None },
            Kind::NoConnection => Self::ConnectionRefused,
            Kind::TimedOut => Self::HttpResponseTimeout,
            Kind::CutOff | Kind::Abandoned => Self::ConnectionTerminated,
            Kind::RequestTooLarge => Self::HttpRequestBodySize(None),
            Kind::ReplyTooLarge => Self::HttpResponseBodySize(None),
            Kind::Other => Self::InternalError(Some(problem.message)),
        }
    }
}
