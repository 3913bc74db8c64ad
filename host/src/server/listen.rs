//! Connections: how many there may be, how slow they may be, and how they end.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::system::os;
use crate::system::repoll::repolling;

/// How long a client may take over a request's head, be silent in its body, stay idle, or leave a reply unread.
pub(super) const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);

/// More wait in the system's queue.
const MAX_CONNECTIONS: usize = 20_000;
const MAX_HEAD: usize = 64 << 10;

/// How long the rest of a refused body is thrown away, and how long last replies get at a shutdown.
const LINGER: Duration = Duration::from_secs(5);

/// The connections that are open when the server stops.
pub(super) struct Connections(TaskTracker);

impl Connections {
    pub(super) async fn finish(self) {
        self.0.close();
        timeout(LINGER, self.0.wait()).await.unwrap_or_default();
    }
}

/// Takes connections until `stop`. Then each answers the request that it has, and closes.
pub(super) async fn accept(listener: TcpListener, router: Router, stop: impl Future<Output = ()>) -> Connections {
    os::end_stalled_connections(&listener, CLIENT_TIMEOUT);
    // Steps may take half of the descriptors, and the store needs some.
    let most = MAX_CONNECTIONS.min(os::descriptor_limit() / 8 * 3);
    let (room, tasks, stopping) = (Arc::new(Semaphore::new(most)), TaskTracker::new(), CancellationToken::new());
    let accepting = async {
        while let Ok(place) = room.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((stream, _)) => {
                    let serving = serve(stream, router.clone(), stopping.child_token());
                    tasks.spawn(async move { (repolling(pin!(serving)).await, drop(place)) });
                }
                Err(error) => {
                    tracing::warn!(%error, "a connection could not be accepted");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
    };
    tokio::select! {
        () = accepting => {}
        () = stop => {}
    }
    stopping.cancel();
    Connections(tasks)
}

async fn serve(mut stream: TcpStream, router: Router, stopping: CancellationToken) {
    stream.set_nodelay(true).unwrap_or_default();
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(CLIENT_TIMEOUT).max_header_size(MAX_HEAD);
    {
        let mut connection = pin!(http.serve_connection(TokioIo::new(&mut stream), TowerToHyperService::new(router)));
        if stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            return connection.await.unwrap_or_default();
        }
    }
    // Closing with a body unread would reset the connection, and its sender would never learn why it was refused.
    let discard = async {
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    stopping.run_until_cancelled(timeout(LINGER, discard)).await;
}
