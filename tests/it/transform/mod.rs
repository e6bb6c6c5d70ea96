//! `transform` through the binary, and its segmenter through the library.

mod chores;
mod dialects;
mod outputs;
pub mod properties;
mod prose;
pub mod structure;

use crate::sim::{Answer, Sim};

pub const README: &str = "# Tool\n\nRun `make` as [the guide](g.md) says.\n\n| Name | Use |\n|---|--:|\n| `-v` | Say more |\n\n\
    ```sh\nmake all\n```\n";
const SHOUTED: &str = "# TOOL\n\nRUN `make` AS [THE GUIDE](g.md) SAYS.\n\n| NAME | USE |\n|---|--:|\n| `-v` | SAY MORE |\n\n\
    ```sh\nmake all\n```\n";

/// A backend that returns each segment unchanged.
pub fn echo() -> Sim {
    Sim::ollama().respond(|chat| Answer::text(chat.last())).start()
}

/// A backend whose translation is the same words in capitals.
fn shouting() -> Sim {
    Sim::ollama().respond(|chat| shout(chat.last())).start()
}

fn shout(segment: &str) -> Answer {
    Answer::text(segment.to_ascii_uppercase())
}

pub fn translate<'a>(more: &[&'a str]) -> Vec<&'a str> {
    [&["transform", "--task", "translate", "--to", "fr"], more].concat()
}
