//! Sends one execution's requests: in their turn, past the sync barrier, with their secrets, and on record.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use http::{HeaderMap, HeaderName, HeaderValue};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::client::Network;
use super::message::{Allowance, Kind, Problem, Reply, Request, shortened};
use crate::admission::Permit;
use crate::clock::millis;
use crate::sandbox::Execution;
use crate::step::{self, Note, Reporter};
use crate::workflow::access::{Grant, SecretName, Secrets};

const MAX_IN_FLIGHT: usize = 32;

pub(crate) struct Sender {
    network: Arc<Network>,
    reporter: Reporter,
    permit: Arc<Permit>,
    secrets: Secrets,
    sends: Vec<SecretName>,
    pub(super) allowance: Arc<Allowance>,
    room: Semaphore,
    flights: Mutex<Flights>,
}

#[derive(Default)]
struct Flights {
    open: BTreeMap<u64, (step::Request, Instant)>,
    count: u64,
    /// Requests run as tasks of their own, which can outlive their execution by a moment.
    is_closed: bool,
}

/// A request that has left. However it ends, it is noted once.
struct Flight<'a>(&'a Sender, u64);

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
            allowance: Allowance::new(execution.limits.memory),
            room: Semaphore::new(MAX_IN_FLIGHT),
            flights: Mutex::default(),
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
        permit.take_turns(if self.network.rehearsal.is_none() { &grant.rates } else { &[] }).await;
        permit.wait_for_memory().await;
        let _connection = permit.off_the_clock(self.network.connections.take(&permit.flow, 0)).await;
        about_to_send();
        let synced = permit.off_the_clock(self.reporter.sync()).await;
        let flight = self.take_off(&request)?;
        let reply = self.network.send(synced, request, added, blanker, &self.allowance).await;
        flight.land(reply.as_ref().map(|reply| reply.status).map_err(|problem| problem.message.as_str()));
        reply.map_err(|problem| Problem { is_noted: true, ..problem })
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

    fn take_off(&self, request: &Request) -> Result<Flight<'_>, Problem> {
        let flights = &mut *self.flights.lock();
        if flights.is_closed {
            return Err(Kind::CutOff.because("the step has ended"));
        }
        let (method, url) = (shortened(request.method.as_str()), shortened(request.target.url().as_str()));
        flights.count += 1;
        flights
            .open
            .insert(flights.count, (step::Request { method, url, status: None, error: None, ms: 0 }, Instant::now()));
        Ok(Flight(self, flights.count))
    }

    fn note_flight(&self, (request, began): (step::Request, Instant), end: Result<u16, &str>) {
        let (status, error, ms) = (end.ok(), end.err().map(String::from), millis(began.elapsed()));
        self.reporter.note(Note::Request(step::Request { status, error, ms, ..request }));
    }

    /// Notes something, unless the execution is over.
    pub(super) fn note(&self, note: Note) {
        let flights = self.flights.lock();
        if !flights.is_closed {
            self.reporter.note(note);
        }
    }

    pub(super) fn close(&self) {
        let mut flights = self.flights.lock();
        flights.is_closed = true;
        for flight in std::mem::take(&mut flights.open).into_values() {
            self.note_flight(flight, Err(ABANDONED));
        }
    }
}

const ABANDONED: &str = "the step did not wait for the reply";

impl Flight<'_> {
    fn land(&self, end: Result<u16, &str>) {
        let mut flights = self.0.flights.lock();
        if let Some(flight) = flights.open.remove(&self.1) {
            self.0.note_flight(flight, end);
        }
    }
}

impl Drop for Flight<'_> {
    fn drop(&mut self) {
        self.land(Err(ABANDONED));
    }
}
