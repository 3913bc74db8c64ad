//! Ctrl-C and SIGTERM.

use std::io;
use std::sync::Once;

use parking_lot::Mutex;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use super::output::Exit;

static LISTENER: Mutex<Option<oneshot::Sender<Exit>>> = Mutex::new(None);

/// Catches the next signal, for as long as the receiver lives. Any other ends the process at once.
pub(super) fn catch() -> oneshot::Receiver<Exit> {
    static WATCH: Once = Once::new();
    let (sender, receiver) = oneshot::channel();
    *LISTENER.lock() = Some(sender);
    // Where signals cannot be caught they end the process, which leaves a run recoverable too.
    WATCH.call_once(|| drop(watch()));
    receiver
}

fn deliver(exit: Exit) {
    if LISTENER.lock().take().is_none_or(|listener| listener.send(exit).is_err()) {
        std::process::exit(exit.code().into());
    }
}

fn watch() -> io::Result<()> {
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let mut signals = signal(kind)?;
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                deliver(Exit::Interrupted(kind.as_raw_value() as u8));
            }
        });
    }
    Ok(())
}
