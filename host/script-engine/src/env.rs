//! The node's `allow.env`.

use std::cell::{OnceCell, RefCell};

use rquickjs::{Ctx, Result};
use wasip2::cli::environment;

use crate::host;

thread_local! {
    /// While an image is being made: all names that may have a value once it runs, if they are known.
    static POSSIBLE: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
    static VARIABLES: OnceCell<Vec<(String, String)>> = const { OnceCell::new() };
}

pub fn expect(names: Option<Vec<String>>) {
    POSSIBLE.set(names);
}

/// Many packages look for variables as they load. One that cannot be set is no reason to go without an image.
fn read<T: Default>(ctx: &Ctx, wants: impl Fn(&str) -> bool, pick: impl FnOnce(&[(String, String)]) -> T) -> Result<T> {
    if POSSIBLE.with_borrow(|names| names.as_ref().is_some_and(|names| !names.iter().any(|name| wants(name)))) {
        return Ok(T::default());
    }
    host::reach_outside(ctx)?;
    Ok(VARIABLES.with(|variables| pick(variables.get_or_init(environment::get_environment))))
}

pub fn value(ctx: Ctx, name: String) -> Result<Option<String>> {
    read(&ctx, |possible| possible == name, |all| all.iter().find(|it| it.0 == name).map(|it| it.1.clone()))
}

pub fn names(ctx: Ctx) -> Result<Vec<String>> {
    read(&ctx, |_| true, |all| all.iter().map(|it| it.0.clone()).collect())
}
