//! Times wasmstep beside the bare cost of the same work. `cargo bench -- chain scripts` runs only those scenarios.

mod bare;
mod bench;
mod chain;
mod compose;
mod crowd;
mod features;
mod languages;
mod outbound;
mod process;
mod scripts;
mod tenants;

use std::process::Command;

use futures::FutureExt;
use futures::future::LocalBoxFuture;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Scenario = fn() -> LocalBoxFuture<'static, ()>;

const SCENARIOS: &[(&str, Scenario)] = &[
    ("features", || features::run().boxed_local()),
    ("chain", || chain::five_steps().boxed_local()),
    ("growth", || chain::growth().boxed_local()),
    ("process", || process::run().boxed_local()),
    ("scripts", || scripts::run().boxed_local()),
    ("foreach", || compose::foreach().boxed_local()),
    ("rounds", || compose::rounds().boxed_local()),
    ("crowd", || crowd::run().boxed_local()),
    ("outbound", || outbound::run().boxed_local()),
    ("tenant-scripts", || tenants::scripts().boxed_local()),
    ("tenant-components", || tenants::components().boxed_local()),
    ("neighbour", || tenants::neighbour().boxed_local()),
    ("languages", || languages::run().boxed_local()),
];

fn main() {
    let names: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let chosen: Vec<_> =
        SCENARIOS.iter().filter(|(name, _)| names.is_empty() || names.iter().any(|it| it == name)).collect();
    assert!(chosen.len() >= names.len(), "the scenarios are {:?}", Vec::from_iter(SCENARIOS.iter().map(|it| it.0)));
    if let [(name, scenario)] = chosen[..] {
        println!("\n{name}");
        return tokio::runtime::Runtime::new().unwrap().block_on(scenario());
    }
    // Each has a process of its own, so that its memory is its own.
    for (name, _) in chosen {
        assert!(Command::new(std::env::current_exe().unwrap()).arg(name).status().unwrap().success());
    }
}
