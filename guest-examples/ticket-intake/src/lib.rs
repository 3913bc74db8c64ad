//! What the steps of the ticket intake hand to each other.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ticket {
    pub order_id: String,
    pub amount_cents: u32,
    pub reason: Reason,
    pub email: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Reason {
    Damaged,
    NotDelivered,
    Unwanted,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Refund {
    pub order_id: String,
    /// False when the amount is too high to be refunded without a person.
    pub approved: bool,
    pub refund_cents: u32,
    pub fee_cents: u32,
}
