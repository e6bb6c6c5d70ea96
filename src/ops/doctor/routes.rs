//! DSH's routes to local servers, held against what those servers say.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::{Findings, Patient, fix_for};
use crate::backend::{self, Backend, Endpoint, Kind, ModelFacts};
use crate::dsh::install::{Layers, base_url};
use crate::dsh::route::{PROXY_WINDOW, TOO_SMALL_FOR_DSH};
use crate::engine::session::Session;
use crate::engine::window;
use crate::launch::shell::Shell;
use crate::store::windows;

const AREA: &str = "route";
/// What DSH assumes for a model that declares no window.
const ASSUMED_WINDOW: u64 = 262_144;

struct Route<'a> {
    name: &'a str,
    body: &'a Value,
    file: &'a Path,
}

impl Route<'_> {
    /// The command that writes this route anew for one of its models.
    fn rewrite(&self, model: &str, flags: &str) -> String {
        let [name, model] = [self.name, model].map(|word| Shell::NATIVE.word(word));
        let file = self.file.display();
        if self.file.ends_with("settings.yaml") {
            return format!("remove `{name}` from {file}, then run `dsh-bench setup {model}`");
        }
        format!("run `dsh-bench route {model}{flags} --provider {name} --force --apply \"{file}\"`")
    }
}

pub async fn check(patient: &Patient<'_>, layers: &Layers, findings: &mut Findings) {
    let Patient { config, choice, .. } = patient;
    for (name, body, file) in &layers.providers() {
        let route = Route { name, body, file };
        // A cloud route is not ours to judge, and never contacted.
        let is_ours = |at: &Endpoint| at.is_loopback() || Some(at) == choice.endpoint(config);
        let Some(endpoint) = base_url(body).filter(is_ours) else { continue };
        let models = well_formed(&route, findings);
        if endpoint == config.proxy.endpoint() {
            models.iter().for_each(|(id, entry)| proxied(&route, id, entry, findings));
        } else if choice.endpoint.as_ref().is_some_and(|only| *only != endpoint) {
            findings
                .skipped(AREA, format!("`{name}` goes to {endpoint}, which is not the `--endpoint` given"));
        } else if let Err(error) = direct(patient, &route, &endpoint, &models, findings).await {
            findings.warn(AREA, format!("`{name}` could not be checked: {error:#}"), fix_for(&error));
        }
    }
}

/// Returns the models that it declares.
fn well_formed<'a>(route: &Route<'a>, findings: &mut Findings) -> Vec<(&'a str, &'a Value)> {
    let Route { name, body, file } = *route;
    let entries = body["models"].as_array().into_iter().flatten();
    let models: Vec<_> = entries.filter_map(|entry| Some((entry["id"].as_str()?, entry))).collect();
    if models.is_empty() {
        findings.fail(
            AREA,
            format!("`{name}` lists no `models`, which stops DSH"),
            route.rewrite("MODEL", ""),
        );
    }
    if body["reasoning"] == false
        || models.iter().any(|(_, entry)| entry["reasoningEfforts"].get("false").is_some())
    {
        let message = format!("`{name}` has `false` where it means \"off\", which stops DSH");
        findings.fail(AREA, message, format!("write \"off\", in quotes, in {}", file.display()));
    }
    let mut headers = body["headers"].as_object().into_iter().flatten();
    if body.get("apiKeyEnv").is_none() && !headers.any(|(name, _)| name.eq_ignore_ascii_case("authorization"))
    {
        let fix = format!("add `headers: {{Authorization: Bearer local}}` to it in {}", file.display());
        findings.warn(AREA, format!("`{name}` names no API key, and DSH sends nothing without one"), fix);
    }
    models
}

fn declared_window(entry: &Value) -> u64 {
    entry["contextWindow"].as_u64().unwrap_or(ASSUMED_WINDOW)
}

