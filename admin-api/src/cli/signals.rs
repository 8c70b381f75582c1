//! How a command that runs until it is stopped hears of that.

use std::io;

use tokio::signal::unix::{SignalKind, signal};

/// Finishes on Ctrl-C or SIGTERM, from this call on. A container's first process must ask for
/// them: otherwise the kernel drops both.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
