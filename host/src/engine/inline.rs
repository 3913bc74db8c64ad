//! Running a new driver on the task of the caller that it is for.
//!
//! Handing a run to another task and its reply back wakes a second thread twice, which a short run feels.

use std::future::poll_fn;
use std::task::Poll;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::sync::oneshot::Receiver;
use tokio::sync::oneshot::error::TryRecvError;

use crate::system::repoll::repolling;

/// A driver that has yet to end. It gets a task of its own when this is dropped.
pub(super) struct InlineDriver(Option<BoxFuture<'static, ()>>);

impl InlineDriver {
    pub(super) fn new(driver: BoxFuture<'static, ()>) -> Self {
        Self(Some(driver))
    }

    /// Runs the driver until it has sent `reply`, or dropped it. Nothing else can send it, so it needs no waker.
    pub(super) async fn until<T>(mut self, mut reply: Receiver<T>) -> Option<T> {
        poll_fn(|context| {
            // A driver that panics is not put back.
            self.0 = self.0.take().and_then(|mut driver| driver.poll_unpin(context).is_pending().then_some(driver));
            match reply.try_recv() {
                Err(TryRecvError::Empty) if self.0.is_some() => Poll::Pending,
                sent => Poll::Ready(sent.ok()),
            }
        })
        .await
    }
}

impl Drop for InlineDriver {
    fn drop(&mut self) {
        if let (Some(driver), Ok(runtime)) = (self.0.take(), Handle::try_current()) {
            runtime.spawn(repolling(driver));
        }
    }
}
