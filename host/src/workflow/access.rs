//! What a step may touch.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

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

/// One entry of `allow.http`. It reads and writes the form that users type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HttpRule {}

/// Text in which `${secrets.NAME}` and `${tenant.NAME}` stand for secrets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Template(String);

impl Template {
    /// The secrets that it names.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = SecretName> {
        std::iter::empty()
    }
}

impl HttpRule {
    /// The secrets that its headers name.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = SecretName> {
        std::iter::empty()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum SecretName {
    /// `${secrets.NAME}`
    Host(String),
    /// `${tenant.NAME}`
    Tenant(String),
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
