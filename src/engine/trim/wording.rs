//! What the model reads in place of DSH's long texts.

use crate::dsh::prompt::{self, Section};

pub const LIGHT_TOOLS: &[&str] = &[
    "bash",
    "pwsh",
    "ops_bash",
    "read",
    "ops_read_files",
    "ops_inspect_local_file",
    "write",
    "edit",
    "glob",
    "ops_glob",
    "grep",
    "ops_grep",
    "working_directory",
    "job_output",
    "job_list",
    "job_kill",
    "todo_write",
    "present",
    "read_image",
    "ask_user_question",
];
pub const PLUS_TOOLS: &[&str] =
    &["read", "read_image", "write", "edit", "grep", "glob", "bash", "pwsh", "todo_write"];
pub const MCP_TOOLS: &str = "mcp__*";

pub const BEHAVIOUR: &str = "\
1. Do what was asked and add nothing. Stop only for the impossible or irreversible.
2. Find the real question behind vague words.
3. Look facts up, never recall them. Say what you can't find.
4. Decide first how you will test the result.
5. Code: small changes in the existing style, then run it.
6. Design: the simplest thing that works; name its cost.
7. Conclusion first. Tell verified from guessed.";

/// A small model's commonest fault is to go on calling tools after the work is done.
const PAGE_OPENING: &str = "\
Give paths in full. If a call fails, read the error and change the call. Never work around a sandbox denial.
Do only what the user asked, with as few tool calls as you can. As soon as a tool result shows that the task is \
done or holds the answer, call no more tools and tell the user in plain text.";

/// The sections that the page and the tool descriptions stand in for, and what the page says for each.
const PAGE_LINES: &[(&str, &str)] = &[
    (prompt::IDENTITY, ""),
    ("tool:read", ""),
    ("tool:write", ""),
    ("tool:edit", ""),
    ("tool:glob", ""),
    ("tool:grep", ""),
    ("tool:bash", ""),
    ("tool:pwsh", ""),
    // A line about jobs here makes a small model open a task with the job tools.
    ("tool:jobs", ""),
    (prompt::FILE_REFERENCE, "@path names a file: read it before you speak of it."),
    (prompt::DELIVERABLES, "In your answer, put the paths of changed files in backticks."),
];

pub fn page_covers(section: &Section) -> bool {
    PAGE_LINES.iter().any(|(name, _)| section.is(name))
}

pub fn page(replaced: &[Section]) -> String {
    let wanted = |name: &str| replaced.iter().any(|section| section.is(name));
    let lines =
        PAGE_LINES.iter().filter(|(name, line)| !line.is_empty() && wanted(name)).map(|(_, line)| *line);
    [PAGE_OPENING].into_iter().chain(lines).collect::<Vec<_>>().join("\n")
}

/// Descriptions for one of DSH's tools.
pub struct ToolWording {
    name: &'static str,
    /// A parameter that tells DSH's tool from a namesake, such as the shell that keeps its state.
    sign: Option<&'static str>,
    pub description: &'static str,
    /// By property name, at any depth. An empty text means that the name says it all.
    parameters: &'static [(&'static str, &'static str)],
}

impl ToolWording {
    pub fn find(name: &str, has_parameter: impl Fn(&str) -> bool) -> Option<&'static Self> {
        TOOLS.iter().find(|tool| tool.name == name && tool.sign.is_none_or(&has_parameter))
    }

    pub fn parameter(&self, name: &str) -> Option<&'static str> {
        self.parameters.iter().chain(ESCALATION).find(|(known, _)| *known == name).map(|(_, text)| *text)
    }
}

const ESCALATION: &[(&str, &str)] = &[
    (
        "sandbox_permissions",
        "Only to retry, once, a call that the sandbox just denied. Pick the narrowest mode. A refusal is final.",
    ),
    ("justification", "Required with sandbox_permissions: one sentence that tells the user why."),
];
const FILE: (&str, &str) = ("file_path", "Full path.");
const SHELL: &[(&str, &str)] = &[
    ("command", "The command line, as you would type it."),
    ("description", "Required: what it does, in a few words."),
    ("timeoutMs", "Kill it after this long."),
    ("workdir", "Use instead of cd."),
    ("run_in_background", "Return a job id at once. Collect or kill the job before you finish."),
];

