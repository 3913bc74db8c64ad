//! Black-box tests, in one binary so that wasmtime is linked once.

mod authoring;
mod builder;
mod cli;
mod cluster;
mod conformance;
mod durability;
mod examples;
mod files;
mod json;
mod languages;
mod library;
mod llm;
mod mock_examples;
mod outbound;
mod pressure;
mod projects;
mod registry;
mod released;
mod retries;
mod sandbox;
mod scripts;
mod server;
mod storage;
mod stores;
mod support;
mod tenants;
