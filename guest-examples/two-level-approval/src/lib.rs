//! What the steps of the two-level approval hand to each other.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    pub employee: String,
    pub total_cents: u64,
    pub by_category: BTreeMap<String, u64>,
}
