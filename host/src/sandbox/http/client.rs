//! The pooled client that all executions share.

use std::error::Error;
use std::sync::OnceLock;
use std::time::Duration;

use http::Method;
use http::header::CONTENT_LENGTH;

use super::address::PublicOnly;
use crate::format::recording::{Kind, Problem};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);
const IDLE_PER_SITE: usize = 64;
const MAX_HEADERS: usize = 1000;

#[derive(Default)]
pub(crate) struct Client(OnceLock<Result<reqwest::Client, Problem>>);

impl Client {
    fn get(&self) -> Result<&reqwest::Client, Problem> {
        let build = || {
            // A proxy would look names up for itself, and a retry would send a request twice.
            let client = crate::system::tls::http_client().no_proxy().retry(reqwest::retry::never());
            let client = client.redirect(reqwest::redirect::Policy::none()).dns_resolver(PublicOnly);
            let client = client.pool_idle_timeout(IDLE_TIMEOUT).pool_max_idle_per_host(IDLE_PER_SITE);
            let client = client.http1_allow_obsolete_multiline_headers_in_responses(true);
            let client = client.http1_allow_spaces_after_header_name_in_responses(true).http1_max_headers(MAX_HEADERS);
            client.connect_timeout(CONNECT_TIMEOUT).build().map_err(problem)
        };
        self.0.get_or_init(build).as_ref().map_err(Problem::clone)
    }

    /// The one place where a request leaves the host.
    pub(crate) async fn send(&self, mut request: reqwest::Request) -> Result<reqwest::Response, Problem> {
        if matches!(*request.method(), Method::POST | Method::PUT | Method::PATCH) {
            let length = request.body().and_then(reqwest::Body::as_bytes).map_or(0, <[u8]>::len);
            request.headers_mut().insert(CONTENT_LENGTH, length.into());
        }
        self.get()?.execute(request).await.map_err(problem)
    }
}

pub(super) fn problem(error: reqwest::Error) -> Problem {
    let causes = std::iter::successors(Some(&error as &(dyn Error + 'static)), |&cause| cause.source());
    let root = causes.last().unwrap_or(&error);
    let is_tls = root.downcast_ref::<std::io::Error>().is_some_and(|error| error.raw_os_error().is_none());
    match root.downcast_ref::<Problem>() {
        Some(ours) => ours.clone(),
        None if error.is_timeout() => Kind::TimedOut.because("the server did not accept a connection in time"),
        None if error.is_connect() && is_tls => Kind::Other.because(format!("TLS failed: {root}")),
        None if error.is_connect() => Kind::NoConnection.because(format!("could not connect: {root}")),
        None => Kind::CutOff.because(format!("no whole reply came: {root}")),
    }
}
