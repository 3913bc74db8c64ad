//! Outbound HTTP. Every request is refused.

use std::sync::Arc;

use wasmtime_wasi::WasiCtxBuilder;
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks};

use super::guest::Log;
use super::schedule::Queueing;
use super::{Execution, SandboxOptions, Trouble};
use crate::StepError;
use crate::step::Outcome;

pub(super) struct Network;

impl Network {
    pub(super) fn new(_: &SandboxOptions) -> Self {
        Self
    }
}

pub(super) enum Session {}

impl Session {
    pub(super) fn open(_: &Execution, _: &Arc<Network>) -> Result<Option<Arc<Self>>, Trouble> {
        Ok(None)
    }
    pub(super) async fn halted(&self) -> Outcome {
        match *self {}
    }
    pub(super) fn queueing(&self) -> Arc<Queueing> {
        match *self {}
    }
    pub(super) fn record_nondeterminism(&self, _: &mut WasiCtxBuilder) {}
}

pub(super) struct Outbound {
    pub(super) session: Option<Arc<Session>>,
}

impl Outbound {
    pub(super) fn closed(_: Arc<Log>) -> Self {
        Self { session: None }
    }
    pub(super) fn unsent_approval(&self) -> Option<StepError> {
        None
    }
    pub(super) fn last_problem(&self) -> Option<String> {
        None
    }
}

type Done = Box<dyn Future<Output = Result<(), Error>> + Send>;

impl WasiHttpHooks for Outbound {
    fn send_request(
        &mut self,
        _: http::Request<WasiBody>,
        _: Option<RequestOptions>,
        _: Done,
    ) -> Box<dyn Future<Output = Result<(http::Response<WasiBody>, Done), Error>> + Send> {
        Box::new(async { Err(Error::HttpRequestDenied) })
    }
}
