//! Tenants: customers who bring steps of their own to the operator's workflows.
//!
//! All of a tenant is in the store's keyed entries, since several hosts may share one store:
//!
//! | Key | Holds |
//! |---|---|
//! | `tenant/NAME` | its [`record`]: settings, live plugins and sealed secrets |
//! | `tenant-data/NAME/EPOCH/…` | its [`plugins`], its [`usage`] and its [`log`] |
//! | `tenants-stamp` | a value that changes with any record, so that hosts know when their copies are stale |

mod log;
mod plugins;
mod record;
mod registry;
mod settings;
#[cfg(test)]
mod tests;
mod usage;
mod vault;

use crate::sandbox::size;
use crate::workflow::units::{MAX_ID, is_id, quoted};
use crate::{Error, ErrorCode, Result};

pub(crate) use log::Lines;
pub use log::{LogEntry, LogKind};
pub(crate) use plugins::Upload;
pub use plugins::{Plugin, PluginInfo, PluginKind};
pub(crate) use registry::{Account, FRESH, Tenant, Tenants};
pub use settings::{Quotas, TenantInfo, TenantSettings};
pub use usage::{DayUsage, Usage};
#[cfg(feature = "cli")]
pub(crate) use vault::KEY_FILE;
pub(crate) use vault::{KeySource, Vault};

/// Names become parts of keys and of URLs.
fn check_name(what: &str, name: &str) -> Result<()> {
    is_id(name).then_some(()).ok_or_else(|| {
        let remedy = format!("use 1 to {MAX_ID} ASCII letters, digits, `_` and `-`");
        ErrorCode::InvalidInput.because(format!("{} cannot name a {what}; {remedy}", quoted(name)))
    })
}

pub(crate) fn no_such_tenant(name: &str) -> Error {
    ErrorCode::NotFound.because(format!("there is no tenant {}", quoted(name)))
}
