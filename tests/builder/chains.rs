// Compiled by the tests in ../builder.rs: once as it stands, and once with each `--cfg` that breaks it.

use wasmstep::builder::{Message, Step};

pub struct Ticket;
pub struct Refund;

pub struct Steps {
    restate: Step<Message, String>,
    parse: Step<Message, Ticket>,
    price: Step<Ticket, Refund>,
    reply: Step<Refund, String>,
}

pub fn build(Steps { restate, parse, price, reply }: Steps) {
    let inner = parse.clone().then(price.clone()).workflow("inner");
    let _ = restate.clone().then(inner).then(reply.clone());

    #[cfg(ticket_into_refund)]
    let _ = parse.then(reply);
    #[cfg(text_into_ticket)]
    let _ = restate.then(price);
    #[cfg(fourth_step)]
    let _ = restate.clone().then(parse).then(price).then(restate);
    #[cfg(nested)]
    let _ = restate.then(parse.then(reply).workflow("inner"));
}
