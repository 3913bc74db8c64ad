//! The world as one case has it: stand-ins for steps and for HTTP, and the clock.

use std::collections::BTreeMap;

use bytes::Bytes;
use parking_lot::Mutex;
use serde::Serialize;

use crate::model::key::without_indexes;
use crate::rehearsal::Rehearsal;
use crate::step::Outcome;
use crate::workflow::cases::{Route, StandIn};
use crate::{Json, Millis};

#[derive(Default)]
pub(super) struct Stage(pub(super) Mutex<Scene>);

#[derive(Default)]
pub(super) struct Scene {
    pub(super) steps: Vec<(String, Vec<StandIn>)>,
    pub(super) http: Vec<Route>,
    pub(super) skipped: Millis,
    pub(super) requests: Vec<Sent>,
    /// The requests that the case has no reply for.
    pub(super) unforeseen: Vec<String>,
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

impl Rehearsal for Stage {
    fn skipped(&self) -> Millis {
        self.0.lock().skipped
    }

    fn step(&self, path: &str) -> Option<Outcome> {
        let mut scene = self.0.lock();
        let fitting = scene.steps.iter_mut().filter_map(|(name, turns)| Some((closeness(name, path)?, turns)));
        Some(match next_turn(fitting.min_by_key(|(closeness, _)| *closeness)?.1) {
            StandIn::Returns(output) => Outcome::Returned(output),
            StandIn::Suspends(payload) => Outcome::Suspended(payload),
            StandIn::Fails(error) => Outcome::Failed(error),
        })
    }

    fn reply(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, String> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let (method, url, body) = (request.method().to_string(), request.uri().to_string(), text(request.body()));
        let headers = request.headers().iter().map(|(name, value)| (name.to_string(), text(value.as_bytes())));
        let sent = Sent { method, url, headers: headers.collect(), json: Json::parse(&*body).ok(), text: body };

        let scene = &mut *self.0.lock();
        let reply = match scene.http.iter_mut().find(|route| is_for(route, &sent)) {
            Some(route) => next_turn(&mut route.replies).0,
            None => {
                scene.unforeseen.push(format!("{} {}", sent.method, sent.url));
                Err("the case has no reply for it".into())
            }
        };
        scene.requests.push(sent);
        reply
    }
}

/// The first of a list that is never empty. The last one stays for good.
fn next_turn<T: Clone>(turns: &mut Vec<T>) -> T {
    if turns.len() > 1 { turns.remove(0) } else { turns[0].clone() }
}

fn is_for(route: &Route, Sent { method, url, .. }: &Sent) -> bool {
    let is_its_url = match route.url.strip_suffix('*') {
        Some(beginning) => url.starts_with(beginning),
        None => url::Url::parse(&route.url).is_ok_and(|whole| whole.as_str() == url),
    };
    is_its_url && route.method.as_ref().is_none_or(|only| only.eq_ignore_ascii_case(method))
}

/// 0 if `name` is the path itself, 1 if it is that without indexes, and 2 if it is the step's id.
pub(super) fn closeness(name: &str, path: &str) -> Option<usize> {
    [path, &without_indexes(path), path.rsplit('/').next().unwrap_or(path)].iter().position(|form| *form == name)
}
