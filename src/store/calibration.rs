//! calibration.json, schema 2: one file a machine, one profile a model.

use std::path::PathBuf;

use anyhow::Result;
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::identity::{Identity, Source, machine_hash};
pub use super::profile::*;
use super::{Home, atomic, hinted, windows};
use crate::backend::{Backend, Endpoint, Kind, ModelFacts};

const SCHEMA: u32 = 2;

/// Whatever this program did not change is written back byte for byte.
type Untouched = IndexMap<String, Box<RawValue>>;

pub fn path(home: &Home) -> PathBuf {
    home.join("calibration.json")
}

pub fn key(provider: &str, model: &str) -> String {
    format!("{provider}::{model}")
}

/// The profiles in the file, by key.
#[derive(Debug, Default)]
pub struct Calibrations(pub IndexMap<String, Profile>);

impl Calibrations {
    /// A profile that was edited into something else counts as absent, and stays in the file.
    pub fn load(home: &Home) -> Result<Self> {
        let profiles = profiles_in(&atomic::read_json(&path(home))?, home)?;
        let parse = |(key, raw): (String, Box<RawValue>)| Some((key, parse_profile(&raw).ok()?));
        Ok(Self(profiles.into_iter().filter_map(parse).collect()))
    }

    /// The profile of a model on a server, whatever its provider name: one for our engine first, then the newest.
    pub fn find(&self, endpoint: &Endpoint, model: &ModelFacts) -> Option<(&str, &Profile)> {
        self.0
            .iter()
            .filter(|(key, profile)| {
                key.split_once("::").is_some_and(|(_, name)| model.is_named(name))
                    && profile.endpoint().as_ref() == Some(endpoint)
            })
            .max_by_key(|(_, profile)| (profile.bite().is_some(), profile.is_ours(), &profile.calibrated_at))
            .map(|(key, profile)| (key.as_str(), profile))
    }
}

/// Every key in the file, also of a profile that doesn't parse.
pub fn keys(home: &Home) -> Result<Vec<String>> {
    Ok(profiles_in(&atomic::read_json(&path(home))?, home)?.into_keys().collect())
}

/// A sentence on each profile that doesn't parse.
pub fn unreadable(home: &Home) -> Result<Vec<String>> {
    let explain = |(key, raw): (String, Box<RawValue>)| {
        let error = parse_profile(&raw).err()?;
        Some(format!(
            "the profile `{key}` in {} is not used: {error}; correct it or calibrate again",
            path(home).display()
        ))
    };
    Ok(profiles_in(&atomic::read_json(&path(home))?, home)?.into_iter().filter_map(explain).collect())
}

fn profiles_in(file: &Untouched, home: &Home) -> Result<Untouched> {
    let refuse = |why: &str| {
        hinted(
            format!("{} {why}", path(home).display()),
            "the file was left as it is; move it away to start afresh, or use another `--home`",
        )
    };
    let schema = file.get("schema").and_then(|raw| raw.get().parse::<f64>().ok());
    if !file.is_empty() && schema != Some(SCHEMA.into()) {
        return Err(refuse("is not in schema 2"));
    }
    let profiles = file.get("profiles").map_or("{}", |raw| raw.get());
    serde_json::from_str(profiles).map_err(|_| refuse("has a `profiles` that is not an object"))
}

fn parse_profile(raw: &RawValue) -> Result<Profile> {
    Ok(serde_path_to_error::deserialize(without_nulls(serde_json::from_str(raw.get())?))?)
}

/// Of a profile that doesn't parse, the user's notes are still worth keeping.
fn salvage(raw: &RawValue) -> Profile {
    parse_profile(raw).unwrap_or_else(|_| {
        let stored: Value = serde_json::from_str(raw.get()).unwrap_or_default();
        Profile { notes: stored["notes"].clone(), ..Profile::default() }
    })
}

/// TokenSavior checks the range of each number that is present, so an unmeasured one must be absent.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            fields.into_iter().filter(|(_, v)| !v.is_null()).map(|(k, v)| (k, without_nulls(v))).collect()
        }
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

