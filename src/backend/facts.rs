//! What a server claims about a model.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::{Map, Value};

/// `None` means that the server doesn't say.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelFacts {
    pub id: String,
    /// Ollama's manifest digest. `store::identity` finds one for the other backends.
    pub digest: Option<String>,
    pub size_bytes: Option<u64>,
    pub quantization: Option<String>,
    pub native_context: Option<u32>,
    /// The window of one request as the model is loaded now. On Ollama the last caller chose it.
    pub loaded_context: Option<u32>,
    /// Ollama: the model's own `num_ctx` parameter.
    pub configured_context: Option<u32>,
    pub tools: Option<bool>,
    pub vision: Option<bool>,
    pub thinking: Option<bool>,
    /// The model has a built-in system text.
    pub persona: bool,
    /// The server forwards prompts to a cloud model.
    pub remote: bool,
    /// The share of the loaded model that is in GPU memory.
    pub gpu_share: Option<f64>,
    /// How many requests the server works on at once.
    pub slots: Option<u32>,
    /// The GGUF file, as a path on the server's machine.
    #[serde(skip)]
    pub file: Option<PathBuf>,
    /// Whatever else tells this model from another, for a server without digests.
    #[serde(skip)]
    pub traits: String,
    /// GGUF keys, where the server shows them.
    #[serde(skip)]
    pub metadata: Map<String, Value>,
}

impl ModelFacts {
    /// Ollama ignores case and takes a missing tag for `latest`.
    pub fn is_named(&self, name: &str) -> bool {
        same_model_name(&self.id, name)
    }
}

pub fn same_model_name(a: &str, b: &str) -> bool {
    let untagged = |name: &str| name.trim().trim_end_matches(":latest").to_lowercase();
    untagged(a) == untagged(b)
}

pub(super) fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

/// Servers write 0 for a size that they don't know.
pub(super) fn size(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok().filter(|&size| size > 0)
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
