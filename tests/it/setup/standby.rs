use std::net::TcpStream;

use serde_json::json;

use super::Desk;
use crate::sim::{Answer, MODEL, Sim};
use crate::support::{Running, wait_until};

/// The MCP server as DSH starts it, once it has answered `initialize`.
fn open_window(desk: &Desk) -> Running {
    let patch = desk.patch("web");
    let row = &patch.inserted().next().unwrap()["config"];
    let mut command = std::process::Command::new(row["command"].as_str().unwrap());
    command.env_clear().args(row["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap()));
    let mut server = Running::start(command);
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    server.send(format!("{}\n", json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello})));
    assert!(server.next_line().contains("serverInfo"));
    server
}

async fn ask(desk: &Desk) -> String {
    let request = json!({"model": MODEL, "messages": [{"role": "user", "content": "Hi"}]});
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let reply = client.post(format!("http://{}/v1/chat/completions", desk.proxy)).json(&request).send();
    reply.await.unwrap().text().await.unwrap()
}

#[tokio::test]
async fn the_proxy_runs_for_as_long_as_any_dsh_window_does() {
    let sim = Sim::llama().always(Answer::text("from the backend")).start();
    let desk = Desk::new(&sim);
    desk.bench.run(desk.setup(&["--yes"])).ok();
    wait_until("the test's proxy to end", || TcpStream::connect(&desk.proxy).is_err());

    let first = open_window(&desk);
    assert!(ask(&desk).await.contains("from the backend"));
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let panel = client.get(format!("http://{}/", desk.proxy)).send().await.unwrap();
    assert_eq!(panel.headers()["content-type"], "text/html; charset=utf-8");
    let (second, third) = (open_window(&desk), open_window(&desk));
    second.finish().ok();
    assert!(ask(&desk).await.contains("from the backend"));

    assert_eq!(first.finish().ok().stderr, "");
    wait_until("the last window to take over", || TcpStream::connect(&desk.proxy).is_ok());
    assert!(ask(&desk).await.contains("from the backend"));
    desk.bench.run(["doctor"]).ok().prints("the proxy runs");
    third.finish().ok();
    assert!(TcpStream::connect(&desk.proxy).is_err());
}
