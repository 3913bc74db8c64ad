//! The context of `AsyncLocalStorage`: one value, which each callback sees as it was when the callback was registered.

use std::cell::Cell;
use std::ffi::c_int;
use std::{mem, slice};

use rquickjs::qjs::{self, JSContext, JSValue};
use rquickjs::{Ctx, Object, Result, Value};

use crate::bytecode::owned;
use crate::host::add;

type Then = unsafe extern "C" fn(*mut JSContext, JSValue, &[JSValue; 2], *const JSValue) -> c_int;
type ThenHook = unsafe extern "C" fn(Then, *mut JSContext, JSValue, &[JSValue; 2], *const JSValue) -> c_int;
type Job = unsafe extern "C" fn(*mut JSContext, c_int, *mut JSValue) -> JSValue;
type EnqueueHook = unsafe extern "C" fn(*mut JSContext, Job, c_int, *const JSValue) -> c_int;

// See context.h.
unsafe extern "C" {
    static mut then_hook: Option<ThenHook>;
    static mut enqueue_hook: Option<EnqueueHook>;
}

thread_local! {
    /// Owns its value, which is `undefined` until a script first sets one.
    static CURRENT: Cell<JSValue> = const { Cell::new(qjs::JS_UNDEFINED) };
}

pub fn add_to(host: &Object) -> Result<()> {
    add(host, "context", get)?;
    add(host, "setContext", set)?;
    add(host, "bindContext", bind)
}

fn get(ctx: Ctx) -> Result<Value> {
    // SAFETY: the value is live, and is duplicated.
    unsafe { owned(&ctx, qjs::JS_DupValue(ctx.as_raw().as_ptr(), CURRENT.get())) }
}

fn set(ctx: Ctx, context: Value) {
    let raw = ctx.as_raw().as_ptr();
    // SAFETY: there is one thread, and `CURRENT` gives up one reference for another.
    unsafe {
        then_hook = Some(then_in_context);
        enqueue_hook = Some(enqueue_in_context);
        qjs::JS_FreeValue(raw, CURRENT.replace(qjs::JS_DupValue(raw, context.as_raw())));
    }
}

fn bind<'js>(ctx: Ctx<'js>, callback: Value<'js>) -> Result<Value<'js>> {
    // SAFETY: the callback is live, and what `bound` gives is owned.
    unsafe { owned(&ctx, bound(ctx.as_raw().as_ptr(), callback.as_raw())) }
}

/// # Safety
/// Here and below, all values are live and borrowed, and a result is owned.
unsafe fn bound(ctx: *mut JSContext, callback: JSValue) -> JSValue {
    // SAFETY: the caller's promise. The new function holds its own references.
    unsafe {
        if qjs::JS_IsUndefined(CURRENT.get()) || !qjs::JS_IsFunction(ctx, callback) {
            return qjs::JS_DupValue(ctx, callback);
        }
        qjs::JS_NewCFunctionData(ctx, Some(call_bound), 0, 0, 2, [CURRENT.get(), callback].as_mut_ptr())
    }
}

unsafe fn within(ctx: *mut JSContext, context: JSValue, work: impl FnOnce() -> JSValue) -> JSValue {
    // SAFETY: the caller's promise.
    let outer = CURRENT.replace(unsafe { qjs::JS_DupValue(ctx, context) });
    let result = work();
    // SAFETY: `CURRENT` owned this.
    unsafe { qjs::JS_FreeValue(ctx, CURRENT.replace(outer)) };
    result
}

unsafe extern "C" fn call_bound(
    ctx: *mut JSContext,
    this: JSValue,
    count: c_int,
    arguments: *mut JSValue,
    _: c_int,
    data: *mut JSValue,
) -> JSValue {
    // SAFETY: `data` is the two values that `bound` gave.
    unsafe { within(ctx, *data, || qjs::JS_Call(ctx, *data.add(1), this, count, arguments)) }
}

unsafe extern "C" fn then_in_context(
    then: Then,
    ctx: *mut JSContext,
    promise: JSValue,
    handlers: &[JSValue; 2],
    resolvers: *const JSValue,
) -> c_int {
    // SAFETY: QuickJS passes live values, and `then` takes references of its own.
    unsafe {
        let handlers = handlers.map(|handler| bound(ctx, handler));
        let failed = handlers.iter().any(|&handler| qjs::JS_IsException(handler));
        let status = if failed { -1 } else { then(ctx, promise, &handlers, resolvers) };
        handlers.into_iter().for_each(|handler| qjs::JS_FreeValue(ctx, handler));
        status
    }
}

/// For the jobs that are no reaction to a promise: those of `queueMicrotask`, thenables and `import()`.
unsafe extern "C" fn enqueue_in_context(ctx: *mut JSContext, job: Job, count: c_int, values: *const JSValue) -> c_int {
    let job = qjs::JS_MKVAL(qjs::JS_TAG_INT, job as usize as i32);
    // SAFETY: QuickJS passes `count` live values, and the new job takes references of its own.
    unsafe {
        let mut values = [&[CURRENT.get(), job], slice::from_raw_parts(values, count as usize)].concat();
        qjs::JS_EnqueueJob(ctx, Some(run_job), count + 2, values.as_mut_ptr())
    }
}

unsafe extern "C" fn run_job(ctx: *mut JSContext, count: c_int, values: *mut JSValue) -> JSValue {
    // SAFETY: the values are those of `enqueue_in_context`, so the second is a job's address.
    unsafe {
        let job = mem::transmute::<usize, Job>(qjs::JS_VALUE_GET_INT(*values.add(1)) as usize);
        within(ctx, *values, || job(ctx, count - 2, values.add(2)))
    }
}
