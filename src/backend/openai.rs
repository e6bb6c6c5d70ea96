//! Model lists of the servers that speak only the OpenAI API, each with its own extras.

use serde_json::Value;

use super::facts::{items, size, text};
use super::http::Http;
use super::{Error, Kind, ModelFacts, Result};

pub(super) async fn models(http: &Http, kind: Kind) -> Result<Vec<ModelFacts>> {
    if kind == Kind::Lmstudio {
        return lm_studio(http).await;
    }
    let listing = http.get(&http.access.models_path()).await?;
    let mut models = Vec::new();
    for entry in items(&listing["data"]) {
        let Some(id) = text(&entry["id"]) else { continue };
        models.push(match kind {
            Kind::Llamacpp => llama_server(http, id, entry).await?,
            _ => ModelFacts {
                id,
                loaded_context: size(&entry["max_model_len"]),
                native_context: size(&entry["context_length"]),
                traits: text(&entry["root"]).unwrap_or_default(),
                ..Default::default()
            },
        });
    }
    Ok(models)
}

async fn llama_server(http: &Http, id: String, entry: &Value) -> Result<ModelFacts> {
    let props = match entry["status"]["value"].as_str() {
        None => http.get("/props").await,
        // A router loads a model that it is asked about, unless told not to.
        Some("loaded" | "sleeping") => {
            let name: String = url::form_urlencoded::byte_serialize(id.as_bytes()).collect();
            http.get(&format!("/props?model={name}&autoload=false")).await
        }
        Some(_) => Ok(Value::Null),
    };
    let props = match props {
        Err(error @ (Error::RefusedKey | Error::Loading)) => return Err(error),
        other => other.unwrap_or_default(),
    };
    let meta = &entry["meta"];
    let file = text(&props["model_path"]);
    let caps = &props["chat_template_caps"];
    Ok(ModelFacts {
        size_bytes: meta["size"].as_u64(),
        quantization: quantization_in(file.as_deref().unwrap_or(&id)),
        native_context: size(&meta["n_ctx_train"]),
        loaded_context: size(&props["default_generation_settings"]["n_ctx"]).or(size(&meta["n_ctx"])),
        tools: caps["supports_tools"].as_bool().or(caps["supports_tool_calls"].as_bool()),
        vision: props["modalities"]["vision"].as_bool(),
        // A template without the switch may still think, so its absence tells nothing.
        thinking: props["chat_template"]
            .as_str()
            .unwrap_or_default()
            .contains("enable_thinking")
            .then_some(true),
        slots: size(&props["total_slots"]),
        traits: match meta {
            Value::Null => String::new(),
            _ => format!("{} {} {}", meta["size"], meta["n_params"], props["chat_template"]),
        },
        file: file.map(Into::into),
        id,
        ..Default::default()
    })
}

/// llama-server doesn't report the quantisation, but file names carry it by convention.
fn quantization_in(name: &str) -> Option<String> {
    name.to_uppercase().rsplit(['-', '.', '/', '\\', ':']).find_map(|part| {
        let rest = ["IQ", "Q", "BF", "F", "MXFP"].iter().find_map(|prefix| part.strip_prefix(prefix))?;
        rest.starts_with(|c: char| c.is_ascii_digit()).then(|| part.to_owned())
    })
}

async fn lm_studio(http: &Http) -> Result<Vec<ModelFacts>> {
    let is_chat = |entry: &&Value| !entry["type"].as_str().unwrap_or_default().starts_with("embedding");
    if let Ok(listing) = http.get("/api/v1/models").await
        && let Some(models) = listing["models"].as_array()
    {
        return Ok(models.iter().filter(is_chat).flat_map(lm_studio_instances).collect());
    }
    let listing = http.get("/api/v0/models").await?;
    let describe = |entry: &Value| {
        Some(ModelFacts {
            id: text(&entry["id"])?,
            quantization: text(&entry["quantization"]),
            native_context: size(&entry["max_context_length"]),
            loaded_context: size(&entry["loaded_context_length"]),
            tools: Some(items(&entry["capabilities"]).iter().any(|capability| capability == "tool_use")),
            vision: Some(entry["type"] == "vlm"),
            traits: format!("{} {}", entry["id"], entry["quantization"]),
            ..Default::default()
        })
    };
    Ok(items(&listing["data"]).iter().filter(is_chat).filter_map(describe).collect())
}

/// Each loaded instance has its own name and window; a model that is not loaded goes by its key.
fn lm_studio_instances(entry: &Value) -> Vec<ModelFacts> {
    let capabilities = &entry["capabilities"];
    let describe = |instance: &Value| {
        Some(ModelFacts {
            id: text(&instance["id"]).or(text(&entry["key"]))?,
            size_bytes: entry["size_bytes"].as_u64(),
            quantization: text(&entry["quantization"]["name"]),
            native_context: size(&entry["max_context_length"]),
            loaded_context: size(&instance["config"]["context_length"]),
            tools: capabilities["trained_for_tool_use"].as_bool(),
            vision: capabilities["vision"].as_bool(),
            thinking: Some(capabilities["reasoning"].is_object() || capabilities["reasoning"] == true),
            slots: size(&instance["config"]["parallel"]),
            traits: format!("{} {} {}", entry["key"], entry["size_bytes"], entry["quantization"]["name"]),
            ..Default::default()
        })
    };
    match items(&entry["loaded_instances"]) {
        [] => describe(&Value::Null).into_iter().collect(),
        instances => instances.iter().filter_map(describe).collect(),
    }
}
