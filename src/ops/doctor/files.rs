//! What can be told from DSH's files alone.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Findings;
use crate::dsh::install::{Install, Layers, providers_in};
use crate::dsh::patch::{DEFAULT_MODEL_ROW, PROVIDERS_ROW, lacks_list, read_text};
use crate::dsh::rows::{LEAN_PRESET, MCP_ROW, PRESETS_ROW};

const AREA: &str = "dsh";

/// `None` if DSH could not read the profile's files either.
pub fn check(dsh: &Install, profile: &str, findings: &mut Findings) -> Option<Layers> {
    let layers = dsh.layers(profile).map_err(|error| findings.error(AREA, &error)).ok()?;
    for (_, path) in &layers.patches {
        if read_text(path).ok().flatten().is_some_and(|text| lacks_list(&text)) {
            findings.fail(
                AREA,
                format!("{} has no list, which stops DSH", path.display()),
                "add a line `[]`",
            );
        }
    }
    inserted_rows(dsh, profile, &layers, findings);
    disabled_rows(&layers, findings);
    hidden_routes(&layers, findings);
    overridden_choices(&layers, findings);
    Some(layers)
}

fn inserted_rows(dsh: &Install, profile: &str, layers: &Layers, findings: &mut Findings) {
    let mut ids = BTreeSet::new();
    for (row, path) in layers.inserted() {
        let Some(id) = row["id"].as_str() else { continue };
        let fix = format!("remove that row from {}", path.display());
        if !ids.insert(id) {
            findings.fail(AREA, format!("`{id}` is inserted twice, which stops DSH"), &fix);
        }
        let package =
            row["name"].as_str().and_then(|name| name.strip_prefix("@deepseek-ai/")?.split('/').next());
        if let Some(package) = package.filter(|package| dsh.has_package(profile, package) == Some(false))
            && row.get("disabled").is_none_or(|disabled| disabled == false)
        {
            findings.fail(
                AREA,
                format!("`{id}` needs {package}, which this DSH lacks, so it won't start"),
                &fix,
            );
        }
    }
}

fn disabled_rows(layers: &Layers, findings: &mut Findings) {
    for (id, lost) in [(PROVIDERS_ROW, "its routes"), (MCP_ROW, "the MCP server")] {
        if let Some(path) = layers.disabled_in(id).filter(|_| layers.config(id).is_some()) {
            let fix = format!("remove `disabled: true` from that row in {}", path.display());
            findings.fail(AREA, format!("`{id}` is disabled, so DSH lacks {lost}"), fix);
        }
    }
}

fn hidden_routes(layers: &Layers, findings: &mut Findings) {
    let Some((in_force, winner)) = layers.config(PROVIDERS_ROW) else { return };
    for (patch, path) in &layers.patches {
        for (name, body) in patch.configs(PROVIDERS_ROW).into_iter().flat_map(providers_in) {
            if in_force["providers"].get(name) != Some(body) {
                findings.fail(
                    AREA,
                    format!(
                        "the route `{name}` in {} is hidden by a later `{PROVIDERS_ROW}` row",
                        path.display()
                    ),
                    format!("move it into the last such row of {}", winner.display()),
                );
            }
        }
    }
    for (name, stronger) in providers_in(&layers.settings[PROVIDERS_ROW]) {
        let Some((patched, stronger)) = in_force["providers"].get(name).zip(stronger.as_object()) else {
            continue;
        };
        let keys = Vec::from_iter(stronger.keys().filter(|key| patched[key] != stronger[*key]).cloned());
        if !keys.is_empty() {
            findings.warn(
                AREA,
                format!("settings.yaml overrides {} of the route `{name}`", keys.join(", ")),
                format!("remove `{name}` from {}", layers.settings_file.display()),
            );
        }
    }
}

fn overridden_choices(layers: &Layers, findings: &mut Findings) {
    let name = |choice: &Value| {
        let [provider, model] = ["provider", "model"].map(|key| choice[key].as_str().unwrap_or("?"));
        format!("`{provider}` / `{model}`")
    };
    let providers = layers.providers();
    if let Some((chosen, winner)) = layers.default_model() {
        let rows = layers.patches.iter().filter_map(|(patch, _)| patch.config(DEFAULT_MODEL_ROW));
        for row in rows.filter(|row| name(row) != name(chosen)) {
            findings.warn(
                AREA,
                format!("{} makes {} the default model, over {}", winner.display(), name(chosen), name(row)),
                format!("pick the model in DSH's settings, or remove `{DEFAULT_MODEL_ROW}` from that file"),
            );
        }
        // Other plugins bring providers of their own, which no file lists.
        let is_missing = match providers.iter().find(|(name, ..)| chosen["provider"] == *name) {
            Some((_, body, _)) => body["models"]
                .as_array()
                .is_some_and(|models| !models.iter().any(|model| model["id"] == chosen["model"])),
            None => chosen["provider"].as_str().is_some_and(|provider| provider.starts_with("local-")),
        };
        if is_missing {
            findings.fail(
                AREA,
                format!("the default model is {}, which no route in force offers", name(chosen)),
                format!(
                    "pick another in DSH's settings, or correct `{DEFAULT_MODEL_ROW}` in {}",
                    winner.display()
                ),
            );
        }
    }
    let wants_lean = layers.config(PRESETS_ROW).is_some_and(|(config, _)| config["default"] == LEAN_PRESET);
    if let Some(preset) =
        layers.settings[PRESETS_ROW]["default"].as_str().filter(|p| wants_lean && *p != LEAN_PRESET)
    {
        let message = format!("settings.yaml makes `{preset}` the default preset, over the eight-tool one");
        findings.warn(AREA, message, "pick the preset Lean in DSH's settings");
    }
}
