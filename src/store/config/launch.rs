//! The `[launch]` table.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::backend::Endpoint;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct LaunchConfig {
    /// Searched for GGUF files, beside the usual folders.
    pub model_dirs: Vec<PathBuf>,
    pub llama_server: Option<PathBuf>,
    pub ollama: Option<PathBuf>,
    /// Passed to llama-server after our own flags.
    pub llama_args: Vec<String>,
    pub cache_type: CacheType,
    /// How long a server may take to answer.
    pub wait_seconds: u64,
    /// What `mcp --launch` starts at `endpoint` when nothing answers there. `setup` sets it.
    pub with_dsh: Option<String>,
    pub with_dsh_context: Option<u32>,
    /// Other servers, by the name that `launch` takes.
    pub commands: BTreeMap<String, ServerCommand>,
}

impl Default for LaunchConfig {
    fn default() -> Self {
        Self {
            model_dirs: Vec::new(),
            llama_server: None,
            ollama: None,
            llama_args: Vec::new(),
            cache_type: CacheType::F16,
            wait_seconds: 120,
            with_dsh: None,
            with_dsh_context: None,
            commands: BTreeMap::new(),
        }
    }
}

/// The precision of the KV cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CacheType {
    F16,
    Q8_0,
    Q4_0,
}

impl CacheType {
    pub fn name(self) -> &'static str {
        match self {
            Self::F16 => "f16",
            Self::Q8_0 => "q8_0",
            Self::Q4_0 => "q4_0",
        }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct ServerCommand {
    /// The program and its arguments. No shell reads them.
    pub command: Vec<String>,
    /// Where it will answer.
    pub endpoint: Endpoint,
}
