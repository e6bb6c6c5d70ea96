//! Decides whether the calls in a reply may reach the client.

use serde_json::{Map, Value};

use super::partial::PartlySeen;
use super::prepare::Job;
use crate::backend::{Message, ToolCall};
use crate::dsh::prompt;
use crate::engine::trim::json;
use crate::util::first_chars;

const QUOTED_CHARS: usize = 200;

/// Why a call is not passed on.
#[derive(Debug)]
pub enum Refusal {
    Hidden { allowed: String },
    BrokenArguments,
    PartlySeen,
    Repeated { times: usize, error: String },
}

impl Refusal {
    /// `messages` are the client's, without the relay's own refusals.
    pub fn of(call: &ToolCall, job: &Job, messages: &[Message], partly_seen: &PartlySeen) -> Option<Self> {
        if job.hides(&call.name) {
            return Some(Self::Hidden { allowed: job.saving.kept_tools.join(", ") });
        }
        let Some(arguments) = arguments_of(call) else { return Some(Self::BrokenArguments) };
        if call.name == "write" && partly_seen.is_named_by(&call.arguments, messages) {
            return Some(Self::PartlySeen);
        }
        let failures = failures(call, &arguments, messages);
        let error = failures.first().filter(|_| failures.len() >= job.repeat_limit)?;
        Some(Self::Repeated { times: failures.len(), error: first_chars(error.trim(), QUOTED_CHARS).into() })
    }

    /// The result that the model gets in place of the tool's.
    pub fn for_model(&self, tool: &str) -> String {
        match self {
            Self::Hidden { allowed } if allowed.is_empty() => "Error: no tools are available. Answer in text.".into(),
            Self::Hidden { allowed } => format!("Error: `{tool}` is not available. You may use: {allowed}."),
            Self::BrokenArguments => {
                "Error: the arguments were not a complete JSON object, so nothing was run. Send the call again.".into()
            }
            Self::PartlySeen => "Error: you have seen only part of this file, and write would lose the rest. \
                Change it with edit."
                .into(),
            Self::Repeated { times, .. } => format!(
                "Error: you are repeating a call that has already failed {times} times, so it was not run again. \
                 Change the arguments, use another tool, or tell the user what is wrong."
            ),
        }
    }

    /// The message that ends the turn when the model insists.
    pub fn for_user(&self, tool: &str) -> String {
        let why = match self {
            Self::Hidden { allowed } => format!(
                "kept calling `{tool}`, which it was not offered (it may use: {allowed}). To offer that tool, add it \
                 to `trim.keep_tools` in config.toml."
            ),
            Self::BrokenArguments => {
                format!("kept calling `{tool}` with incomplete arguments. Nothing was run.")
            }
            Self::PartlySeen => "kept trying to overwrite a file that it has seen only in part. The file is \
                unchanged; ask it to use edit."
                .into(),
            Self::Repeated { times, error } => {
                format!("kept repeating a `{tool}` call that had failed {times} times with: {error}")
            }
        };
        format!("dsh-bench ended this turn: the model {why}")
    }
}

impl Job {
    /// Once a tool is hidden, any that was not offered is refused, an invented one too.
    pub(super) fn hides(&self, tool: &str) -> bool {
        self.refuse_hidden
            && !self.saving.hidden_tools.is_empty()
            && !self.saving.kept_tools.iter().any(|kept| kept == tool)
    }
}

/// Without the caption, which models reword while they repeat the command.
fn arguments_of(call: &ToolCall) -> Option<Map<String, Value>> {
    let json = Some(&call.arguments).filter(|arguments| !json::has_too_many_values(arguments))?;
    let mut arguments: Map<String, Value> = serde_json::from_str(json).ok()?;
    if prompt::captioned_parameter(&call.name).is_some() {
        arguments.remove(prompt::CAPTION);
    }
    Some(arguments)
}

/// The errors of this same call, newest first, since anything last succeeded or the last turn ended.
fn failures<'a>(call: &ToolCall, arguments: &Map<String, Value>, messages: &'a [Message]) -> Vec<&'a str> {
    let (mut errors, mut results) = (Vec::new(), Vec::new());
    for message in messages.iter().rev() {
        match message.role.as_str() {
            "tool" if !prompt::shows_failure(&message.content) => break,
            "tool" => results.push(message),
            "assistant" if message.calls.is_empty() => break,
            "assistant" => {
                let is_same = |other: &&ToolCall| {
                    other.name == call.name && arguments_of(other).as_ref() == Some(arguments)
                };
                let same = message.calls.iter().find(is_same);
                let result =
                    same.and_then(|same| results.iter().find(|r| r.call_id.as_ref() == Some(&same.id)));
                errors.extend(result.map(|result| result.content.as_str()));
                results.clear();
            }
            _ => {}
        }
    }
    errors
}
