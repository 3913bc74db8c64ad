//! What the steps of the data import hand to each other.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Batch {
    pub records: Vec<Contact>,
    pub rejected: Vec<Rejection>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Contact {
    pub email: String,
    pub company: Option<String>,
    pub country: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Rejection {
    /// As a spreadsheet counts: the header is row 1.
    pub row: u64,
    pub reason: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Answer {
    pub approved: bool,
}
