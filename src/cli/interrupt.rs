//! The ways in which a command is asked to stop: Ctrl-C, a service manager, a closed terminal.

use std::io;

use anyhow::{Result, bail};
#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{CtrlBreak, CtrlC, ctrl_break, ctrl_c, ctrl_close as closed_terminal};
use tokio_util::sync::CancellationToken;

/// Cancelled by the first request to stop, so that the command can save its work. The second one ends the process.
pub fn on_interrupt() -> io::Result<CancellationToken> {
    let mut requests = StopRequests::listen()?;
    let stop = CancellationToken::new();
    let cancel = stop.clone();
    tokio::spawn(async move {
        requests.next().await;
        cancel.cancel();
        requests.next().await;
        std::process::exit(1);
    });
    Ok(stop)
}

/// Runs a `job` that starts processes, and drops it first if the program is told to stop or loses its terminal.
///
/// Other commands leave a closed terminal to the system, so that they still work under `nohup`.
pub async fn unless_interrupted<T>(job: impl Future<Output = Result<T>>) -> Result<T> {
    let mut requests = StopRequests::listen()?;
    let mut closed = closed_terminal()?;
    tokio::select! {
        () = requests.next() => bail!("interrupted"),
        _ = closed.recv() => bail!("the terminal was closed"),
        outcome = job => outcome,
    }
}

#[cfg(unix)]
fn closed_terminal() -> io::Result<Signal> {
    signal(SignalKind::hangup())
}

#[cfg(unix)]
struct StopRequests(Signal, Signal);
#[cfg(windows)]
struct StopRequests(CtrlC, CtrlBreak);

impl StopRequests {
    fn listen() -> io::Result<Self> {
        #[cfg(unix)]
        return Ok(Self(signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?));
        #[cfg(windows)]
        return Ok(Self(ctrl_c()?, ctrl_break()?));
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }
}
