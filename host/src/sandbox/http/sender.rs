//! Sends one execution's requests: in their turn, past the sync barrier, with their secrets, and on record.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::Either;
use http::{HeaderMap, HeaderName, HeaderValue};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::body::Allowance;
use super::message::{Request, shortened};
use super::network::Network;
use crate::admission::{Permit, Turn};
use crate::format::Note;
use crate::format::recording::{Kind, Problem, Reply};
use crate::model::clock::millis;
use crate::sandbox::Execution;
use crate::sandbox::report::Reporter;
use crate::workflow::access::{Grant, SecretName, Secrets};

const MAX_IN_FLIGHT: usize = 32;
/// How often a step that waits for a connection looks whether it is due a spare one.
const SPARE_POLL: Duration = Duration::from_millis(50);

pub(crate) struct Sender {
    network: Arc<Network>,
    reporter: Reporter,
    permit: Arc<Permit>,
    secrets: Secrets,
    sends: Vec<SecretName>,
    pub(super) allowance: Arc<Allowance>,
    room: Semaphore,
    spare_connection: Semaphore,
    requests: Mutex<Requests>,
}

#[derive(Default)]
struct Requests {
    open: BTreeMap<u64, (crate::Request, Instant)>,
    count: u64,
    /// Requests run as tasks of their own, which can outlive their execution by a moment.
    is_closed: bool,
}

/// A request that has left. However it ends, it is noted once.
struct InFlight<'a>(&'a Sender, u64);

impl Sender {
    /// `sends` names the secrets that this execution's requests can carry.
    pub(crate) fn new(
        network: &Arc<Network>,
        execution: &Execution,
        permit: &Arc<Permit>,
        sends: Vec<SecretName>,
    ) -> Self {
        Self {
            network: network.clone(),
            reporter: execution.reporter.clone(),
            permit: permit.clone(),
            secrets: execution.secrets.clone(),
            sends,
            allowance: Allowance::new(execution.limits.memory, Arc::downgrade(permit)),
            room: Semaphore::new(MAX_IN_FLIGHT),
            spare_connection: Semaphore::new(1),
            requests: Mutex::default(),
        }
    }

    /// What `about_to_send` notes is on disk before the request leaves.
    pub(crate) async fn send(
        &self,
        request: Request,
        grant: &Grant<'_>,
        about_to_send: impl FnOnce(),
    ) -> Result<Reply, Problem> {
        let added = self.added_headers(grant)?;
        let blanker = self.network.patterns.blanker(&self.secrets, &self.sends)?;
        let _room = self.room.acquire().await;
        let permit = &self.permit;
        permit.take_turns(&self.network.effects.rates(grant.rates.clone())).await;
        permit.wait_for_memory().await;
        let _connection = permit.off_the_clock(self.connection()).await;
        about_to_send();
        let synced = permit.off_the_clock(self.reporter.sync()).await;
        let in_flight = self.begin(&request)?;
        let reply = self.network.send(synced, request, added, blanker, &self.allowance).await;
        in_flight.finish(reply.as_ref().map(|reply| reply.status).map_err(|problem| problem.message.as_str()));
        reply.map_err(|problem| Problem { is_noted: true, ..problem })
    }

    /// Replies that wait for memory keep their connections. A step that they wait for gets a spare if it has none.
    async fn connection(&self) -> Either<Turn, Option<SemaphorePermit<'_>>> {
        let spare = async {
            let spare = self.spare_connection.acquire().await.ok();
            while !(self.permit.blocks_others() && self.requests.lock().open.is_empty()) {
                tokio::time::sleep(SPARE_POLL).await;
            }
            spare
        };
        tokio::select! {
            biased;
            turn = self.network.connections.take(&self.permit.flow, 0) => Either::Left(turn),
            spare = spare => Either::Right(spare),
        }
    }

    fn added_headers(&self, grant: &Grant) -> Result<HeaderMap, Problem> {
        let mut headers = HeaderMap::new();
        for (name, template) in &grant.headers {
            let text =
                template.fill(&self.secrets).map_err(|name| Kind::Denied.because(format!("{name} is not set")))?;
            let (Ok(name), Ok(mut value)) = (name.parse::<HeaderName>(), HeaderValue::try_from(text)) else {
                return Err(Kind::Denied.because(format!("a secret in the header `{name}` holds a control character")));
            };
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(headers)
    }

    fn begin(&self, request: &Request) -> Result<InFlight<'_>, Problem> {
        let requests = &mut *self.requests.lock();
        if requests.is_closed {
            return Err(Kind::CutOff.because("the step has ended"));
        }
        let (method, url) = (shortened(request.method.as_str()), shortened(request.target.url().as_str()));
        requests.count += 1;
        requests
            .open
            .insert(requests.count, (crate::Request { method, url, status: None, error: None, ms: 0 }, Instant::now()));
        Ok(InFlight(self, requests.count))
    }

    fn note_request(&self, (request, began): (crate::Request, Instant), end: Result<u16, &str>) {
        let (status, error, ms) = (end.ok(), end.err().map(String::from), millis(began.elapsed()));
        self.reporter.note(Note::Request(crate::Request { status, error, ms, ..request }));
    }

    /// Notes something, unless the execution is over.
    pub(super) fn note(&self, note: Note) {
        let requests = self.requests.lock();
        if !requests.is_closed {
            self.reporter.note(note);
        }
    }

    pub(super) fn close(&self) {
        let mut requests = self.requests.lock();
        requests.is_closed = true;
        for open in std::mem::take(&mut requests.open).into_values() {
            self.note_request(open, Err(ABANDONED));
        }
    }
}

const ABANDONED: &str = "the step did not wait for the reply";

impl InFlight<'_> {
    fn finish(&self, end: Result<u16, &str>) {
        let mut requests = self.0.requests.lock();
        if let Some(open) = requests.open.remove(&self.1) {
            self.0.note_request(open, end);
        }
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.finish(Err(ABANDONED));
    }
}
