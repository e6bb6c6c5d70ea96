//! The OpenAI side: replies, parameters, failures, slow servers and clients that leave.

use std::time::Duration;

use serde_json::json;

use super::{Served, plain, task};
use crate::sim::{Answer, Fault, Flavour, MODEL, Sim};
use crate::support::wait_until;

#[tokio::test]
async fn every_backend_answers_streamed_and_whole() {
    for flavour in Flavour::ALL {
        let answer =
            Answer::text("先读文件。").thinking("Hm.").and_call("read", json!({"file_path": "读.py"}));
        let sim = Sim::of(flavour).respond(move |_| answer.clone().fault(Fault::Dribble(7))).start();
        let proxy = Served::before(&sim);
        for stream in [true, false] {
            let heard = proxy.ask(&task().with("stream", stream)).await;
            assert_eq!(
                (&*heard.text, &*heard.thinking, &*heard.finish),
                ("先读文件。", "Hm.", "tool_calls"),
                "{heard:?}"
            );
            assert_eq!(heard.calls, [("read".into(), json!({"file_path": "读.py"}))]);
            assert_eq!(heard.usage["prompt_tokens"], sim.chats()[0].prompt_tokens);
            assert_eq!(heard.raw.ends_with("data: [DONE]\n\n"), stream);
        }
        assert_eq!(
            sim.chats()[0].tool_names(),
            ["ask_user_question", "bash", "edit", "job_output", "read", "write"]
        );
        assert_eq!(proxy.get("/v1/models").await["data"][0]["id"], MODEL);
    }
}

#[tokio::test]
async fn thinking_is_off_unless_asked_for() {
    for flavour in [Flavour::Ollama, Flavour::Llama, Flavour::Vllm] {
        let sim = Sim::of(flavour).thinking().start();
        let proxy = Served::before(&sim);
        proxy.ask(&task()).await;
        proxy.ask(&task().with("reasoning_effort", "high")).await;
        assert_eq!(sim.chats().iter().map(|chat| chat.thinking).collect::<Vec<_>>(), [false, true]);
    }
}

#[tokio::test]
async fn parameter_rules_follow_the_config_and_survive_a_broken_one() {
    let sim = Sim::llama().start();
    let mut proxy = Served::before(&sim);
    let request = plain("Hi").with("temperature", 0.9).with("seed", 7);
    for (config, expected) in [
        ("", json!([0.9, null, 4096, 7])),
        ("[proxy]\ntemperature = 0.2\ntop_p = 0.5", json!([0.9, 0.5, 4096, 7])),
        ("[proxy]\ntemperature = 0.2\nmax_tokens = 50\nforce = true", json!([0.2, null, 50, 7])),
        ("[proxy]\ntemprature = 1", json!([0.2, null, 50, 7])),
    ] {
        proxy.bench.config(config);
        proxy.ask(&request).await;
        let body = sim.chats().pop().unwrap().body;
        assert_eq!(json!([body["temperature"], body["top_p"], body["max_tokens"], body["seed"]]), expected);
    }
    proxy.process.wait_for_match("keeping the last good settings.*temprature");
    assert!(proxy.get("/health").await["configError"].as_str().unwrap().contains("line 2"));
}

#[tokio::test]
async fn a_title_never_reaches_the_model() {
    let sim = Sim::ollama().start();
    let proxy = Served::before(&sim);
    let long = "Rename every test in the parser folder so that each says what it checks";
    for (task, title) in
        [(long, "Rename every test in the parser folder so that"), ("修复登录\n详情", "修复登录")]
    {
        let source = format!("Messages:\n{}", json!([{"seq": 1, "text": task}]));
        let request =
            plain("").with("messages", json!([])).says("system", "Create a concise title for this.");
        let heard = proxy.ask(&request.says("user", &source).with("stream", true)).await;
        assert_eq!((&*heard.text, &*heard.finish), (title, "stop"));
    }
    assert!(sim.chats().is_empty());
}

#[tokio::test]
async fn a_silent_backend_is_covered_by_heartbeats_and_cancelled_when_the_client_leaves() {
    let sim = Sim::llama().respond(|_| Answer::text("Late").fault(Fault::Stall(0))).start();
    let mut proxy = Served::configured(&sim, "proxy.heartbeat_seconds = 1");
    let mut response = proxy.posting(task().json()).send().await.unwrap();
    let mut text = String::new();
    while text.matches(": working\n\n").count() < 2 {
        text += std::str::from_utf8(&response.chunk().await.unwrap().unwrap()).unwrap();
    }
    drop(response);
    tokio::task::spawn_blocking(move || {
        wait_until("the backend to be let go", || sim.disconnects() == 1);
        proxy.process.wait_for_match("cancelled");
    })
    .await
    .unwrap();
}

