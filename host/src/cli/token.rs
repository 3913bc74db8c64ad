//! `wasmstep token`.

use std::io::Write;

use anyhow::Result;

use super::output::{Exit, tell};
use super::session::Session;
use super::text::{date, line};
use crate::server::api::tokens::{CreateToken, ListTokens, NewToken, RevokeToken};
use crate::{Scope, Token};

#[derive(clap::Subcommand)]
pub(super) enum Tokens {
    /// Make a token, and print it this once
    Create {
        /// A name for it, which is recorded with the answers that it gives
        name: String,
        /// What it may do: read; run, which adds start, answer, signal and cancel; or operate, which is everything
        #[arg(long, default_value = "run")]
        scope: Scope,
    },
    /// List the tokens
    List,
    /// End a token, on every server within a second
    Revoke {
        /// Its name
        name: String,
    },
}

impl Tokens {
    pub(super) async fn run(self, session: &Session) -> Result<Exit> {
        let output = &session.output;
        match self {
            Self::Create { name, scope } => {
                let new = NewToken { name: name.clone(), scope };
                let issued = session.backend_or_new().await?.call(CreateToken { new }).await?;
                if !output.is_json {
                    tell(&format!("Made the token {name}, with the scope {scope}. It cannot be shown again."));
                }
                output.print(&issued, |out| writeln!(out, "{}", line(&issued.secret)))
            }
            Self::List => {
                let tokens = session.backend().await?.call(ListTokens {}).await?.tokens;
                let width = tokens.iter().map(|token| token.name.len()).fold("NAME".len(), usize::max);
                output.print(&tokens, |out| {
                    writeln!(out, "{:width$}  {:19}  SCOPE", "NAME", "MADE")?;
                    tokens.iter().try_for_each(|Token { name, scope, tenant, created_at }| {
                        let scope = tenant.as_ref().map_or_else(|| scope.to_string(), |it| format!("tenant {it}"));
                        writeln!(out, "{:width$}  {}  {}", line(name), date(*created_at), line(&scope))
                    })
                })
            }
            Self::Revoke { name } => {
                session.backend().await?.call(RevokeToken { name: name.clone() }).await?;
                output.done(&format!("Revoked the token {name}."))
            }
        }
    }
}
