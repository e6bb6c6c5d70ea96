//! The `[guard]` table: what may be read, where text may go, and how calls are retried.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::backend::Endpoint;

/// The kinds of `delegate`, and the tasks that only `transform` has.
const TASKS: &[&str] = &[
    "classify",
    "qa",
    "extract",
    "summary",
    "code",
    "prompt",
    "translate",
    "rewrite",
    "commit-message",
    "naming",
];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GuardConfig {
    /// Folders that an agent may use besides the working folder.
    pub allow_roots: Vec<PathBuf>,
    /// Names refused besides the built-in ones, as in `.gitignore`; `!NAME` lifts a refusal.
    pub deny: Vec<String>,
    /// Public endpoints, and Ollama servers with cloud models, that may receive the user's text.
    pub allow_remote: Vec<Endpoint>,
    /// Further tries after a transport error, a 5xx or a 429.
    pub retries: u8,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls_per_minute: Option<NonZeroU32>,
    /// The model for a task, such as `translate` or `classify`.
    #[serde(deserialize_with = "by_known_task")]
    pub task_models: BTreeMap<String, String>,
    /// Tried in order when the first endpoint fails.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fallback: Vec<Fallback>,
}

fn by_known_task<'de, D: Deserializer<'de>>(table: D) -> Result<BTreeMap<String, String>, D::Error> {
    let check = |(task, model): (String, String)| match task.as_str() {
        // `transform`'s name for the same work.
        "summarize" => Ok(("summary".into(), model)),
        known if TASKS.contains(&known) => Ok((task, model)),
        unknown => Err(de::Error::unknown_field(unknown, TASKS)),
    };
    BTreeMap::<String, String>::deserialize(table)?.into_iter().map(check).collect()
}

impl Default for GuardConfig {
    fn default() -> Self {
        Self {
            allow_roots: Vec::new(),
            deny: Vec::new(),
            allow_remote: Vec::new(),
            retries: 1,
            calls_per_minute: None,
            task_models: BTreeMap::new(),
            fallback: Vec::new(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fallback {
    pub endpoint: Endpoint,
    /// Left out: the only model that the endpoint has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The environment variable that holds this endpoint's API key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api_key_env: Option<String>,
}
