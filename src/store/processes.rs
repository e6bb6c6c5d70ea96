//! processes.json: the servers that `launch` started, so that a later `stop` finds them.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Home, atomic};
use crate::backend::Endpoint;

const FILE: &str = "processes.json";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Server {
    /// The model's name, `ollama`, or the name of a configured command.
    pub name: String,
    pub endpoint: Endpoint,
    pub log: PathBuf,
    pub recipe: Recipe,
    #[serde(flatten)]
    pub identity: Identity,
}

/// What to give `launch` to get the same server again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recipe {
    pub target: String,
    pub context: Option<u32>,
}

/// What tells a process from a later one with the same pid.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    pub pid: u32,
    /// A random value in its environment.
    pub token: String,
    pub start_time: Option<u64>,
    #[serde(rename = "processName")]
    pub name: Option<String>,
}

pub fn list(home: &Home) -> Result<Vec<Server>> {
    atomic::read_json(&home.join(FILE))
}

pub fn remember(home: &Home, server: &Server) -> Result<()> {
    replace(home, server, Some(server))
}

pub fn forget(home: &Home, server: &Server) -> Result<()> {
    replace(home, server, None)
}

fn replace(home: &Home, old: &Server, new: Option<&Server>) -> Result<()> {
    atomic::update_json(&home.join(FILE), |servers: &mut Vec<Server>| {
        servers.retain(|server| server.identity.token != old.identity.token);
        servers.extend(new.cloned());
        Ok(())
    })
}
