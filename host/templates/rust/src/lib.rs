use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wasmstep_sdk::{Result, Step};

wasmstep_sdk::export!(Step::new(greet).description("Greets a person"));

#[derive(Deserialize, JsonSchema)]
struct Person {
    name: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Greeting {
    greeting: String,
}

fn greet(person: Person) -> Result<Greeting> {
    let name = person.name.as_deref().unwrap_or("world");
    println!("greeting {name}");
    Ok(Greeting { greeting: format!("Hello, {name}!") })
}
