//! The windows that this program has asked Ollama for. Only a memo: losing it costs one more model load.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Home, atomic};
use crate::backend::{Endpoint, ModelFacts};

const FILE: &str = "cache/windows.json";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Windows {
    /// The working window that was last found to fit.
    pub chosen: Option<u32>,
    /// Finding the model loaded at one of these says nothing about the server's own setting.
    pub used: BTreeSet<u32>,
}

fn key(endpoint: &Endpoint, model: &ModelFacts) -> String {
    format!("{endpoint} {} {}", model.id, model.digest.as_deref().unwrap_or_default())
}

pub fn recall(home: &Home, endpoint: &Endpoint, model: &ModelFacts) -> Windows {
    let mut all: BTreeMap<String, Windows> = atomic::read_json(&home.join(FILE)).unwrap_or_default();
    all.remove(&key(endpoint, model)).unwrap_or_default()
}

pub fn remember(home: &Home, endpoint: &Endpoint, model: &ModelFacts, window: u32, chosen: bool) {
    let known = recall(home, endpoint, model);
    if known.used.contains(&window) && (!chosen || known.chosen == Some(window)) {
        return;
    }
    // A home that can't be written must not stop a job that stores nothing.
    let _ = atomic::update_json(&home.join(FILE), |all: &mut BTreeMap<String, Windows>| {
        let windows = all.entry(key(endpoint, model)).or_default();
        windows.used.insert(window);
        windows.chosen = chosen.then_some(window).or(windows.chosen);
        Ok(())
    });
}
