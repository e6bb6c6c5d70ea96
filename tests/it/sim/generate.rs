//! Serves one chat: waits for a slot, loads, asks the responder, and cuts the answer into timed tokens.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::answer::Canned;
use super::chat::{count, text};
use super::deliver::{Delivery, Frame, wait_until};
use super::errors::{Dialect, Refusal};
use super::state::{OpenChat, State};
use super::wire::Wire;
use super::{Answer, Builder, Chat, Fault, Flavour, Overflow, admit};

const THOUGHT: &str = "Let me think about what is being asked here before I answer it.";
const FILLER: &str = "the old map was not far off but our way ran out and one had to ask for aid ";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Channel {
    Thinking,
    Text,
    /// The arguments of the answer's nth call.
    Call(usize),
}

/// The tokens that the model got to write.
pub(super) struct Output {
    pub tokens: Vec<(Channel, String)>,
    pub hit_limit: bool,
    pub load: Duration,
}

pub(super) async fn chat(state: &Arc<State>, dialect: Dialect, body: &Value) -> Result<Response, Refusal> {
    let config = state.config();
    let model = admit::find_model(&config, dialect, text(&body["model"]))?;
    let mut chat = Chat::read(body, config.flavour, dialect.native, &model);
    let asked = match config.flavour {
        _ if dialect.native => count(&body["options"]["num_ctx"]),
        Flavour::LmStudio => state.loaded_window(&model),
        _ => None,
    };
    chat.window = asked.map_or(config.default_window(&model), |asked| asked.min(model.native));
    admit::validate(dialect, &model, &chat)?;
    if chat.messages.is_empty() {
        if !config.loads_without_messages {
            return Err(dialect.error(400, "messages is required"));
        }
        let unload = body["keep_alive"] == 0 || body["keep_alive"] == "0" || body["keep_alive"] == "0s";
        if unload {
            state.loaded().remove(&model.id);
        } else {
            state.load(&model, chat.window).await;
        }
        let (message, reason) =
            (json!({"role": "assistant", "content": ""}), if unload { "unload" } else { "load" });
        return Ok(Json(json!({"model": model.id, "message": message, "done_reason": reason, "done": true}))
            .into_response());
    }

    let mut open = OpenChat::new(state);
    let slot = state.slots.clone().acquire_owned().await.unwrap();
    let load = state.load(&model, chat.window).await;
    let start = Instant::now();
    let answer = match admit::fit(&config, &mut chat) {
        false if config.overflow == Overflow::EmptyStream => Answer::raw(200, "data: [DONE]\n\n"),
        false => {
            open.finish();
            return Err(dialect.overflow(&config, &chat));
        }
        true if config.flavour == Flavour::Ollama && body["_debug_render_only"] == true => {
            let info = json!({"rendered_template": chat.rendered()});
            Answer::raw(200, json!({"model": model.id, "_debug_info": info}).to_string())
        }
        true => {
            chat.cached_tokens = state.reuse_prefix(&chat);
            chat.number = state.log().chats.len();
            state.log().chats.push(chat.clone());
            (config.responder)(&chat)
        }
    };
    if matches!(answer.fault, Some(Fault::Hang)) {
        std::future::pending::<()>().await;
    }
    let start = start + answer.delay;
    let (status, frames) = match &answer.canned {
        Some(Canned::Error(status, message)) => {
            (*status, Frame::at_once(dialect.error(*status, message).body.to_string()))
        }
        Some(Canned::Raw(status, body)) => (*status, Frame::at_once(body.clone())),
        None => {
            let output = write(&config, &chat, &answer, load);
            (200, Wire { config: &config, chat: &chat, answer: &answer, output: &output }.frames())
        }
    };
    state.log().replies.push(frames.iter().flat_map(|frame| frame.bytes.to_vec()).collect());
    if config.flavour == Flavour::Ollama || !chat.stream {
        // These send their headers with the first token; the others before the prefill.
        wait_until(start + frames[0].at).await;
    }
    let content_type = match (chat.stream && status == 200, chat.native) {
        (true, true) => "application/x-ndjson",
        (true, false) => "text/event-stream",
        (false, _) => "application/json",
    };
    Ok(Delivery::new(frames, answer.fault, start, open, slot).respond(status, content_type))
}

fn write(config: &Builder, chat: &Chat, answer: &Answer, load: Duration) -> Output {
    let shifts = config.flavour == Flavour::Ollama && chat.body["shift"] != false;
    let room = if shifts { 10 * chat.window } else { chat.window.saturating_sub(chat.prompt_tokens) };
    let limit = chat.max_tokens.map_or(room, |asked| asked.min(room));
    let forced = matches!(config.flavour, Flavour::Llama | Flavour::Vllm) && chat.body["ignore_eos"] == true;

    let thinking = if chat.thinking && answer.thinking.is_empty() { THOUGHT } else { &answer.thinking };
    let calls =
        answer.calls.iter().enumerate().map(|(index, call)| (Channel::Call(index), call.arguments.as_str()));
    let filler = std::iter::repeat((Channel::Text, FILLER)).take_while(|_| answer.endless || forced);
    let parts =
        [(Channel::Thinking, thinking), (Channel::Text, &answer.text)].into_iter().chain(calls).chain(filler);
    let mut all = parts
        .flat_map(|(channel, text)| config.tokenizer.split(text).map(move |token| (channel, token.into())));
    Output { tokens: all.by_ref().take(limit).collect(), hit_limit: all.next().is_some(), load }
}
