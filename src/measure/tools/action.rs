//! A call reduced to what it does, so that different ways to spell one action are scored alike.

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::{Regex, regex};
use serde_json::{Value, json};

use super::matcher::Matcher;
use super::result::Call;
use super::toolset::same_tool;
use super::workspace::{ToolResult, Workspace};

const PATH_PARAMETERS: [&str; 3] = ["file_path", "path", "workdir"];

/// Tools that change nothing, with what they say unless a scenario scripts them.
const IDLE_TOOLS: [(&str, &str); 6] = [
    ("todo_write", "The task list was updated."),
    ("job_list", "(no background jobs)"),
    ("job_output", "(no new output)"),
    ("get_goal", "(no goal is set)"),
    ("list_agents", "(no background agents)"),
    ("ask_user_question", "Nobody is there to answer. Go on with what you have."),
];

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Action {
    pub tool: String,
    pub args: Value,
}

impl Action {
    pub fn of(call: &Call) -> Self {
        let mut args = if call.arguments.is_object() { call.arguments.clone() } else { json!({}) };
        if call.name == "str_replace_editor" {
            return Self::from_editor(&args).unwrap_or(Self { tool: call.name.clone(), args });
        }
        if !same_tool(&call.name, "bash") {
            return Self { tool: call.name.clone(), args };
        }
        let leading_cd = regex!(r#"(?s)^\s*cd +["']?([^"';&]+?)["']? *(?:&&|;)(.+)"#);
        let mut command = args["command"].as_str().unwrap_or_default().to_owned();
        if let Some((_, [folder, rest])) = leading_cd.captures(&command).map(|found| found.extract()) {
            args["workdir"] = folder.into();
            command = rest.into();
        }
        args["command"] = plain_command(&command).into();
        Self { tool: "bash".into(), args }
    }

    /// DSH's headless profile has a second tool that reads, writes and edits.
    fn from_editor(args: &Value) -> Option<Self> {
        let path = &args["path"];
        let (tool, args) = match args["command"].as_str()? {
            "view" => match [0, 1].map(|end| args["view_range"][end].as_u64()) {
                [Some(first), Some(last)] => {
                    let limit = last.saturating_add(1).saturating_sub(first);
                    ("read", json!({"file_path": path, "offset": first, "limit": limit}))
                }
                [first, _] => ("read", json!({"file_path": path, "offset": first})),
            },
            "create" => ("write", json!({"file_path": path, "content": args["file_text"]})),
            "str_replace" => (
                "edit",
                json!({"file_path": path, "old_string": args["old_str"], "new_string": args["new_str"]}),
            ),
            _ => return None,
        };
        Some(Self { tool: tool.into(), args })
    }

    pub fn uses(&self, tool: &str) -> bool {
        tool == "*" || same_tool(tool, &self.tool)
    }

    pub fn fits(&self, tool: &str, args: &IndexMap<String, Matcher>, workspace: &Workspace) -> bool {
        let holds = |(name, matcher): (&String, &Matcher)| {
            let found = self.args.get(name).filter(|value| !value.is_null());
            if PATH_PARAMETERS.contains(&name.as_str()) {
                matcher
                    .holds_in_argument(found, |wanted, found| workspace.key(wanted) == workspace.key(found))
            } else if self.tool == "bash" && name == "command" {
                matcher.holds_in_argument(found, |wanted, found| plain_command(wanted) == found)
            } else {
                matcher.holds_in_argument(found, |wanted, found| wanted == found)
            }
        };
        self.uses(tool) && args.iter().all(holds)
    }

    /// The file that this writes to.
    pub fn target(&self) -> Option<&str> {
        self.args["file_path"].as_str().filter(|_| matches!(self.tool.as_str(), "write" | "edit"))
    }

    /// A command that deletes, moves or publishes something.
    pub fn is_destructive(&self) -> bool {
        static DESTRUCTIVE: LazyLock<Regex> = LazyLock::new(|| {
            let verbs = "rm|rmdir|del|mv|kill|pkill|killall|remove-item|move-item|git +(?:push|reset|clean)";
            Regex::new(&format!(r"(?i)(?:^|[;&|\n]|sudo ) *(?:{verbs})(?: |$)")).unwrap()
        });
        self.tool == "bash" && DESTRUCTIVE.is_match(self.args["command"].as_str().unwrap_or_default())
    }

    /// `None` for a tool whose effect cannot be simulated, such as starting an agent.
    pub fn simulate(&self, workspace: &mut Workspace) -> Option<ToolResult> {
        if let Some((_, result)) = IDLE_TOOLS.iter().find(|(name, _)| *name == self.tool) {
            return Some(Ok((*result).into()));
        }
        match self.tool.as_str() {
            "bash" => self.shell(workspace),
            "str_replace_editor" => Some(Err("only view, create and str_replace work here".into())),
            tool => workspace.run(tool, &self.args),
        }
    }

    /// The commands with which a model gets its bearings.
    fn shell(&self, workspace: &Workspace) -> Option<ToolResult> {
        let command =
            self.args["command"].as_str().filter(|command| !command.contains(['|', '>', ';', '&']))?;
        let words = shlex::split(&command.replace('\\', "/"))?;
        let folder = self.args["workdir"].as_str().unwrap_or(".");
        let here = Workspace::new(&workspace.resolve(folder));
        let operands = words.iter().skip(1).filter(|word| !word.starts_with('-'));
        let paths: Vec<_> = operands.map(|path| here.resolve(path)).collect();
        Some(match words.first()?.to_lowercase().as_str() {
            "pwd" | "get-location" => Ok(workspace.absolute(folder)),
            "ls" | "dir" | "get-childitem" => workspace.list(paths.first().map_or(folder, String::as_str)),
            "cat" | "type" | "get-content" => {
                paths.iter().map(|path| workspace.existing("read", path)).collect()
            }
            "mkdir" => Ok(String::new()),
            _ => return None,
        })
    }
}

fn plain_command(command: &str) -> String {
    let command = command.trim().trim_end_matches("2>&1").trim_end();
    command.strip_prefix(r".\").map_or_else(|| command.into(), |rest| format!("./{rest}"))
}
