//! The MCP server between real clients and a real model.

use serde_json::json;

use super::{Dsh, Server, python, repo};
use crate::mcp::{LOG, assert_has, classify};
use crate::sim::{Answer, MODEL, Sim};
use crate::support::{Bench, Running};

const PROGRAM: &str = env!("CARGO_BIN_EXE_dsh-bench");

fn arguments(bench: &Bench) -> [String; 3] {
    ["mcp".into(), format!("--endpoint={}", bench.endpoint()), format!("--home={}", bench.home().display())]
}

/// The labels are a tiny model's, so only the host's part is checked.
fn assert_classified(result: &str, bench: &Bench) {
    assert_has(
        result,
        &["300 of 300 matched lines covered", "200× app.log:1", "100× app.log:2", "smol:135M"],
    );
    assert!(!result.contains("unclassified"), "{result}");
    assert!(bench.json(["stats"])["outputTokens"].as_u64() > Some(0));
}

#[test]
#[ignore = "needs DSH, Ollama and a model"]
fn dsh_delegates_to_a_real_model() {
    let server = Server::ollama();
    let bench = Bench::at(&server.url());
    let cloud =
        Sim::openai().window(131_072).respond(|chat| match chat.messages.last().unwrap().role.as_str() {
            "tool" => Answer::text(chat.last()),
            _ if chat.tools.is_empty() => Answer::text("A title"),
            _ => Answer::call("mcp__bench__subagent_local", classify("app.log")),
        });
    let cloud = cloud.start();
    let route = json!({"api": "openai-completions", "baseURL": format!("{}/v1", cloud.url()),
        "headers": {"Authorization": "Bearer local"}, "models": [{"id": MODEL, "contextWindow": 131_072, "maxTokens": 4096}]});
    let patch = json!([
        {"id": "llm-pi-ai", "config": {"providers": {"scripted": route}}},
        {"id": "agent-default-model", "config": {"provider": "scripted", "model": MODEL}},
        dsh_bench::dsh::rows::mcp_server(PROGRAM, &arguments(&bench)),
    ]);
    let dsh = Dsh::with_patch(&patch.to_string());
    bench.write(dsh.dir().join("app.log"), LOG.repeat(100));
    assert_classified(&dsh.ask("Group the errors in app.log").ok().stdout, &bench);
    let offered = |name: &&str| name.starts_with("mcp__bench__");
    assert!(cloud.chats().iter().any(|chat| chat.tool_names().into_iter().filter(offered).count() == 5));
}

#[test]
#[ignore = "needs the Python MCP client, llama-server and a model"]
fn the_official_python_client_delegates_to_a_real_model() {
    let server = Server::llama(&["-c", "2048"]);
    let bench = Bench::at(&server.url());
    bench.write("app.log", LOG.repeat(100));
    let mut client = python();
    client.arg(repo("tests/it/live/mcp_client.py")).current_dir(bench.dir());
    client.args(["subagent_local", &classify("app.log").to_string(), PROGRAM]).args(arguments(&bench));
    let reply = Running::start(client).finish().ok().json();
    assert_eq!((reply["tools"].as_array().unwrap().len(), &reply["isError"]), (5, &json!(false)), "{reply}");
    assert_classified(reply["text"].as_str().unwrap(), &bench);
}
