//! Processor time that someone pays for.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures::FutureExt;
use futures::future::BoxFuture;

use crate::system::os;

/// Adds up the time for which a guest has had a processor, and can be read even if the guest is cut short.
#[derive(Clone, Default)]
pub(crate) struct Meter(Arc<AtomicU64>);

impl Meter {
    pub(crate) fn micros(&self) -> u64 {
        self.0.load(Relaxed).div_ceil(1000)
    }

    /// Reads the thread's own clock, which costs a system call, so that a busy machine raises no bill.
    pub(in crate::sandbox) fn measure<T: 'static>(self, mut work: BoxFuture<'static, T>) -> BoxFuture<'static, T> {
        Box::pin(poll_fn(move |context| {
            let began = os::thread_cpu();
            let poll = work.poll_unpin(context);
            self.0.fetch_add(os::thread_cpu().saturating_sub(began).as_nanos() as u64, Relaxed);
            poll
        }))
    }
}
