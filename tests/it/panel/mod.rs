//! The panel's calls, made as its page makes them. `live/panel.rs` clicks through the page itself.

mod door;
mod jobs;
mod settings;

use reqwest::Method;
use serde_json::{Value, json};

use crate::proxy::Served;
use crate::sim::{MODEL, Sim};
use crate::support::Bench;
use crate::trim::conversation::{Conversation, tool_names};

struct Page(Served);

impl Page {
    /// Without `--endpoint`, so `config` must name the server.
    fn with_config(bench: Bench, config: &str) -> Self {
        bench.config(config);
        let command = bench.bare_command(["serve", "--listen", "127.0.0.1:0"]);
        let mut process = crate::support::Running::start(command);
        let url = process.wait_for_match(r"http://127\.0\.0\.1:\d+");
        Self(Served { bench, process, url })
    }

    async fn try_call(&self, name: &str, body: Value) -> Result<Value, Value> {
        let request = self.0.request(Method::POST, &format!("/api/{name}")).header("origin", &self.0.url);
        let response = request.json(&body).send().await.unwrap();
        let (is_ok, value) = (response.status().is_success(), response.json().await.unwrap());
        if is_ok { Ok(value) } else { Err(value) }
    }

    async fn call(&self, name: &str, body: Value) -> Value {
        self.try_call(name, body).await.unwrap()
    }

    async fn get(&self, name: &str) -> Value {
        self.call(name, json!({})).await
    }

    async fn start(&self, work: Value) -> Result<Value, Value> {
        let after = self.get("status").await["job"]["id"].as_u64().unwrap_or(0);
        self.try_call("start", json!({"after": after, "work": work})).await
    }

    async fn job_when(&self, reached: impl Fn(&Value) -> bool) -> Value {
        for _ in 0..6000 {
            let job = self.get("status").await["job"].take();
            if reached(&job) {
                return job;
            }
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
        panic!("the job hangs");
    }

    async fn ended(&self) -> Value {
        self.job_when(|job| job["state"] != "running").await
    }

    async fn run(&self, work: Value) -> Value {
        self.start(work).await.unwrap();
        self.ended().await
    }

    async fn save(&self, changes: Value) -> Result<Value, Value> {
        let revision = self.get("settings").await["revision"].take();
        self.try_call("save", json!({"revision": revision, "changes": changes})).await
    }

    fn config(&self) -> String {
        self.0.bench.read(self.0.bench.home().join("config.toml"))
    }
}

fn served(sim: &Sim) -> Value {
    json!({"endpoint": sim.url(), "model": MODEL})
}

#[track_caller]
fn assert_says(value: &Value, text: &str) {
    assert!(value.to_string().contains(text), "expected {text:?} in {value:#}");
}

#[tokio::test]
async fn a_request_shows_with_its_saving_and_both_of_its_forms() {
    let sim = Sim::ollama().start();
    let page = Page(Served::before(&sim));
    page.0.ask(&Conversation::new("fix the build")).await;

    let request = page.get("status").await["requests"][0].take();
    assert!(request["saving"]["afterBytes"].as_u64() < request["saving"]["beforeBytes"].as_u64());
    let both = page.call("request", json!({"id": request["id"]})).await;
    assert!(tool_names(&both["before"]).contains(&"web_search"));
    assert_eq!(json!(tool_names(&both["after"])), request["saving"]["keptTools"]);
    assert_says(&page.try_call("request", json!({"id": 99})).await.unwrap_err(), "no longer kept");
}

#[tokio::test]
async fn servers_come_with_their_models_or_with_what_is_wrong() {
    let (sim, closed) = (Sim::ollama().start(), crate::support::ClosedPort::reserve());
    let page = Page::with_config(Bench::new(&sim), &format!("endpoint = '{}'", sim.url()));
    let listed = page.call("servers", json!({"also": closed.url()})).await["servers"].take();
    assert_eq!((&listed[0]["kind"], &listed[0]["models"][0]["id"]), (&json!("ollama"), &json!(MODEL)));
    assert!(listed[0]["latencyMs"].as_f64() > Some(0.0));
    assert!(listed[1]["problem"]["hint"].is_string(), "{listed:#}");
    assert!(sim.chats().is_empty());
}
