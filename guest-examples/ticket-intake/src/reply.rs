use schemars::JsonSchema;
use serde::Serialize;
use ticket_intake::{Reason, Refund, Ticket};
use wasmstep_sdk::{Error, Result, Step, ctx};

wasmstep_sdk::export!(Step::new(reply).description("Writes the reply to the customer"));

#[derive(Serialize, JsonSchema)]
struct Reply {
    to: Option<String>,
    subject: String,
    body: String,
}

fn reply(refund: Refund) -> Result<Reply> {
    let ticket: Ticket =
        ctx::get_step_result("parse")?.ok_or_else(|| Error::permanent("a step `parse` must come before this one"))?;
    let opening = match ticket.reason {
        Reason::Damaged => "We are sorry that your order arrived damaged.",
        Reason::NotDelivered => "We are sorry that your order did not reach you.",
        Reason::Unwanted => "Thank you for telling us about your return.",
    };
    let (amount, fee) = (dollars(refund.refund_cents), dollars(refund.fee_cents));
    let outcome = match refund {
        Refund { approved: false, .. } => "A colleague will look at it and write to you.".into(),
        Refund { fee_cents: 0, .. } => format!("We will refund {amount}."),
        Refund { .. } => format!("We will refund {amount}, after a restocking fee of {fee}."),
    };
    Ok(Reply {
        to: ticket.email,
        subject: format!("Your order {}", refund.order_id),
        body: format!("{opening} {outcome}"),
    })
}

fn dollars(cents: u32) -> String {
    format!("${}.{:02}", cents / 100, cents % 100)
}
