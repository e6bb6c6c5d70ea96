//! A chat request as the model sees it, whichever API it came through.

use std::fmt::Write;

use serde_json::{Value, json};

use super::builder::Model;
use super::{Call, Flavour};

#[derive(Clone, Debug, Default)]
pub struct Message {
    pub role: String,
    /// The text parts, joined.
    pub content: String,
    pub images: usize,
    pub calls: Vec<Call>,
}

#[derive(Clone, Debug)]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

#[derive(Clone, Debug, Default)]
pub struct Chat {
    /// How many chats reached the model before this one.
    pub number: usize,
    pub model: String,
    /// What is left after any silent cut.
    pub messages: Vec<Message>,
    pub tools: Vec<Tool>,
    pub schema: Option<Value>,
    pub max_tokens: Option<usize>,
    /// The model can think, and no switch that this flavour knows turned it off.
    pub thinking: bool,
    pub stream: bool,
    /// It came through Ollama's `/api/chat`.
    pub native: bool,
    /// The context in force for this request.
    pub window: usize,
    pub prompt_tokens: usize,
    pub cached_tokens: usize,
    /// Part of the prompt was dropped in silence.
    pub cut: bool,
    /// The request as it was sent.
    pub body: Value,
}

impl Chat {
    /// The text of the last message.
    pub fn last(&self) -> &str {
        self.messages.last().map_or("", |message| &message.content)
    }

    pub fn system(&self) -> &str {
        self.messages.iter().find(|message| message.role == "system").map_or("", |message| &message.content)
    }

    /// The text of all messages.
    pub fn text(&self) -> String {
        self.messages.iter().map(|message| message.content.as_str()).collect::<Vec<_>>().join("\n")
    }

    pub fn tool_names(&self) -> Vec<&str> {
        self.tools.iter().map(|tool| tool.name.as_str()).collect()
    }

    /// The prompt in ChatML, tools first.
    pub fn rendered(&self) -> String {
        let mut prompt = String::new();
        for Tool { name, description, parameters } in &self.tools {
            let tool = json!({"name": name, "description": description, "parameters": parameters});
            writeln!(prompt, "<tool>{tool}</tool>").unwrap();
        }
        for Message { role, content, calls, .. } in &self.messages {
            write!(prompt, "<|im_start|>{role}\n{content}").unwrap();
            for Call { name, arguments } in calls {
                write!(prompt, "<tool_call>{name} {arguments}</tool_call>").unwrap();
            }
            prompt.push_str("<|im_end|>\n");
        }
        prompt + "<|im_start|>assistant\n"
    }

    pub(super) fn read(body: &Value, flavour: Flavour, native: bool, model: &Model) -> Self {
        let mut messages: Vec<_> = items(&body["messages"]).iter().map(read_message).collect();
        if let Some(persona) = &model.persona
            && messages.first().is_some_and(|first| first.role != "system")
        {
            messages
                .insert(0, Message { role: "system".into(), content: persona.clone(), ..Message::default() });
        }
        let schema = if native { &body["format"] } else { &body["response_format"]["json_schema"]["schema"] };
        let max_tokens = match flavour {
            _ if native => count(&body["options"]["num_predict"]),
            Flavour::Ollama => count(&body["max_tokens"]),
            _ => count(&body["max_completion_tokens"]).or(count(&body["max_tokens"])),
        };
        Self {
            model: model.id.clone(),
            messages,
            tools: items(&body["tools"]).iter().map(|tool| read_tool(&tool["function"])).collect(),
            schema: schema.is_object().then(|| schema.clone()),
            max_tokens,
            thinking: model.can("thinking") && !thinking_off(body, flavour, native),
            stream: body["stream"].as_bool().unwrap_or(native),
            native,
            body: body.clone(),
            ..Self::default()
        }
    }
}

fn thinking_off(body: &Value, flavour: Flavour, native: bool) -> bool {
    let by_effort = body["reasoning_effort"] == "none";
    let by_template = body["chat_template_kwargs"]["enable_thinking"] == false;
    match flavour {
        _ if native => body["think"] == false,
        Flavour::Ollama | Flavour::OpenAi => by_effort,
        Flavour::Llama => by_template,
        Flavour::Vllm => by_effort || by_template,
        Flavour::LmStudio => false,
    }
}

fn read_message(message: &Value) -> Message {
    let parts = items(&message["content"]);
    let texts: Vec<_> = parts.iter().filter_map(|part| part["text"].as_str()).collect();
    let read_call = |call: &Value| {
        let arguments = &call["function"]["arguments"];
        let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), String::from);
        Call { name: text(&call["function"]["name"]).into(), arguments }
    };
    Message {
        role: text(&message["role"]).into(),
        content: message["content"].as_str().map_or_else(|| texts.join("\n"), String::from),
        images: items(&message["images"]).len()
            + parts.iter().filter(|part| part["type"] == "image_url").count(),
        calls: items(&message["tool_calls"]).iter().map(read_call).collect(),
    }
}

fn read_tool(function: &Value) -> Tool {
    Tool {
        name: text(&function["name"]).into(),
        description: text(&function["description"]).into(),
        parameters: function["parameters"].clone(),
    }
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn count(value: &Value) -> Option<usize> {
    value.as_u64().map(|number| number as usize)
}
