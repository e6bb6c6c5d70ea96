//! A chat call and its reply, in a form that all the backends share.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{Error, Result};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Message {
    pub role: String,
    pub content: String,
    /// `data:` URIs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub thinking: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// The call that a `tool` message answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
}

impl Message {
    pub fn new(role: &str, content: impl Into<String>) -> Self {
        Self { role: role.into(), content: content.into(), ..Default::default() }
    }

    pub fn system(content: impl Into<String>) -> Self {
        Self::new("system", content)
    }

    pub fn user(content: impl Into<String>) -> Self {
        Self::new("user", content)
    }

    pub fn assistant(content: impl Into<String>) -> Self {
        Self::new("assistant", content)
    }

    pub fn tool(call_id: &str, content: impl Into<String>) -> Self {
        Self { call_id: Some(call_id.into()), ..Self::new("tool", content) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// JSON text as the model wrote it, which may be invalid or cut off.
    pub arguments: String,
}

/// How long a server may stay silent before it counts as stalled.
#[derive(Clone, Copy, Debug)]
pub struct Patience {
    pub first_token: Duration,
    pub between_tokens: Duration,
}

impl Default for Patience {
    fn default() -> Self {
        Self { first_token: Duration::from_secs(1800), between_tokens: Duration::from_secs(300) }
    }
}

#[derive(Clone, Debug)]
pub struct ChatRequest {
    pub model: String,
    pub messages: Vec<Message>,
    /// A JSON array of tools in OpenAI's form, sent byte for byte.
    pub tools: Option<Arc<RawValue>>,
    /// A JSON schema for the backend to enforce.
    pub schema: Option<Value>,
    pub max_tokens: u32,
    /// `None` leaves the server's own setting.
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub think: bool,
    /// Ollama's `num_ctx`.
    pub context: Option<u32>,
    /// Have Ollama refuse a prompt that doesn't fit, instead of cutting it.
    pub strict: bool,
    /// Go through Ollama's `/v1`, as any OpenAI client would.
    pub plain: bool,
    /// Bypass the prompt cache, where the server has a switch.
    pub cold: bool,
    /// Write all of `max_tokens`, where the server has a switch.
    pub fill: bool,
    /// Other OpenAI fields. They go as they are; Ollama gets those that it has an option for.
    pub extra: Map<String, Value>,
    pub patience: Patience,
}

impl ChatRequest {
    /// A repeatable request: temperature 0, thinking off, nothing cut.
    pub fn new(model: &str, messages: Vec<Message>, max_tokens: u32) -> Self {
        Self {
            model: model.into(),
            messages,
            tools: None,
            schema: None,
            max_tokens,
            temperature: Some(0.0),
            top_p: Some(1.0),
            think: false,
            context: None,
            strict: true,
            plain: false,
            cold: false,
            fill: false,
            extra: Map::new(),
            patience: Patience::default(),
        }
    }

    /// The body that a plain OpenAI-compatible server would get.
    pub fn to_openai(&self) -> String {
        String::from_utf8(super::wire::openai(self, super::Kind::Openai)).expect("JSON is UTF-8")
    }

    pub fn with_schema(self, schema: Value) -> Self {
        Self { schema: Some(schema), ..self }
    }

    pub fn with_tools(self, tools: &[Value]) -> Self {
        let raw = serde_json::value::to_raw_value(tools).expect("JSON values serialise");
        Self { tools: (!tools.is_empty()).then(|| raw.into()), ..self }
    }
}

/// A piece of a reply. A whole reply ends with `Done`; texts are never empty.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Content(String),
    Thinking(String),
    Call(CallDelta),
    Done(Finish),
}

/// A piece of a tool call. Calls are numbered from 0, and each one's first piece has its id.
#[derive(Clone, Debug, PartialEq)]
pub struct CallDelta {
    pub index: usize,
    pub id: Option<String>,
    pub name: String,
    pub arguments: String,
}

impl CallDelta {
    pub fn add_to(self, calls: &mut Vec<ToolCall>) {
        calls.resize_with(calls.len().max(self.index + 1), ToolCall::default);
        let call = &mut calls[self.index];
        if let Some(id) = self.id {
            call.id = id;
        }
        // Some gateways repeat the name in every piece.
        if call.name != self.name {
            call.name += &self.name;
        }
        call.arguments += &self.arguments;
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FinishReason {
    #[default]
    Stop,
    Length,
    ToolCalls,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Finish {
    pub reason: FinishReason,
    pub tokens: TokenCounts,
    pub times: ServerTimes,
}

/// The server's own counts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TokenCounts {
    /// What was left of the prompt after any cut, cached tokens included.
    pub prompt: Option<u32>,
    pub cached: Option<u32>,
    pub output: Option<u32>,
}

/// The server's own clocks.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ServerTimes {
    pub load: Option<Duration>,
    pub prefill: Option<Duration>,
    pub decode: Option<Duration>,
}

#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub content: String,
    pub thinking: String,
    pub calls: Vec<ToolCall>,
    pub finish: Finish,
    /// When each piece with something in it came, counted from the start of the request.
    pub arrivals: Vec<Duration>,
    /// The bytes of text in the first of those pieces.
    pub first_piece: usize,
    pub elapsed: Duration,
}

impl Reply {
    /// Whether the output cap or the window ended the reply.
    pub fn is_cut(&self) -> bool {
        self.finish.reason == FinishReason::Length
    }

    /// The content in two parts, where a server leaves the thinking at its start.
    fn split_thought(&self) -> (&str, &str) {
        match self.content.trim_start().strip_prefix("<think>") {
            Some(rest) => rest.split_once("</think>").unwrap_or((rest, "")),
            None => ("", &self.content),
        }
    }

    pub fn has_thought(&self) -> bool {
        !self.thinking.trim().is_empty() || !self.split_thought().0.trim().is_empty()
    }

    /// The content, trimmed and without thinking.
    pub fn after_thought(&self) -> &str {
        self.split_thought().1.trim()
    }

    /// The reply as history for the next request.
    pub fn to_message(&self) -> Message {
        Message { calls: self.calls.clone(), ..Message::assistant(&self.content) }
    }

    /// Turns a reply with no answer in it into its error.
    pub fn checked(mut self, request: &ChatRequest) -> Result<Self> {
        if !self.content.trim().is_empty() || !self.calls.is_empty() {
            return Ok(self);
        }
        // LM Studio can file the JSON of a thinking model under its reasoning.
        if request.schema.is_some() && serde_json::from_str::<Map<_, _>>(&self.thinking).is_ok() {
            self.content = std::mem::take(&mut self.thinking);
            return Ok(self);
        }
        Err(if self.thinking.is_empty() { Error::EmptyReply } else { Error::ThinkingOnly })
    }
}
