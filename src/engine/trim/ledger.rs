//! A short account of the conversation so far. It changes with every request, so it goes last.

use indexmap::IndexSet;

use super::request::{Call, Message, Request};
use super::sentences::opening;
use crate::dsh::prompt::{CHARS_PER_TOKEN, Injected, file_path};
use crate::store::config::trim::TrimConfig;

pub const LEDGER_OPENING: &str = "[Ledger, not a request]";
const QUOTED_CHARS: usize = 60;
const MAX_OLDER_TURNS: usize = 20;

struct Turn<'a> {
    asked: &'a str,
    steps: usize,
    calls: Vec<&'a Call>,
}

pub fn ledger(request: &Request, config: &TrimConfig) -> String {
    let turns = turns(&request.messages);
    let calls = || turns.iter().flat_map(|turn| &turn.calls);
    let bytes = request.messages.iter().map(|message| message.text().len()).sum::<usize>()
        + calls().map(|call| call.function.arguments.len()).sum::<usize>()
        + request.tools.as_ref().map_or(0, |tools| tools.get().split_ascii_whitespace().map(str::len).sum());
    let mut lines = vec![format!(
        "{LEDGER_OPENING} Turn {}, step {}; {} messages, {} calls, about {} tokens.",
        turns.len(),
        turns.last().map_or(0, |turn| turn.steps) + 1,
        request.messages.len(),
        calls().count(),
        // The ledger orients the model and decides nothing, so DSH's own rough rule will do.
        bytes / CHARS_PER_TOKEN,
    )];
    let first_recent = turns.len().saturating_sub(config.ledger_turns);
    for (index, turn) in turns.iter().enumerate().skip(first_recent.saturating_sub(MAX_OLDER_TURNS)) {
        let (label, items) = if index < first_recent {
            let files: IndexSet<String> =
                turn.calls.iter().filter_map(|call| file_path(&call.function.arguments)).collect();
            ("files", files.into_iter().take(config.ledger_files).collect::<Vec<_>>())
        } else {
            let latest = &turn.calls[turn.calls.len().saturating_sub(config.ledger_tools)..];
            ("tools", latest.iter().map(|call| call.function.name.clone()).collect())
        };
        let asked = opening(turn.asked, QUOTED_CHARS);
        let done = if items.is_empty() { String::new() } else { format!(" ({label}: {})", items.join(", ")) };
        lines.push(format!("Turn {}: {asked}{done}", index + 1));
    }
    lines.join("\n")
}

/// A turn opens with a person's message. One that follows a tool result is a hook's note or a reminder.
fn turns<'a>(messages: &'a [Message]) -> Vec<Turn<'a>> {
    let mut turns: Vec<Turn> = Vec::new();
    let mut awaits_user = true;
    for message in messages {
        if message.role == "user" && awaits_user && !message.injected().is_some_and(Injected::is_context) {
            let asked = if message.injected().is_some() { "see the checkpoint" } else { message.text() };
            turns.push(Turn { asked, steps: 0, calls: Vec::new() });
            awaits_user = false;
        } else if message.role == "assistant" {
            awaits_user = message.calls.is_empty();
            if let Some(turn) = turns.last_mut() {
                turn.steps += 1;
                turn.calls.extend(&message.calls);
            }
        }
    }
    turns
}
