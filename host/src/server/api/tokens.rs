//! Making, listing and revoking tokens.

use std::sync::Arc;

use axum::extract::State;
use http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::server::access::{Caller, Need, OPERATE};
use crate::server::reply::{DONE, Done, Reply};
use crate::server::request::{Body, Path};
use crate::server::route::Route;
use crate::server::{App, OPERATOR};
use crate::{ErrorCode, IssuedToken, Result, Scope, Token};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::new(Method::GET, "/v1/me", Need::AnyToken, me)
            .named("getMe", "Says whose token this is, and what it may do.")
            .replies::<Token>(200, "The caller's token."),
        Route::new(Method::POST, "/v1/tokens", OPERATE, create)
            .named("createToken", "Makes a token.")
            .body::<NewToken>()
            .replies::<IssuedToken>(200, "The token, with its secret, which is shown only this once."),
        Route::new(Method::GET, "/v1/tokens", OPERATE, list)
            .named("listTokens", "Lists the tokens in the store, by name.")
            .replies::<TokenList>(200, "All of them."),
        Route::new(Method::DELETE, "/v1/tokens/{name}", OPERATE, revoke)
            .named("revokeToken", "Ends a token: here at once, and on other hosts within a second.")
            .replies::<Done>(200, "It is revoked."),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewToken {
    /// A name that no other token has.
    #[schemars(pattern("^[A-Za-z0-9][A-Za-z0-9._@-]*$"), length(max = 128))]
    name: String,
    scope: Scope,
}

/// The tokens in the store.
#[derive(Serialize, JsonSchema)]
struct TokenList {
    tokens: Vec<Token>,
}

async fn me(caller: Caller) -> Reply<Arc<Token>> {
    Reply(caller.token)
}

async fn create(State(app): State<App>, caller: Caller, body: Body) -> Result<Reply<IssuedToken>> {
    let NewToken { name, scope } = body.fields()?;
    if name == OPERATOR && app.operator.is_some() {
        let message = format!("the token that this server was started with is named {name}; choose another name");
        return Err(ErrorCode::InvalidInput.because(message));
    }
    let issued = app.host.issue_token(Token::new(&name, scope)).await?;
    tracing::info!(name, %scope, by = &*caller.token.name, "token made");
    Ok(Reply(issued))
}

async fn list(State(app): State<App>) -> Result<Reply<TokenList>> {
    Ok(Reply(TokenList { tokens: app.host.tokens().await? }))
}

async fn revoke(State(app): State<App>, caller: Caller, Path(name): Path<String>) -> Result<Reply<Done>> {
    app.host.revoke_token(&name).await?;
    tracing::info!(name, by = &*caller.token.name, "token revoked");
    Ok(DONE)
}
