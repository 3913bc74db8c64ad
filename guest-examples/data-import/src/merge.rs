use std::collections::BTreeMap;

use data_import::{Answer, Batch, Contact, Rejection};
use schemars::JsonSchema;
use serde::Serialize;
use wasmstep_sdk::{Result, Step, ctx};

wasmstep_sdk::export!(
    Step::new(merge).description("Merges the records of each address, unless the import was refused")
);

#[derive(Serialize, JsonSchema)]
struct Import {
    approved: bool,
    imported: usize,
    rejected: Vec<Rejection>,
    contacts: Vec<Contact>,
}

fn merge(Batch { records, rejected }: Batch) -> Result<Import> {
    // A small import was never asked about, so it has no answer.
    let approved = ctx::resume_data::<Answer>()?.is_none_or(|answer| answer.approved);
    let contacts = if approved { by_address(records) } else { Vec::new() };
    Ok(Import { approved, imported: contacts.len(), rejected, contacts })
}

/// A later record wins, except where it leaves a field empty.
fn by_address(records: Vec<Contact>) -> Vec<Contact> {
    let mut contacts = BTreeMap::<String, Contact>::new();
    for mut record in records {
        if let Some(earlier) = contacts.remove(&record.email) {
            record.company = record.company.or(earlier.company);
            record.country = record.country.or(earlier.country);
        }
        contacts.insert(record.email.clone(), record);
    }
    contacts.into_values().collect()
}
