//! Ask our own two servers whether they work, from outside, as DSH meets them.

use std::net::{SocketAddr, TcpListener};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};

use crate::store::Home;
use crate::store::config::proxy::ProxyConfig;

const MCP_PATIENCE: Duration = Duration::from_secs(20);
const HEALTH_PATIENCE: Duration = Duration::from_secs(3);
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
        let mut process = (Command::new(program).args(args).env_clear().envs(passed_on))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("can't run {program}"))?;
        match tokio::time::timeout(MCP_PATIENCE, list_tools(&mut process)).await {
            Ok(Some(tools)) => Ok(Self { tools, _process: process }),
            Ok(None) => {
                let output = tokio::time::timeout(MCP_PATIENCE, process.wait_with_output()).await??;
                bail!("it listed no tools: {}", String::from_utf8_lossy(&output.stderr).trim())
            }
            Err(_) => bail!("it did not answer within {} s", MCP_PATIENCE.as_secs()),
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

/// Who has the proxy's port.
#[derive(Debug, PartialEq)]
pub enum PortHolder {
    Nobody,
    /// Our proxy with this home.
    Proxy,
    /// Any other program, or our proxy with another home.
    Stranger,
}

pub fn is_free(address: SocketAddr) -> bool {
    TcpListener::bind(address).is_ok()
}

pub async fn port_holder(proxy: &ProxyConfig, home: &Home) -> PortHolder {
    if is_free(proxy.listen) {
        return PortHolder::Nobody;
    }
    let ask = async {
        let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        let mut request =
            client.build()?.get(format!("{}/health", proxy.endpoint())).timeout(HEALTH_PATIENCE);
        if let Some(token) = &proxy.token {
            request = request.bearer_auth(token.expose_secret());
        }
        request.send().await?.json::<Value>().await
    };
    match ask.await {
        Ok(health)
            if health["name"] == env!("CARGO_PKG_NAME")
                && health["home"] == *home.path().to_string_lossy() =>
        {
            PortHolder::Proxy
        }
        _ => PortHolder::Stranger,
    }
}