/// Changes one profile under the file's lock. `change` gets the stored one, and returns `None` to leave it.
pub fn update(home: &Home, key: &str, change: impl FnOnce(Option<Profile>) -> Option<Profile>) -> Result<()> {
    atomic::update_json(&path(home), |file: &mut Untouched| {
        let mut profiles = profiles_in(file, home)?;
        if let Some(profile) = change(profiles.get(key).map(|raw| salvage(raw))) {
            profiles.insert(key.into(), indented(&profile.to_stored(), 2)?);
        }
        file.insert("schema".into(), to_raw_value(&SCHEMA)?);
        let entries: Vec<_> =
            profiles.into_iter().map(|(key, raw)| format!("\n    {}: {raw}", Value::from(key))).collect();
        file.insert("profiles".into(), RawValue::from_string(format!("{{{}\n  }}", entries.join(",")))?);
        Ok(())
    })
}

fn indented(value: &Value, depth: usize) -> Result<Box<RawValue>> {
    let text = serde_json::to_string_pretty(value)?.replace('\n', &format!("\n{}", "  ".repeat(depth)));
    Ok(RawValue::from_string(text)?)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Freshness {
    Fresh,
    Stale,
    None,
}

/// Whether a profile still describes the model, with the reason for anything in doubt.
#[derive(Clone, Debug, Serialize)]
pub struct Standing {
    pub state: Freshness,
    pub notes: Vec<String>,
}

impl Standing {
    pub fn absent() -> Self {
        Self { state: Freshness::None, notes: Vec::new() }
    }
}

impl Profile {
    pub fn endpoint(&self) -> Option<Endpoint> {
        self.env.endpoint.as_deref()?.parse().ok()
    }

    /// The profile as the file holds it.
    pub fn to_stored(&self) -> Value {
        let mut stored = without_nulls(serde_json::to_value(self).expect("a profile serialises"));
        // The window keeps all its keys, as the `window` command prints it.
        if let Some(window) = &self.evidence.window {
            stored["evidence"]["window"] = serde_json::to_value(window).expect("window facts serialise");
        }
        stored
    }

    pub fn standing(&self, home: &Home, backend: &Backend, model: &ModelFacts, now: &Identity) -> Standing {
        let mut notes = Vec::new();
        let same_source = self.env.digest_source.is_none_or(|source| Some(source) == now.source);
        let same_model = match (&self.env.model_digest, &now.digest) {
            (Some(then), Some(digest)) if same_source && now.source != Some(Source::Weak) => {
                Some(then.trim_start_matches("sha256:") == digest.trim_start_matches("sha256:"))
            }
            _ => self.env.fingerprint.as_ref().zip(now.fingerprint.as_ref()).map(|(then, now)| then == now),
        };
        if same_model == Some(false) {
            notes.push("the model has changed since it was calibrated".into());
        }
        notes.extend(self.window_change(home, backend, model));
        let state = match (notes.is_empty(), self.is_ours()) {
            (false, _) => Freshness::Stale,
            (true, true) => Freshness::Fresh,
            (true, false) => Freshness::None,
        };
        if !self.is_ours() {
            notes.push("TokenSavior's profile was measured with other answer shapes".into());
        }
        if same_model.is_none() {
            notes.push("there is no digest to tell whether the model has changed".into());
        }
        if self.env.machine_hash.as_ref().is_some_and(|hash| *hash != machine_hash()) {
            notes.push("it was calibrated on another machine".into());
        }
        let then = self.env.backend_version.as_deref().or(self.env.ollama_version.as_deref());
        if let Some((then, now)) = then.zip(backend.version()).filter(|(then, now)| then != now) {
            notes.push(format!("it was calibrated on server version {then}, and this is {now}"));
        }
        Standing { state, notes }
    }

    fn window_change(&self, home: &Home, backend: &Backend, model: &ModelFacts) -> Option<String> {
        let now = model.configured_context.or(model.loaded_context)?;
        let then = self.evidence.window.as_ref().and_then(|w| w.in_force).or(self.capacity.context_window)?;
        let claimed = self.evidence.window.as_ref().is_some_and(|window| window.claimed == Some(now));
        let set_by_us = || {
            backend.kind() == Kind::Ollama
                && (Some(now) == self.capacity.context_window
                    || windows::recall(home, backend.endpoint(), model).used.contains(&now))
        };
        (now != then && !claimed && !set_by_us()).then(|| format!("the window was {then} and is now {now}"))
    }
}
