//! The thread that makes running guests yield. It sleeps while none runs.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::Duration;

use parking_lot::Mutex;
use wasmtime::Engine;

pub(super) const TICK: Duration = Duration::from_millis(1);

/// Waking the thread costs about as much as a quick step, so it stays up through short gaps.
const TICKS_BEFORE_PARKING: u32 = 100;

pub(super) struct Ticker {
    state: Arc<State>,
    thread: Thread,
}

#[derive(Default)]
struct State {
    engines: Mutex<Vec<Engine>>,
    running: AtomicUsize,
    parked: AtomicBool,
    closed: AtomicBool,
}

/// While this lives, the epoch advances.
pub(super) struct Ticking(Arc<State>);

impl Ticker {
    pub(super) fn start() -> io::Result<Self> {
        let state = Arc::new(State::default());
        let shared = state.clone();
        let thread = thread::Builder::new().name("wasmstep-ticker".into()).spawn(move || shared.tick())?;
        Ok(Self { state, thread: thread.thread().clone() })
    }

    pub(super) fn add(&self, engine: Engine) {
        self.state.engines.lock().push(engine);
    }

    pub(super) fn keep_ticking(&self) -> Ticking {
        // The thread writes `parked` and then reads `running`, so one of the two sees the other's write.
        self.state.running.fetch_add(1, SeqCst);
        if self.state.parked.load(SeqCst) {
            self.thread.unpark();
        }
        Ticking(self.state.clone())
    }
}

impl State {
    fn tick(&self) {
        while !self.closed.load(SeqCst) || self.running.load(SeqCst) > 0 {
            for _ in 0..TICKS_BEFORE_PARKING {
                thread::sleep(TICK);
                self.engines.lock().iter().for_each(Engine::increment_epoch);
            }
            self.parked.store(true, SeqCst);
            if self.running.load(SeqCst) == 0 && !self.closed.load(SeqCst) {
                thread::park();
            }
            self.parked.store(false, SeqCst);
        }
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.state.closed.store(true, SeqCst);
        self.thread.unpark();
    }
}

impl Drop for Ticking {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, Relaxed);
    }
}
