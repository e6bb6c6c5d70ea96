//! Request bodies in the two wire formats. The same request always gives the same bytes.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::{Access, ChatRequest, Error, Kind, Message, Result};

const OLLAMA_OPTIONS: [&str; 7] =
    ["seed", "stop", "top_k", "min_p", "presence_penalty", "frequency_penalty", "repeat_penalty"];

#[derive(Serialize)]
struct Body<'a, M> {
    model: &'a str,
    messages: Vec<M>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<&'a RawValue>,
    #[serde(flatten)]
    settings: Map<String, Value>,
}

fn encode<M: Serialize>(request: &ChatRequest, messages: Vec<M>, settings: Map<String, Value>) -> Vec<u8> {
    let tools = request.tools.as_deref();
    let text: usize = request.messages.iter().map(|message| message.content.len() + 64).sum();
    let mut bytes = Vec::with_capacity(text + text / 8 + tools.map_or(0, |tools| tools.get().len()) + 512);
    let body = Body { model: &request.model, messages, tools, settings };
    serde_json::to_writer(&mut bytes, &body).expect("a request serialises");
    bytes
}

fn set(settings: &mut Map<String, Value>, key: &str, value: impl Into<Value>) {
    match value.into() {
        Value::Null => {}
        value => drop(settings.insert(key.into(), value)),
    }
}

#[derive(Serialize)]
struct Call<'a, A> {
    id: &'a str,
    r#type: &'static str,
    function: Function<'a, A>,
}

#[derive(Serialize)]
struct Function<'a, A> {
    name: &'a str,
    arguments: A,
}

fn call<A>(call: &super::ToolCall, arguments: A) -> Call<'_, A> {
    Call { id: &call.id, r#type: "function", function: Function { name: &call.name, arguments } }
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(&'a str),
    Parts(Vec<Value>),
}

#[derive(Serialize)]
struct OpenAiMessage<'a> {
    role: &'a str,
    content: Content<'a>,
    #[serde(skip_serializing_if = "str::is_empty")]
    reasoning_content: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a, &'a str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<&'a str>,
}

/// Local chat templates know no `developer` role.
fn role(message: &Message) -> &str {
    if message.role == "developer" { "system" } else { &message.role }
}

fn openai_message(message: &Message) -> OpenAiMessage<'_> {
    let content = if message.images.is_empty() {
        Content::Text(&message.content)
    } else {
        let images = message.images.iter().map(|url| json!({"type": "image_url", "image_url": {"url": url}}));
        Content::Parts(
            std::iter::once(json!({"type": "text", "text": message.content})).chain(images).collect(),
        )
    };
    OpenAiMessage {
        role: role(message),
        content,
        reasoning_content: &message.thinking,
        tool_calls: message.calls.iter().map(|c| call(c, arguments_object(&c.arguments).get())).collect(),
        tool_call_id: message.call_id.as_deref(),
    }
}

pub(super) fn openai(request: &ChatRequest, kind: Kind) -> Vec<u8> {
    let mut settings = request.extra.clone();
    let body = &mut settings;
    set(body, "stream", true);
    set(body, "stream_options", json!({"include_usage": true}));
    set(body, "max_tokens", request.max_tokens);
    set(body, "temperature", request.temperature);
    set(body, "top_p", request.top_p);
    if let Some(schema) = &request.schema {
        let format = json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}});
        set(body, "response_format", format);
    }
    match kind {
        Kind::Llamacpp | Kind::Vllm => {
            let kwargs = body.entry("chat_template_kwargs").or_insert_with(|| json!({}));
            if let Some(kwargs) = kwargs.as_object_mut() {
                set(kwargs, "enable_thinking", request.think);
            }
            set(body, "ignore_eos", request.fill.then_some(true));
            match kind {
                Kind::Llamacpp => set(body, "cache_prompt", request.cold.then_some(false)),
                _ => {
                    set(body, "cache_salt", request.cold.then(|| format!("{:032x}", rand::random::<u128>())))
                }
            }
        }
        Kind::Ollama | Kind::Lmstudio => set(body, "reasoning_effort", (!request.think).then_some("none")),
        // An unknown server may refuse a field that it doesn't know.
        Kind::Openai => {}
    }
    encode(request, request.messages.iter().map(openai_message).collect(), settings)
}

#[derive(Serialize)]
struct OllamaMessage<'a> {
    role: &'a str,
    content: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    thinking: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    images: Vec<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a, &'a RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_name: Option<&'a str>,
}

/// Servers refuse a whole conversation over one call in its history whose arguments are not an object.
fn arguments_object(arguments: &str) -> &RawValue {
    serde_json::from_str::<&RawValue>(arguments)
        .ok()
        .filter(|raw| raw.get().starts_with('{'))
        .unwrap_or_else(|| serde_json::from_str("{}").expect("an empty object is JSON"))
}

fn base64_of(image: &str) -> Result<&str> {
    let data = image.strip_prefix("data:").and_then(|uri| uri.split_once("base64,"));
    data.map(|(_, data)| data)
        .ok_or_else(|| Error::BadRequest("Ollama takes images only as `data:` URIs".into()))
}

pub(super) fn ollama(request: &ChatRequest, access: &Access) -> Result<Vec<u8>> {
    let mut tool_names = HashMap::new();
    let mut messages = Vec::with_capacity(request.messages.len());
    for message in &request.messages {
        tool_names.extend(message.calls.iter().map(|call| (call.id.as_str(), call.name.as_str())));
        messages.push(OllamaMessage {
            role: role(message),
            content: &message.content,
            thinking: &message.thinking,
            images: message.images.iter().map(|image| base64_of(image)).collect::<Result<_>>()?,
            tool_calls: message.calls.iter().map(|c| call(c, arguments_object(&c.arguments))).collect(),
            tool_call_id: message.call_id.as_deref(),
            tool_name: message.call_id.as_deref().and_then(|id| tool_names.get(id).copied()),
        });
    }
    let mut options = Map::new();
    set(&mut options, "num_ctx", request.context);
    set(&mut options, "num_predict", request.max_tokens);
    set(&mut options, "temperature", request.temperature);
    set(&mut options, "top_p", request.top_p);
    for key in OLLAMA_OPTIONS {
        let value = request.extra.get(key).cloned().unwrap_or_default();
        set(&mut options, key, if key == "stop" && value.is_string() { json!([value]) } else { value });
    }
    let asked_format =
        request.extra.get("response_format").and_then(|format| match format["type"].as_str()? {
            "json_object" => Some("json".into()),
            _ => format["json_schema"].get("schema").cloned(),
        });
    let mut settings = Map::new();
    set(&mut settings, "stream", true);
    set(&mut settings, "think", request.think);
    set(&mut settings, "format", request.schema.clone().or(asked_format));
    set(&mut settings, "truncate", request.strict.then_some(false));
    set(&mut settings, "shift", request.strict.then_some(false));
    set(&mut settings, "keep_alive", access.keep_alive.clone());
    set(&mut settings, "options", options);
    Ok(encode(request, messages, settings))
}
