//! End the servers that `launch` started, and no others.

use anyhow::{Result, bail};
use serde::Serialize;

use super::process;
use crate::store::Home;
use crate::store::processes::{self, Server};

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stopped {
    pub stopped: Vec<Server>,
    /// These had ended by themselves. Whatever has their pids now was left alone.
    pub already_gone: Vec<Server>,
}

/// The launched servers that are still there.
pub fn running(home: &Home) -> Result<Vec<Server>> {
    Ok(processes::list(home)?.into_iter().filter(|server| process::is_running(&server.identity)).collect())
}

/// Ends those that are `chosen`, and waits until they are gone.
pub async fn stop(home: &Home, chosen: impl Fn(&Server) -> bool) -> Result<Stopped> {
    let (mut result, mut survivors) = (Stopped::default(), Vec::new());
    for server in processes::list(home)?.into_iter().filter(chosen) {
        let identity = server.identity.clone();
        let was_running = process::is_running(&identity);
        if !tokio::task::spawn_blocking(move || process::end(&identity)).await? {
            survivors.push(format!("{} (pid {})", server.name, server.identity.pid));
            continue;
        }
        processes::forget(home, &server)?;
        if was_running { &mut result.stopped } else { &mut result.already_gone }.push(server);
    }
    if !survivors.is_empty() {
        bail!("could not end {}; it may belong to another user", survivors.join(", "));
    }
    Ok(result)
}
