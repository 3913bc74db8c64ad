//! Polling a task again at once when it has woken itself.
//!
//! A task does that whenever one of its parts sends to another. Tokio takes it for a yield, and wakes a second thread
//! to steal the task, which costs more than a short step.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

use futures::task::AtomicWaker;

/// After this many polls in a row, other tasks get their turn.
const MAX_POLLS: usize = 4;

#[derive(Default)]
struct Relay {
    task: AtomicWaker,
    is_woken: AtomicBool,
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.is_woken.store(true, SeqCst);
        self.task.wake();
    }
}

/// For the outermost future of a task. `tokio::task::yield_now` still yields inside it.
pub(crate) fn repolling<F: Future + Unpin>(mut future: F) -> impl Future<Output = F::Output> {
    let relay = Arc::new(Relay::default());
    let waker = Waker::from(relay.clone());
    poll_fn(move |context| {
        for _ in 0..MAX_POLLS {
            // With no waker registered, a wake only sets the flag.
            relay.task.take();
            relay.is_woken.store(false, SeqCst);
            let poll = Pin::new(&mut future).poll(&mut Context::from_waker(&waker));
            relay.task.register(context.waker());
            if poll.is_ready() || !relay.is_woken.load(SeqCst) {
                return poll;
            }
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    /// Wakes itself so many times before it ends.
    fn restless(mut times: usize) -> impl Future<Output = ()> + Unpin {
        poll_fn(move |context| {
            let Some(left) = times.checked_sub(1) else { return Poll::Ready(()) };
            times = left;
            context.waker().wake_by_ref();
            Poll::Pending
        })
    }

    #[tokio::test]
    async fn a_task_that_wakes_itself_goes_on_at_once_but_not_for_ever() {
        assert_eq!(repolling(restless(MAX_POLLS - 1)).now_or_never(), Some(()));
        assert_eq!(repolling(restless(MAX_POLLS)).now_or_never(), None);
        repolling(restless(10 * MAX_POLLS)).await;
    }

    #[tokio::test]
    async fn no_wake_from_another_thread_is_lost() {
        let (sender, mut numbers) = tokio::sync::mpsc::channel(1);
        std::thread::spawn(move || (0..20_000).try_for_each(|number| sender.blocking_send(number)));
        let all = futures::stream::poll_fn(|context| numbers.poll_recv(context));
        assert_eq!(repolling(futures::StreamExt::count(all)).await, 20_000);
    }
}
