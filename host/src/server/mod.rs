//! The HTTP API. It has no logic of its own: each route is one or two calls to the [`Host`].

mod access;
pub(crate) mod api;
pub(crate) mod call;
mod console;
mod listen;
mod metrics;
mod openapi;
pub(crate) mod payload;
mod reply;
pub(crate) mod request;
mod route;

use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use crate::{Digest, Host, Scope, Token};

pub use metrics::Metrics;

/// The name of the token that a server is given, or makes, when it starts.
pub const OPERATOR: &str = "operator";

/// How many bytes of body all callers without a token may be sending at once.
const ANONYMOUS_BYTES: usize = 256 << 20;

/// Serves a [`Host`] over HTTP.
///
/// ```no_run
/// use wasmstep::{Host, MemoryStore, server::Server};
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let host = Host::builder(MemoryStore::new()).build();
/// let listener = tokio::net::TcpListener::bind("127.0.0.1:7878").await?;
/// let stop = async { tokio::signal::ctrl_c().await.unwrap_or_default() };
/// Server::new(host.clone()).operator_token(&std::env::var("TOKEN")?).serve(listener, stop).await;
/// host.shutdown().await;
/// # Ok(())
/// # }
/// ```
#[must_use]
pub struct Server {
    host: Host,
    /// With the hash of its secret.
    operator: Option<(Digest, Arc<Token>)>,
    metrics: Metrics,
    max_body: usize,
    max_upload: usize,
    grace: Duration,
    anonymous_bytes: Semaphore,
}

/// What every handler can reach.
type App = Arc<Server>;

impl Server {
    /// A server that takes the tokens in the host's store.
    pub fn new(host: Host) -> Self {
        Self {
            host,
            operator: None,
            metrics: Metrics::default(),
            max_body: 16 << 20,
            max_upload: 128 << 20,
            grace: Duration::from_secs(10),
            anonymous_bytes: Semaphore::new(ANONYMOUS_BYTES),
        }
    }

    /// Also takes this secret, as the token [`OPERATOR`], which may do everything. It is not stored.
    pub fn operator_token(self, secret: &str) -> Self {
        let token = (Digest::of(secret.as_bytes()), Arc::new(Token::new(OPERATOR, Scope::Operate)));
        Self { operator: Some(token).filter(|_| !secret.is_empty()), ..self }
    }

    /// Serves these at `/metrics`. They count runs only if the host's `on_event` calls [`Metrics::observe`].
    pub fn metrics(self, metrics: Metrics) -> Self {
        Self { metrics, ..self }
    }

    /// The most bytes that a request's body may have, 16 MiB by default.
    pub fn max_body(self, max_body: usize) -> Self {
        Self { max_body, ..self }
    }

    /// The most bytes that a body with code in it may have, 128 MiB by default.
    pub fn max_upload(self, max_upload: usize) -> Self {
        Self { max_upload, ..self }
    }

    /// How long steps that are under way get to end when the server stops, 10 seconds by default.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// Answers calls and keeps schedules until `stop` completes. Then drains the host and sends the last replies.
    pub async fn serve(self, listener: TcpListener, stop: impl Future<Output = ()>) {
        let (host, grace) = (self.host.clone(), self.grace);
        let schedules = tokio::spawn({
            let host = host.clone();
            async move { host.keep_schedules().await }
        });
        let routes = api::routes().into_iter().chain(console::routes()).collect();
        let connections = listen::accept(listener, route::router(routes, Arc::new(self)), stop).await;
        schedules.abort();
        host.drain(grace).await;
        connections.finish().await;
    }
}

/// Refuses every call, for a server whose store cannot be reached yet.
#[cfg(feature = "cli")]
pub(crate) async fn refuse_calls(listener: TcpListener, stop: impl Future<Output = ()>) {
    let refusal = async || crate::ErrorCode::StoreFailed.because("the store cannot be reached yet; try again shortly");
    listen::accept(listener, axum::Router::new().fallback(refusal), stop).await;
}
