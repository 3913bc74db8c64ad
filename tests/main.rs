//! Black-box tests, in one binary so that wasmtime is linked once.

mod builder;
mod files;
mod llm;
mod mock_examples;
mod outbound;
mod sandbox;
mod scripts;
mod support;
