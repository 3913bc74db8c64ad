//! What a step may touch.

mod rule;
mod target;
mod template;

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use rule::HttpRule;
pub(crate) use rule::{Grant, Rate};
pub(crate) use target::Target;
pub(crate) use template::Template;

/// A node's `allow`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Allow {
    pub(crate) http: Vec<HttpRule>,
    /// `http: tenant`, which grants the rules of the run's tenant.
    pub(crate) tenant_http: bool,
    pub(crate) env: Vec<(String, String)>,
    pub(crate) files: Vec<FileGrant>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileGrant {
    /// Absolute.
    pub(crate) host: PathBuf,
    pub(crate) guest: String,
    pub(crate) write: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum SecretName {
    /// `${secrets.NAME}`
    Host(String),
    /// `${tenant.NAME}`
    Tenant(String),
}

impl fmt::Display for SecretName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host(name) => write!(f, "${{secrets.{name}}}"),
            Self::Tenant(name) => write!(f, "${{tenant.{name}}}"),
        }
    }
}

/// The secrets within reach of one run.
#[derive(Clone, Default)]
pub(crate) struct Secrets {
    pub(crate) host: Arc<HashMap<String, String>>,
    pub(crate) tenant: Arc<HashMap<String, String>>,
}

impl Secrets {
    pub(crate) fn get(&self, name: &SecretName) -> Option<&str> {
        match name {
            SecretName::Host(name) => self.host.get(name),
            SecretName::Tenant(name) => self.tenant.get(name),
        }
        .map(String::as_str)
    }
}
