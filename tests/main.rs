//! Black-box tests, in one binary so that wasmtime is linked once.

mod builder;
mod files;
mod support;
