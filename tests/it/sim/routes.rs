//! Each flavour's routes: recognition, model lists and inspection.

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use bytes::Bytes;
use serde_json::{Value, json};

use super::builder::Model;
use super::chat::{count, text};
use super::errors::{Dialect, Refusal};
use super::state::State;
use super::{Builder, Chat, Flavour, Request, admit, generate};

const WEIGHT_BYTES: usize = 800_000_000;
const PARAMETERS: usize = 1_200_000_000;
/// 16 layers, 4 heads of 64 values, keys and values, in two bytes each.
const CACHE_BYTES_PER_TOKEN: usize = 16 * 4 * 64 * 2 * 2;

pub(super) fn router(state: Arc<State>) -> Router {
    let handle = async move |method: Method, uri: Uri, headers: HeaderMap, raw: Bytes| {
        let request = Request {
            method: method.to_string(),
            path: uri.path().into(),
            query: uri.query().unwrap_or_default().into(),
            headers,
            body: serde_json::from_slice(&raw).unwrap_or_default(),
            raw,
        };
        state.log().requests.push(request.clone());
        let config = state.config();
        let dialect = Dialect {
            flavour: config.flavour,
            native: config.flavour == Flavour::Ollama && request.path.starts_with("/api/"),
        };
        let mut response = Call { state: &state, config: &config, dialect, request: &request }
            .answer()
            .await
            .into_response();
        match config.flavour {
            Flavour::Llama => response.headers_mut().insert("server", HeaderValue::from_static("llama.cpp")),
            Flavour::LmStudio => {
                response.headers_mut().insert("x-powered-by", HeaderValue::from_static("Express"))
            }
            _ => None,
        };
        response
    };
    Router::new().fallback(handle).layer(DefaultBodyLimit::disable())
}

struct Call<'a> {
    state: &'a Arc<State>,
    config: &'a Builder,
    dialect: Dialect,
    request: &'a Request,
}

