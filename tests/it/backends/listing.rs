//! What the servers claim about their models.

use dsh_bench::backend::Error;
use serde_json::json;

use super::{ask, connect, facts};
use crate::sim::{Flavour, MODEL, Sim};

#[tokio::test]
async fn the_native_context_is_never_taken_for_the_window() {
    for (flavour, native, window) in [
        (Flavour::Ollama, Some(8192), Some(2048)),
        (Flavour::Llama, Some(8192), Some(2048)),
        (Flavour::Vllm, None, Some(2048)),
        (Flavour::LmStudio, Some(8192), Some(2048)),
        (Flavour::OpenAi, None, None),
    ] {
        let facts = facts(Sim::of(flavour).native(8192).window(2048).loaded(true)).await;
        assert_eq!((facts.native_context, facts.loaded_context), (native, window), "{flavour:?}");
    }
}

#[tokio::test]
async fn a_model_that_is_not_loaded_has_no_window_and_listing_leaves_it_so() {
    for server in [Sim::ollama(), Sim::lm_studio()] {
        let sim = server.loaded(false).start();
        assert_eq!(connect(&sim).await.models().await.unwrap()[0].loaded_context, None);
        assert!(sim.loads().is_empty() && sim.chats().is_empty());
    }
}

#[tokio::test]
async fn capabilities_are_read_and_embedding_models_left_out() {
    for server in [Sim::ollama(), Sim::lm_studio()] {
        let server = server.vision().thinking().another_model("plain:1b").without_tools();
        let sim = server.another_model("embed:1b").capabilities(&["embedding"]).start();
        let models = connect(&sim).await.models().await.unwrap();
        let seen: Vec<_> = models.iter().map(|m| (m.id.as_str(), [m.tools, m.vision, m.thinking])).collect();
        assert_eq!(seen, [(MODEL, [Some(true); 3]), ("plain:1b", [Some(false); 3])]);
    }
}

#[tokio::test]
async fn ollama_shows_digest_persona_and_a_stored_window_capped_to_the_native_one() {
    let digest = "5c".repeat(32);
    let facts =
        facts(Sim::ollama().digest(&digest).persona("You are Mario.").native(8192).num_ctx(99999)).await;
    assert_eq!((facts.digest, facts.persona, facts.configured_context), (Some(digest), true, Some(8192)));
}

#[tokio::test]
async fn llama_servers_empty_digest_is_no_digest() {
    let facts =
        facts(Sim::llama().slots(2).model_path(r"D:\模型\Qwen3-8B-UD-IQ3_XXS-00001-of-00002.gguf")).await;
    assert_eq!((facts.digest, facts.slots, facts.quantization.as_deref()), (None, Some(2), Some("IQ3_XXS")));
}

#[tokio::test]
async fn a_llama_router_is_never_asked_in_a_way_that_loads_a_model() {
    let entry =
        |id: &str, status: &str| json!({"id": id, "owned_by": "llamacpp", "status": {"value": status}});
    let listing = json!({"data": [entry("org/a b", "loaded"), entry("idle", "unloaded")]});
    let sim = Sim::llama().route("/v1/models", 200, listing).start();

    let models = connect(&sim).await.models().await.unwrap();
    assert_eq!([models[0].loaded_context, models[1].loaded_context], [Some(4096), None]);
    let queries: Vec<_> =
        sim.requests().into_iter().map(|r| r.query).filter(|query| !query.is_empty()).collect();
    assert_eq!(queries, ["model=org%2Fa+b&autoload=false"]);
}

#[tokio::test]
async fn an_older_lm_studio_answers_200_to_the_route_that_it_lacks() {
    let unknown = json!({"error": "Unexpected endpoint or method. (GET /api/v1/models)"});
    let facts = facts(Sim::lm_studio().window(2048).route("/api/v1/models", 200, unknown)).await;
    assert_eq!((facts.loaded_context, facts.tools), (Some(2048), Some(true)));
}

#[tokio::test]
async fn cloud_models_behind_loopback_are_remote_and_never_asked_about() {
    let sim = Sim::ollama().another_model("innocent:7b").cloud().another_model("cloud-atlas:7b").start();
    let backend = connect(&sim).await;
    for (name, remote) in [
        ("innocent:7b", true),
        ("unlisted:cloud", true),
        (" unlisted:120B-Cloud ", true),
        ("cloud-atlas:7b", false),
        (MODEL, false),
    ] {
        assert_eq!(backend.model(name).await.unwrap().remote, remote, "{name}");
    }
    let shown: Vec<_> = sim
        .requests()
        .into_iter()
        .filter(|r| r.path == "/api/show")
        .map(|r| r.body["model"].clone())
        .collect();
    assert_eq!(shown, ["cloud-atlas:7b", MODEL]);
}

#[tokio::test]
async fn names_follow_ollamas_rules_and_a_typo_gets_a_suggestion() {
    let sim = Sim::ollama().named("qwen3:latest").another_model("qwen3:8b").start();
    let backend = connect(&sim).await;
    assert_eq!(backend.model("Qwen3").await.unwrap().id, "qwen3:latest");
    let error = backend.model("qwen3:8d").await.unwrap_err();
    assert!(matches!(error, Error::UnknownModel { .. }) && error.hint().contains("`qwen3:8b`"), "{error:?}");
}

#[tokio::test]
async fn the_gpu_share_falls_once_the_window_outgrows_the_card() {
    let sim = Sim::ollama().gpu_context(8192).start();
    let backend = connect(&sim).await;
    assert_eq!(backend.load(MODEL, Some(8192)).await.unwrap().gpu_share, Some(1.0));
    assert!(backend.load(MODEL, Some(32768)).await.unwrap().gpu_share.is_some_and(|share| share < 0.8));
    assert_eq!(facts(Sim::ollama().cpu_only().loaded(true)).await.gpu_share, Some(0.0));
}

#[tokio::test]
async fn a_chosen_window_lasts_until_a_plain_client_calls() {
    let sim = Sim::ollama().start();
    let backend = connect(&sim).await;
    assert_eq!(backend.load(MODEL, Some(16384)).await.unwrap().loaded_context, Some(16384));
    let mut request = ask("Hi");
    request.context = Some(16384);
    backend.chat(&request).await.unwrap();
    request.plain = true;
    backend.chat(&request).await.unwrap();
    assert_eq!(sim.loads(), [(MODEL.into(), 16384), (MODEL.into(), 4096)]);
}

#[tokio::test]
async fn prompts_are_counted_and_rendered_without_generating() {
    for (flavour, counts, renders) in [
        (Flavour::Ollama, false, true),
        (Flavour::Llama, true, true),
        (Flavour::Vllm, true, false),
        (Flavour::LmStudio, false, false),
    ] {
        let sim = Sim::of(flavour).start();
        let (backend, request) = (connect(&sim).await, ask("磁盘 full"));
        let (counted, rendered) = (backend.count_prompt(&request).await, backend.render(&request).await);
        assert_eq!(backend.count_tokens(MODEL, "磁盘 full").await, counts.then_some(4));
        assert!(sim.chats().is_empty());

        backend.chat(&request).await.unwrap();
        let chat = &sim.chats()[0];
        assert_eq!(counted, counts.then_some(chat.prompt_tokens as u32));
        assert_eq!(rendered, renders.then(|| chat.rendered()));
    }
}
