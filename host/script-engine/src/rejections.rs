//! Promises that are rejected while nothing handles them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use rquickjs::{Ctx, Persistent, Result, Value, qjs};

use crate::engine;

/// A promise and its reason.
type Rejection = [Persistent<Value<'static>>; 2];

thread_local! {
    static UNHANDLED: RefCell<BTreeMap<qjs::JSValue, Rejection>> = const { RefCell::new(BTreeMap::new()) };
    /// Whether the script has set `onunhandledrejection` or `onrejectionhandled`.
    static WATCHED: Cell<bool> = const { Cell::new(false) };
    /// What those have yet to be told: each rejection, and whether it was then handled.
    static CHANGES: RefCell<Vec<(Rejection, bool)>> = const { RefCell::new(Vec::new()) };
}

pub fn track<'js>(ctx: Ctx<'js>, promise: Value<'js>, reason: Value<'js>, handled: bool) {
    let key = promise.as_raw();
    let rejection = [promise, reason].map(|value| Persistent::save(&ctx, value));
    if WATCHED.get() {
        CHANGES.with_borrow_mut(|changes| changes.push((rejection.clone(), handled)));
    }
    UNHANDLED.with_borrow_mut(|all| if handled { all.remove(&key) } else { all.insert(key, rejection) });
}

pub fn watch() {
    if !WATCHED.replace(true) {
        CHANGES.set(UNHANDLED.with_borrow(|all| all.values().map(|rejection| (rejection.clone(), false)).collect()));
    }
}

/// Calls the script's handlers, and says whether there was anything to tell them.
pub fn announce(ctx: &Ctx) -> Result<bool> {
    if !WATCHED.get() {
        return Ok(false);
    }
    let changes = CHANGES.take();
    for ([promise, reason], handled) in changes.iter().cloned() {
        let (promise, reason) = (promise.restore(ctx)?, reason.restore(ctx)?);
        let key = promise.as_raw();
        if handled {
            engine::call::<()>(ctx, "rejectionHandled", (promise, reason))?;
        } else if UNHANDLED.with_borrow(|all| all.contains_key(&key))
            && engine::call(ctx, "unhandledRejection", (promise, reason))?
        {
            UNHANDLED.with_borrow_mut(|all| all.remove(&key));
        }
    }
    Ok(!changes.is_empty())
}

/// A failure that the script forgot to await must not pass for success.
pub fn throw_unhandled_rejection(ctx: &Ctx) -> Result<()> {
    match UNHANDLED.with_borrow_mut(BTreeMap::pop_first) {
        Some((_, [_, reason])) => Err(ctx.throw(reason.restore(ctx)?)),
        None => Ok(()),
    }
}
