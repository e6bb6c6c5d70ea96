//! From a client's JSON to the request that the backend gets: trimming and the parameter rules.

use std::num::NonZeroU32;

use serde_json::{Map, Value};

use crate::backend::{ChatRequest, Message, ToolCall};
use crate::dsh::prompt;
use crate::engine::trim::request::{self, Request};
use crate::engine::trim::{Error, Saving, Trimmer, json};
use crate::store::config::proxy::ProxyConfig;

/// Members that have a place of their own in a `ChatRequest`, or no meaning for a local server.
const NOT_EXTRA: [&str; 10] = [
    "model",
    "stream",
    "stream_options",
    "store",
    "max_tokens",
    "max_completion_tokens",
    "temperature",
    "top_p",
    "think",
    "n",
];
const MAX_EXTRA_BYTES: usize = 1 << 20;
const TITLE_COLUMNS: usize = 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    Step,
    Compaction,
    Title,
}

impl Purpose {
    pub fn of(request: &Request) -> Self {
        if request.tools.is_none() && prompt::is_title_request(request.system_text()) {
            Self::Title
        } else if request.is_compaction() {
            Self::Compaction
        } else {
            Self::Step
        }
    }
}

/// One request on its way through the relay, and what was done to it.
#[derive(Debug)]
pub struct Job {
    pub request: ChatRequest,
    pub purpose: Purpose,
    pub saving: Saving,
    pub streams: bool,
    pub wants_usage: bool,
    /// The backend has started on it.
    pub accepted: bool,
    pub notes: Vec<String>,
    pub(super) from_dsh: bool,
    pub(super) cap: Option<u32>,
    pub(super) refuse_hidden: bool,
    pub(super) repeat_limit: usize,
}

impl Job {
    pub fn prepare(body: &str, trimmer: &Trimmer, rules: &ProxyConfig) -> Result<Self, Error> {
        let read = trimmer.read(body);
        let mut request = read.parse()?;
        if request.field::<u32>("n")?.is_some_and(|n| n != 1) {
            return Err(Error::Request("`n` must be 1; send one request for each answer".into()));
        }
        let (purpose, from_dsh) = (Purpose::of(&request), request.is_from_dsh());
        let saving = trimmer.apply(&mut request, body.len())?;
        if request.messages.is_empty() {
            return Err(Error::Request("`messages` is empty".into()));
        }
        let streams = request.field("stream")?.unwrap_or(false);
        let wants_usage =
            request.field::<Value>("stream_options")?.is_some_and(|o| o["include_usage"] == true);
        let cap = rules.parameter(rules.max_tokens.map(NonZeroU32::get), cap_of(&request)?);
        let think = thinking_of(&request)?.unwrap_or(rules.thinking);
        let mut request = chat_request(request)?;
        request.think = think;
        request.temperature = rules.parameter(rules.temperature, request.temperature);
        request.top_p = rules.parameter(rules.top_p, request.top_p);
        Ok(Self {
            request,
            purpose,
            saving,
            streams,
            wants_usage,
            accepted: false,
            notes: Vec::new(),
            from_dsh,
            cap,
            refuse_hidden: trimmer.config().refuse_hidden,
            repeat_limit: rules.repeat_limit.get(),
        })
    }

    /// The tools that the model is offered.
    pub(super) fn tools(&self) -> Vec<Value> {
        let tools = self.request.tools.as_ref();
        tools.and_then(|tools| serde_json::from_str(tools.get()).ok()).unwrap_or_default()
    }

    /// The answer to DSH's title request: the start of the task. Asking the model would take the only slot
    /// of a small server, and replace the conversation in its cache.
    pub fn title(&self) -> Option<String> {
        let asked = self.request.messages.last().filter(|_| self.purpose == Purpose::Title)?;
        let task = prompt::title_source(&json::mended(&asked.content)).unwrap_or_default();
        let line = task.trim().lines().next().unwrap_or("New session");
        let mut columns = 0;
        let end = line.find(|c: char| {
            columns += c.len_utf8().min(2);
            columns > TITLE_COLUMNS
        });
        let start = &line[..end.unwrap_or(line.len())];
        let word_end = start.rfind(' ').filter(|&at| end.is_some() && at > start.len() / 2);
        Some(start[..word_end.unwrap_or(start.len())].to_owned())
    }
}

/// A cap that is not positive means none, as on llama-server.
fn cap_of(request: &Request) -> Result<Option<u32>, Error> {
    let cap = request.field::<f64>("max_completion_tokens")?.or(request.field("max_tokens")?);
    Ok(cap.map(|cap| cap as u32).filter(|&cap| cap > 0))
}

fn thinking_of(request: &Request) -> Result<Option<bool>, Error> {
    let by_effort =
        request.field::<String>("reasoning_effort")?.map(|effort| effort != "none" && effort != "off");
    let template = request.field::<Value>("chat_template_kwargs")?.unwrap_or_default();
    let native = request.field::<Value>("think")?.map(|think| think != false);
    Ok(by_effort.or(template["enable_thinking"].as_bool()).or(native))
}

/// The same request in the backends' common form. Without a cap of its own, `max_tokens` is the largest number.
pub fn chat_request(request: Request) -> Result<ChatRequest, Error> {
    let mut extra = Map::new();
    for (key, raw) in request.fields.iter().filter(|(key, _)| !NOT_EXTRA.contains(&key.as_str())) {
        if raw.get().len() > MAX_EXTRA_BYTES {
            return Err(Error::Request(format!("`{key}` is over the limit of 1 MiB")));
        }
        extra.extend(request::member::<Value>(key, raw)?.map(|value| (key.clone(), value)));
    }
    let model = request.field::<String>("model")?.unwrap_or_default();
    let empty = ChatRequest::new(&model, Vec::new(), cap_of(&request)?.unwrap_or(u32::MAX));
    Ok(ChatRequest {
        temperature: request.field("temperature")?,
        top_p: request.field("top_p")?,
        extra,
        tools: request.tools.map(|tools| tools.into_owned().into()),
        messages: request.messages.into_iter().map(message).collect::<Result<_, _>>()?,
        ..empty
    })
}

fn message(mut message: request::Message) -> Result<Message, Error> {
    let image = |part: &Value| {
        let url = part["image_url"]["url"].as_str().or(part["image_url"].as_str());
        let refusal = || Error::Request(format!("only text and images can be sent, not {}", part["type"]));
        url.map(String::from).ok_or_else(refusal)
    };
    let call = |call: request::Call| ToolCall {
        id: call.id,
        name: call.function.name,
        arguments: call.function.arguments,
    };
    Ok(Message {
        images: message.attachments().map(image).collect::<Result<_, _>>()?,
        thinking: message.field("reasoning_content")?.or(message.field("reasoning")?).unwrap_or_default(),
        call_id: message.field("tool_call_id")?,
        content: message.take_text(),
        calls: message.calls.into_iter().map(call).collect(),
        role: message.role,
    })
}
