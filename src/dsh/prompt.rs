//! How to recognise the parts of a request from DSH. Their names are not on the wire, only their words.

use std::borrow::Cow;

use memchr::memmem;
use serde::Deserialize;

pub const IDENTITY: &str = "harness:identity";
pub const PERSONA: &str = "deployment:persona";
pub const PLAN_POLICY: &str = "plan:policy";
pub const FILE_REFERENCE: &str = "context:file-reference";
pub const DELIVERABLES: &str = "ui:deliverable-file-references";
pub const WORKSPACE_INSTRUCTIONS: &str = "context:agents-md";
pub const SKILL_LIST: &str = "context:skills";
pub const RUNTIME_CONTEXT: &str = "context:runtime";

/// The only tool of the preset that declares all the others in its system text.
pub const RUN_CODE: &str = "run_code";
/// The parameters with which a call asks for a wider sandbox.
pub const ESCALATION_PARAMETERS: [&str; 2] = ["sandbox_permissions", "justification"];
/// A required parameter that only labels a call for the user.
pub const CAPTION: &str = "description";
/// How DSH estimates the size of a text, in any language.
pub const CHARS_PER_TOKEN: usize = 4;
/// What DSH leaves where it has cut the middle out of a tool result.
pub const PRUNE_MARKER: &str = "[... tool result middle pruned ...]";

pub const TITLE_OPENING: &str = "Create a concise title for";
pub const RUNTIME_OPENING: &str = "Current runtime context";
pub const CHECKPOINT_OPENING: &str = "This is an automatically generated checkpoint";
pub const COMPACTION_OPENING: &str = "You are now acting as a compaction engine";
/// How the message opens with which DSH goes on working towards a goal, and the tools that end those rounds.
pub const GOAL_ROUND_OPENING: &str = "<goal_round>";
pub const GOAL_ROUND_TOOLS: [&str; 2] = ["get_goal", "update_goal"];

/// Far more than any system text has. The rest of a longer one counts as one unknown section.
const MAX_SECTIONS: usize = 2000;
/// The longest known section has a fifth of this.
const MAX_SECTION_BYTES: usize = 64 << 10;

struct Known {
    name: &'static str,
    opens: &'static str,
    /// How the last paragraph opens, for a section of several.
    closes: Option<&'static str>,
    /// The prefix or suffix that the names of its tools share, with `*` for the rest.
    tools: Option<&'static str>,
}

const fn general(name: &'static str, opens: &'static str) -> Known {
    Known { name, opens, closes: None, tools: None }
}

const fn of_tools(name: &'static str, opens: &'static str, tools: &'static str) -> Known {
    Known { name, opens, closes: None, tools: Some(tools) }
}

const SECTIONS: &[Known] = &[
    general(IDENTITY, "You are an AI agent powered by DeepSeek Harness"),
    general(PERSONA, "You are a coding agent powered by"),
    general("harness:source", "The DeepSeek Harness implementation checkout"),
    general("app:web-surface", "You are interacting with the user through"),
    general(FILE_REFERENCE, "Paths prefixed with @"),
    general(DELIVERABLES, "When you successfully create or modify files"),
    general("sandbox:policy", "Current DSH file policy"),
    general("approval:policy", "Approval policy"),
    Known {
        closes: Some("When ready, call exit_plan_mode"),
        ..general(PLAN_POLICY, "You are in plan mode.")
    },
    of_tools("tool:bash", "Check the [exit code: N] marker", "bash"),
    of_tools("tool:pwsh", "Non-zero exits are reported as", "pwsh"),
    of_tools("tool:jobs", "Track every background job id", "job_*"),
    of_tools("tool:goal", "Use goal tools", "*_goal"),
    of_tools("tool:pty", "Use a terminal session only when", "terminal_*"),
    of_tools("tool:session-query", "Use session_search to find", "session_*"),
    of_tools("tool:subagent", "Use subagent in the background", "subagent"),
    of_tools("tool:subagent_fork", "Use subagent_fork in the background", "subagent_fork"),
    Known {
        closes: Some("- Do not wait inside a Tool"),
        ..of_tools("tool:cordis", "# Dynamic Cordis Plugins", "cordis_*")
    },
];

/// One or more paragraphs of the system text or of the runtime context.
#[derive(Debug, PartialEq)]
pub struct Section<'a> {
    /// `None` for text that is not known, such as another plugin's.
    pub name: Option<Cow<'static, str>>,
    pub text: &'a str,
    tools: Option<&'a str>,
}

impl<'a> Section<'a> {
    fn unknown(text: &'a str) -> Self {
        Self { name: None, text, tools: None }
    }

