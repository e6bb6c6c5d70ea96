//! Each flavour's way of saying no.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::{Builder, Chat, Flavour, Overflow};

pub(super) struct Refusal {
    pub status: u16,
    pub body: Value,
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (StatusCode::from_u16(self.status).unwrap(), axum::Json(self.body)).into_response()
    }
}

/// A flavour, and whether the request came through Ollama's own API.
#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub flavour: Flavour,
    pub native: bool,
}

impl Dialect {
    pub fn error(self, status: u16, message: &str) -> Refusal {
        let kind = match status {
            401 => "authentication_error",
            404 => "not_found_error",
            503 => "unavailable_error",
            500.. => "server_error",
            _ => "invalid_request_error",
        };
        let error = match self.flavour {
            _ if self.native => json!(message),
            Flavour::LmStudio => json!(message),
            Flavour::Llama => json!({"code": status, "message": message, "type": kind}),
            Flavour::Vllm => json!({"message": message, "type": kind, "param": null, "code": status}),
            Flavour::Ollama | Flavour::OpenAi => {
                json!({"message": message, "type": kind, "param": null, "code": null})
            }
        };
        Refusal { status, body: json!({"error": error}) }
    }

    pub fn unauthorized(self) -> Refusal {
        match self.flavour {
            Flavour::Vllm => Refusal { status: 401, body: json!({"error": "Unauthorized"}) },
            _ => self.error(401, "Invalid API Key"),
        }
    }

    pub fn unknown_model(self, name: &str) -> Refusal {
        match self.flavour {
            Flavour::Ollama => self.error(404, &format!("model '{name}' not found")),
            _ => self.error(404, &format!("The model `{name}` does not exist.")),
        }
    }

    pub fn no_tools(self, name: &str) -> Refusal {
        match self.flavour {
            Flavour::Llama => self.error(500, "tools param requires --jinja flag"),
            Flavour::Vllm => self.error(
                400,
                "\"auto\" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set",
            ),
            _ => self.error(400, &format!("{name} does not support tools")),
        }
    }

    pub fn overflow(self, config: &Builder, chat: &Chat) -> Refusal {
        let (prompt, window) = (chat.prompt_tokens, chat.window);
        let limit = format!("This model's maximum context length is {window} tokens. However,");
        let llama = json!({"error": {
            "code": 400,
            "message": format!(
                "request ({prompt} tokens) exceeds the available context size ({window} tokens), try increasing it"
            ),
            "type": "exceed_context_size_error",
            "n_prompt_tokens": prompt,
            "n_ctx": window,
        }});
        let message = match self.flavour {
            Flavour::Llama => return Refusal { status: 400, body: llama },
            Flavour::Ollama if matches!(config.overflow, Overflow::CutToHalf | Overflow::DropThenError) => {
                llama.to_string()
            }
            Flavour::Ollama => "the input length exceeds the context length".into(),
            // vLLM stops counting one token past the limit.
            Flavour::Vllm if config.reserves_output => {
                let output = chat.max_tokens.unwrap_or(0);
                let counted = window.saturating_sub(output) + 1;
                format!(
                    "{limit} you requested {output} output tokens and your prompt contains at least {counted} input tokens."
                )
            }
            Flavour::Vllm => format!("{limit} your prompt contains at least {} input tokens.", window + 1),
            Flavour::LmStudio => format!(
                "Trying to keep the first {prompt} tokens when context the overflows. However, the model is \
                 loaded with context length of only {window} tokens, which is not enough."
            ),
            Flavour::OpenAi => format!("{limit} your messages resulted in {prompt} tokens."),
        };
        let mut refusal = self.error(400, &message);
        match self.flavour {
            Flavour::Vllm => refusal.body["error"]["param"] = json!("input_tokens"),
            Flavour::OpenAi => refusal.body["error"]["code"] = json!("context_length_exceeded"),
            _ => {}
        }
        if config.overflow == Overflow::ErrorUnder200 {
            refusal.status = 200;
        }
        refusal
    }
}
