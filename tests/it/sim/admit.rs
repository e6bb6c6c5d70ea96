//! Between a request and the model: finding the model, refusing what the flavour refuses, fitting the window.

use serde_json::Value;

use super::builder::Model;
use super::chat::{items, text};
use super::errors::{Dialect, Refusal};
use super::{Builder, Chat, Flavour, Overflow};

pub(super) fn find_model(config: &Builder, dialect: Dialect, name: &str) -> Result<Model, Refusal> {
    let found = match config.flavour {
        Flavour::Llama if config.models.len() == 1 => config.models.first().cloned(),
        Flavour::Ollama => find_ollama_model(config, &name.trim().to_lowercase()),
        _ => config.models.iter().find(|model| model.id == name).cloned(),
    };
    found.ok_or_else(|| dialect.unknown_model(name))
}

fn find_ollama_model(config: &Builder, name: &str) -> Option<Model> {
    if let Some(name) = name.strip_suffix(":local") {
        return find_ollama_model(config, name).filter(|model| !model.cloud);
    }
    let tagged = format!("{name}:latest");
    let listed = config.models.iter().find(|model| [name, &tagged].contains(&&*model.id.to_lowercase()));
    let forwarded = name.ends_with(":cloud") || name.ends_with("-cloud");
    listed
        .cloned()
        .or_else(|| forwarded.then(|| Builder::new(Flavour::Ollama).named(name).cloud().models.remove(0)))
}

pub(super) fn validate(dialect: Dialect, model: &Model, chat: &Chat) -> Result<(), Refusal> {
    let (body, flavour) = (&chat.body, dialect.flavour);
    let messages = items(&body["messages"]);
    let calls = || messages.iter().flat_map(|message| items(&message["tool_calls"]));
    let mut arguments = calls().map(|call| &call["function"]["arguments"]);
    let bad_arguments = arguments.any(|arguments| match flavour {
        _ if chat.native => !arguments.is_object(),
        Flavour::Ollama | Flavour::Llama => serde_json::from_str::<Value>(text(arguments)).is_err(),
        _ => !arguments.is_string(),
    });
    let message = if !model.can("completion") {
        format!("\"{}\" does not support chat", model.id)
    } else if !chat.tools.is_empty() && !model.can("tools") {
        return Err(dialect.no_tools(&model.id));
    } else if bad_arguments {
        "invalid tool call arguments".into()
    } else if chat.native && messages.iter().any(|message| message["content"].is_array()) {
        "json: cannot unmarshal array into Go struct field ChatRequest.messages.content of type string".into()
    } else if chat.native && body["think"] == true && !model.can("thinking") {
        format!("\"{}\" does not support thinking", model.id)
    } else if !model.can("vision") && chat.messages.iter().any(|message| message.images > 0) {
        "image input is not supported".into()
    } else if flavour == Flavour::LmStudio && body["response_format"]["type"] == "json_object" {
        "'response_format.type' must be 'json_schema' or 'text'".into()
    } else if flavour == Flavour::Vllm && chat.max_tokens.is_some_and(|tokens| tokens > chat.window) {
        format!("max_tokens={} cannot be greater than max_model_len={}.", body["max_tokens"], chat.window)
    } else if !chat.native && messages.is_empty() {
        "'messages' is required".into()
    } else {
        return Ok(());
    };
    Err(dialect.error(400, &message))
}

/// Counts the prompt and makes the flavour's silent cuts. False if it still does not fit.
pub(super) fn fit(config: &Builder, chat: &mut Chat) -> bool {
    let reserved = if config.reserves_output { chat.max_tokens.unwrap_or(0) } else { 0 };
    // Other servers need room for one token of the answer.
    let limit = chat.window.saturating_sub(reserved.max(usize::from(config.flavour != Flavour::Ollama)));
    let too_long = |chat: &mut Chat, limit: usize| {
        chat.prompt_tokens = config.tokenizer.count(&chat.rendered());
        chat.prompt_tokens > limit
    };
    let cuts =
        matches!(config.overflow, Overflow::CutToWindow | Overflow::CutToHalf | Overflow::DropThenError);
    if !cuts || (chat.native && chat.body["truncate"] == false) {
        return !too_long(chat, limit);
    }
    while too_long(chat, limit) {
        chat.cut = true;
        let earlier = &chat.messages[..chat.messages.len() - 1];
        match earlier.iter().position(|message| config.drops_messages && message.role != "system") {
            Some(oldest) => drop(chat.messages.remove(oldest)),
            None if config.overflow == Overflow::DropThenError => return false,
            None if config.overflow == Overflow::CutToHalf => {
                return keep_tail(config, chat, chat.window / 2 + 2);
            }
            None => return keep_tail(config, chat, chat.window),
        }
    }
    true
}

/// Loses the tools and the start of the text.
fn keep_tail(config: &Builder, chat: &mut Chat, tokens: usize) -> bool {
    chat.tools.clear();
    let mut excess = config.tokenizer.count(&chat.rendered()).saturating_sub(tokens);
    for message in &mut chat.messages {
        let length = config.tokenizer.count(&message.content);
        message.content = config.tokenizer.split(&message.content).skip(excess).collect();
        excess = excess.saturating_sub(length);
    }
    chat.prompt_tokens = tokens;
    true
}
