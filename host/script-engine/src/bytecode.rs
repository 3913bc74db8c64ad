//! Bytecode of scripts that are not modules: bodies, expressions and the engine's own libraries.

use std::ffi::CString;

use rquickjs::{Ctx, Error, Result, Value, qjs};

/// Takes ownership of what a QuickJS function returned.
///
/// # Safety
/// `value` must be an owned value of this context, or the exception marker.
pub unsafe fn owned<'js>(ctx: &Ctx<'js>, value: qjs::JSValue) -> Result<Value<'js>> {
    // SAFETY: the caller's promise.
    unsafe { if qjs::JS_IsException(value) { Err(Error::Exception) } else { Ok(Value::from_raw(ctx.clone(), value)) } }
}

/// Compiles `source`, which starts on `line` of `file`. With no file, it keeps no line numbers.
pub fn compile(ctx: &Ctx, source: &str, file: Option<&str>, line: u32) -> Result<Vec<u8>> {
    let name = CString::new(file.unwrap_or("<engine>"))?;
    let terminated = format!("{source}\0");
    let mut options = qjs::JSEvalOptions {
        version: qjs::JS_EVAL_OPTIONS_VERSION as _,
        eval_flags: (qjs::JS_EVAL_TYPE_GLOBAL | qjs::JS_EVAL_FLAG_COMPILE_ONLY) as _,
        filename: name.as_ptr(),
        line_num: line as _,
    };
    let strip = qjs::JS_WRITE_OBJ_STRIP_SOURCE | if file.is_none() { qjs::JS_WRITE_OBJ_STRIP_DEBUG } else { 0 };
    let raw = ctx.as_raw().as_ptr();
    // SAFETY: the source ends in NUL, and the buffer that QuickJS writes is copied before it is freed.
    unsafe {
        let script = owned(ctx, qjs::JS_Eval2(raw, terminated.as_ptr().cast(), source.len() as _, &mut options))?;
        let mut size = 0;
        let buffer = qjs::JS_WriteObject(raw, &mut size, script.as_raw(), (qjs::JS_WRITE_OBJ_BYTECODE | strip) as _);
        if buffer.is_null() {
            return Err(Error::Exception);
        }
        let bytes = std::slice::from_raw_parts(buffer, size as _).to_vec();
        qjs::js_free(raw, buffer.cast());
        Ok(bytes)
    }
}

/// Runs what [`compile`] made, and gives the value of its last expression.
pub fn run<'js>(ctx: &Ctx<'js>, bytecode: &[u8]) -> Result<Value<'js>> {
    let raw = ctx.as_raw().as_ptr();
    // SAFETY: the bytecode comes from this build, and `JS_EvalFunction` takes the script's reference.
    unsafe {
        let script = qjs::JS_ReadObject(raw, bytecode.as_ptr(), bytecode.len() as _, qjs::JS_READ_OBJ_BYTECODE as _);
        owned(ctx, if qjs::JS_IsException(script) { script } else { qjs::JS_EvalFunction(raw, script) })
    }
}
