//! The routes, one file for each kind of thing.

mod history;
mod runs;
mod tenants;
mod tokens;
mod upkeep;
mod workflows;

use super::route::Route;

pub(super) fn routes() -> Vec<Route> {
    let groups =
        [workflows::routes(), runs::routes(), history::routes(), tenants::routes(), tokens::routes(), upkeep::routes()];
    groups.into_iter().flatten().collect()
}
