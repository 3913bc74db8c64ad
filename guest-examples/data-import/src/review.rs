//! Once answered this step is finished: the next one gets the same batch, and the answer.

use data_import::{Answer, Batch, Contact};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wasmstep_sdk::{Result, Step, ctx};

wasmstep_sdk::export!(
    Step::new(review).config::<Policy>().suspends_next::<Answer>().description("Asks before a large import")
);

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Policy {
    ask_above: usize,
}

#[derive(Serialize)]
struct Question {
    records: usize,
    rejected: usize,
    sample: Vec<Contact>,
}

/// Returns nothing, which hands the batch on as it is.
fn review(batch: Batch) -> Result<()> {
    let records = batch.records.len();
    if records > ctx::config::<Policy>()?.ask_above {
        let sample = batch.records.into_iter().take(3).collect();
        ctx::suspend(&Question { records, rejected: batch.rejected.len(), sample });
    }
    Ok(())
}