fn proxied(route: &Route, id: &str, entry: &Value, findings: &mut Findings) {
    let (name, declared) = (route.name, declared_window(entry));
    if declared <= TOO_SMALL_FOR_DSH.into() {
        let message =
            format!("`{name}` declares a window of {declared} for {id}, in which DSH asks for one token");
        findings.fail(AREA, message, format!("declare {PROXY_WINDOW}: {}", route.rewrite(id, " --proxy")));
    } else {
        findings.ok(AREA, format!("`{name}` sends {id} through the proxy"));
    }
}

async fn direct(
    patient: &Patient<'_>,
    route: &Route<'_>,
    endpoint: &Endpoint,
    models: &[(&str, &Value)],
    findings: &mut Findings,
) -> Result<()> {
    let Patient { config, choice, .. } = patient;
    let is_chosen = Some(endpoint) == choice.endpoint(config);
    let access = if is_chosen { choice.access(config) } else { Default::default() };
    let backend = Backend::connect(endpoint, &access).await?;
    let name = route.name;
    let mut may_load = true;
    for &(id, entry) in models {
        let model = match backend.model(id).await {
            Err(error @ backend::Error::UnknownModel { .. }) => match backend.models().await?.as_slice() {
                // It answers to any name.
                [only] if backend.kind() == Kind::Llamacpp => only.clone(),
                _ => {
                    findings.fail(AREA, format!("`{name}`: {error}"), error.hint());
                    continue;
                }
            },
            found => found?,
        };
        if model.remote {
            continue;
        }
        if model.thinking == Some(true) && !turns_thinking_off(route.body, entry) {
            let message = format!("`{name}` leaves {id} thinking, which is slow and can use up its output");
            findings.warn(AREA, message, route.rewrite(id, ""));
        }
        let declared = declared_window(entry);
        match in_force(patient, &backend, model, &mut may_load).await? {
            Some(served) if served <= TOO_SMALL_FOR_DSH => findings.fail(
                AREA,
                format!("`{name}` declares {declared} for {id}; the window in force is {served}, too small for DSH"),
                format!("go through the proxy with `dsh-bench setup {id}`, or serve a window of 32768"),
            ),
            Some(served) if declared != u64::from(served) => {
                let message = format!("`{name}` declares {declared} for {id}; the window in force is {served}");
                let is_harmless = (u64::from(TOO_SMALL_FOR_DSH) + 1..served.into()).contains(&declared);
                let report = if is_harmless { Findings::warn } else { Findings::fail };
                report(findings, AREA, message, route.rewrite(id, ""));
            }
            Some(served) => findings.ok(AREA, format!("`{name}` declares the window in force for {id}, {served}")),
            None => findings.skipped(AREA, format!("the window of {id} is not known; `dsh-bench {id}` measures it")),
        }
    }
    Ok(())
}

/// `reasoning: "off"` alone sends nothing.
fn turns_thinking_off(body: &Value, model: &Value) -> bool {
    body["reasoning"] == "off" && model["reasoningEfforts"].get("off").is_some()
        || [body, model].iter().any(|part| part["compat"]["chatTemplateKwargs"]["enable_thinking"] == false)
}

/// The window that DSH gets. Only loading tells Ollama's own, and one model a route is enough to wait for.
async fn in_force(
    patient: &Patient<'_>,
    backend: &Backend,
    model: ModelFacts,
    may_load: &mut bool,
) -> Result<Option<u32>> {
    let is_ollama = backend.kind() == Kind::Ollama;
    let asked_by_us = windows::recall(patient.home, backend.endpoint(), &model).used;
    let loaded = model.loaded_context.filter(|loaded| !is_ollama || !asked_by_us.contains(loaded));
    if let Some(window) = model.configured_context.or(loaded) {
        return Ok(Some(window));
    }
    if is_ollama && std::mem::take(may_load) {
        return Ok(window::as_served(backend, &model).await?.loaded_context);
    }
    let profile = Session::unloaded(patient.home, backend.clone(), model).await?.profile;
    Ok(profile.and_then(|profile| profile.evidence.window?.in_force))
}
