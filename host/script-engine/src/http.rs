//! Requests over `wasi:http`, several at once, and the one place where the engine blocks.

use std::cell::RefCell;

use rquickjs::{Ctx, Exception, Object, Result};
use wasip2::clocks::monotonic_clock;
use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    ErrorCode, Fields, FutureIncomingResponse, HeaderError, IncomingBody, IncomingResponse, Method, OutgoingBody,
    OutgoingRequest, Scheme, http_error_code,
};
use wasip2::io::poll::{self, Pollable};
use wasip2::io::streams::{InputStream, OutputStream, StreamError};

use crate::host::{self, Bytes, add, contents};

const READ_SIZE: u64 = 64 << 10;

thread_local! {
    static EXCHANGES: RefCell<Vec<Exchange>> = const { RefCell::new(Vec::new()) };
}

/// A request in flight. Here and below, a stream is declared before its owner, since it must be dropped first.
struct Exchange {
    id: u32,
    upload: Option<Upload>,
    download: Option<Download>,
    reply: FutureIncomingResponse,
}

struct Upload {
    stream: OutputStream,
    body: OutgoingBody,
    bytes: Vec<u8>,
    sent: usize,
}

struct Download {
    stream: InputStream,
    _body: IncomingBody,
    response: IncomingResponse,
    bytes: Vec<u8>,
}

/// Why a request failed, in words for the user.
type Outcome<T> = std::result::Result<T, String>;

pub fn add_to(host: &Object) -> Result<()> {
    add(host, "send", send)?;
    add(host, "cancel", cancel)?;
    add(host, "wait", wait)
}

fn send<'js>(ctx: Ctx<'js>, id: u32, request: Object<'js>) -> Result<()> {
    host::reach_outside(&ctx)?;
    let refuse = |reason: &str| Exception::throw_type(&ctx, reason);
    let headers = Fields::new();
    for header in request.get::<_, Vec<Vec<String>>>("headers")? {
        // Header values are bytes, which JavaScript spells as Latin-1.
        let value: Vec<u8> = header[1].chars().map(|unit| unit as u8).collect();
        // A browser, too, leaves out `Host` and its like without a word.
        if let Err(HeaderError::InvalidSyntax) = headers.append(&header[0], &value) {
            return Err(refuse(&format!("the header {} is not valid", header[0])));
        }
    }
    let outgoing = OutgoingRequest::new(headers);
    let scheme = if request.get("secure")? { Scheme::Https } else { Scheme::Http };
    outgoing.set_method(&method(request.get("method")?)).map_err(|()| refuse("the method is not valid"))?;
    outgoing
        .set_scheme(Some(&scheme))
        .and(outgoing.set_authority(Some(&request.get::<_, String>("authority")?)))
        .and(outgoing.set_path_with_query(Some(&request.get::<_, String>("path")?)))
        .map_err(|()| refuse("the URL is not valid"))?;

    let bytes = request.get::<_, Option<Bytes>>("body")?.map(|body| contents(&body).to_vec()).unwrap_or_default();
    let body = outgoing.body().expect("taken once");
    let upload = Upload { stream: body.write().expect("taken once"), body, bytes, sent: 0 };
    let reply = outgoing_handler::handle(outgoing, None).map_err(|code| refuse(&explain(code)))?;
    let mut exchange = Exchange { id, upload: Some(upload), download: None, reply };
    exchange.push_upload();
    EXCHANGES.with_borrow_mut(|exchanges| exchanges.push(exchange));
    Ok(())
}

pub fn cancel(id: u32) {
    EXCHANGES.with_borrow_mut(|exchanges| exchanges.retain(|exchange| exchange.id != id));
}

/// Blocks until a request has ended, which it gives, or until the monotonic clock reads `until` milliseconds.
pub fn wait(ctx: Ctx, until: Option<f64>) -> Result<Option<Object>> {
    host::reach_outside(&ctx)?;
    let timer = until.map(|until| monotonic_clock::subscribe_instant((until * 1e6).ceil() as u64));
    let Some((exchange, outcome)) = EXCHANGES.with_borrow_mut(|exchanges| next_to_end(exchanges, timer)) else {
        return Ok(None);
    };
    let reply = Object::new(ctx.clone())?;
    reply.set("id", exchange.id)?;
    match outcome.map(|()| exchange.download.as_ref().expect("it has ended")) {
        Ok(Download { response, bytes, .. }) => {
            let header = |(name, value): (_, Vec<u8>)| vec![name, value.into_iter().map(char::from).collect()];
            let headers: Vec<Vec<String>> = response.headers().entries().into_iter().map(header).collect();
            reply.set("status", response.status())?;
            reply.set("headers", headers)?;
            reply.set("body", Bytes::new_copy(ctx, bytes)?)?;
        }
        Err(reason) => reply.set("error", reason)?,
    }
    Ok(Some(reply))
}

