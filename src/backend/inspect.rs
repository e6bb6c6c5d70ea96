//! Asking a server how it sees a prompt, without generating anything.

use std::time::Duration;

use serde_json::{Value, json};

use super::facts::text;
use super::{Backend, ChatRequest, Kind, Result, wire};

/// Rendering on Ollama loads the model first.
const TIMEOUT: Duration = Duration::from_secs(300);

impl Backend {
    /// The size of `content` in the model's own tokens, where the server has a route for it.
    pub async fn count_tokens(&self, model: &str, content: &str) -> Option<u32> {
        let body = match self.kind {
            Kind::Llamacpp => json!({"model": model, "content": content}),
            Kind::Vllm => json!({"model": model, "prompt": content, "add_special_tokens": false}),
            _ => return None,
        };
        self.tokenize(&body).await
    }

    /// The size of a whole request, template and tools included, where the server can tell.
    pub async fn count_prompt(&self, request: &ChatRequest) -> Option<u32> {
        match self.kind {
            Kind::Llamacpp => {
                let prompt = self.render(request).await?;
                self.tokenize(&json!({"model": request.model, "content": prompt, "add_special": true})).await
            }
            Kind::Vllm => {
                let chat = self.body(request).ok()?;
                let body =
                    json!({"model": request.model, "messages": chat["messages"], "tools": chat["tools"]});
                self.tokenize(&body).await
            }
            _ => None,
        }
    }

    /// The prompt as the server's template renders it, where the server can show that.
    pub async fn render(&self, request: &ChatRequest) -> Option<String> {
        let mut body = self.body(request).ok()?;
        match self.kind {
            Kind::Llamacpp => text(&self.http.post("/apply-template", &body, TIMEOUT).await.ok()?["prompt"]),
            Kind::Ollama => {
                body["stream"] = false.into();
                body["_debug_render_only"] = true.into();
                // A build that has dropped the option would answer the request instead.
                body["options"]["num_predict"] = 1.into();
                text(
                    &self.http.post("/api/chat", &body, TIMEOUT).await.ok()?["_debug_info"]["rendered_template"],
                )
            }
            _ => None,
        }
    }

    fn body(&self, request: &ChatRequest) -> Result<Value> {
        let bytes = match self.kind {
            Kind::Ollama => wire::ollama(request, &self.http.access)?,
            kind => wire::openai(request, kind),
        };
        serde_json::from_slice(&bytes).map_err(|error| super::Error::BadRequest(error.to_string()))
    }

    async fn tokenize(&self, body: &Value) -> Option<u32> {
        self.http.post("/tokenize", body, TIMEOUT).await.ok()?["tokens"].as_array()?.len().try_into().ok()
    }
}
