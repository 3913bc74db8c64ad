//! Requests over `wasi:http`, to what the node's `allow.http` grants.
//!
//! A step that never calls [`send`] does not import `wasi:http`.
//!
//! ```no_run
//! use wasmstep_sdk::http::{self, Request};
//!
//! let response = http::send(Request::post("https://api.example.com/refunds").body("{}")?)?;
//! assert!(response.status().is_success());
//! # Ok::<(), wasmstep_sdk::Error>(())
//! ```

use std::io::{Read, Write};

pub use ::http::{Method, Request, Response, StatusCode, header};
use wasip2::http::outgoing_handler;
use wasip2::http::types::{self as wasi, ErrorCode, Fields, IncomingResponse, OutgoingBody, OutgoingRequest, Scheme};

use crate::{Error, Result};

/// Sends a request and reads the whole response. Any status is `Ok`, and no redirect is followed.
pub fn send(request: Request<impl AsRef<[u8]>>) -> Result<Response<Vec<u8>>> {
    let (head, body) = request.into_parts();
    let body = body.as_ref();
    let target = || format!("{} {}", head.method, head.uri);
    let failed = |code| match code {
        ErrorCode::HttpRequestDenied => Error::permanent(format!("{} is not in the node's `allow.http`", target())),
        code => Error::new(format!("{} failed: {code}", target())),
    };

    let request = outgoing(&head, body.len()).map_err(|why| Error::permanent(format!("{}: {why}", target())))?;
    let outgoing_body = request.body().expect("the body is taken once");
    let pending = outgoing_handler::handle(request, None).map_err(failed)?;
    // A server may answer, or the host refuse, before the body is through. The response tells which.
    let _ = write_body(outgoing_body, body);
    pending.subscribe().block();
    let response = pending.get().and_then(Result::ok).expect("the response is ready, and taken once");
    read_response(&response.map_err(failed)?)
}

fn outgoing(head: &::http::request::Parts, length: usize) -> Result<OutgoingRequest> {
    let mut headers = head.headers.clone();
    if length > 0 {
        headers.insert(header::CONTENT_LENGTH, length.into());
    }
    let headers: Vec<_> = headers.iter().map(|(name, value)| (name.to_string(), value.as_bytes().to_vec())).collect();
    let request = OutgoingRequest::new(Fields::from_list(&headers)?);
    let scheme = match head.uri.scheme_str() {
        Some("http") => Scheme::Http,
        Some("https") => Scheme::Https,
        _ => return Err("the URL must start with http:// or https://".into()),
    };
    request
        .set_method(&wasi::Method::Other(head.method.to_string()))
        .and(request.set_scheme(Some(&scheme)))
        .and(request.set_authority(head.uri.authority().map(|authority| authority.as_str())))
        .and(request.set_path_with_query(head.uri.path_and_query().map(|path| path.as_str())))
        .map_err(|()| "the method or the URL is malformed")?;
    Ok(request)
}

fn write_body(body: OutgoingBody, bytes: &[u8]) -> Result<()> {
    let mut stream = body.write().expect("the stream is taken once");
    stream.write_all(bytes)?;
    Write::flush(&mut stream)?;
    drop(stream);
    Ok(OutgoingBody::finish(body, None)?)
}

fn read_response(response: &IncomingResponse) -> Result<Response<Vec<u8>>> {
    let mut head = Response::builder().status(response.status());
    for (name, value) in response.headers().entries() {
        head = head.header(name, value);
    }
    let body = response.consume().expect("the body is taken once");
    let mut bytes = Vec::new();
    Read::read_to_end(&mut body.stream().expect("the stream is taken once"), &mut bytes)?;
    Ok(head.body(bytes)?)
}
