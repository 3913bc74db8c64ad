//! How bytes, native state and failures cross to JavaScript.

use std::borrow::Cow;
use std::ops::Deref;

use rquickjs::class::{JsClass, Trace, Tracer, Writable};
use rquickjs::function::Constructor;
use rquickjs::{Class, Ctx, Exception, FromJs, IntoJs, JsLifetime, Result, Value};

use crate::host::{Bytes, contents};

/// A copy of a `Uint8Array`.
#[derive(Clone, PartialEq)]
pub struct Data(pub Vec<u8>);

impl Deref for Data {
    type Target = [u8];
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl From<&[u8]> for Data {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.to_vec())
    }
}

impl<'js> FromJs<'js> for Data {
    fn from_js(ctx: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
        Ok(contents(&Bytes::from_js(ctx, value)?).into())
    }
}

impl<'js> IntoJs<'js> for Data {
    fn into_js(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        Bytes::new_copy(ctx.clone(), self.0)?.into_js(ctx)
    }
}

/// Why an operation failed.
pub struct Failure(pub Cow<'static, str>);

pub type Fallible<T> = std::result::Result<T, Failure>;

impl From<&'static str> for Failure {
    fn from(message: &'static str) -> Self {
        Self(message.into())
    }
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self(message.into())
    }
}

impl Failure {
    pub fn throw(self, ctx: &Ctx) -> rquickjs::Error {
        Exception::throw_message(ctx, &self.0)
    }
}

/// What a function gives when its failure is to be thrown as an `Error`.
pub struct Thrown<T>(pub Fallible<T>);

impl<'js, T: IntoJs<'js>> IntoJs<'js> for Thrown<T> {
    fn into_js(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        self.0.map_err(|failure| failure.throw(ctx))?.into_js(ctx)
    }
}

/// State that belongs to a JavaScript object, and is dropped with it.
pub struct Native<T>(pub T);

pub type Handle<'js, T> = Class<'js, Native<T>>;

impl<'js, T: 'static> JsClass<'js> for Native<T> {
    const NAME: &'static str = "Native";
    type Mutable = Writable;

    fn constructor(_: &Ctx<'js>) -> Result<Option<Constructor<'js>>> {
        Ok(None)
    }
}

impl<'js, T: 'static> Trace<'js> for Native<T> {
    fn trace<'a>(&self, _: Tracer<'a, 'js>) {}
}

// SAFETY: a `'static` type holds no JavaScript value.
unsafe impl<T: 'static> JsLifetime<'_> for Native<T> {
    type Changed<'to> = Self;
}

impl<'js, T: 'static> IntoJs<'js> for Native<T> {
    fn into_js(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        Class::instance(ctx.clone(), self)?.into_js(ctx)
    }
}
