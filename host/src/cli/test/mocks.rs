//! The effects of one case: stand-ins for steps and for HTTP, made-up secrets, and a clock that can be put forward.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::TryStreamExt;
use parking_lot::Mutex;
use serde::Serialize;

use crate::cli::text::names_of;
use crate::engine::secrets_of;
use crate::format::recording::{Kind, Problem};
use crate::model::clock;
use crate::model::step::Outcome;
use crate::sandbox::Body;
use crate::sandbox::effects::Effects;
use crate::sandbox::report::Synced;
use crate::workflow::access::{Rate, SecretName, Secrets, vars};
use crate::workflow::cases::{Route, StandIn};
use crate::workflow::plan::{Plan, Step};
use crate::{Json, Millis};

#[derive(Default)]
pub(super) struct Mocks(pub(super) Mutex<MockState>);

#[derive(Default)]
pub(super) struct MockState {
    pub(super) steps: Vec<(String, Vec<StandIn>)>,
    pub(super) http: Vec<Route>,
    pub(super) vars: Vec<(String, String)>,
    pub(super) previous: Option<Json>,
    /// How far the clock is ahead of the real one.
    pub(super) skipped: Millis,
    pub(super) requests: Vec<Sent>,
    /// The requests that the case has no reply for.
    pub(super) unmatched: Vec<String>,
}

/// A request, as `expect` sees it.
#[derive(Clone, Serialize)]
pub(super) struct Sent {
    method: String,
    url: String,
    headers: BTreeMap<String, String>,
    text: String,
    json: Option<Json>,
}

#[async_trait]
impl Effects for Mocks {
    fn now(&self) -> Duration {
        clock::since_epoch() + Duration::from_millis(self.0.lock().skipped)
    }

    fn jitter(&self) -> f64 {
        0.0
    }

    /// One at a time, so that a case always goes the same way.
    fn max_tasks(&self) -> usize {
        1
    }

    fn secrets(&self, plan: &Plan) -> Secrets {
        let names = plan.steps().flat_map(secrets_of).map(|(SecretName::Host(name) | SecretName::Tenant(name))| name);
        let values = Arc::new(names.map(|name| (name.to_string(), format!("secret-{name}"))).collect());
        let mut vars = HashMap::new();
        for (name, stand_in) in plan.steps().flat_map(Step::texts).flat_map(vars::stand_ins) {
            let set = std::env::var(format!("{}{name}", vars::PREFIX)).ok().filter(|value| !value.is_empty());
            vars.entry(name).or_insert(set.unwrap_or(stand_in));
        }
        vars.extend(self.0.lock().vars.iter().cloned());
        Secrets { host: Arc::clone(&values), tenant: values, vars: Arc::new(vars) }
    }

    fn has_stand_ins(&self) -> bool {
        true
    }

    fn stand_in(&self, path: &str) -> Option<Outcome> {
        let mut state = self.0.lock();
        let fitting = state.steps.iter_mut().filter_map(|(name, sequence)| Some((match_rank(name, path)?, sequence)));
        Some(match take_next(fitting.min_by_key(|(match_rank, _)| *match_rank)?.1) {
            StandIn::Returns(output) => Outcome::Returned(output),
            StandIn::Suspends(payload) => Outcome::Suspended(payload),
            StandIn::Fails(error) => Outcome::Failed(error),
        })
    }

    fn previous(&self) -> Option<Json> {
        self.0.lock().previous.clone()
    }

    fn rates<'a>(&self, _: Vec<&'a Rate>) -> Vec<&'a Rate> {
        Vec::new()
    }

    async fn send(&self, _: Synced, request: http::Request<Body>) -> Result<http::Response<Body>, Problem> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let (head, chunks) = request.into_parts();
        let (method, url) = (head.method.to_string(), head.uri.to_string());
        let body = text(&chunks.map_ok(Vec::from).try_concat().await?);
        let headers = head.headers.iter().map(|(name, value)| (name.to_string(), text(value.as_bytes())));
        let sent = Sent { method, url, headers: headers.collect(), json: Json::parse(&*body).ok(), text: body };

        let state = &mut *self.0.lock();
        let reply = match state.http.iter_mut().find(|route| is_for(route, &sent)) {
            Some(route) => take_next(&mut route.replies).0,
            None => {
                state.unmatched.push(format!("{} {}", sent.method, sent.url));
                Err("the case has no reply for it".into())
            }
        };
        state.requests.push(sent);
        reply.map(|reply| reply.map(Body::Whole)).map_err(|why| Kind::NoConnection.because(why))
    }
}

/// Removes and returns the first of a list that is never empty. The last item is repeated from then on.
fn take_next<T: Clone>(sequence: &mut Vec<T>) -> T {
    if sequence.len() > 1 { sequence.remove(0) } else { sequence[0].clone() }
}

fn is_for(route: &Route, Sent { method, url, .. }: &Sent) -> bool {
    let is_its_url = match route.url.strip_suffix('*') {
        Some(beginning) => url.starts_with(beginning),
        None => url::Url::parse(&route.url).is_ok_and(|whole| whole.as_str() == url),
    };
    is_its_url && route.method.as_ref().is_none_or(|only| only.eq_ignore_ascii_case(method))
}

/// 0 if `name` is the path itself, 1 if it is that without indexes, and more if it is the step's id.
pub(super) fn match_rank(name: &str, path: &str) -> Option<usize> {
    names_of(path).iter().position(|form| form == name)
}
