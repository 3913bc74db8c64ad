//! The native side of Node's modules.

mod buffer;
mod context;
mod zlib;

use rquickjs::convert::List;
use rquickjs::{Ctx, Object, Result, Value, qjs};

use crate::bytecode::owned;
use crate::host::add;

pub fn add_to(host: &Object) -> Result<()> {
    add(host, "classOf", class_of)?;
    add(host, "hasJobs", has_jobs)?;
    add(host, "promiseDetails", promise_details)?;
    buffer::add_to(host)?;
    context::add_to(host)?;
    zlib::add_to(host)
}

/// QuickJS's name for the kind of an object, which no prototype or tag can change.
fn class_of<'js>(ctx: Ctx<'js>, value: Value<'js>) -> Result<Value<'js>> {
    if value.is_proxy() {
        return rquickjs::String::from_str(ctx, "Proxy").map(Into::into);
    }
    let raw = ctx.as_raw().as_ptr();
    // SAFETY: the value is live, and the atom is freed once. A primitive has no class, and its name is empty.
    unsafe {
        let atom = qjs::JS_GetClassName(qjs::JS_GetRuntime(raw), qjs::JS_GetClassID(value.as_raw()));
        let name = qjs::JS_AtomToString(raw, atom);
        qjs::JS_FreeAtom(raw, atom);
        owned(&ctx, name)
    }
}

fn has_jobs(ctx: Ctx) -> bool {
    // SAFETY: the context is live.
    unsafe { qjs::JS_IsJobPending(qjs::JS_GetRuntime(ctx.as_raw().as_ptr())) }
}

fn promise_details<'js>(ctx: Ctx<'js>, promise: Value<'js>) -> Result<List<(i32, Value<'js>)>> {
    let (raw, promise) = (ctx.as_raw().as_ptr(), promise.as_raw());
    // SAFETY: the value is live, QuickJS checks that it is a promise, and the result is a new reference.
    unsafe { Ok(List((qjs::JS_PromiseState(raw, promise), owned(&ctx, qjs::JS_PromiseResult(raw, promise))?))) }
}
