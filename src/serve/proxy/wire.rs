//! Replies and errors in OpenAI's format.

use std::fmt::{self, Write};

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::backend::{Error, TokenCounts};
use crate::engine::relay::{Ending, Piece};
use crate::engine::trim;
use crate::store::hint_of;

/// DSH compacts when it sees this word.
const OVERFLOW: &str = "context_length_exceeded";
pub const HEARTBEAT: &str = ": working\n\n";

#[derive(Debug)]
pub struct Failure {
    pub status: StatusCode,
    pub code: &'static str,
    pub message: String,
}

impl Failure {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into() }
    }

    fn body(&self, message: &str) -> Value {
        let kind = if self.status.is_server_error() { "server_error" } else { "invalid_request_error" };
        json!({"error": {"message": message, "type": kind, "param": null, "code": self.code}})
    }

    /// For a stream that has begun. DSH decides by the message alone whether to retry, so the status goes there.
    pub fn event(&self) -> String {
        format!("data: {}\n\n", self.body(&format!("{} {}", self.status.as_u16(), self.message)))
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.status, Json(self.body(&self.message))).into_response()
    }
}

impl From<trim::Error> for Failure {
    fn from(error: trim::Error) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_request", error.to_string())
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        let (status, code) = match error.downcast_ref() {
            Some(Error::Overflow { .. }) => (StatusCode::BAD_REQUEST, OVERFLOW),
            Some(Error::UnknownModel { .. }) => (StatusCode::NOT_FOUND, "model_not_found"),
            Some(Error::RefusedKey) => (StatusCode::UNAUTHORIZED, "backend_refused_key"),
            Some(Error::Loading) => (StatusCode::SERVICE_UNAVAILABLE, "backend_loading"),
            Some(Error::Stalled { .. }) => (StatusCode::GATEWAY_TIMEOUT, "backend_stalled"),
            Some(Error::Server { status: status @ 400.., .. }) => {
                (StatusCode::from_u16(*status).unwrap_or(StatusCode::BAD_GATEWAY), "backend_error")
            }
            Some(Error::ToolsRefused(_) | Error::BadRequest(_)) | None => {
                (StatusCode::BAD_REQUEST, "invalid_request")
            }
            Some(_) => (StatusCode::BAD_GATEWAY, "backend_error"),
        };
        let label = if code == OVERFLOW { OVERFLOW } else { "dsh-bench" };
        let hint = hint_of(&error).map(|hint| format!("; {hint}")).unwrap_or_default();
        Self::new(status, code, format!("{label}: {error:#}{hint}"))
    }
}

/// What all the chunks of one reply share.
pub struct Envelope {
    id: String,
    created: i64,
    model: String,
    /// A chunk up to its choices, written once since a long reply has thousands.
    chunk_start: String,
}

impl Envelope {
    pub fn new(model: &str) -> Self {
        let (id, created) =
            (format!("chatcmpl-{:016x}", rand::random::<u64>()), Timestamp::now().as_second());
        let chunk_start = format!(
            r#"data: {{"id":"{id}","object":"chat.completion.chunk","created":{created},"model":{},"choices":["#,
            json!(model)
        );
        Self { id, created, model: model.into(), chunk_start }
    }

    fn add_chunk(&self, events: &mut String, delta: fmt::Arguments, finish_reason: Value) {
        let start = &self.chunk_start;
        writeln!(
            events,
            "{start}{{\"index\":0,\"delta\":{{{delta}}},\"finish_reason\":{finish_reason}}}]}}\n"
        )
        .expect("a string takes any text");
    }

    pub fn add_opening(&self, events: &mut String) {
        self.add_chunk(events, format_args!(r#""role":"assistant","content":"""#), Value::Null);
    }

    pub fn add_piece(&self, events: &mut String, piece: Piece) {
        let (key, text) = match piece {
            Piece::Content(text) => ("content", text),
            Piece::Thinking(text) => ("reasoning_content", text),
        };
        self.add_chunk(events, format_args!(r#""{key}":{}"#, Value::String(text)), Value::Null);
    }

    pub fn add_closing(&self, events: &mut String, ending: &Ending, wants_usage: bool) {
        for (index, mut call) in calls(ending).enumerate() {
            call["index"] = index.into();
            self.add_chunk(events, format_args!(r#""tool_calls":[{call}]"#), Value::Null);
        }
        self.add_chunk(events, format_args!(""), json!(ending.reason));
        if let Some(usage) = usage(ending.tokens).filter(|_| wants_usage) {
            *events += &format!("{}],\"usage\":{usage}}}\n\n", self.chunk_start);
        }
        *events += "data: [DONE]\n\n";
    }

    pub fn whole(&self, content: String, thinking: String, ending: &Ending) -> Value {
        let content = Some(content).filter(|text| !text.is_empty() || ending.calls.is_empty());
        let mut message = json!({"role": "assistant", "content": content});
        if !thinking.is_empty() {
            message["reasoning_content"] = thinking.into();
        }
        if !ending.calls.is_empty() {
            message["tool_calls"] = calls(ending).collect();
        }
        json!({
            "id": self.id, "object": "chat.completion", "created": self.created, "model": self.model,
            "choices": [{"index": 0, "message": message, "finish_reason": ending.reason}],
            "usage": usage(ending.tokens),
        })
    }
}

fn calls(ending: &Ending) -> impl Iterator<Item = Value> {
    ending.calls.iter().map(
        |call| json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}),
    )
}

/// Only what the backend has counted.
fn usage(tokens: TokenCounts) -> Option<Value> {
    let (prompt, output) = (tokens.prompt?, tokens.output.unwrap_or(0));
    let total = u64::from(prompt) + u64::from(output);
    let mut usage = json!({"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": total});
    if let Some(cached) = tokens.cached {
        usage["prompt_tokens_details"] = json!({"cached_tokens": cached});
    }
    Some(usage)
}
