//! Mends the calls in a reply, where there is no doubt about what the model meant.

use serde_json::{Map, Value};

use super::leak::{self, LeakedCall};
use super::prepare::Job;
use crate::backend::{Reply, ToolCall};
use crate::dsh::prompt::{self, CAPTION};
use crate::engine::trim::opening;

const CAPTION_CHARS: usize = 80;

/// Turns a reply that is nothing but calls written as text into real calls, and says whether it did.
pub fn recover(reply: &mut Reply, job: &mut Job) -> bool {
    if !reply.calls.is_empty() || reply.is_cut() {
        return false;
    }
    let leaked = leak::leaked_calls(&reply.content, &job.tools()).unwrap_or_default();
    let is_hidden = |name: &String| job.hides(name) && job.saving.hidden_tools.contains(name);
    if leaked.is_empty() || !leaked.iter().all(|call| call.valid || is_hidden(&call.name)) {
        return false;
    }
    let real = |call: LeakedCall| ToolCall {
        id: String::new(),
        name: call.name,
        arguments: call.arguments.to_string(),
    };
    reply.calls = leaked.into_iter().map(real).collect();
    reply.content.clear();
    job.notes.push("made a real call of one that was written as text".into());
    true
}

/// Fills in what servers and weak models leave out: the id, the arguments of a tool that needs none, a caption.
pub fn complete(call: &mut ToolCall, job: &mut Job) {
    if call.id.is_empty() {
        call.id = format!("call_{:016x}", rand::random::<u64>());
    }
    if call.arguments.trim().is_empty() && required(&call.name, job).is_empty() {
        call.arguments = "{}".into();
    }
    if let Some(arguments) = with_caption(call)
        && required(&call.name, job).contains(&CAPTION.into())
    {
        call.arguments = arguments;
        job.notes.push(format!("gave a `{}` call the `{CAPTION}` that it lacked", call.name));
    }
}

fn required(tool: &str, job: &Job) -> Vec<Value> {
    let tools = job.tools();
    leak::schema_of(tool, &tools)
        .and_then(|schema| schema["required"].as_array())
        .cloned()
        .unwrap_or_default()
}

/// The arguments with a caption made of the start of the work itself, if they have none.
fn with_caption(call: &ToolCall) -> Option<String> {
    let captioned = prompt::captioned_parameter(&call.name)?;
    let mut arguments: Map<String, Value> = serde_json::from_str(&call.arguments).ok()?;
    if arguments.get(CAPTION).and_then(Value::as_str).is_some_and(|caption| !caption.trim().is_empty()) {
        return None;
    }
    let caption = opening(arguments.get(captioned)?.as_str()?, CAPTION_CHARS);
    arguments.insert(CAPTION.into(), caption.into());
    Some(Value::from(arguments).to_string())
}
