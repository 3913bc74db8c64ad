//! zlib's streams, behind `node:zlib` and `CompressionStream`. js/node/codec.ts checks the options.

use rquickjs::class::{JsClass, Trace, Tracer, Writable};
use rquickjs::convert::List;
use rquickjs::function::Constructor;
use rquickjs::{Class, Ctx, Error, Exception, JsLifetime, Object, Result};
use zlib_rs::{Deflate, DeflateConfig, DeflateFlush, Inflate, InflateError, InflateFlush, ReturnCode, Status};

use crate::host::{Bytes, add, contents};

enum Stream {
    Deflate(Deflate),
    Inflate(Inflate),
}

impl<'js> Trace<'js> for Stream {
    fn trace<'a>(&self, _: Tracer<'a, 'js>) {}
}

// SAFETY: it holds no JavaScript value.
unsafe impl JsLifetime<'_> for Stream {
    type Changed<'to> = Self;
}

impl<'js> JsClass<'js> for Stream {
    const NAME: &'static str = "ZlibStream";
    type Mutable = Writable;

    fn constructor(_: &Ctx<'js>) -> Result<Option<Constructor<'js>>> {
        Ok(None)
    }
}

pub fn add_to(host: &Object) -> Result<()> {
    add(host, "deflater", deflater)?;
    add(host, "inflater", inflater)?;
    add(host, "zlibDictionary", set_dictionary)?;
    add(host, "zlibStep", step)?;
    add(host, "crc32", crc32)
}

/// rquickjs would make a negative number of a large `u32`.
fn crc32(data: Bytes, start: f64) -> f64 {
    zlib_rs::crc32::crc32(start as u32, contents(&data)).into()
}

fn deflater(ctx: Ctx, window_bits: i32, level: i32, mem_level: i32, strategy: i32) -> Result<Class<Stream>> {
    let strategy = strategy.try_into().unwrap_or_default();
    let config = DeflateConfig { level, window_bits, mem_level, strategy, ..DeflateConfig::default() };
    Class::instance(ctx, Stream::Deflate(Deflate::new_with_config(config)))
}

fn inflater(ctx: Ctx, window_bits: i8) -> Result<Class<Stream>> {
    Class::instance(ctx, Stream::Inflate(Inflate::new(window_bits >= 0, window_bits.unsigned_abs())))
}

fn set_dictionary(stream: Class<Stream>, dictionary: Bytes) -> bool {
    match &mut *stream.borrow_mut() {
        Stream::Deflate(stream) => stream.set_dictionary(contents(&dictionary)).is_ok(),
        Stream::Inflate(stream) => stream.set_dictionary(contents(&dictionary)).is_ok(),
    }
}

/// Gives up to `size` bytes, how much of the input that took, and zlib's status.
fn step<'js>(
    ctx: Ctx<'js>,
    stream: Class<'js, Stream>,
    input: Bytes<'js>,
    flush: i32,
    size: usize,
) -> Result<List<(Bytes<'js>, usize, i32)>> {
    let (input, mut output) = (contents(&input), vec![0; size]);
    let stream = &mut *stream.borrow_mut();
    let before = stream.totals();
    let code = |status| if status == Status::StreamEnd { ReturnCode::StreamEnd } else { ReturnCode::Ok };
    let status = match stream {
        Stream::Deflate(stream) => {
            let flush = DeflateFlush::try_from(flush).unwrap_or_default();
            let status = stream.compress(input, &mut output, flush);
            code(status.map_err(|error| throw(&ctx, error.into(), error.as_str()))?)
        }
        Stream::Inflate(stream) => match stream.decompress(input, &mut output, InflateFlush::NoFlush) {
            Ok(status) => code(status),
            Err(InflateError::NeedDict { .. }) => ReturnCode::NeedDict,
            Err(error) => return Err(throw(&ctx, error.into(), stream.error_message().unwrap_or(error.as_str()))),
        },
    };
    let after = stream.totals();
    let (read, written) = ((after.0 - before.0) as usize, (after.1 - before.1) as usize);
    Ok(List((Bytes::new_copy(ctx, &output[..written])?, read, status as i32)))
}

impl Stream {
    fn totals(&self) -> (u64, u64) {
        match self {
            Self::Deflate(stream) => (stream.total_in(), stream.total_out()),
            Self::Inflate(stream) => (stream.total_in(), stream.total_out()),
        }
    }
}

fn throw(ctx: &Ctx, code: ReturnCode, message: &str) -> Error {
    let error = Exception::from_message(ctx.clone(), message);
    error.and_then(|error| error.set("errno", code as i32).map(|()| error.throw())).unwrap_or_else(|error| error)
}
