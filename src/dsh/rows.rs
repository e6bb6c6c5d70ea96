//! The rows and files that `setup` gives DSH beside the route.

use std::path::Path;

use serde_json::{Value, json};

use super::yaml;
use crate::launch::shell::Shell;

pub const MCP_ROW: &str = "dsh-bench-mcp";
pub const MCP_PACKAGE: &str = "dsh-mcp-client";
pub const HOOK_ROW: &str = "dsh-bench-hooks";
pub const HOOK_PACKAGE: &str = "dsh-hooks-claude-code";
pub const PRESETS_ROW: &str = "agent-presets";
pub const LEAN_PRESET: &str = "dsh-bench-lean";

/// Has `dsh-bench mcp` serve the proxy too.
pub const PROXY_FLAG: &str = "--proxy";
/// Has `dsh-bench mcp` start the model server.
pub const LAUNCH_FLAG: &str = "--launch";

/// DSH's own limit is a minute, and a large delegation on a laptop takes far longer.
const TOOL_CALL_SECONDS: u64 = 600;
const HOOK_SECONDS: u64 = 5;

/// Headless has no presets. Without these it is left with the eight tools.
const BEYOND_THE_EIGHT: [&str; 12] = [
    "tool-jobs",
    "tool-skill",
    "tool-goal",
    "plan-mode",
    "tool-subagent-control",
    "tool-subagent-list-agents",
    "tool-subagent",
    "tool-subagent-fork",
    "tool-workflow",
    "tool-ralph",
    "tool-str-replace-editor",
    "tool-web",
];

fn plugin(id: &str, package: &str, config: Option<Value>) -> Value {
    let mut row = json!({"id": id, "name": format!("@deepseek-ai/{package}")});
    if let Some(config) = config {
        row["config"] = config;
    }
    row
}

/// DSH removes `DSH_BENCH_HOME` from the environment, so the home is an argument.
pub fn mcp_args(home: &Path) -> Vec<String> {
    ["mcp", "--home", &home.to_string_lossy(), "--timeout", &format!("{TOOL_CALL_SECONDS}s")]
        .map(String::from)
        .into()
}

pub fn mcp_server(program: &str, args: &[String]) -> Value {
    let config = json!({"serverName": "bench", "transport": "stdio", "command": program, "args": args,
        "toolCallTimeoutMs": TOOL_CALL_SECONDS * 1000});
    json!({"insert": [plugin(MCP_ROW, MCP_PACKAGE, Some(config))]})
}

pub fn hook(hooks_file: &Path) -> Value {
    json!({"insert": [plugin(HOOK_ROW, HOOK_PACKAGE, Some(json!({"configPath": hooks_file.to_string_lossy()})))]})
}

/// The file that the hook row names. DSH gives the command to its shell.
pub fn hooks_file(words: &[&str]) -> String {
    let command =
        json!({"type": "command", "command": Shell::NATIVE.line(&[], words), "timeout": HOOK_SECONDS});
    format!("{:#}\n", json!({"hooks": {"PostToolUse": [{"matcher": "read", "hooks": [command]}]}}))
}

pub fn lean_headless_rows() -> impl Iterator<Item = Value> {
    BEYOND_THE_EIGHT.iter().map(|id| json!({"id": id, "disabled": true}))
}

/// The eight-tool preset for the profiles with a UI: each file's name in the preset's folder, and its text.
pub fn lean_preset_files() -> [(&'static str, String); 2] {
    let own = |id: &str, config| plugin(id, &format!("dsh-{id}"), config);
    let pruner = plugin("tool-result-pruner", "dsh-compaction-tool-result-pruner", None);
    let persona = "You are a coding agent powered by the {{model}} model. Your working directory is {{cwd}}.";
    let rows = [
        own("persona", Some(json!({"text": persona}))),
        own("agent-instructions", Some(json!({"maxBytes": 65536}))),
        own("tool-fs", None),
        own("tool-fs-search", Some(json!({"sampleOverCapGlobResults": false}))),
        own(if cfg!(windows) { "tool-pwsh" } else { "tool-bash" }, None),
        own("tool-todo", Some(json!({"allowParallelInProgress": true}))),
        json!({"id": "compaction", "name": "cordis:group", "group": true,
            "isolate": {"compaction": true, "toolResultPruner": true},
            "config": [own("compaction-basic", None), pruner]}),
    ];
    let about = "name: Lean\ndescription: Eight tools, for a local model. 八个工具，适合本地模型。\n";
    [("preset.yml", about.to_owned()), ("agent.cordis.yml", yaml::document(&rows))]
}
