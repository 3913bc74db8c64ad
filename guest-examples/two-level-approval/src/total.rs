use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use two_level_approval::Claim;
use wasmstep_sdk::{Result, Step};

wasmstep_sdk::export!(Step::new(total).description("Adds up expenses by category"));

#[derive(Deserialize, JsonSchema)]
struct Expenses {
    employee: String,
    #[schemars(length(min = 1))]
    items: Vec<Item>,
}

#[derive(Deserialize, JsonSchema)]
struct Item {
    category: String,
    #[schemars(range(min = 1))]
    cents: u32,
}

fn total(expenses: Expenses) -> Result<Claim> {
    let mut by_category = BTreeMap::new();
    for item in expenses.items {
        *by_category.entry(item.category).or_default() += u64::from(item.cents);
    }
    Ok(Claim { employee: expenses.employee, total_cents: by_category.values().sum(), by_category })
}
