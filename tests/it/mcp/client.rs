//! An MCP client that speaks as DSH does.

use serde_json::{Value, json};

use crate::support::{Bench, Output, Running};

pub struct Client {
    server: Running,
    last_id: u64,
}

impl Client {
    pub fn start(bench: &Bench, options: &[&str]) -> Self {
        Self::greet(bench.spawn(["mcp"].iter().chain(options)))
    }

    pub fn greet(server: Running) -> Self {
        let mut client = Self { server, last_id: 0 };
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
        assert_eq!(client.ask("initialize", hello)["result"]["protocolVersion"], "2025-11-25");
        client.notify("notifications/initialized", json!({}));
        client
    }

    pub fn send_line(&mut self, line: impl std::fmt::Display) {
        self.server.send(format!("{line}\n"));
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send_line(json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    /// Returns the request's id.
    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send_line(json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    #[track_caller]
    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        loop {
            let message: Value = serde_json::from_str(&self.server.next_line()).expect("only JSON on stdout");
            if message["id"] == id {
                return message;
            }
        }
    }

    /// The text of the result, as an error if it is marked as one.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Result<String, String> {
        let result = &self.ask("tools/call", json!({"name": tool, "arguments": arguments}))["result"];
        let text = result["content"][0]["text"].as_str().expect("a text result").into();
        if result["isError"] == true { Err(text) } else { Ok(text) }
    }

    pub fn close(self) -> Output {
        self.server.finish()
    }
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, parts: &[&str]) {
    let text = text.as_ref();
    assert!(parts.iter().all(|part| text.contains(part)), "expected {parts:?} in:\n{text}");
}