    pub fn is(&self, name: &str) -> bool {
        self.name.as_deref() == Some(name)
    }

    pub fn is_about_tools(&self) -> bool {
        self.tools.is_some()
    }

    pub fn explains(&self, tool: &str) -> bool {
        self.tools.is_some_and(|pattern| match pattern.split_once('*') {
            Some((prefix, suffix)) => tool.starts_with(prefix) && tool.ends_with(suffix),
            None => tool == pattern,
        })
    }
}

/// Splits at blank lines. Joining the sections with blank lines gives `text` back.
pub fn sections(text: &str) -> impl Iterator<Item = Section<'_>> {
    let mut rest = Some(text);
    (0..=MAX_SECTIONS).map_while(move |number| {
        let text = rest?;
        let section = if number < MAX_SECTIONS { first_section(text) } else { Section::unknown(text) };
        rest = text[section.text.len()..].strip_prefix("\n\n");
        Some(section)
    })
}

fn first_section(text: &str) -> Section<'_> {
    let bytes = text.as_bytes();
    let known = SECTIONS.iter().find(|known| text.starts_with(known.opens));
    // A long section whose end has been reworded counts as unknown, so nothing after it goes with it.
    let (known, last_paragraph) = match known.and_then(|known| known.closes) {
        Some(closes) => {
            memmem::find(&bytes[..bytes.len().min(MAX_SECTION_BYTES)], format!("\n\n{closes}").as_bytes())
                .map_or((None, 0), |at| (known, at + 2))
        }
        None => (known, 0),
    };
    let mut line_ends = memchr::memchr_iter(b'\n', &bytes[last_paragraph..]).map(|at| last_paragraph + at);
    let text = &text[..line_ends.find(|at| bytes.get(at + 1) == Some(&b'\n')).unwrap_or(text.len())];
    match (known, tool_introduced_by(text)) {
        (Some(known), _) => Section { name: Some(known.name.into()), text, tools: known.tools },
        (None, Some(tool)) => {
            Section { name: Some(["tool:", tool].concat().into()), text, tools: Some(tool) }
        }
        (None, None) => Section::unknown(text),
    }
}

fn tool_introduced_by(paragraph: &str) -> Option<&str> {
    let (name, rest) = paragraph.strip_prefix("Use the ")?.split_once(' ')?;
    let is_the_word_tool = !rest.strip_prefix("tool")?.starts_with(char::is_alphanumeric);
    is_the_word_tool.then(|| name.trim_matches('`'))
}

/// The names that a setting may use, beside `tool:NAME` for any tool.
pub fn section_names() -> impl Iterator<Item = &'static str> {
    SECTIONS.iter().map(|known| known.name).chain([WORKSPACE_INSTRUCTIONS, SKILL_LIST, RUNTIME_CONTEXT])
}

pub fn is_dsh_system_text(text: &str) -> bool {
    sections(text).any(|section| {
        section.is(IDENTITY) || section.is(PERSONA) && section.text.contains("Your working directory is")
    })
}

pub fn has_section(text: &str, name: &str) -> bool {
    SECTIONS.iter().any(|known| known.name == name && text.contains(known.opens))
}

pub fn is_title_request(system_text: &str) -> bool {
    system_text.starts_with(TITLE_OPENING)
}

/// A `user` message that DSH wrote itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Injected {
    WorkspaceInstructions,
    SkillList,
    OtherReminder,
    RuntimeContext,
    Checkpoint,
    CompactionOrder,
}

impl Injected {
    pub fn of(user_text: &str) -> Option<Self> {
        const OPENINGS: [(&str, Injected); 7] = [
            ("<system-reminder>\nThe following workspace instructions", Injected::WorkspaceInstructions),
            ("<system-reminder>\nA skill is a reusable set", Injected::SkillList),
            ("<system-reminder>\nThe available skill catalog changed", Injected::SkillList),
            ("<system-reminder>", Injected::OtherReminder),
            (RUNTIME_OPENING, Injected::RuntimeContext),
            (CHECKPOINT_OPENING, Injected::Checkpoint),
            (COMPACTION_OPENING, Injected::CompactionOrder),
        ];
        OPENINGS.iter().find(|(opens, _)| user_text.starts_with(opens)).map(|&(_, kind)| kind)
    }

    pub fn section_name(self) -> Option<&'static str> {
        match self {
            Self::WorkspaceInstructions => Some(WORKSPACE_INSTRUCTIONS),
            Self::SkillList => Some(SKILL_LIST),
            Self::RuntimeContext => Some(RUNTIME_CONTEXT),
            Self::OtherReminder | Self::Checkpoint | Self::CompactionOrder => None,
        }
    }

    /// Standing instructions, as opposed to a record of the conversation or an order to make one.
    pub fn is_context(self) -> bool {
        !matches!(self, Self::Checkpoint | Self::CompactionOrder)
    }
}

