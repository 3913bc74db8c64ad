//! The routes, one file for each kind of thing.

mod answer;
mod history;
mod hooks;
mod runs;
mod tenants;
mod tokens;
mod upkeep;
mod workflows;

use super::route::Route;

pub(super) fn routes() -> Vec<Route> {
    let groups = [
        workflows::routes(),
        runs::routes(),
        history::routes(),
        hooks::routes(),
        answer::routes(),
        tenants::routes(),
        tokens::routes(),
        upkeep::routes(),
    ];
    groups.into_iter().flatten().collect()
}
