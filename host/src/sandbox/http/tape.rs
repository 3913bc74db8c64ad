//! Lets a step be stopped at a request that needs approval, and later be brought back to that very request.
//!
//! The tape holds all that can differ between two executions: clock readings, the seed of random bytes, and
//! replies. An approved request goes on it, and the tape on disk, before the request is sent. So whenever the
//! host crashes, the request has gone out at most once.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};
use wasmtime_wasi::clocks::MonotonicClock;
use wasmtime_wasi::{HostMonotonicClock, HostWallClock, WasiCtxBuilder};

use super::message::{Kind, Problem, Reply, Request};
use crate::sandbox::guest::Calendar;
use crate::sandbox::size;
use crate::{Context, Digest, Json};

const MAX_TAPE_BYTES: usize = 64 << 20;
/// Of each clock. Later ones are live, and if the request depends on them the step diverges.
const MAX_READINGS: usize = 100_000;

/// The payload of the wait.
#[derive(Serialize)]
pub(super) struct Shown {
    pub(super) method: String,
    pub(super) url: String,
    pub(super) headers: BTreeMap<String, String>,
    pub(super) body: String,
    /// How often this try has sent the same already. It also keeps one approval from passing for the next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) repeat: Option<usize>,
}

/// What to do with a request.
pub(super) enum Cue {
    Replay(Result<Reply, Problem>),
    /// The step gave up on it before, and is left to do so again.
    Ignore,
    Send(Exchange),
    /// With the payload of the wait, and the tape to save.
    Ask(Json, Arc<[u8]>),
    TooLong(String),
    Diverged,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Exchange {
    request: Digest,
    was_approved: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Recording {
    seed: [u8; 32],
    wall: Readings,
    monotonic: Readings,
    /// With no reply where the request may have gone out, but the host did not live to see one.
    exchanges: Vec<(Exchange, Option<Result<Reply, Problem>>)>,
    /// The request at which the step was stopped, until it is sent.
    asked: Option<Digest>,
}

/// In nanoseconds.
#[derive(Default, Serialize, Deserialize)]
struct Readings {
    taken: Vec<u64>,
    #[serde(skip)]
    played: usize,
}

pub(super) struct Tape {
    state: Mutex<State>,
    approved: Option<Json>,
}

struct State {
    recording: Recording,
    /// Indexes of the exchanges yet to be played, by request: concurrent requests may come in another order.
    unplayed: HashMap<Digest, VecDeque<usize>>,
    /// How many requests that a person has seen are still ahead. Until then, nothing new may be sent.
    approvals_ahead: usize,
    is_sending: bool,
}

impl Tape {
    pub(super) fn load(context: &Context) -> Result<Arc<Self>, String> {
        let recording = match &context.recording {
            Some(bytes) => {
                postcard::from_bytes(bytes).map_err(|error| format!("its recording is unreadable: {error}"))?
            }
            None => Recording { seed: rand::random(), ..Recording::default() },
        };
        let mut unplayed = HashMap::<_, VecDeque<_>>::new();
        let mut approvals_ahead = usize::from(recording.asked.is_some());
        for (index, (exchange, _)) in recording.exchanges.iter().enumerate() {
            unplayed.entry(exchange.request).or_default().push_back(index);
            approvals_ahead += usize::from(exchange.was_approved);
        }
        let state = Mutex::new(State { recording, unplayed, approvals_ahead, is_sending: false });
        Ok(Arc::new(Self { state, approved: context.approved.clone() }))
    }

    /// Has the guest's clocks and randomness go by the tape.
    pub(super) fn attach(self: &Arc<Self>, wasi: &mut WasiCtxBuilder, calendar: Calendar) {
        let recording = &self.state.lock().recording;
        let mut seeds = StdRng::from_seed(recording.seed);
        wasi.secure_random(StdRng::from_rng(&mut seeds)).insecure_random(StdRng::from_rng(&mut seeds));
        wasi.insecure_random_seed(seeds.random());
        let recorded = recording.monotonic.taken.last().copied().unwrap_or_default();
        let clock = Clock { tape: self.clone(), calendar, recorded, began: Instant::now() };
        wasi.wall_clock(clock.clone()).monotonic_clock(clock);
    }

    pub(super) fn is_behind(&self) -> bool {
        self.state.lock().approvals_ahead > 0
    }

    /// `shown` is there if the request needs approval.
    pub(super) fn cue(&self, request: &Request, shown: Option<Shown>) -> Cue {
        let request = digest(request);
        let state = &mut *self.state.lock();
        state.is_sending = false;
        if let Some(index) = state.unplayed.get_mut(&request).and_then(VecDeque::pop_front) {
            let (exchange, reply) = &state.recording.exchanges[index];
            state.approvals_ahead -= usize::from(exchange.was_approved);
            let lost = || Kind::CutOff.because("it may have been sent, but its reply was lost; it is not sent again");
            return match reply {
                Some(Err(Problem { kind: Kind::Abandoned, .. })) => Cue::Ignore,
                _ => Cue::Replay(reply.clone().unwrap_or_else(|| Err(lost()))),
            };
        }
        let was_asked = state.recording.asked == Some(request);
        if state.approvals_ahead > usize::from(was_asked) {
            return Cue::Diverged;
        }
        let Some(shown) = shown else { return Cue::Send(Exchange { request, was_approved: was_asked }) };
        let repeats = state.recording.exchanges.iter().filter(|(earlier, _)| earlier.request == request).count();
        let shown = Json::of(&Shown { repeat: (repeats > 0).then_some(repeats), ..shown });
        if was_asked && self.approved.as_ref() == Some(&shown) {
            return Cue::Send(Exchange { request, was_approved: true });
        }
        state.recording.asked = Some(request);
        match state.recording.saved() {
            saved if saved.len() <= MAX_TAPE_BYTES => Cue::Ask(shown, saved),
            _ => Cue::TooLong(format!(
                "the replies before a request that needs approval pass {}; fetch them in an earlier step",
                size(MAX_TAPE_BYTES as u64)
            )),
        }
    }

    /// The request is about to leave. Gives the tape if it has to be saved first.
    pub(super) fn begin(&self, exchange: Exchange) -> Option<Arc<[u8]>> {
        let state = &mut *self.state.lock();
        state.is_sending = true;
        state.recording.exchanges.push((exchange, None));
        let saved = exchange.was_approved.then(|| {
            (state.recording.asked, state.approvals_ahead) = (None, 0);
            state.recording.saved()
        });
        // This stays if the step goes on without the reply.
        state.recording.exchanges.last_mut()?.1 = Some(Err(Kind::Abandoned.because("")));
        saved
    }

    /// Gives the tape if it has to be saved.
    pub(super) fn finish(&self, exchange: Exchange, reply: &Result<Reply, Problem>) -> Option<Arc<[u8]>> {
        // A request that failed before it could leave has to fail again at the same point.
        if !self.state.lock().is_sending {
            self.begin(exchange);
        }
        let recording = &mut self.state.lock().recording;
        recording.exchanges.last_mut()?.1 = Some(reply.clone());
        exchange.was_approved.then(|| recording.saved())
    }
}

impl Recording {
    fn saved(&self) -> Arc<[u8]> {
        postcard::to_stdvec(self).expect("a recording is plain data").into()
    }
}

fn digest(request: &Request) -> Digest {
    let Request { method, target, body, .. } = request;
    let parts = (method.as_str(), target.url().as_str(), request.joined_headers(), Digest::of(body));
    Digest::of(&postcard::to_stdvec(&parts).expect("a request is plain data"))
}

impl Readings {
    fn next(&mut self, live: Duration) -> u64 {
        let live = live.as_nanos().try_into().unwrap_or(u64::MAX);
        if self.played == self.taken.len() && self.played < MAX_READINGS {
            self.taken.push(live);
        }
        self.played += 1;
        self.taken.get(self.played - 1).copied().unwrap_or(live)
    }
}

#[derive(Clone)]
struct Clock {
    tape: Arc<Tape>,
    calendar: Calendar,
    /// The monotonic clock goes on from its last recorded reading.
    recorded: u64,
    began: Instant,
}

impl HostWallClock for Clock {
    fn resolution(&self) -> Duration {
        self.calendar.resolution()
    }

    fn now(&self) -> Duration {
        Duration::from_nanos(self.tape.state.lock().recording.wall.next(self.calendar.now()))
    }
}

impl HostMonotonicClock for Clock {
    fn resolution(&self) -> u64 {
        MonotonicClock::new().resolution()
    }

    fn now(&self) -> u64 {
        self.tape.state.lock().recording.monotonic.next(Duration::from_nanos(self.recorded) + self.began.elapsed())
    }
}
