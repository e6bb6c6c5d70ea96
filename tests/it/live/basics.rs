//! The backend layer on real Ollama and real llama-server.

use dsh_bench::backend::{ChatRequest, Error, Kind, Message, ToolCall};
use serde_json::{Value, json};

use super::{SMOL, Server};
use crate::backends::connect_to;

fn ask(text: &str, max_tokens: u32) -> ChatRequest {
    ChatRequest { context: Some(512), ..ChatRequest::new(SMOL, vec![Message::user(text)], max_tokens) }
}

/// What the simulator assumes of both servers.
async fn behaves_like_its_simulation(server: Server, kind: Kind) {
    let backend = connect_to(&server.url(), None).await.unwrap();
    let facts = backend.load(SMOL, Some(512)).await.unwrap();
    assert_eq!((backend.kind(), facts.native_context, facts.loaded_context), (kind, Some(8192), Some(512)));
    assert_eq!(facts.tools, Some(true));

    let schema = json!({"type": "object", "properties": {"ok": {"const": "磁盘"}}, "required": ["ok"]});
    let request = ask("Answer in JSON.", 40).with_schema(schema);
    let reply = backend.chat(&request).await.unwrap();
    assert_eq!(serde_json::from_str::<Value>(&reply.content).unwrap(), json!({"ok": "磁盘"}));
    assert!(reply.finish.tokens.output.is_some() && reply.finish.times.prefill.is_some());
    assert!(backend.render(&request).await.unwrap().contains("user\nAnswer in JSON."));
    if kind == Kind::Llamacpp {
        assert_eq!(backend.count_prompt(&request).await, reply.finish.tokens.prompt);
    }

    let overflow = backend.chat(&ask(&"word ".repeat(600), 1)).await;
    assert!(matches!(overflow, Err(Error::Overflow { .. })), "{overflow:?}");

    let mut request = ask("Read it", 1);
    let call = ToolCall { id: "c1".into(), name: "read".into(), arguments: r#"{"path": "a.t"#.into() };
    request.messages.push(Message { calls: vec![call], ..Message::assistant("") });
    request.messages.push(Message::tool("c1", "Error: invalid arguments"));
    assert!(backend.stream(&request).await.unwrap().collect().await.unwrap().is_cut());
}

#[tokio::test]
#[ignore = "needs Ollama and a model"]
async fn ollama_behaves_like_its_simulation() {
    behaves_like_its_simulation(Server::ollama(), Kind::Ollama).await;
}

#[tokio::test]
#[ignore = "needs llama-server and a model"]
async fn llama_server_behaves_like_its_simulation() {
    behaves_like_its_simulation(Server::llama(&["-c", "512"]), Kind::Llamacpp).await;
}

#[tokio::test]
#[ignore = "needs Ollama and a model"]
async fn a_model_that_ollama_stops_for_repeating_gives_a_cut_reply() {
    let server = Server::ollama();
    let backend = connect_to(&server.url(), None).await.unwrap();
    // This tokenizer writes each digit as a token of its own.
    let request = ask("Write zeros.", 200).with_schema(json!({"const": "0".repeat(100)}));
    let reply = backend.chat(&request).await.unwrap();
    assert!(reply.is_cut() && reply.content.len() < 50, "{reply:?}");
}
