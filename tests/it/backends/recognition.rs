//! Telling servers apart, and finding them.

use dsh_bench::backend::{Access, Endpoint, Error, Kind, discover};
use serde_json::json;

use super::{ask, connect, connect_to};
use crate::sim::{Flavour, Sim};
use crate::support::ClosedPort;

fn web_site() -> Sim {
    Sim::openai().route("/v1/models", 404, json!("<h1>Not found</h1>")).start()
}

#[tokio::test]
async fn each_flavour_is_known_by_its_replies_with_or_without_v1() {
    for flavour in Flavour::ALL {
        let sim = Sim::of(flavour).start();
        for suffix in ["", "/", "/v1", "/v1/"] {
            assert_eq!(connect_to(&(sim.url() + suffix), None).await.unwrap().kind().id(), flavour.kind());
        }
    }
}

#[tokio::test]
async fn an_ollama_with_no_models_is_still_ollama() {
    let sim = Sim::ollama().without_models().start();
    let backend = connect(&sim).await;
    assert_eq!(backend.kind(), Kind::Ollama);
    assert!(backend.models().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_version_route_alone_does_not_make_an_ollama() {
    let sim = Sim::openai().route("/api/version", 200, json!({"version": "0.6.5"})).start();
    assert_eq!(connect(&sim).await.kind(), Kind::Openai);
}

#[tokio::test]
async fn llama_server_is_known_by_its_props_when_the_owner_is_hidden() {
    let sim = Sim::llama().route("/v1/models", 200, json!({"data": [{"id": "m", "owned_by": "me"}]})).start();
    assert_eq!(connect(&sim).await.kind(), Kind::Llamacpp);
}

#[tokio::test]
async fn a_closed_port_a_web_site_and_a_loading_server_are_told_apart() {
    let (closed, site, loading) = (ClosedPort::reserve(), web_site(), Sim::llama().starting(true).start());
    assert!(matches!(connect_to(&closed.url(), None).await, Err(Error::Unreachable { .. })));
    assert!(matches!(connect_to(&site.url(), None).await, Err(Error::NotABackend { .. })));
    assert!(matches!(connect_to(&loading.url(), None).await, Err(Error::Loading)));
}

#[tokio::test]
async fn an_open_model_list_does_not_hide_that_a_key_is_needed() {
    for flavour in Flavour::ALL {
        let sim = Sim::of(flavour).api_key("right-key").start();
        for key in [None, Some("wrong-key")] {
            let listed = async { connect_to(&sim.url(), key).await?.models().await }.await;
            assert!(matches!(listed, Err(Error::RefusedKey)), "{flavour:?}: {listed:?}");
        }
        let backend = connect_to(&sim.url(), Some("right-key\r\n")).await.unwrap();
        assert_eq!(backend.kind().id(), flavour.kind());
        assert_eq!(backend.chat(&ask("Hi")).await.unwrap().content, "Hello from the simulator.");
    }
}

#[tokio::test]
async fn discovery_keeps_model_servers_in_order_and_skips_the_rest() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (closed, site) = (ClosedPort::reserve(), web_site());
    let (vllm, loading) = (Sim::vllm().start(), Sim::llama().starting(true).start());
    let ports =
        [silent.local_addr().unwrap().port(), vllm.port(), closed.port(), site.port(), loading.port()];

    let found = discover(&ports.map(Endpoint::loopback), &Access::default()).await;
    let [(first, Ok(backend)), (second, Err(Error::Loading))] = &found[..] else { panic!("{found:?}") };
    assert_eq!(
        (first.to_string(), backend.kind(), second.to_string()),
        (vllm.url(), Kind::Vllm, loading.url())
    );
}

#[tokio::test]
async fn discovery_shows_the_key_only_to_servers_that_need_it() {
    let (site, llama, vllm) =
        (web_site(), Sim::llama().api_key("key-1").start(), Sim::vllm().api_key("key-1").start());
    let access = Access { api_key: Some("key-1".into()), ..Access::default() };

    let found = discover(&[site.port(), llama.port(), vllm.port()].map(Endpoint::loopback), &access).await;
    assert_eq!(found.len(), 2);
    for (_, backend) in found {
        backend.unwrap().chat(&ask("Hi")).await.unwrap();
    }
    assert!(site.requests().iter().all(|request| !request.headers.contains_key("authorization")));
}
