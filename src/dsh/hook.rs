//! DSH's `PostToolUse` hook: a note after a long read, since an agent does not delegate unless it is reminded.

use std::io::Read;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

/// A read of more characters than this gets the note.
pub const LONG_READ: usize = 30_000;
const LARGEST_EVENT: u64 = 64 << 20;

/// It never holds the file's name or text: DSH passes it on as a message from the user.
const NOTE: &str = "That read was long. For the rest of this file, or for more like it, call subagent_local with \
    collect.path and your question: a local model reads the material and only its conclusion enters your context. \
    Keep reading yourself where you need the exact text, and use grep where a regex is enough.";

#[derive(Deserialize)]
struct Event {
    hook_event_name: Option<String>,
    tool_name: Option<String>,
    #[serde(default)]
    tool_response: Value,
}

/// The reply to one event, if it needs one.
pub fn reply(event: impl Read) -> Result<Option<Value>> {
    let mut bytes = Vec::new();
    event.take(LARGEST_EVENT).read_to_end(&mut bytes)?;
    let event: Event = serde_json::from_str(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}'))
        .context("standard input is not a hook event of at most 64 MiB")?;
    let is_read = event.tool_name.is_some_and(|name| name.eq_ignore_ascii_case("read"))
        && event.hook_event_name.is_none_or(|name| name == "PostToolUse");
    Ok((is_read && characters(&event.tool_response) > LONG_READ)
        .then(|| json!({"hookSpecificOutput": {"hookEventName": "PostToolUse", "additionalContext": NOTE}})))
}

/// DSH sends one string. Other agents with this protocol send the text inside an object.
fn characters(response: &Value) -> usize {
    match response {
        Value::String(text) => text.chars().count(),
        Value::Array(items) => items.iter().map(characters).sum(),
        Value::Object(fields) => {
            fields.iter().filter(|(key, _)| *key != "base64").map(|(_, field)| characters(field)).sum()
        }
        _ => 0,
    }
}
