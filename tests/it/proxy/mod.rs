//! `dsh-bench serve` in front of simulated backends.

mod door;
mod guard;
mod streaming;
mod window;

use serde_json::Value;

use crate::sim::Sim;
use crate::support::{Bench, Running};
use crate::trim::conversation::Conversation;

/// A proxy process on a port of its own.
pub struct Served {
    pub bench: Bench,
    pub process: Running,
    /// Without `/v1`.
    pub url: String,
}

impl Served {
    pub fn before(sim: &Sim) -> Self {
        Self::start(Bench::new(sim), &[])
    }

    pub fn configured(sim: &Sim, config: &str) -> Self {
        let bench = Bench::new(sim);
        bench.config(config);
        Self::start(bench, &[])
    }

    pub fn start(bench: Bench, flags: &[&str]) -> Self {
        let mut process = bench.spawn(["serve", "--listen", "127.0.0.1:0"].iter().chain(flags));
        let url = process.wait_for_match(r"http://127\.0\.0\.1:\d+");
        Self { bench, process, url }
    }

    pub fn request(&self, method: reqwest::Method, path: &str) -> reqwest::RequestBuilder {
        reqwest::Client::builder().no_proxy().build().unwrap().request(method, format!("{}{path}", self.url))
    }

    pub fn posting(&self, body: impl Into<reqwest::Body>) -> reqwest::RequestBuilder {
        self.request(reqwest::Method::POST, "/v1/chat/completions").body(body)
    }

    pub async fn get(&self, path: &str) -> Value {
        self.request(reqwest::Method::GET, path).send().await.unwrap().json().await.unwrap()
    }

    pub async fn ask(&self, request: &Conversation) -> Heard {
        let response = self.posting(request.json()).send().await.unwrap();
        Heard::of(response.status().as_u16(), response.text().await.unwrap())
    }
}

/// A reply as a client puts it together, streamed or not.
#[derive(Debug, Default)]
pub struct Heard {
    pub status: u16,
    pub raw: String,
    pub text: String,
    pub thinking: String,
    /// Names with arguments.
    pub calls: Vec<(String, Value)>,
    pub finish: String,
    pub error: Value,
    pub usage: Value,
}

impl Heard {
    fn of(status: u16, raw: String) -> Self {
        let mut heard = Self { status, ..Self::default() };
        let documents = raw.lines().map(|line| line.strip_prefix("data: ").unwrap_or(line));
        for json in documents.filter(|line| line.starts_with('{')) {
            let mut document: Value = serde_json::from_str(json).unwrap();
            (heard.error, heard.usage) = (document["error"].take(), document["usage"].take());
            let choice = &document["choices"][0];
            let message = choice.get("delta").unwrap_or(&choice["message"]);
            let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
            heard.text += &text(&message["content"]);
            heard.thinking += &text(&message["reasoning_content"]);
            heard.finish += &text(&choice["finish_reason"]);
            for call in message["tool_calls"].as_array().into_iter().flatten() {
                assert_ne!(text(&call["id"]), "");
                let arguments = serde_json::from_str(&text(&call["function"]["arguments"])).unwrap();
                heard.calls.push((text(&call["function"]["name"]), arguments));
            }
        }
        Self { raw, ..heard }
    }

    /// As DSH tells it: by the text, in a 400 or in the stream.
    pub fn is_overflow(&self) -> bool {
        let says_so =
            self.error["message"].as_str().is_some_and(|text| text.contains("context_length_exceeded"));
        says_so && self.finish.is_empty() && self.calls.is_empty()
    }
}

fn task() -> Conversation {
    Conversation::new("Fix the bug.")
}

/// A request from a client other than DSH.
fn plain(text: &str) -> Conversation {
    Conversation(serde_json::json!({"model": crate::sim::MODEL, "messages": []})).says("user", text)
}
