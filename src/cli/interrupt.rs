//! Ctrl-C for commands that must clean up: the job is dropped before the program ends.

use anyhow::{Result, bail};

/// Runs `job` until it is done, or until Ctrl-C, a request to terminate or a closed terminal.
pub async fn unless_interrupted<T>(job: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        // The handlers are in place before the job starts anything.
        biased;
        caught = signal() => {
            caught?;
            bail!("interrupted")
        }
        outcome = job => outcome,
    }
}

#[cfg(unix)]
async fn signal() -> std::io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut hangup) = (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    tokio::select! {
        caught = tokio::signal::ctrl_c() => caught,
        _ = terminate.recv() => Ok(()),
        _ = hangup.recv() => Ok(()),
    }
}

#[cfg(not(unix))]
async fn signal() -> std::io::Result<()> {
    tokio::signal::ctrl_c().await
}
