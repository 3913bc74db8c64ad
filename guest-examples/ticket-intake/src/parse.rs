use schemars::JsonSchema;
use serde::Deserialize;
use ticket_intake::{Reason, Ticket};
use wasmstep_sdk::{Error, Result, Step};

wasmstep_sdk::export!(Step::new(parse).description("Reads a ticket out of a customer's message"));

#[derive(Deserialize, JsonSchema)]
struct Text {
    message: String,
}

const CLUES: [(Reason, &[&str]); 2] = [
    (Reason::Damaged, &["broken", "cracked", "damaged", "faulty"]),
    (Reason::NotDelivered, &["never arrived", "not arrived", "lost", "missing"]),
];

fn parse(Text { message }: Text) -> Result<Ticket> {
    let words = || message.split_whitespace().map(|word| word.trim_matches(|c| ".,;:!?()<>\"'".contains(c)));
    let order_id = words().find_map(|word| word.strip_prefix('#').filter(|id| !id.is_empty()));
    let amount = words().find_map(|word| cents(word.strip_prefix('$')?));
    let lowercase = message.to_ascii_lowercase();
    let clue = CLUES.iter().find(|(_, phrases)| phrases.iter().any(|phrase| lowercase.contains(phrase)));
    Ok(Ticket {
        order_id: order_id.ok_or_else(|| Error::permanent("the message names no order, such as #A-1042"))?.into(),
        amount_cents: amount.ok_or_else(|| Error::permanent("the message names no amount, such as $19.90"))?,
        reason: clue.map_or(Reason::Unwanted, |(reason, _)| *reason),
        email: words().find(|word| word.contains('@')).map(Into::into),
    })
}

/// Reads `1,299.5` as 129950. A decimal comma, as in `12,50`, is not taken for a thousands separator.
fn cents(amount: &str) -> Option<u32> {
    let (whole, fraction) = amount.split_once('.').unwrap_or((amount, ""));
    let plain = fraction.len() <= 2 && whole.split(',').skip(1).all(|group| group.len() == 3);
    plain.then(|| format!("{}{fraction:0<2}", whole.replace(',', "")).parse().ok())?.filter(|&cents| cents > 0)
}

#[test]
fn reads_amounts_as_people_write_them() {
    let read = ["5", "149.9", "1,299.50", "12,50", "1.234", "", "lots", "99999999999"].map(cents);
    assert_eq!(read, [Some(500), Some(14990), Some(129950), None, None, None, None, None]);
}

#[test]
fn reads_a_ticket() {
    let ticket = parse(Text { message: "My parcel (#B7) NEVER ARRIVED! I paid $12.".into() }).unwrap();
    assert_eq!(ticket, Ticket { order_id: "B7".into(), amount_cents: 1200, reason: Reason::NotDelivered, email: None });
}