impl Call<'_> {
    async fn answer(&self) -> Result<Response, Refusal> {
        use Flavour::{Llama, LmStudio, Ollama, Vllm};
        let Request { method, path, body, .. } = self.request;
        if let Some((_, status, body)) = self.config.routes.iter().rfind(|route| route.0 == *path) {
            return Err(Refusal { status: *status, body: body.clone() });
        }
        if self.config.starting {
            return Err(self.dialect.error(503, "Loading model"));
        }
        self.check_key()?;
        let reply = match (self.config.flavour, method.as_str(), path.as_str()) {
            (_, "POST", "/v1/chat/completions") | (Ollama, "POST", "/api/chat" | "/api/generate") => {
                return generate::chat(self.state, self.dialect, body).await;
            }
            (_, "GET", "/v1/models") | (Llama, "GET", "/models") => self.openai_models(),
            (Ollama, "GET" | "HEAD", "/") => return Ok("Ollama is running".into_response()),
            (Ollama, "GET", "/api/version") => json!({"version": "0.24.0"}),
            (Ollama, "GET", "/api/status") => json!({"cloud": {"disabled": false, "source": "none"}}),
            (Ollama, "GET", "/api/tags") => {
                json!({"models": self.each_model(|model| Some(ollama_entry(model)))})
            }
            (Ollama, "GET", "/api/ps") => {
                json!({"models": self.each_model(|model| self.ollama_running(model))})
            }
            (Ollama, "POST", "/api/show") => ollama_show(&self.model(&body["model"])?),
            (Ollama, "POST", "/api/create") => self.ollama_create()?,
            (Llama | Vllm, "GET", "/health") => json!({"status": "ok"}),
            (Llama, "GET", "/props") => self.llama_props(),
            (Llama, "POST", "/apply-template") => json!({"prompt": self.rendered()?}),
            (Llama, "POST", "/tokenize") => json!({"tokens": self.token_ids(text(&body["content"]))}),
            (Vllm, "GET", "/version") => json!({"version": "0.33.0"}),
            (Vllm, "POST", "/tokenize") => self.vllm_tokenize()?,
            (LmStudio, "GET", "/api/v1/models") => {
                json!({"models": self.each_model(|model| Some(self.lm_studio_v1(model)))})
            }
            (LmStudio, "GET", "/api/v0/models") => {
                json!({"data": self.each_model(|model| Some(self.lm_studio_v0(model)))})
            }
            (LmStudio, "POST", "/api/v1/models/load") => self.lm_studio_load().await?,
            (LmStudio, ..) => json!({"error": format!("Unexpected endpoint or method. ({method} {path})")}),
            (Ollama, ..) => return Ok((StatusCode::NOT_FOUND, "404 page not found").into_response()),
            (Vllm, ..) => return Err(Refusal { status: 404, body: json!({"detail": "Not Found"}) }),
            _ => return Err(self.dialect.error(404, "File Not Found")),
        };
        Ok(Json(reply).into_response())
    }

    fn check_key(&self) -> Result<(), Refusal> {
        let path = self.request.path.as_str();
        let open = match self.config.flavour {
            Flavour::Llama => ["/health", "/models", "/v1/models"].contains(&path),
            Flavour::Vllm => !path.starts_with("/v1"),
            _ => false,
        };
        let given = self.request.headers.get("authorization");
        let refused = self
            .config
            .key
            .as_ref()
            .is_some_and(|key| given.is_none_or(|given| *given != format!("Bearer {key}")));
        if refused && !open { Err(self.dialect.unauthorized()) } else { Ok(()) }
    }

    fn model(&self, name: &Value) -> Result<Model, Refusal> {
        admit::find_model(self.config, self.dialect, text(name))
    }

    fn each_model(&self, describe: impl Fn(&Model) -> Option<Value>) -> Vec<Value> {
        self.config.models.iter().filter_map(describe).collect()
    }

    fn rendered(&self) -> Result<String, Refusal> {
        let body = &self.request.body;
        Ok(Chat::read(body, self.config.flavour, false, &self.model(&body["model"])?).rendered())
    }

    fn token_ids(&self, text: &str) -> Vec<usize> {
        (0..self.config.tokenizer.count(text)).collect()
    }

    fn openai_models(&self) -> Value {
        let data = self.each_model(|model| {
            let window = self.config.default_window(model);
            let particular = match self.config.flavour {
                Flavour::Ollama => json!({"owned_by": "library"}),
                Flavour::Llama => json!({"owned_by": "llamacpp", "meta": {
                    "vocab_type": 2, "n_vocab": 49152, "n_ctx": window, "n_ctx_train": model.native,
                    "n_embd": 1024, "n_params": PARAMETERS, "size": WEIGHT_BYTES,
                }}),
                Flavour::Vllm => json!({"owned_by": "vllm", "root": "sim/sim-1b", "max_model_len": window}),
                Flavour::LmStudio => json!({"owned_by": "organization_owner"}),
                Flavour::OpenAi => json!({"owned_by": "system"}),
            };
            Some(merged(json!({"id": model.id, "object": "model", "created": 1767225600}), particular))
        });
        match self.config.flavour {
            Flavour::Ollama if data.is_empty() => json!({"object": "list", "data": null}),
            Flavour::Llama => {
                let models =
                    self.each_model(|model| Some(json!({"name": model.id, "model": model.id, "digest": ""})));
                json!({"models": models, "object": "list", "data": data})
            }
            _ => json!({"object": "list", "data": data}),
        }
    }

    fn ollama_running(&self, model: &Model) -> Option<Value> {
        let window = self.state.loaded_window(model)?;
        let size = |tokens: usize| WEIGHT_BYTES + tokens * CACHE_BYTES_PER_TOKEN;
        let on_gpu = self.config.gpu_context.map_or(0, |largest| size(window.min(largest)));
        Some(merged(
            ollama_entry(model),
            json!({"size": size(window), "size_vram": on_gpu, "context_length": window}),
        ))
    }

    fn ollama_create(&self) -> Result<Value, Refusal> {
        let body = &self.request.body;
        let base = self.model(&body["from"])?;
        let name = text(&body["model"]);
        let id = if name.contains(':') { name.into() } else { format!("{name}:latest") };
        let num_ctx = count(&body["parameters"]["num_ctx"]).or(base.num_ctx);
        self.state.reconfigure(|mut config| {
            config.models.retain(|model| model.id != id);
            config.models.push(Model { id, num_ctx, digest: "de".repeat(32), ..base });
            config
        });
        Ok(json!({"status": "success"}))
    }

    fn llama_props(&self) -> Value {
        let model = &self.config.models[0];
        json!({
            "default_generation_settings": {"n_ctx": self.config.default_window(model), "params": {}},
            "total_slots": self.config.slots,
            "model_alias": model.id,
            "model_path": model.path,
            "modalities": {"vision": model.can("vision"), "audio": false},
            "chat_template": if model.can("thinking") { "{% if enable_thinking %}<think>{% endif %}" } else { "chatml" },
            "chat_template_caps": {"supports_tools": model.can("tools"), "supports_tool_calls": model.can("tools")},
            "build_info": "b1-sim",
            "is_sleeping": false,
        })
    }

    fn vllm_tokenize(&self) -> Result<Value, Refusal> {
        let prompt = self.request.body["prompt"]
            .as_str()
            .map_or_else(|| self.rendered(), |prompt| Ok(prompt.into()))?;
        let tokens = self.token_ids(&prompt);
        Ok(json!({"count": tokens.len(), "max_model_len": self.config.window, "tokens": tokens}))
    }

    fn lm_studio_v1(&self, model: &Model) -> Value {
        let instance = |window| json!({"id": model.id, "config": {"context_length": window, "parallel": self.config.slots}});
        let mut entry = json!({
            "type": if model.can("completion") { "llm" } else { "embedding" },
            "key": model.id,
            "format": "gguf",
            "size_bytes": WEIGHT_BYTES,
            "params_string": "1.2B",
            "quantization": {"name": "Q4_K_M", "bits_per_weight": 4},
            "max_context_length": model.native,
            "capabilities": {"vision": model.can("vision"), "trained_for_tool_use": model.can("tools")},
            "loaded_instances": Vec::from_iter(self.state.loaded_window(model).map(instance)),
        });
        if model.can("thinking") {
            entry["capabilities"]["reasoning"] = json!({"allowed_options": ["off", "on"], "default": "on"});
        }
        entry
    }

    fn lm_studio_v0(&self, model: &Model) -> Value {
        let entry = json!({
            "id": model.id,
            "type": if !model.can("completion") { "embeddings" } else if model.can("vision") { "vlm" } else { "llm" },
            "compatibility_type": "gguf",
            "quantization": "Q4_K_M",
            "max_context_length": model.native,
            "capabilities": Vec::from_iter(model.can("tools").then_some("tool_use")),
        });
        match self.state.loaded_window(model) {
            Some(window) => merged(entry, json!({"state": "loaded", "loaded_context_length": window})),
            None => merged(entry, json!({"state": "not-loaded"})),
        }
    }

    async fn lm_studio_load(&self) -> Result<Value, Refusal> {
        let model = self.model(&self.request.body["model"])?;
        let window = count(&self.request.body["context_length"]).unwrap_or(self.config.window);
        self.state.load(&model, window.min(model.native)).await;
        Ok(json!({"type": "llm", "instance_id": model.id, "status": "loaded"}))
    }
}

fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// The fields that `/api/tags` and `/api/show` share.
fn ollama_common(model: &Model) -> Value {
    let common = json!({
        "modified_at": "2026-01-01T00:00:00Z",
        "details": {"format": "gguf", "family": "llama", "parameter_size": "1.2B", "quantization_level": "Q4_K_M"},
    });
    let remote = json!({"remote_host": "https://cloud.invalid:443", "remote_model": model.id});
    if model.cloud { merged(common, remote) } else { common }
}

fn ollama_entry(model: &Model) -> Value {
    merged(
        json!({"name": model.id, "model": model.id, "size": WEIGHT_BYTES, "digest": model.digest}),
        ollama_common(model),
    )
}

fn ollama_show(model: &Model) -> Value {
    let mut show = json!({
        "template": "chatml",
        "capabilities": model.capabilities,
        "model_info": {
            "general.architecture": "llama",
            "general.parameter_count": PARAMETERS,
            "llama.context_length": model.native,
            "llama.block_count": 16,
            "llama.embedding_length": 1024,
            "llama.attention.head_count": 16,
            "llama.attention.head_count_kv": 4,
        },
    });
    if let Some(tokens) = model.num_ctx {
        show["parameters"] = json!(format!("{:<30} \"<|im_end|>\"\n{:<30} {tokens}", "stop", "num_ctx"));
    }
    if let Some(persona) = &model.persona {
        show["system"] = json!(persona);
    }
    merged(show, ollama_common(model))
}