fn next_to_end(exchanges: &mut Vec<Exchange>, timer: Option<Pollable>) -> Option<(Exchange, Outcome<()>)> {
    loop {
        let (owners, pollables): (Vec<_>, Vec<_>) = exchanges
            .iter()
            .enumerate()
            .flat_map(|(index, exchange)| exchange.pollables().map(move |pollable| (index, pollable)))
            .unzip();
        let ready = poll::poll(&pollables.iter().chain(&timer).collect::<Vec<_>>());
        drop(pollables);
        if ready.contains(&(owners.len() as u32)) {
            return None;
        }
        for index in ready.into_iter().map(|ready| owners[ready as usize]) {
            match exchanges[index].advance() {
                Ok(false) => {}
                ended => return Some((exchanges.remove(index), ended.map(drop))),
            }
        }
    }
}

impl Exchange {
    fn pollables(&self) -> impl Iterator<Item = Pollable> {
        let incoming = self.download.as_ref().map_or_else(|| self.reply.subscribe(), |body| body.stream.subscribe());
        self.upload.as_ref().map(|upload| upload.stream.subscribe()).into_iter().chain([incoming])
    }

    /// Does what can be done without blocking, and says whether the whole response is there.
    fn advance(&mut self) -> Outcome<bool> {
        self.push_upload();
        if self.download.is_none() {
            let Some(reply) = self.reply.get() else { return Ok(false) };
            let response = reply.expect("taken once").map_err(explain)?;
            let body = response.consume().expect("taken once");
            let stream = body.stream().expect("taken once");
            self.download = Some(Download { stream, _body: body, response, bytes: Vec::new() });
        }
        let download = self.download.as_mut().expect("set above");
        match download.stream.read(READ_SIZE) {
            Ok(chunk) => download.bytes.extend_from_slice(&chunk),
            Err(StreamError::Closed) => return Ok(true),
            Err(StreamError::LastOperationFailed(error)) => {
                return Err(http_error_code(&error).map_or_else(|| error.to_debug_string(), explain));
            }
        }
        Ok(false)
    }

    /// Writes as much of the body as is wanted. If that fails, the reply says why.
    fn push_upload(&mut self) {
        let Some(mut upload) = self.upload.take() else { return };
        while upload.sent < upload.bytes.len() {
            let Ok(room) = upload.stream.check_write() else { return };
            if room == 0 {
                self.upload = Some(upload);
                return;
            }
            let rest = &upload.bytes[upload.sent..];
            let chunk = &rest[..room.min(rest.len() as u64) as usize];
            let Ok(()) = upload.stream.write(chunk) else { return };
            upload.sent += chunk.len();
        }
        drop(upload.stream);
        let _ = OutgoingBody::finish(upload.body, None);
    }
}

fn method(name: String) -> Method {
    match name.as_str() {
        "GET" => Method::Get,
        "HEAD" => Method::Head,
        "POST" => Method::Post,
        "PUT" => Method::Put,
        "DELETE" => Method::Delete,
        "OPTIONS" => Method::Options,
        "PATCH" => Method::Patch,
        _ => Method::Other(name),
    }
}

fn explain(code: ErrorCode) -> String {
    match code {
        ErrorCode::InternalError(Some(message)) => message,
        ErrorCode::HttpRequestDenied => {
            "the request was denied under the node's `allow.http`; the step's log says why".into()
        }
        ErrorCode::DestinationIpProhibited => "its address is private, and no `allow.http` rule names it".into(),
        ErrorCode::DnsError(_) | ErrorCode::DestinationNotFound => "the host name was not found".into(),
        ErrorCode::ConnectionRefused => "the connection was refused".into(),
        other => format!("{other:?}").replace("ErrorCode::", ""),
    }
}
