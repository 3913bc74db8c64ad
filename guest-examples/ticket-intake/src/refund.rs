use schemars::JsonSchema;
use serde::Deserialize;
use ticket_intake::{Reason, Refund, Ticket};
use wasmstep_sdk::{Result, Step, ctx};

wasmstep_sdk::export!(Step::new(refund).config::<Policy>().description("Applies the refund policy to a ticket"));

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Policy {
    /// The most that is refunded without a person.
    limit_cents: u32,
    /// What is kept when nothing was wrong with the order.
    #[schemars(range(max = 100))]
    restocking_percent: u8,
}

fn refund(ticket: Ticket) -> Result<Refund> {
    let policy: Policy = ctx::config()?;
    let approved = ticket.amount_cents <= policy.limit_cents;
    let granted = if approved { ticket.amount_cents } else { 0 };
    let percent = if ticket.reason == Reason::Unwanted { policy.restocking_percent } else { 0 };
    let fee_cents = u32::try_from(u64::from(granted) * u64::from(percent) / 100)?;
    Ok(Refund { order_id: ticket.order_id, approved, refund_cents: granted - fee_cents, fee_cents })
}
