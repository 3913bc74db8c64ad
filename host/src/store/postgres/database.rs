//! Connections, and statements that outlast a restart of the database.

use std::error::Error as _;
use std::io;
use std::time::Duration;

use deadpool_postgres::{Client, Hook, HookError, Manager, Pool, PoolError, Runtime};
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::address::Address;
use super::cause;
use crate::{Error, ErrorCode, Result};

/// How long a statement is tried again while the database is out of reach.
const PATIENCE: Duration = Duration::from_secs(30);

/// How long one try may take.
const STATEMENT_LIMIT: Duration = Duration::from_secs(60);
const CONNECTION_LIMIT: Duration = Duration::from_secs(15);

/// What the statements rely on, whatever the server's defaults are. Their plans are kept, and one made while a
/// table was empty has to suit it when it is large: so all go by an index.
const SESSION: &str = "
    SET default_transaction_isolation = 'read committed';
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET plan_cache_mode = force_generic_plan; SET jit = off;
    SET idle_in_transaction_session_timeout = '10s';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';";

pub(super) type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

#[derive(Debug, thiserror::Error)]
pub(super) enum Trouble {
    #[error("{}", cause(.0))]
    Connecting(tokio_postgres::Error),
    #[error("{}", cause(.0))]
    Statement(#[from] tokio_postgres::Error),
    #[error("it does not take connections in time")]
    Unreachable,
    #[error("it does not reply in time")]
    Silent,
    #[error("the connection to it has been closed")]
    Closed,
    #[error("{0}")]
    Unusable(String),
}

impl Trouble {
    /// Whether a restart, a failover or a dropped connection would explain it.
    fn may_pass(&self) -> bool {
        let error = match self {
            Self::Connecting(error) | Self::Statement(error) => error,
            Self::Unreachable | Self::Silent => return true,
            Self::Closed | Self::Unusable(_) => return false,
        };
        match error.code() {
            Some(&SqlState::TOO_MANY_CONNECTIONS | &SqlState::READ_ONLY_SQL_TRANSACTION) => true,
            Some(state) => matches!(state.code().get(..2), Some("08" | "40" | "57")),
            None => error.is_closed() || error.source().is_some_and(|source| source.is::<io::Error>()),
        }
    }
}

#[derive(Clone)]
pub(super) struct Database {
    pool: Pool,
    place: String,
}

/// What a statement gave.
pub(super) struct Reply {
    pub(super) rows: Vec<Row>,
    /// Whether an earlier try may have taken effect.
    pub(super) is_repeat: bool,
}

impl Database {
    /// Up to `size` connections, each made when it is first needed.
    pub(super) fn new(address: &Address, size: usize) -> Self {
        let names_schema = address.config.get_options().is_some_and(|options| options.contains("search_path"));
        let set_up = Hook::async_fn(move |client, _| {
            let session = if names_schema { SESSION.into() } else { format!("{SESSION} SET search_path = wasmstep") };
            Box::pin(async move { client.batch_execute(&session).await.map_err(HookError::Backend) })
        });
        let manager = Manager::new(address.config.clone(), MakeRustlsConnect::new(address.tls.clone()));
        let pool = Pool::builder(manager).max_size(size).runtime(Runtime::Tokio1).post_create(set_up);
        let pool = pool.create_timeout(Some(CONNECTION_LIMIT)).build().expect("the pool has a runtime");
        Self { pool, place: address.place.clone() }
    }

    pub(super) async fn connection(&self) -> Result<Client, Trouble> {
        self.pool.get().await.map_err(|error| match error {
            PoolError::Backend(error) | PoolError::PostCreateHook(HookError::Backend(error)) => {
                Trouble::Connecting(error)
            }
            PoolError::Closed => Trouble::Closed,
            _ => Trouble::Unreachable,
        })
    }

    /// Runs a statement that does no harm if it is run twice.
    pub(super) async fn query(&self, statement: &str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        Ok(self.insist(statement, parameters).await?.rows)
    }

    pub(super) async fn insist(&self, statement: &str, parameters: Parameters<'_>) -> Result<Reply> {
        let (began, mut pause, mut is_repeat) = (Instant::now(), Duration::from_millis(5), false);
        loop {
            match self.try_once(statement, parameters, STATEMENT_LIMIT).await {
                Ok(rows) => return Ok(Reply { rows, is_repeat }),
                Err(trouble) if trouble.may_pass() && began.elapsed() < PATIENCE => {
                    tracing::debug!(%trouble, "a statement will be tried again");
                    is_repeat |= matches!(trouble, Trouble::Statement(_) | Trouble::Silent);
                }
                Err(trouble) => return Err(self.explain(&trouble)),
            }
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(500));
        }
    }

    pub(super) async fn try_once(
        &self,
        statement: &str,
        parameters: Parameters<'_>,
        limit: Duration,
    ) -> Result<Vec<Row>, Trouble> {
        let client = self.connection().await?;
        let query = async { Ok(client.query(&client.prepare_cached(statement).await?, parameters).await?) };
        let result = timeout(limit, query).await.unwrap_or(Err(Trouble::Silent));
        if result.as_ref().is_err_and(Trouble::may_pass) {
            // It may be stuck, or lead to a server that is no longer the primary.
            drop(Client::take(client));
        }
        result
    }

    pub(super) fn explain(&self, trouble: &dyn std::fmt::Display) -> Error {
        ErrorCode::StoreFailed.because(format!("cannot use the Postgres database {}: {trouble}", self.place))
    }

    pub(super) fn close(&self) {
        self.pool.close();
    }
}
