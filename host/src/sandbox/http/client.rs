//! The pooled client that all executions share. It uses no proxy, follows no redirect and sends nothing twice.

use std::error::Error;
use std::pin::Pin;
use std::sync::OnceLock;
use std::time::Duration;

use futures::TryStreamExt;
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderValue, Method};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tower::timeout::{Timeout, error::Elapsed};
use tower::util::MapFuture;

use super::address::PublicOnly;
use super::body::Body;
use crate::format::recording::{Kind, Problem};
use crate::system::tls;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const IDLE_PER_SITE: usize = 64;
const MAX_HEADERS: usize = 1000;
/// For each direction of a connection. A reply's head has to fit.
const BUFFER_BYTES: usize = 128 << 10;

type Connector = Timeout<HttpsConnector<HttpConnector<PublicOnly>>>;
type Connecting = <Connector as tower::Service<http::Uri>>::Future;
type Pool = legacy::Client<MapFuture<Connector, fn(Connecting) -> Pin<Box<Connecting>>>, Body>;

#[derive(Default)]
pub(crate) struct Client(OnceLock<Pool>);

impl Client {
    /// The one place where a request leaves the host.
    pub(crate) async fn send(&self, mut request: http::Request<Body>) -> Result<http::Response<Body>, Problem> {
        let is_expected = matches!(*request.method(), Method::POST | Method::PUT | Method::PATCH);
        let (length, headers) = (request.body().length(), request.headers_mut());
        for (name, value) in tls::DEFAULT_HEADERS {
            headers.entry(name).or_insert(value);
        }
        match length {
            Some(0) if !is_expected => None,
            Some(length) => headers.insert(CONTENT_LENGTH, length.into()),
            None => headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked")),
        };
        let response = self.0.get_or_init(pool).request(request).await;
        Ok(response.map_err(|error| problem(&error, error.is_connect()))?.map(body))
    }
}

fn pool() -> Pool {
    let mut tcp = HttpConnector::new_with_resolver(PublicOnly);
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    // This one is shared out among a name's addresses. The one below also covers the look-up and TLS.
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp.set_keepalive(Some(KEEP_ALIVE));
    tcp.set_keepalive_interval(Some(KEEP_ALIVE));
    // Otherwise a server that stops reading an upload would keep its connection for good.
    #[cfg(target_os = "linux")]
    tcp.set_tcp_user_timeout(Some(2 * KEEP_ALIVE));
    let connector = Timeout::new(HttpsConnector::from((tcp, tls::config())), CONNECT_TIMEOUT);
    legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .pool_max_idle_per_host(IDLE_PER_SITE)
        .http1_max_buf_size(BUFFER_BYTES)
        .http1_max_headers(MAX_HEADERS)
        .http1_allow_obsolete_multiline_headers_in_responses(true)
        .http1_allow_spaces_after_header_name_in_responses(true)
        .build(MapFuture::new(connector, Box::pin as fn(_) -> _))
}

fn body(incoming: Incoming) -> Body {
    match incoming.size_hint().exact() {
        Some(0) => Body::default(),
        length => Body::streamed(incoming.into_data_stream().map_err(|error| problem(&error, false)), length),
    }
}

fn problem(error: &(dyn Error + 'static), is_connect: bool) -> Problem {
    let root = std::iter::successors(Some(error), |&cause| cause.source()).last().unwrap_or(error);
    let from_system = root.downcast_ref::<std::io::Error>();
    let is_late = root.is::<Elapsed>() || from_system.is_some_and(|error| error.kind() == std::io::ErrorKind::TimedOut);
    let is_tls = from_system.is_some_and(|error| error.raw_os_error().is_none());
    match root.downcast_ref::<Problem>() {
        Some(ours) => ours.clone(),
        None if !is_connect => Kind::CutOff.because(format!("no whole reply came: {root}")),
        None if is_late => Kind::TimedOut.because("the server did not accept a connection in time"),
        None if is_tls => Kind::Other.because(format!("TLS failed: {root}")),
        None => Kind::NoConnection.because(format!("could not connect: {root}")),
    }
}
