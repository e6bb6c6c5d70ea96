//! Edits the system text and the context that DSH injects. The conversation itself is never touched.

use std::borrow::Cow;

use super::request::Message;
use super::wording;
use crate::dsh::prompt::{self, Injected, Section};
use crate::store::config::trim::{Behaviour, Block, TrimConfig};

/// The text without what the user's settings name, or `None` if they name nothing in it.
pub fn without_named(message: &Message, config: &TrimConfig, from_dsh: bool) -> Option<String> {
    let injected = message.injected().filter(|kind| from_dsh && kind.is_context());
    if injected == Some(Injected::RuntimeContext) && !config.runtime_context {
        return Some(String::new());
    }
    let is_named = |name: Option<&str>| config.drop_sections.iter().any(|named| Some(named.as_str()) == name);
    let is_instructions = message.is_system() || injected.is_some();
    // A plugin's own message opens with its block; a person who quotes those words keeps them.
    let is_block =
        || message.role == "user" && config.drop_blocks.iter().any(|b| message.text().starts_with(&b.from));
    if !config.drop_text || !is_instructions && !is_block() {
        return None;
    }
    if is_named(injected.and_then(Injected::section_name)) {
        return Some(String::new());
    }
    let mut text = config.drop_blocks.iter().fold(Cow::Borrowed(message.text()), without_block);
    if from_dsh && (message.is_system() || injected == Some(Injected::RuntimeContext)) {
        let (named, rest): (Vec<_>, Vec<_>) =
            prompt::sections(&text).partition(|section| is_named(section.name.as_deref()));
        if !named.is_empty() {
            text = join(&rest).into();
        }
    }
    (text != message.text()).then(|| text.into_owned())
}

/// A block whose closing words are missing stays, since nobody can tell where it ends.
fn without_block<'a>(text: Cow<'a, str>, block: &Block) -> Cow<'a, str> {
    let mut kept = String::new();
    let mut rest = &*text;
    while let Some((before, inside)) = rest.split_once(&block.from) {
        let after = match &block.to {
            Some(to) => match inside.split_once(to) {
                Some((_, after)) => after,
                None => break,
            },
            None => from_blank_line(inside),
        };
        kept.push_str(before);
        let at_paragraph_start = kept.is_empty() || kept.ends_with("\n\n");
        rest = if at_paragraph_start { after.trim_start_matches(['\r', '\n']) } else { after };
    }
    if rest.len() == text.len() { text } else { (kept + rest).trim_end().to_owned().into() }
}

/// AGENTS.md and other plugins' files come with the line ends that they were saved with.
fn from_blank_line(text: &str) -> &str {
    let mut rests = text.match_indices('\n').map(|(at, _)| &text[at..]);
    rests.find(|rest| rest[1..].trim_start_matches([' ', '\t', '\r']).starts_with('\n')).unwrap_or_default()
}

/// Whether the section is sent whichever tools are kept, and so may need a tool itself.
pub fn always_stays(section: &Section, config: &TrimConfig) -> bool {
    !section.is_about_tools() && (config.behaviour() != Behaviour::Replace || is_essential(section))
}

fn is_essential(section: &Section) -> bool {
    section.is(prompt::PERSONA) || section.is(prompt::PLAN_POLICY)
}

/// Whether `text` speaks of the tool. A name that is also a plain word counts only before the word "tool".
pub fn mentions(text: &str, tool: &str) -> bool {
    let in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    // Most names are not there at all, which `contains` tells far sooner.
    text.contains(tool)
        && text.match_indices(tool).any(|(at, _)| {
            let (before, after) = (&text[..at], &text[at + tool.len()..]);
            let whole = !before.ends_with(in_name) && !after.starts_with(in_name);
            whole && (tool.contains('_') || after.trim_start_matches('`').starts_with(" tool"))
        })
}

pub fn system_text(text: &str, config: &TrimConfig, kept: &[String], hidden: &[String]) -> String {
    let mut sections: Vec<_> = prompt::sections(text).collect();
    if config.drop_text {
        let explains = |section: &Section, tools: &[String]| tools.iter().any(|tool| section.explains(tool));
        sections.retain(|section| explains(section, kept) || !explains(section, hidden));
    }
    let mut page = String::new();
    if config.behaviour() == Behaviour::Replace {
        sections.retain(is_essential);
    } else if config.replace_prompt {
        let replaced: Vec<_> = sections.extract_if(.., |section| wording::page_covers(section)).collect();
        page = config.page.clone().unwrap_or_else(|| wording::page(&replaced));
    }
    let behaviour = match config.behaviour() {
        Behaviour::Off => "",
        _ => config.behaviour_text.as_deref().unwrap_or(wording::BEHAVIOUR),
    };
    // The persona says who the model is and where it works, so it opens the text.
    let persona: Vec<_> = sections.extract_if(.., |s| !page.is_empty() && s.is(prompt::PERSONA)).collect();
    let parts = [&join(&persona), page.trim(), &join(&sections), behaviour.trim()];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

fn join(sections: &[Section]) -> String {
    sections.iter().map(|section| section.text).collect::<Vec<_>>().join("\n\n")
}
