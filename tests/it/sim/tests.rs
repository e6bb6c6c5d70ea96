//! The simulator's own arithmetic, which other tests take on trust.

use serde_json::{Value, json};

use super::{Answer, Fault, Flavour, MODEL, Overflow, Sim, fill, tokens};
use crate::support::wait_until;

async fn post(sim: &Sim, path: &str, body: &Value) -> reqwest::Response {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    client.post(sim.url() + path).json(body).send().await.unwrap()
}

fn ask(text: &str, stream: bool) -> Value {
    json!({"model": MODEL, "messages": [{"role": "user", "content": text}], "stream": stream, "max_tokens": 20})
}

#[test]
fn a_token_is_four_ascii_characters_or_one_other() {
    assert_eq!([tokens(""), tokens("abcde"), tokens("ab磁盘满")], [0, 2, 4]);
}

#[test]
fn a_filled_schema_is_valid() {
    let schema = json!({
        "$defs": {"label": {"enum": ["a", "b"]}},
        "type": "object",
        "required": ["labels", "line", "note"],
        "properties": {
            "labels": {"type": "array", "minItems": 3, "items": {"$ref": "#/$defs/label"}},
            "line": {"type": "integer", "exclusiveMinimum": 7, "maximum": 9},
            "note": {"anyOf": [{"type": "string", "maxLength": 2}, {"type": "null"}]},
        },
    });
    assert!(jsonschema::is_valid(&schema, &fill(&schema)));
}

#[tokio::test]
async fn every_flavour_stops_at_max_tokens() {
    for flavour in Flavour::ALL {
        let sim = Sim::of(flavour).always(Answer::endless()).start();
        let reply: Value = post(&sim, "/v1/chat/completions", &ask("Hi", false)).await.json().await.unwrap();
        assert_eq!(reply["choices"][0]["finish_reason"], "length");
        assert_eq!(reply["usage"]["completion_tokens"], 20);
        assert_eq!(tokens(reply["choices"][0]["message"]["content"].as_str().unwrap()), 20);
    }
}

#[tokio::test]
async fn a_silent_cut_loses_the_start() {
    for (overflow, left) in [(Overflow::CutToWindow, 512), (Overflow::CutToHalf, 258)] {
        let sim = Sim::ollama().window(512).overflow(overflow).start();
        post(&sim, "/api/chat", &ask(&format!("START{}END", " word".repeat(999)), false)).await;
        let chat = &sim.chats()[0];
        assert!(chat.cut && !chat.last().contains("START") && chat.last().ends_with("END"));
        assert_eq!(chat.prompt_tokens, left);
    }
}

#[tokio::test]
async fn a_dying_server_delivers_what_came_before_the_break() {
    let sim = Sim::llama().always(Answer::text("Hello there").fault(Fault::Die(300))).start();
    let mut response = post(&sim, "/v1/chat/completions", &ask("Hi", true)).await;
    let mut received = Vec::new();
    while let Ok(chunk) = response.chunk().await {
        received.extend(chunk.expect("a break, not an end"));
    }
    assert_eq!(received, sim.replies()[0][..300]);
    assert_eq!(sim.disconnects(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_that_hangs_up_is_counted() {
    let sim = Sim::vllm().always(Answer::text("Hello there").fault(Fault::Stall(10))).start();
    drop(post(&sim, "/v1/chat/completions", &ask("Hi", true)).await);
    wait_until("the disconnect", || sim.disconnects() == 1);
}
