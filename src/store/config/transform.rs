//! The `[transform]` table.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct TransformConfig {
    /// The language of a translation that names none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub language: Option<String>,
    /// The glossary of a job that names none, relative to the home folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub glossary: Option<PathBuf>,
    /// Where folders and batches go, relative to the working folder.
    pub out_dir: PathBuf,
}

impl Default for TransformConfig {
    fn default() -> Self {
        Self { language: None, glossary: None, out_dir: ".local-out".into() }
    }
}
