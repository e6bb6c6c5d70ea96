//! Who may call, and what never leaves.

use reqwest::Method;
use serde_json::json;

use super::{Page, assert_says, served};
use crate::proxy::Served;
use crate::sim::Sim;
use crate::support::{Bench, free_port};
use crate::trim::conversation::Conversation;

const KEY: &str = "plum-orchard-71";

#[tokio::test]
async fn only_a_post_from_the_page_itself_is_taken() {
    let page = Page(Served::start(Bench::offline(), &[]));
    let status = async |method, origin: Option<&str>| {
        let request = page.0.request(method, "/api/status");
        let request = origin.into_iter().fold(request, |request, origin| request.header("origin", origin));
        request.send().await.unwrap().status().as_u16()
    };
    assert_eq!(status(Method::POST, Some(&page.0.url)).await, 200);
    assert_eq!(status(Method::GET, Some(&page.0.url)).await, 405);
    for origin in [None, Some("null"), Some("http://127.0.0.1:1"), Some("https://example.com")] {
        assert_eq!(status(Method::POST, origin).await, 403, "{origin:?}");
    }
}

#[tokio::test]
async fn the_page_is_served_with_a_policy_that_allows_only_its_own_files() {
    let page = Page(Served::start(Bench::offline(), &[]));
    for (path, media_type) in
        [("/", "text/html"), ("/panel/main.js", "text/javascript"), ("/panel/plots.css", "text/css")]
    {
        let response = page.0.request(Method::GET, path).send().await.unwrap();
        let header = |name| response.headers()[name].to_str().unwrap();
        assert!(header("content-type").starts_with(media_type), "{path}");
        let policy = header("content-security-policy");
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
    }
    assert_eq!(page.0.request(Method::GET, "/panel/config.toml").send().await.unwrap().status(), 404);
}

#[tokio::test]
async fn a_token_guards_the_panel_too() {
    let page = Page(Served::start(Bench::offline(), &["--token", KEY]));
    let open = || page.0.request(Method::GET, "/");
    assert_eq!(open().send().await.unwrap().status(), 401);
    assert_eq!(open().basic_auth("", Some(KEY)).send().await.unwrap().status(), 200);
    assert_says(&page.try_call("status", json!({})).await.unwrap_err(), "invalid_api_key");
}

#[tokio::test]
async fn no_answer_holds_a_key() {
    let sim = Sim::llama().api_key(KEY).start();
    let config = format!(
        "endpoint = '{}'\napi_key = '{KEY}'\n[proxy]\nlisten = '127.0.0.1:{}'\n[launch]\nllama_args = ['--api-key', '{KEY}']\n",
        sim.url(),
        free_port()
    );
    let page = Page::with_config(Bench::new(&sim), &config);
    page.0.ask(&Conversation::new(&format!("my key is {KEY}"))).await;
    let wish = json!({"add": {"served": served(&sim), "profiles": ["web"], "makeDefault": false}});
    let calls = ["status", "settings", "servers", "doctor"].map(|name| (name, json!({})));
    for (name, body) in calls.into_iter().chain([("request", json!({"id": 1})), ("preview", wish)]) {
        let answer = page.call(name, body).await.to_string();
        assert!(!answer.contains(KEY), "{name}: {answer}");
    }
}

#[tokio::test]
async fn a_key_does_not_follow_an_address_that_the_page_names() {
    let (own, other) = (Sim::llama().api_key(KEY).start(), Sim::vllm().start());
    let page = Page::with_config(Bench::new(&own), &format!("endpoint = '{}'\napi_key = '{KEY}'", own.url()));
    assert_eq!(page.run(json!({"test": served(&own)})).await["state"], "done");
    assert_eq!(page.run(json!({"test": served(&other)})).await["state"], "done");
    for endpoint in [json!(other.url()), json!(null)] {
        assert_says(&page.save(json!({"endpoint": endpoint})).await.unwrap_err(), "another server");
    }
    assert!(other.requests().iter().all(|request| !request.headers.contains_key("authorization")));
}

#[tokio::test]
async fn with_an_endpoint_flag_no_other_server_is_contacted() {
    let (own, other) = (Sim::ollama().start(), Sim::ollama().start());
    let page = Page(Served::before(&own));
    assert_says(&page.call("servers", json!({"also": other.url()})).await, "contacts no other");
    assert_says(&page.run(json!({"test": served(&other)})).await, "contacts no other");
    assert!(other.requests().is_empty());
}
