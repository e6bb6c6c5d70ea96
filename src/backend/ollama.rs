//! Ollama's own routes for listing and loading.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::facts::{items, size, text};
use super::http::Http;
use super::{Backend, ChatRequest, Error, Kind, Message, ModelFacts, Result};

const SHOW_TIMEOUT: Duration = Duration::from_secs(10);
const LOAD_TIMEOUT: Duration = Duration::from_secs(600);

/// Whether Ollama forwards this name to its cloud, listed or not.
pub fn is_cloud_name(name: &str) -> bool {
    name.trim().rsplit_once(':').is_some_and(|(_, tag)| {
        let tag = tag.trim().to_lowercase();
        tag == "cloud" || tag.ends_with("-cloud")
    })
}

/// With `only`, the other models are listed without their details.
pub(super) async fn models(http: &Http, only: Option<&str>) -> Result<Vec<ModelFacts>> {
    let (tags, running) = tokio::join!(http.get("/api/tags"), http.get("/api/ps"));
    let (tags, running) = (tags?, running.unwrap_or_default());
    let described = items(&tags["models"]).iter().map(|tag| describe(http, tag, &running, only));
    Ok(join_all(described).await.into_iter().flatten().collect())
}

async fn describe(http: &Http, tag: &Value, running: &Value, only: Option<&str>) -> Option<ModelFacts> {
    let is_remote = |entry: &Value| text(&entry["remote_host"]).or(text(&entry["remote_model"])).is_some();
    let id = text(&tag["name"])?;
    let mut facts = ModelFacts {
        remote: is_cloud_name(&id) || is_remote(tag),
        id,
        digest: text(&tag["digest"]),
        size_bytes: tag["size"].as_u64(),
        quantization: text(&tag["details"]["quantization_level"]),
        native_context: size(&tag["details"]["context_length"]),
        ..Default::default()
    };
    let mut shown = Value::Null;
    if !facts.remote && only.is_none_or(|name| facts.is_named(name)) {
        shown = http.post("/api/show", &json!({"model": facts.id}), SHOW_TIMEOUT).await.unwrap_or_default();
    }
    facts.remote |= is_remote(&shown);
    facts.persona = text(&shown["system"]).is_some();
    let info = &shown["model_info"];
    let architecture = info["general.architecture"].as_str().unwrap_or_default();
    facts.native_context = size(&info[format!("{architecture}.context_length")]).or(facts.native_context);
    facts.metadata = info.as_object().cloned().unwrap_or_default();
    facts.configured_context = shown["parameters"].as_str().and_then(|parameters| {
        let asked: u32 =
            parameters.lines().find_map(|line| line.strip_prefix("num_ctx")?.trim().parse().ok())?;
        Some(asked.min(facts.native_context.unwrap_or(asked)))
    });
    if let Some(capabilities) = shown["capabilities"].as_array().or(tag["capabilities"].as_array()) {
        let can = |name: &str| capabilities.iter().any(|capability| capability == name);
        if can("embedding") && !can("completion") {
            return None;
        }
        (facts.tools, facts.vision, facts.thinking) =
            (Some(can("tools")), Some(can("vision")), Some(can("thinking")));
    }
    if let Some(loaded) = items(&running["models"]).iter().find(|entry| entry["name"] == facts.id) {
        facts.loaded_context = size(&loaded["context_length"]);
        facts.gpu_share = loaded["size"]
            .as_f64()
            .filter(|&total| total > 0.0)
            .map(|total| (loaded["size_vram"].as_f64().unwrap_or(0.0) / total).min(1.0));
    }
    Some(facts)
}

impl Backend {
    /// Has the server load a model, and returns its facts as loaded. Only Ollama takes a `context`;
    /// without one, the model is loaded as for a plain OpenAI client.
    pub async fn load(&self, model: &str, context: Option<u32>) -> Result<ModelFacts> {
        if self.kind == Kind::Ollama {
            let mut body = json!({"model": model, "messages": [], "stream": false});
            if let Some(context) = context {
                // The same settings as a strict chat call, which would otherwise load the model again.
                body["options"] = json!({"num_ctx": context});
                body["shift"] = false.into();
            }
            match self.http.post("/api/chat", &body, LOAD_TIMEOUT).await {
                Ok(_) => match self.model(model).await? {
                    ModelFacts { loaded_context: None, .. } => {}
                    loaded => return Ok(loaded),
                },
                // A server that only imitates Ollama may not know this way to load.
                Err(Error::Server { status: 400..500, .. } | Error::NotABackend { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        let hello = ChatRequest::new(model, vec![Message::user("Hi")], 1);
        self.stream(&ChatRequest { context, plain: context.is_none(), ..hello }).await?.collect().await?;
        self.model(model).await
    }
}
