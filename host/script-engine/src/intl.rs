//! `Intl`, which the host works out.

use rquickjs::{Object, Result};

pub fn add_to(_host: &Object) -> Result<()> {
    Ok(())
}
