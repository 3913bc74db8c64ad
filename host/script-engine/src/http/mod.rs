//! Requests over `wasmstep:fetch`, and the one place where the engine blocks.

mod syntax;

use rquickjs::convert::List;
use rquickjs::{Ctx, IntoJs, Object, Result, String as Text, Value};
use wasip2::clocks::monotonic_clock;

use crate::host::{self, Bytes, add, contents};
use wasmstep::fetch::requests::{self, Event, Problem, Reply, Upload};

wit_bindgen::generate!({ path: "wit/fetch", ownership: Borrowing { duplicate_if_necessary: false } });

pub fn add_to(host: &Object) -> Result<()> {
    add(host, "send", send)?;
    add(host, "write", write)?;
    add(host, "read", |ctx, id| host::reach_outside(&ctx).map(|()| requests::read(id)))?;
    add(host, "cancel", |ctx, id| host::reach_outside(&ctx).map(|()| requests::cancel(id)))?;
    add(host, "wait", wait)?;
    syntax::add_to(host)
}

fn send<'js>(
    ctx: Ctx<'js>,
    id: u32,
    method: Text<'js>,
    url: Text<'js>,
    headers: Text<'js>,
    body: Value<'js>,
) -> Result<Value<'js>> {
    host::reach_outside(&ctx)?;
    let utf8 = |text: Text<'js>| text.to_cstring()?.validate();
    let (method, url, headers) = (utf8(method)?, utf8(url)?, utf8(headers)?);
    let send = |body| requests::send(id, method.as_str(), url.as_str(), headers.as_str(), body);
    let sent = if let Some(text) = body.as_string() {
        send(Upload::Whole(text.clone().to_cstring()?.as_bytes()))
    } else if let Some(length) = body.as_number() {
        send(Upload::Streamed(length.is_finite().then_some(length as u64)))
    } else {
        send(Upload::Whole(contents(&body.get()?)))
    };
    sent.err().map(|problem| event(&ctx, id, Event::Failed(problem))).transpose()?.into_js(&ctx)
}

fn write(ctx: Ctx, id: u32, chunk: Option<Bytes>) -> Result<()> {
    host::reach_outside(&ctx).map(|()| requests::write(id, chunk.as_ref().map(contents)))
}

/// Blocks until something happens to a request, or until the monotonic clock reads `until` milliseconds.
fn wait(ctx: Ctx, until: Option<f64>) -> Result<Option<Value>> {
    host::reach_outside(&ctx)?;
    let timeout = until.map(|until| ((until * 1e6).ceil() as u64).saturating_sub(monotonic_clock::now()));
    requests::wait(timeout).map(|(id, happened)| event(&ctx, id, happened)).transpose()
}

/// A `WireEvent`.
fn event<'js>(ctx: &Ctx<'js>, id: u32, event: Event) -> Result<Value<'js>> {
    let copy = |bytes: Option<Vec<u8>>| bytes.map(|bytes| Bytes::new_copy(ctx.clone(), bytes)).transpose();
    match event {
        Event::Reply(Reply { status, reason, headers, body }) => {
            List((id, 0, status, reason, headers, copy(body)?)).into_js(ctx)
        }
        Event::Chunk(chunk) => List((id, 1, copy(chunk)?)).into_js(ctx),
        Event::Failed(Problem { message, code }) => List((id, 2, message, code)).into_js(ctx),
        Event::Pull => List((id, 3)).into_js(ctx),
        Event::Unwanted => List((id, 4)).into_js(ctx),
    }
}
