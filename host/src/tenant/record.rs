//! The one entry that says what a tenant is. It changes only as a whole, by compare-and-swap.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::plugins::Retired;
use super::vault::Sealed;
use super::{PluginInfo, TenantInfo, TenantSettings, size};
use crate::model::clock;
use crate::{Digest, ErrorCode, Millis, Result};

/// Of plugins, and of secrets.
const MAX_NAMES: usize = 100;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record {
    /// Tells it from every other tenant that has had its name.
    pub(super) epoch: u64,
    created_at: Millis,
    /// It takes no more starts or changes, while its runs are being stopped.
    pub(super) is_leaving: bool,
    pub(crate) settings: TenantSettings,
    pub(crate) plugins: BTreeMap<String, PluginInfo>,
    /// Versions that are no longer live, and that a run may still have.
    pub(super) retired: BTreeMap<Digest, Retired>,
    pub(super) secrets: BTreeMap<String, Sealed>,
}

impl Record {
    pub(super) fn new() -> Self {
        Self {
            epoch: rand::random(),
            created_at: clock::now(),
            is_leaving: false,
            settings: TenantSettings::default(),
            plugins: BTreeMap::new(),
            retired: BTreeMap::new(),
            secrets: BTreeMap::new(),
        }
    }

    pub(super) fn storage(&self) -> u64 {
        self.plugins.values().map(|plugin| plugin.size).chain(self.secrets.values().map(Sealed::size)).sum()
    }

    /// Refuses growth past the quota. A tenant that is over a lowered quota can still shrink.
    pub(super) fn check_growth_from(&self, before: &Self) -> Result<()> {
        let refuse = |message: String| Err(ErrorCode::QuotaExceeded.because(message));
        if self.plugins.len().max(self.secrets.len()) > MAX_NAMES {
            return refuse(format!("a tenant may have {MAX_NAMES} plugins and as many secrets; remove one first"));
        }
        match self.settings.limits.storage {
            Some(quota) if self.storage() > quota.max(before.storage()) => refuse(format!(
                "the tenant's plugins and secrets would take {}, and its `storage` quota is {}; remove one, or \
                 send something smaller",
                size(self.storage()),
                size(quota)
            )),
            _ => Ok(()),
        }
    }

    pub(crate) fn info(&self, name: &str) -> TenantInfo {
        TenantInfo {
            id: name.into(),
            http: self.settings.http.clone(),
            limits: self.settings.limits,
            plugins: self.plugins.values().cloned().collect(),
            secrets: self.secrets.keys().cloned().collect(),
            created_at: self.created_at,
        }
    }
}