#[tokio::test]
async fn a_client_that_does_not_stream_cancels_too() {
    let sim = Sim::llama().respond(|_| Answer::text("Late").fault(Fault::Stall(0))).start();
    let proxy = Served::before(&sim);
    let asking = tokio::spawn(proxy.posting(plain("Hi").json()).send());
    while sim.chats().is_empty() {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    asking.abort();
    tokio::task::spawn_blocking(move || wait_until("the backend to be let go", || sim.disconnects() == 1))
        .await
        .unwrap();
}

#[tokio::test]
async fn text_arrives_before_the_reply_has_ended() {
    let sim = Sim::llama().respond(|_| Answer::endless().fault(Fault::Stall(2000))).start();
    let proxy = Served::before(&sim);
    let mut response = proxy.posting(task().json()).send().await.unwrap();
    let first = String::from_utf8(response.chunk().await.unwrap().unwrap().into()).unwrap();
    assert!(!super::Heard::of(200, first).text.is_empty());
}

#[tokio::test]
async fn a_reply_that_breaks_off_anywhere_never_passes_for_a_whole_one() {
    for flavour in [Flavour::Ollama, Flavour::Llama] {
        let answer =
            Answer::text("Writing.").and_call("write", json!({"file_path": "a", "content": "All of it"}));
        let whole = answer.clone();
        let sim = Sim::of(flavour).respond(move |_| whole.clone()).start();
        let proxy = Served::before(&sim);
        proxy.ask(&task()).await;
        let reply = String::from_utf8(sim.replies().remove(0)).unwrap();
        let finished_at = reply.find("\"done\":true").or(reply.find("\"finish_reason\":\"tool")).unwrap();
        for at in (0..finished_at).step_by(finished_at / 12) {
            let broken = answer.clone().fault(if at % 2 == 0 { Fault::Cut(at) } else { Fault::Die(at) });
            sim.reconfigure(|sim| sim.respond(move |_| broken.clone()));
            let heard = proxy.ask(&task()).await;
            assert!(heard.calls.is_empty() && heard.finish.is_empty(), "{heard:?}");
            assert!(
                heard.status == 502 || heard.error["message"].as_str().unwrap().starts_with("502 "),
                "{heard:?}"
            );
        }
    }
}

#[tokio::test]
async fn it_starts_before_its_backend_and_says_who_it_is() {
    let sim = Sim::llama().starting(true).start();
    let proxy = Served::before(&sim);
    let health = proxy.get("/health").await;
    assert_eq!([&health["name"], &health["version"]], ["dsh-bench", env!("CARGO_PKG_VERSION")]);
    assert_eq!(health["upstream"], sim.url());
    assert_eq!(proxy.ask(&task()).await.status, 503);
    sim.reconfigure(|sim| sim.starting(false));
    assert_eq!(proxy.ask(&task()).await.finish, "stop");
}

#[tokio::test]
async fn each_request_names_its_model_and_none_goes_to_the_cloud() {
    let sim = Sim::ollama().another_model("other:3b").another_model("far:1t").cloud().start();
    let proxy = Served::before(&sim);
    for (model, status) in [("other:3b", 200), ("absent", 404), ("far:1t", 400), ("big:cloud", 400)] {
        assert_eq!(proxy.ask(&task().with("model", model)).await.status, status, "{model}");
    }
    assert_eq!(sim.chats().iter().map(|chat| chat.model.as_str()).collect::<Vec<_>>(), ["other:3b"]);
}

#[tokio::test]
async fn images_pass_and_bad_requests_say_what_is_wrong() {
    let sim = Sim::ollama().vision().start();
    let proxy = Served::before(&sim);
    let with_part = |part| {
        plain("")
            .with("messages", json!([{"role": "user", "content": [{"type": "text", "text": "See"}, part]}]))
    };
    proxy
        .ask(&with_part(json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}})))
        .await;
    assert_eq!((sim.chats()[0].last(), sim.chats()[0].messages[0].images), ("See", 1));
    for (request, named) in [
        (with_part(json!({"type": "input_audio"})), "input_audio"),
        (plain("").with("messages", json!([])), "`messages`"),
        (plain("Hi").with("n", 2), "`n`"),
        (plain("Hi").with("max_tokens", "many"), "`max_tokens`"),
        (plain("Hi").with("tools", 3), "`tools`"),
    ] {
        let heard = proxy.ask(&request).await;
        assert!(heard.status == 400 && heard.error["message"].as_str().unwrap().contains(named), "{heard:?}");
    }
}
