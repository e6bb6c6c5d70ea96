//! config.toml. Every setting has a default, and a key that is not known is an error.

pub mod delegate;
pub mod edit;
pub mod guard;
pub mod launch;
pub mod proxy;
pub mod transform;
pub mod trim;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use super::{Home, hinted, text, toml_text};
use crate::backend::{Access, Endpoint};

/// The top level, and the tables of [`Config`].
const TABLES: [&str; 7] = ["", "trim", "proxy", "delegate", "guard", "transform", "launch"];

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub endpoint: Option<Endpoint>,
    pub model: Option<String>,
    #[serde(skip_serializing)]
    pub api_key: Option<SecretString>,
    #[serde(skip_serializing)]
    pub headers: BTreeMap<String, SecretString>,
    /// The chat route of an OpenAI-compatible server, where it is not `/v1/chat/completions`.
    pub path: Option<String>,
    /// How long Ollama keeps the model loaded, such as `30m`.
    pub keep_alive: Option<String>,
    /// Ollama's working window, over the profile's.
    pub context: Option<u32>,
    pub trim: trim::TrimConfig,
    pub proxy: proxy::ProxyConfig,
    pub delegate: delegate::DelegateConfig,
    pub guard: guard::GuardConfig,
    pub transform: transform::TransformConfig,
    pub launch: launch::LaunchConfig,
}

impl Config {
    pub fn path(home: &Home) -> PathBuf {
        home.join("config.toml")
    }

    pub fn load(home: &Home) -> Result<Self> {
        Self::parse(&text::read_if_present(&Self::path(home))?.unwrap_or_default(), home)
    }

    pub fn parse(text: &str, home: &Home) -> Result<Self> {
        let file = Self::path(home);
        let config: Self =
            toml_text::parse(text, &file, "docs/configuration.md lists the settings", &TABLES)?;
        // In double quotes `D:\tools` is valid TOML, with a tab for `\t`.
        if let Some(path) = config.paths().find(|path| path.to_string_lossy().contains(char::is_control)) {
            let message = format!("{}: a backslash in {path:?} was read as an escape", file.display());
            return Err(hinted(message, toml_text::BACKSLASH_HINT));
        }
        Ok(config)
    }

    fn paths(&self) -> impl Iterator<Item = &Path> {
        let Self { trim, guard, transform, launch, .. } = self;
        let files = [&trim.page_file, &transform.glossary, &launch.llama_server, &launch.ollama];
        let folders = guard.allow_roots.iter().chain(&launch.model_dirs).chain([&transform.out_dir]);
        let programs = launch.commands.values().filter_map(|own| own.command.first()).chain(&launch.with_dsh);
        files.into_iter().flatten().chain(folders).map(PathBuf::as_path).chain(programs.map(Path::new))
    }

    /// How to reach `endpoint`. A key that is configured for one server is never sent to another.
    pub fn access(&self, endpoint: Option<&Endpoint>) -> Access {
        let keep_alive = Some(self.keep_alive.clone().unwrap_or_else(|| "30m".into()));
        if self.endpoint.is_some() && self.endpoint.as_ref() != endpoint {
            return Access { keep_alive, ..Default::default() };
        }
        Access {
            api_key: self.api_key.clone(),
            headers: self.headers.clone(),
            path: self.path.clone(),
            keep_alive,
        }
    }
}
