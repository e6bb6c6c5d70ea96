//! A calibration's profile: where it was measured, the key that it gets, and whether it replaces an earlier one.

use anyhow::Result;

use super::Options;
use crate::backend::Kind;
use crate::dsh::route;
use crate::engine::session::Session;
use crate::launch::memory::Memory;
use crate::measure::kinds;
use crate::store::calibration::{self, Env, Profile, Rating, Strategy, Verdict};
use crate::store::identity::machine_hash;
use crate::store::{Home, atomic};

pub fn blank(session: &Session) -> Profile {
    let backend = &session.llm.backend;
    let version = backend.version().map(str::to_owned);
    // This machine's GPU says nothing about a server elsewhere.
    let gpus = if backend.endpoint().is_loopback() { Memory::read().gpus } else { Vec::new() };
    let vram: Option<u64> = gpus.iter().filter_map(|gpu| gpu.total_bytes).reduce(|a, b| a + b);
    let mut profile = Profile {
        calibrated_at: format!("{:.0}", jiff::Timestamp::now()),
        calibrated_by: concat!("dsh-bench ", env!("CARGO_PKG_VERSION")).into(),
        env: Env {
            endpoint: Some(backend.endpoint().to_string()),
            backend: Some(backend.kind()),
            ollama_version: version.clone().filter(|_| backend.kind() == Kind::Ollama),
            backend_version: version,
            gpu: gpus.iter().find_map(|gpu| gpu.name.clone()),
            vram_gb: vram.map(|bytes| (bytes as f64 / f64::from(1 << 30)).round()),
            machine_hash: Some(machine_hash()),
            model_digest: session.identity.digest.clone(),
            digest_source: session.identity.source,
            fingerprint: session.identity.fingerprint.clone(),
            ..Default::default()
        },
        notes: "".into(),
        ..Default::default()
    };
    profile.evidence.kinds = kinds::KINDS.map(|kind| (kind.into(), Rating::Untested)).into();
    profile
}

/// Returns the profile's key, and whether it was stored. A run in which the server gave no answer stores nothing.
pub fn save(
    home: &Home,
    session: &Session,
    options: &Options,
    profile: &mut Profile,
    was_answered: bool,
) -> Result<(String, bool)> {
    // Runs side by side must not pick the same free key.
    let _choosing = atomic::lock(&home.join("cache/keys"))?;
    let key = key_for(home, session, options)?;
    let stored =
        was_answered && steps_in(profile) > 0 && store(home, &key, profile, session.profile.is_some())?;
    Ok((key, stored))
}

/// A model keeps its key, and never takes one that holds another server's profile, or one of the other engine.
fn key_for(home: &Home, session: &Session, options: &Options) -> Result<String> {
    let (backend, model) = (&session.llm.backend, &session.llm.facts.id);
    if let Some(provider) = &options.provider {
        return Ok(calibration::key(provider, model));
    }
    let stored = calibration::Calibrations::load(home)?.0;
    let is_for_the_plugin =
        |profile: &Profile| !profile.is_ours() || profile.capacity.strategy == Some(Strategy::Table);
    let is_same = |profile: &Profile| {
        profile.endpoint().as_ref() == Some(backend.endpoint()) && is_for_the_plugin(profile) == options.table
    };
    let earlier =
        stored.iter().find(|(key, profile)| key.ends_with(&format!("::{model}")) && is_same(profile));
    let taken = calibration::keys(home)?;
    let provider = route::default_provider(backend.kind());
    let numbered = (2..).map(|number| format!("{provider}-{number}"));
    let mut keys =
        std::iter::once(provider.clone()).chain(numbered).map(|name| calibration::key(&name, model));
    Ok(earlier
        .map(|(key, _)| key.clone())
        .or_else(|| keys.find(|key| !taken.contains(key)))
        .expect("there are keys enough"))
}

fn steps_in(profile: &Profile) -> usize {
    let evidence = &profile.evidence;
    let steps = [
        evidence.window.is_some(),
        evidence.speed.is_some(),
        evidence.tools.is_some(),
        !evidence.appetite_probe.is_empty(),
    ];
    steps
        .into_iter()
        .chain(evidence.kinds.values().map(|rating| *rating != Rating::Untested))
        .filter(|&done| done)
        .count()
}

/// Returns false if the stored profile is fuller and stays: always after a run that stopped early, and after a
/// whole one while it is fresh and the new one reached no verdict.
fn store(home: &Home, key: &str, profile: &mut Profile, earlier_is_fresh: bool) -> Result<bool> {
    let mut stored = false;
    calibration::update(home, key, |earlier| {
        if let Some(earlier) = earlier {
            let is_partial = profile.evidence.interrupted.is_some()
                || (earlier_is_fresh && profile.evidence.verdict == Some(Verdict::Unknown));
            let was_whole = earlier.evidence.interrupted.is_none() && profile.evidence.interrupted.is_some();
            if is_partial && steps_in(&earlier) + usize::from(was_whole) > steps_in(profile) {
                return None;
            }
            profile.inherit(earlier, earlier_is_fresh);
        }
        stored = true;
        Some(profile.clone())
    })?;
    Ok(stored)
}