const TOOLS: &[ToolWording] = &[
    ToolWording {
        name: "bash",
        sign: Some("workdir"),
        description: "Run a bash command in a fresh shell and get its output. [exit code: N] marks a failure.",
        parameters: SHELL,
    },
    ToolWording {
        name: "pwsh",
        sign: Some("workdir"),
        description: "Run a PowerShell command in a fresh process and get its output. Use C:\\ paths and \
            $env:NAME. [exit code: N] marks a failure.",
        parameters: SHELL,
    },
    ToolWording {
        name: "read",
        sign: Some("file_path"),
        description: "Read a text file, with line numbers.",
        parameters: &[FILE, ("offset", "First line, from 1."), ("limit", "Number of lines.")],
    },
    ToolWording {
        name: "read_image",
        sign: Some("file_path"),
        description: "Look at a PNG, JPEG, WebP or GIF file.",
        parameters: &[FILE],
    },
    ToolWording {
        name: "write",
        sign: Some("file_path"),
        description: "Create a file, or replace all of one that you have read.",
        parameters: &[FILE, ("content", "The whole text.")],
    },
    ToolWording {
        name: "edit",
        sign: Some("old_string"),
        description: "Replace text in an existing file. Fails unless you have called read on that file.",
        parameters: &[
            FILE,
            ("old_string", "Exact text, without line numbers. Must occur once unless replace_all."),
            ("new_string", "What to put in its place."),
            ("replace_all", "Replace every match."),
        ],
    },
    ToolWording {
        name: "glob",
        sign: Some("pattern"),
        description: "Find files by name, at any depth. It does not look inside them.",
        parameters: &[
            ("pattern", "A name with wildcards, such as *.EXT. The folder goes in path."),
            ("path", "Folder to search."),
        ],
    },
    ToolWording {
        name: "grep",
        sign: Some("pattern"),
        description: "Search inside files for a word or pattern, and get the files and lines that have it.",
        parameters: &[
            ("pattern", "Regular expression."),
            ("path", "File or folder to search."),
            ("include", "One file glob, such as *.ts."),
        ],
    },
    ToolWording {
        name: "todo_write",
        sign: Some("todos"),
        description: "Track a task of many steps. Send the whole list each time.",
        parameters: &[("todos", ""), ("content", ""), ("status", "")],
    },
    ToolWording {
        name: "job_output",
        sign: Some("job_id"),
        description: "Get the new output and status of a background job that you started.",
        parameters: &[("job_id", ""), ("wait", "Block until it ends."), ("timeout_ms", "Longest wait.")],
    },
    ToolWording { name: "job_list", sign: None, description: "List your background jobs.", parameters: &[] },
    ToolWording {
        name: "job_kill",
        sign: Some("job_id"),
        description: "Stop a background job that you started.",
        parameters: &[("job_id", ""), ("reason", "")],
    },
    ToolWording {
        name: "ask_user_question",
        sign: Some("questions"),
        description: "Ask the user for a choice or a fact that you can't find yourself.",
        parameters: &[
            ("questions", ""),
            ("id", "Comes back with the answer."),
            ("question", ""),
            ("header", "Short heading."),
            ("options", "Choices, the best first."),
            ("label", ""),
            ("description", "What this choice means."),
            ("multi_select", ""),
        ],
    },
    ToolWording {
        name: "exit_plan_mode",
        sign: Some("plan"),
        description: "Give the user your finished plan. Approval ends plan mode; otherwise revise the plan.",
        parameters: &[("plan", "The whole plan in Markdown, opening with a # heading.")],
    },
    ToolWording {
        name: "skill",
        sign: Some("name"),
        description: "Load a listed skill's instructions before you do a task that it covers.",
        parameters: &[("name", "Exactly as listed.")],
    },
    ToolWording {
        name: "web_search",
        sign: Some("queries"),
        description: "Search the web and get a summary with its sources.",
        parameters: &[],
    },
];
