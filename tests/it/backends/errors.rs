//! Chat calls that fail, each with the error that names its cause.

use dsh_bench::backend::{ChatRequest, Error};
use serde_json::json;

use super::{ask, chat, connect_to};
use crate::sim::{Answer, Fault, Flavour, Overflow, Sim};

/// 1013 tokens with its template.
fn long_request() -> ChatRequest {
    ask(&"word".repeat(1000))
}

#[tokio::test]
async fn overflow_is_known_in_every_wording_with_only_the_true_numbers() {
    let both = (Some(1013), Some(512));
    for (server, numbers) in [
        (Sim::ollama(), (None, None)),
        (Sim::ollama().overflow(Overflow::CutToHalf), both),
        (Sim::llama(), both),
        (Sim::vllm(), (None, Some(512))),
        (Sim::vllm().reserving_output(), (None, Some(512))),
        (Sim::lm_studio(), both),
        (Sim::lm_studio().overflow(Overflow::ErrorUnder200), both),
        (Sim::openai(), both),
    ] {
        let result = chat(server.window(512), &long_request()).await;
        assert!(
            matches!(result, Err(Error::Overflow { prompt, window }) if (prompt, window) == numbers),
            "{result:?}"
        );
    }
}

#[tokio::test]
async fn rarer_wordings_of_overflow_are_known_too() {
    for (status, message) in [
        (400, "the prompt is longer than the context length currently available to the model"),
        (400, "input length (9000 tokens) exceeds the model's maximum context length (8192 tokens)"),
        (400, "max_tokens=9000 cannot be greater than max_model_len=8192."),
        (400, r#"predict request returned 400: {"error":{"type":"exceed_context_size_error"}}"#),
        (500, "Context size has been exceeded."),
    ] {
        let result = chat(Sim::openai().always(Answer::error(status, message)), &ask("Hi")).await;
        assert!(matches!(result, Err(Error::Overflow { .. })), "{message}: {result:?}");
    }
    let timeout =
        chat(Sim::ollama().always(Answer::error(500, "context deadline exceeded")), &ask("Hi")).await;
    assert!(matches!(timeout, Err(Error::Server { status: 500, .. })), "{timeout:?}");
}

#[tokio::test]
async fn a_plain_call_to_ollama_shows_the_silent_cut_in_its_count() {
    let request = ChatRequest { plain: true, ..long_request() };
    assert_eq!(chat(Sim::ollama().window(512), &request).await.unwrap().finish.tokens.prompt, Some(512));
}

#[tokio::test]
async fn a_stream_with_nothing_in_it_is_no_answer() {
    let result = chat(Sim::lm_studio().window(512).overflow(Overflow::EmptyStream), &long_request()).await;
    assert!(matches!(result, Err(Error::BrokenStream(_))), "{result:?}");
}

#[tokio::test]
async fn an_error_after_status_200_fails_the_call() {
    for (flavour, plain) in
        Flavour::ALL.map(|flavour| (flavour, false)).into_iter().chain([(Flavour::Ollama, true)])
    {
        let answer = Answer::text("The first half of it").fault(Fault::Error(2, "CUDA out of memory"));
        let result = chat(Sim::of(flavour).always(answer), &ChatRequest { plain, ..ask("Hi") }).await;
        let Err(Error::BrokenStream(message)) = result else { panic!("{flavour:?}: {result:?}") };
        // Ollama's `/v1` loses the text.
        assert_eq!(message.contains("out of memory"), !plain, "{message}");
    }
}

#[tokio::test]
async fn an_empty_reply_and_one_that_was_all_thinking_are_told_apart() {
    for flavour in Flavour::ALL {
        let empty = chat(Sim::of(flavour).always(Answer::text(" \n")), &ask("Hi")).await;
        assert!(matches!(empty, Err(Error::EmptyReply)), "{empty:?}");
        let pondering = Answer::text("42").thinking("Let me see. ".repeat(100));
        let thinking = chat(Sim::of(flavour).always(pondering), &ask("Hi")).await;
        assert!(matches!(thinking, Err(Error::ThinkingOnly)), "{thinking:?}");
    }
}

#[tokio::test]
async fn refused_tools_are_a_result_of_their_own() {
    let request = ask("Hi").with_tools(&[json!({"type": "function", "function": {"name": "read"}})]);
    for flavour in Flavour::ALL {
        let result = chat(Sim::of(flavour).without_tools(), &request).await;
        assert!(
            matches!(&result, Err(error @ Error::ToolsRefused(_)) if !error.is_transient()),
            "{result:?}"
        );
    }
}

#[tokio::test]
async fn a_model_that_has_gone_is_unknown() {
    for server in [Sim::ollama(), Sim::vllm(), Sim::lm_studio(), Sim::openai()] {
        let result = chat(server.named("other"), &ask("Hi")).await;
        assert!(matches!(result, Err(Error::UnknownModel { .. })), "{result:?}");
    }
}

#[tokio::test]
async fn only_failures_that_may_pass_are_transient() {
    for (status, transient) in [(400, false), (401, false), (429, true), (500, true), (503, true)] {
        let error = chat(Sim::vllm().always(Answer::error(status, "busy")), &ask("Hi")).await.unwrap_err();
        assert_eq!(error.is_transient(), transient, "{status}");
    }
}

#[tokio::test]
async fn a_key_that_the_server_quotes_is_not_repeated() {
    const KEY: &str = "sk-0123456789abcdef";
    // The second quote straddles the point at which a long message is cut.
    let quotes = [
        format!("no quota for {KEY}"),
        format!("{}{KEY}", "x".repeat(385)),
        format!("{KEY} does not support tools"),
    ];
    for quote in quotes {
        let in_stream = format!("data: {}\n\n", json!({"error": quote}));
        for answer in [Answer::error(429, &quote), Answer::raw(200, in_stream)] {
            let sim = Sim::openai().always(answer).start();
            let backend = connect_to(&sim.url(), Some(KEY)).await.unwrap();
            let error = backend.chat(&ask("Hi")).await.unwrap_err();
            assert!(!format!("{error} {error:?} {backend:?}").contains("sk-0123"), "{error}");
        }
    }
}

#[tokio::test]
async fn an_error_page_is_cut_to_one_short_line() {
    let page = format!("\x1b[2J<html>\n{}", "Bad gateway ".repeat(1000));
    let shown = chat(Sim::openai().always(Answer::raw(502, page)), &ask("Hi")).await.unwrap_err().to_string();
    assert!(shown.contains("502") && shown.len() < 500 && !shown.contains(char::is_control), "{shown:?}");
}
