//! The `[delegate]` table.

use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DelegateConfig {
    /// Whether the MCP tools take work. The commands always do.
    pub enabled: bool,
    /// The mode of a job that names none.
    pub mode: Mode,
    /// Requests at once. Left out: what the model's profile measured, else one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<NonZeroUsize>,
}

impl Default for DelegateConfig {
    fn default() -> Self {
        Self { enabled: true, mode: Mode::default(), concurrency: None }
    }
}

/// How much a job reads and returns.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// Read the most, in small chunks
    #[serde(alias = "a")]
    #[value(alias = "a")]
    MaxSave,
    /// The default
    #[default]
    #[serde(alias = "b")]
    #[value(alias = "b")]
    Balanced,
    /// Read little and answer soon
    #[serde(alias = "c")]
    #[value(alias = "c")]
    Fast,
}
