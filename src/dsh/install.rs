//! A DSH installation: its home, its profiles, its packages, and the settings in force for a profile.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use super::patch::{DEFAULT_MODEL_ROW, PROVIDERS_ROW, Patch, read_text};
use super::yaml;
use crate::backend::Endpoint;
use crate::launch::shell::typed_path;
use crate::store::hinted;

/// DSH makes these by itself at their first launch.
const BUILT_IN_PROFILES: [&str; 2] = ["web", "headless"];
const PATCH_FILE: &str = "cordis.patch.yml";
const SCOPE: &str = "node_modules/@deepseek-ai";

#[derive(Debug, Clone)]
pub struct Install {
    home: PathBuf,
}

impl Install {
    /// `given`, else `DSH_HOME`, else `~/.dsh`. The folder need not exist.
    pub fn locate(given: Option<&Path>) -> Result<Self> {
        let named = std::env::var("DSH_HOME").ok().filter(|home| !home.trim().is_empty()).map(PathBuf::from);
        let home = given.map(Path::to_owned).or(named).unwrap_or_else(|| "~/.dsh".into());
        Ok(Self { home: std::path::absolute(typed_path(&home))? })
    }

    pub fn home(&self) -> &Path {
        &self.home
    }

    /// The profiles that have a folder, by name.
    pub fn profiles(&self) -> Vec<String> {
        let folders = std::fs::read_dir(self.home.join("profiles")).into_iter().flatten().flatten();
        let mut names: Vec<String> = folders
            .filter(|folder| folder.path().is_dir())
            .filter_map(|folder| folder.file_name().into_string().ok())
            .filter(|name| name != "node_modules" && !name.starts_with('.'))
            .collect();
        names.sort();
        names
    }

    /// The profiles that exist, or in a new home those that DSH will make.
    pub fn usual_profiles(&self) -> Vec<String> {
        let found = self.profiles();
        if found.is_empty() { BUILT_IN_PROFILES.map(String::from).into() } else { found }
    }

    /// Each of `names` once, if DSH has or will make them all.
    pub fn known_profiles(&self, names: &[String]) -> Result<Vec<String>> {
        let known =
            BTreeSet::from_iter(self.profiles().into_iter().chain(BUILT_IN_PROFILES.map(String::from)));
        let known = Vec::from_iter(known);
        if let Some(name) = names.iter().find(|name| !known.contains(name)) {
            return Err(hinted(
                format!("DSH has no profile `{name}` in {}", self.home.display()),
                format!("choose from {}, or name DSH's home with `--dsh-home`", known.join(", ")),
            ));
        }
        Ok(known.into_iter().filter(|profile| names.contains(profile)).collect())
    }

    pub fn profile_patch(&self, profile: &str) -> PathBuf {
        self.home.join("profiles").join(profile).join(PATCH_FILE)
    }

    /// Applies to all profiles, and outranks their own files.
    pub fn home_patch(&self) -> PathBuf {
        self.home.join(PATCH_FILE)
    }

    /// Written by the web UI. It outranks every patch file.
    pub fn settings_file(&self) -> PathBuf {
        self.home.join("settings.yaml")
    }

    pub fn version(&self) -> Option<String> {
        Some(self.manifest()?["version"].as_str()?.to_owned())
    }

    /// From 0.1.7 presets are rows, in a form that has not been tried.
    pub fn reads_preset_folders(&self) -> bool {
        self.version().is_some_and(|version| {
            let numbers: Vec<u32> =
                version.split(['.', '-']).take(3).filter_map(|part| part.parse().ok()).collect();
            numbers[..] < [0, 1, 7][..]
        })
    }

    /// Whether a profile can load `@deepseek-ai/NAME`. A row that names a missing package stops DSH.
    /// `None` if no DSH was found to ask.
    pub fn has_package(&self, profile: &str, name: &str) -> Option<bool> {
        let shared = self.home.join("profiles");
        if [shared.join(profile), shared].iter().any(|folder| folder.join(SCOPE).join(name).is_dir()) {
            return Some(true);
        }
        Some(self.manifest()?["dependencies"].get(format!("@deepseek-ai/{name}")).is_some())
    }

