//! A step that passes a download on as an upload, chunk by chunk, over `wasi:http`.

use std::error::Error;
use std::io::{self, Read, Write};

use exports::wasmstep::step::step::{Failure, Guest};
use serde_json::Value;
use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    Fields, FutureIncomingResponse, IncomingBody, Method, OutgoingBody, OutgoingRequest, Scheme,
};

wit_bindgen::generate!({ path: "../../../wit", world: "plugin" });

struct Relay;

impl Guest for Relay {
    fn execute(input: String) -> Result<String, Failure> {
        relay(&input).map_err(|error| Failure { message: error.to_string(), permanent: true })
    }
}

fn relay(input: &str) -> Result<String, Box<dyn Error>> {
    let input: Value = serde_json::from_str(input)?;
    let request = |method, path: &str| {
        let request = OutgoingRequest::new(Fields::new());
        request.set_method(&method).and(request.set_scheme(Some(&Scheme::Http))).unwrap();
        request.set_authority(input["site"].as_str()).and(request.set_path_with_query(input[path].as_str())).unwrap();
        request
    };
    let download = body_of(outgoing_handler::handle(request(Method::Get, "from"), None)?)?;
    let upload = request(Method::Put, "to");
    let body = upload.body().unwrap();
    let reply = outgoing_handler::handle(upload, None)?;

    let (source, mut sink) = (download.stream().unwrap(), body.write().unwrap());
    let most = input["most"].as_u64();
    let mut writer = io::BufWriter::with_capacity(64 << 10, &mut sink);
    io::copy(&mut source.take(most.unwrap_or(u64::MAX)), &mut writer)?;
    writer.flush()?;
    drop(writer);
    if most.is_some() {
        // Ends with the upload still open.
        std::mem::forget((sink, body, reply));
        return Ok("null".into());
    }
    drop(sink);
    OutgoingBody::finish(body, None)?;
    Ok(Value::from(io::read_to_string(body_of(reply)?.stream().unwrap())?).to_string())
}

fn body_of(reply: FutureIncomingResponse) -> Result<IncomingBody, Box<dyn Error>> {
    reply.subscribe().block();
    Ok(reply.get().unwrap().unwrap()?.consume().unwrap())
}

export!(Relay);
