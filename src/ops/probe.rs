//! Start our MCP server and ask it for its tools, as DSH does.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};

const PATIENCE: Duration = Duration::from_secs(20);
const LARGEST_REPLY: u64 = 1 << 20;

/// A running MCP server. It ends on drop.
pub struct McpServer {
    pub tools: Vec<String>,
    _process: Child,
}

impl McpServer {
    /// Starts it with the environment that DSH would give it, and lists its tools.
    pub async fn start(program: &str, args: &[String]) -> Result<Self> {
        let is_withheld = |name: &str| {
            name.starts_with("DSH_")
                || ["KEY", "TOKEN", "SECRET", "PASSWORD"].iter().any(|word| name.contains(word))
        };
        let passed_on =
            std::env::vars_os().filter(|(name, _)| !is_withheld(&name.to_string_lossy().to_uppercase()));
        // DSH also runs a `.cmd` shim by its bare name, which `Command` would not find.
        let found = which::which(program).unwrap_or_else(|_| program.into());
        let mut process = (Command::new(found).args(args).env_clear().envs(passed_on))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("can't run {program}"))?;
        match tokio::time::timeout(PATIENCE, list_tools(&mut process)).await {
            Ok(Some(tools)) => Ok(Self { tools, _process: process }),
            Ok(None) => {
                let output = tokio::time::timeout(PATIENCE, process.wait_with_output()).await??;
                bail!("it listed no tools: {}", String::from_utf8_lossy(&output.stderr).trim())
            }
            Err(_) => bail!("it did not answer within {} s", PATIENCE.as_secs()),
        }
    }
}

async fn list_tools(process: &mut Child) -> Option<Vec<String>> {
    let stdin = process.stdin.as_mut()?;
    let mut lines = BufReader::new(process.stdout.as_mut()?.take(LARGEST_REPLY)).lines();
    let client = json!({"name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION")});
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
    let mut reply = Value::Null;
    for message in [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/list"}),
    ] {
        stdin.write_all(format!("{message}\n").as_bytes()).await.ok()?;
        while message.get("id").is_some_and(|id| reply["id"] != *id) {
            reply = serde_json::from_str(&lines.next_line().await.ok()??).ok()?;
        }
    }
    reply["result"]["tools"].as_array()?.iter().map(|tool| tool["name"].as_str().map(Into::into)).collect()
}