    /// DSH links its packages into the home at every launch. Before the first, the `dsh` on PATH is asked.
    fn manifest(&self) -> Option<Value> {
        let program = which::which("dsh").ok().and_then(|program| dunce::canonicalize(program).ok());
        let above_program = program.iter().flat_map(|program| program.ancestors().map(Path::to_owned));
        std::iter::once(self.home.join("profiles")).chain(above_program).find_map(|folder| {
            serde_json::from_str(&read_text(&folder.join(SCOPE).join("dsh/package.json")).ok()??).ok()
        })
    }

    pub fn layers(&self, profile: &str) -> Result<Layers> {
        let patches = [self.profile_patch(profile), self.home_patch()]
            .into_iter()
            .map(|path| Ok((Patch::read(&path)?, path)))
            .collect::<Result<_>>()?;
        let settings_file = self.settings_file();
        let settings = yaml::parse(&read_text(&settings_file)?.unwrap_or_default())
            .map_err(anyhow::Error::msg)
            .with_context(|| format!("{} is not valid YAML", settings_file.display()))?;
        Ok(Layers { patches, settings, settings_file })
    }
}

/// The user's files for one profile, weakest first.
#[derive(Debug)]
pub struct Layers {
    pub patches: Vec<(Patch, PathBuf)>,
    pub settings: Value,
    pub settings_file: PathBuf,
}

impl Layers {
    /// A row's `config` from the strongest patch file that gives one.
    pub fn config(&self, id: &str) -> Option<(&Value, &Path)> {
        self.patches.iter().rev().find_map(|(patch, path)| Some((patch.config(id)?, path.as_path())))
    }

    pub fn default_model(&self) -> Option<(&Value, &Path)> {
        let chosen = self.settings.get(DEFAULT_MODEL_ROW).filter(|chosen| chosen.get("provider").is_some());
        chosen.map(|chosen| (chosen, self.settings_file.as_path())).or(self.config(DEFAULT_MODEL_ROW))
    }

    /// The providers in force, each with the strongest file that has a say in it.
    pub fn providers(&self) -> Vec<(String, Value, &Path)> {
        let settings = self.settings.get(PROVIDERS_ROW).map(|config| (config, self.settings_file.as_path()));
        let mut found: Vec<(String, Value, &Path)> = Vec::new();
        for (config, path) in self.config(PROVIDERS_ROW).into_iter().chain(settings) {
            for (name, body) in providers_in(config) {
                match (found.iter_mut().find(|(known, ..)| known == name), body) {
                    (Some((_, Value::Object(known), source)), Value::Object(stronger)) => {
                        known.extend(stronger.clone());
                        *source = path;
                    }
                    _ => found.push((name.clone(), body.clone(), path)),
                }
            }
        }
        found
    }

    pub fn has_route_to(&self, endpoint: &Endpoint) -> bool {
        self.providers().iter().any(|(_, body, _)| base_url(body).as_ref() == Some(endpoint))
    }

    /// The file that switches a row off, if one does.
    pub fn disabled_in(&self, id: &str) -> Option<&Path> {
        let (disabled, path) =
            self.patches.iter().rev().find_map(|(patch, path)| Some((patch.disabled(id)?, path)))?;
        (disabled == true).then_some(path.as_path())
    }

    pub fn inserted(&self) -> impl Iterator<Item = (&Value, &Path)> {
        self.patches.iter().flat_map(|(patch, path)| patch.inserted().map(|row| (row, path.as_path())))
    }
}

pub fn base_url(provider: &Value) -> Option<Endpoint> {
    provider["baseURL"].as_str()?.parse().ok()
}

/// The providers in the `config` of an `llm-pi-ai` row.
pub fn providers_in(config: &Value) -> impl Iterator<Item = (&String, &Value)> {
    config["providers"].as_object().into_iter().flatten()
}
