//! The MCP server and the proxy, as one profile of DSH would meet them.

use std::path::Path;

use serde_json::Value;

use super::{Findings, Patient};
use crate::dsh::install::Layers;
use crate::dsh::rows::{LAUNCH_FLAG, MCP_ROW, PROXY_FLAG};
use crate::ops::probe::McpServer;
use crate::store::proxy_port::{self, Holder};

const SET_UP: &str = "run `dsh-bench setup`";

pub async fn check(patient: &Patient<'_>, profile: &str, layers: &Layers, findings: &mut Findings) {
    let server =
        layers.inserted().map(|(row, _)| row).find(|row| is_our_server(row)).map(|row| &row["config"]);
    let args: Vec<String> =
        server.and_then(|row| serde_json::from_value(row["args"].clone()).ok()).unwrap_or_default();
    match server.and_then(|row| row["command"].as_str()) {
        Some(program) => mcp(profile, program, &args, findings).await,
        None => findings.warn("mcp", format!("`{profile}` has no MCP server to delegate to"), SET_UP),
    }

    let address = patient.config.proxy.endpoint();
    if !layers.has_route_to(&address) {
        return;
    }
    let is_hosted = args.iter().any(|arg| arg == PROXY_FLAG) && layers.disabled_in(MCP_ROW).is_none();
    match proxy_port::holder(patient.home, patient.config.proxy.listen) {
        Holder::Proxy => findings.ok("proxy", format!("the proxy runs at {address}")),
        Holder::Nobody if is_hosted => {
            findings.ok("proxy", format!("`{profile}` starts the proxy at {address}"))
        }
        Holder::Nobody => findings.fail(
            "proxy",
            format!("`{profile}` has a route to the proxy at {address}, and nothing starts it"),
            format!("{SET_UP}, or keep `dsh-bench serve` running"),
        ),
        Holder::Stranger => findings.fail(
            "proxy",
            format!("another program has {address}, and would get DSH's requests"),
            format!("end it, or {SET_UP} with `--listen 127.0.0.1:PORT`"),
        ),
    }
}

fn is_our_server(row: &Value) -> bool {
    let program = row["config"]["command"].as_str().and_then(|command| Path::new(command).file_stem());
    row["id"] == MCP_ROW || program.is_some_and(|name| name == env!("CARGO_PKG_NAME"))
}

async fn mcp(profile: &str, program: &str, args: &[String], findings: &mut Findings) {
    // A check starts no model server and takes no port.
    let args =
        Vec::from_iter(args.iter().filter(|arg| ![PROXY_FLAG, LAUNCH_FLAG].contains(&arg.as_str())).cloned());
    match McpServer::start(program, &args).await {
        Ok(server) => findings
            .ok("mcp", format!("`{profile}` starts the MCP server, with {} tools", server.tools.len())),
        Err(error) => findings.fail("mcp", format!("the MCP server of `{profile}` fails: {error:#}"), SET_UP),
    }
}