/// Whether the sandbox stopped the call. A file that merely quotes the marker has it after a line number.
pub fn shows_denial(result: &str) -> bool {
    let marked = memmem::find_iter(result.as_bytes(), "[sandbox: ").any(|at| {
        let (before, marker) = result.split_at(at);
        let opens_line = before.is_empty() || before.ends_with('\n') || before == "Error: ";
        opens_line
            && ["[sandbox: file access denied", "[sandbox: escalation"].iter().any(|m| marker.starts_with(m))
    });
    // The Windows sandbox denies pipes with no marker of its own.
    marked || shows_failure(result) && result.contains("spawn EPERM")
}

pub fn shows_failure(result: &str) -> bool {
    let last_line = result.trim_end().rsplit('\n').next().unwrap_or_default();
    result.strip_prefix("Error").is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
        || last_line.starts_with("[exit code: ") && last_line != "[exit code: 0]"
        || ["[sandbox: ", "[timed out", "[killed"].iter().any(|marker| last_line.starts_with(marker))
}

/// The length of the file, where the end of a result of `read` tells it.
pub fn total_lines(result: &str) -> Option<usize> {
    let footer = result.lines().rev().take(3).find(|line| line.starts_with('('))?;
    let (_, count) = footer.split_once("total ").or(footer.split_once(" of "))?;
    count.split([' ', '.']).next()?.parse().ok()
}

/// The first thing that the person wrote, from the message of a title request.
pub fn title_source(user_text: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Said {
        text: String,
    }
    let (_, list) = user_text.split_once('\n')?;
    Some(serde_json::from_str::<Vec<Said>>(list).ok()?.into_iter().next()?.text)
}

/// The summary inside a checkpoint, without DSH's words around it.
pub fn summary_in(checkpoint: &str) -> &str {
    let summary = checkpoint.split_once("<compacted-summary>").map_or(checkpoint, |(_, summary)| summary);
    summary.trim_end().trim_end_matches("</compacted-summary>")
}

/// For a tool that has a `CAPTION`, the parameter that holds the work itself.
pub fn captioned_parameter(tool: &str) -> Option<&'static str> {
    match tool {
        "bash" | "pwsh" => Some("command"),
        "subagent" | "subagent_fork" => Some("prompt"),
        _ => None,
    }
}

/// Whether the call has started a background job.
pub fn starts_job(tool: &str, arguments: &str) -> bool {
    #[derive(Deserialize)]
    struct Arguments {
        run_in_background: bool,
    }
    matches!(tool, "bash" | "pwsh")
        && serde_json::from_str::<Arguments>(arguments).is_ok_and(|arguments| arguments.run_in_background)
}

/// The file that a call to one of the file tools names.
pub fn file_path(arguments: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Arguments {
        file_path: String,
    }
    serde_json::from_str::<Arguments>(arguments).ok().map(|arguments| arguments.file_path)
}

/// The number in front of a line in a result of `read`.
pub fn line_number(line: &str) -> Option<usize> {
    line.split_once(':')?.0.parse().ok()
}

/// The directory against which DSH resolves relative paths.
pub fn working_directory(system_text: &str) -> Option<&str> {
    let (_, rest) = system_text.split_once("Your working directory is ")?;
    let line = rest.lines().next()?;
    Some(line.strip_suffix('.').unwrap_or(line))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(text: &str) -> Vec<String> {
        sections(text).map(|section| section.name.unwrap_or("?".into()).into()).collect()
    }

    #[test]
    fn a_long_section_ends_at_its_last_paragraph() {
        let text =
            "# Dynamic Cordis Plugins\n\nA\n\n- Do not wait inside a Tool.\n- B\n\nMine\n\nUse the x tool.";
        assert_eq!(names(text), ["tool:cordis", "?", "tool:x"]);
        assert_eq!(names("# Dynamic Cordis Plugins\n\nMine"), ["?", "?"]);
        assert_eq!(names("Use the right toolchain."), ["?"]);
    }

    #[test]
    fn a_quoted_marker_is_no_denial() {
        assert!(shows_denial(
            "touch: no\n[sandbox: file access denied under read-only mode]\n[exit code: 1]"
        ));
        assert!(shows_denial("Error: [sandbox: file access denied under read-only mode]"));
        assert!(!shows_denial("<content>\n7: [sandbox: file access denied under read-only mode]"));
    }
}
