//! Making, listing and revoking tokens.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::server::OPERATOR;
use crate::server::access::{Need, OPERATE};
use crate::server::call::calls;
use crate::server::payload::Fields;
use crate::server::reply::{DONE, Done};
use crate::{ErrorCode, IssuedToken, Scope, Token};

calls! {
    /// Says whose token this is, and what it may do.
    GET "/v1/me", Need::AnyToken;
    GetMe() -> Arc<Token>, "The caller's token." |cx| {
        Ok(cx.token.clone())
    }

    /// Makes a token.
    POST "/v1/tokens", OPERATE;
    CreateToken() body(new: NewToken)
        -> IssuedToken, "The token, with its secret, which is shown only this once." |cx| {
        let NewToken { name, scope } = new;
        if name == OPERATOR && cx.server.is_some_and(|server| server.operator.is_some()) {
            let message = format!("the token that this server was started with is named {name}; choose another name");
            return Err(ErrorCode::InvalidInput.because(message));
        }
        let issued = cx.host.issue_token(Token::new(&name, scope)).await?;
        tracing::info!(name, %scope, by = &*cx.token.name, "token made");
        Ok(issued)
    }

    /// Lists the tokens in the store, by name.
    GET "/v1/tokens", OPERATE;
    ListTokens() -> TokenList, "All of them." |cx| {
        Ok(TokenList { tokens: cx.host.tokens().await? })
    }

    /// Ends a token: here at once, and on other hosts within a second.
    DELETE "/v1/tokens/{name}", OPERATE;
    RevokeToken(name) -> Done, "It is revoked." |cx| {
        cx.host.revoke_token(&name).await?;
        tracing::info!(name, by = &*cx.token.name, "token revoked");
        Ok(DONE)
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewToken {
    /// A name that no other token has.
    #[schemars(pattern("^[A-Za-z0-9][A-Za-z0-9._@-]*$"), length(max = 128))]
    pub(crate) name: String,
    pub(crate) scope: Scope,
}

impl Fields for NewToken {}

/// The tokens in the store.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct TokenList {
    pub(crate) tokens: Vec<Token>,
}
