//! The native side of Node's modules.

use rquickjs::{Object, Result};

pub fn add_to(_host: &Object) -> Result<()> {
    Ok(())
}
