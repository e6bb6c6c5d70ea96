//! config.toml. Every setting has a default, and a key that is not known is an error.

pub mod delegate;
pub mod edit;
pub mod guard;
pub mod launch;
pub mod proxy;
pub mod transform;
pub mod trim;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use super::{Home, text};
use crate::backend::{Access, Endpoint};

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
        text::parse_toml(text, &Self::path(home), "docs/configuration.md lists the settings")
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
