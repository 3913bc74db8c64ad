//! The token that a server makes for its operator when it was given none.

use std::io::Write;
use std::path::Path;

use anyhow::{Context as _, Result};

use crate::server::OPERATOR;
use crate::system::draft::{Draft, make_room_for};
use crate::{Digest, Error, ErrorCode, Host, Scope, Token};

/// The secret in `file`, if it is good. Makes one where the store has no token that may operate.
pub(super) async fn provide(host: &Host, file: &Path) -> Result<Option<String>> {
    if let Ok(kept) = std::fs::read_to_string(file)
        && host.token(Digest::of(kept.trim().as_bytes())).await?.is_some()
    {
        tracing::info!(file = %file.display(), "the operator's token is in a file");
        return Ok(Some(kept.trim().into()));
    }
    if host.tokens().await?.iter().any(|token| token.scope == Scope::Operate && token.tenant.is_none()) {
        return Ok(None);
    }
    let trouble = || format!("cannot keep the operator's token in {}; set WASMSTEP_TOKEN instead", file.display());
    let mut draft = make_room_for(file).and_then(|()| Draft::of(file)).with_context(trouble)?;
    let secret = match host.issue_token(Token::new(OPERATOR, Scope::Operate)).await {
        // Another host of this store has just made it.
        Err(Error { code: ErrorCode::InvalidInput, .. }) => return Ok(None),
        issued => issued?.secret,
    };
    if let Err(error) = writeln!(draft.file, "{secret}").and_then(|()| draft.replace()) {
        host.revoke_token(OPERATOR).await?;
        return Err(error).with_context(trouble);
    }
    tracing::info!(file = %file.display(), "made the operator's token");
    Ok(Some(secret))
}
