//! Go and C compile to a core module for WASI preview 1. This wraps one as a component.

use std::fs;
use std::path::Path;

use anyhow::Result;
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER as ADAPTER,
};
use wit_component::{ComponentEncoder, StringEncoding};
use wit_parser::Resolve;

use crate::ErrorCode;

/// The component is for the world in the project's copy of the SDK.
pub(super) fn write_component(project: &Path, module: Vec<u8>, output: &Path) -> Result<()> {
    let component = wrap(module, &project.join("sdk/wit"))
        .map_err(|error| ErrorCode::InvalidInput.because(format!("the program is not a step: {error:#}")))?;
    Ok(fs::write(output, component)?)
}

fn wrap(mut module: Vec<u8>, wit: &Path) -> Result<Vec<u8>> {
    let mut resolve = Resolve::default();
    let (package, _) = resolve.push_dir(wit)?;
    let world = resolve.select_world(&[package], None)?;
    wit_component::embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)?;
    ComponentEncoder::default().validate(true).module(&module)?.adapter(ADAPTER_NAME, ADAPTER)?.encode()
}
