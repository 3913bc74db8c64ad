//! Runs again from its top with each answer. What it must remember travels in the suspend payload.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use two_level_approval::Claim;
use wasmstep_sdk::{Result, Step, ctx};

wasmstep_sdk::export!(
    Step::new(approve)
        .config::<Policy>()
        .suspends_again::<Answer>()
        .description("Asks each level in turn, and stops at the first refusal")
);

#[derive(Deserialize, JsonSchema)]
struct Policy {
    levels: Vec<Level>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Level {
    role: String,
    above_cents: u64,
}

#[derive(Serialize, Deserialize)]
struct Question {
    role: String,
    claim: Claim,
    decisions: Vec<Decision>,
}

#[derive(Deserialize, JsonSchema)]
struct Answer {
    approved: bool,
    #[serde(default)]
    comment: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Decision {
    role: String,
    approved: bool,
    comment: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Outcome {
    approved: bool,
    total_cents: u64,
    decisions: Vec<Decision>,
}

fn approve(claim: Claim) -> Result<Outcome> {
    let decisions = decisions_so_far()?;
    let approved = decisions.iter().all(|decision| decision.approved);
    let levels = ctx::config::<Policy>()?.levels;
    let next = levels.into_iter().filter(|level| claim.total_cents > level.above_cents).nth(decisions.len());
    match next {
        Some(level) if approved => ctx::suspend(&Question { role: level.role, claim, decisions }),
        _ => Ok(Outcome { approved, total_cents: claim.total_cents, decisions }),
    }
}

fn decisions_so_far() -> Result<Vec<Decision>> {
    let Some((Question { role, mut decisions, .. }, Answer { approved, comment })) =
        ctx::suspend_payload()?.zip(ctx::resume_data()?)
    else {
        return Ok(Vec::new());
    };
    decisions.push(Decision { role, approved, comment });
    Ok(decisions)
}
