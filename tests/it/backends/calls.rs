//! Chat calls that succeed: what is sent, and what is read from the reply.

use std::time::Duration;

use dsh_bench::backend::{ChatRequest, FinishReason, Message, ToolCall};
use serde_json::json;

use super::{ask, chat, connect};
use crate::sim::{Answer, Flavour, Sim};

fn sse(chunks: &[serde_json::Value]) -> Answer {
    Answer::raw(
        200,
        chunks.iter().map(|chunk| format!("data: {chunk}\n\n")).collect::<String>() + "data: [DONE]\n\n",
    )
}

#[tokio::test]
async fn tokens_are_counted_from_usage_and_empty_chunks_are_no_tokens() {
    for flavour in Flavour::ALL {
        let sim = Sim::of(flavour).tokens_per_chunk(4).always(Answer::text("一二三四五六七八")).start();
        let reply = connect(&sim).await.chat(&ask("Count")).await.unwrap();
        let prompt = sim.chats()[0].prompt_tokens as u32;
        assert_eq!((reply.finish.tokens.prompt, reply.finish.tokens.output), (Some(prompt), Some(8)));
        assert_eq!((reply.content.as_str(), reply.arrivals.len()), ("一二三四五六七八", 2));
    }
}

#[tokio::test]
async fn counts_that_a_server_does_not_give_stay_unknown() {
    let tokens = chat(Sim::openai().without_usage(), &ask("Hi")).await.unwrap().finish.tokens;
    assert_eq!([tokens.prompt, tokens.cached, tokens.output], [None; 3]);
}

#[tokio::test]
async fn the_servers_clocks_are_read_in_their_own_units() {
    for server in [Sim::ollama(), Sim::llama()] {
        let finish = chat(server.speed(1000.0, 500.0).always(Answer::text("一二三四五")), &ask("Hi"))
            .await
            .unwrap()
            .finish;
        let millis = |time: Option<Duration>| time.map(|time| (time.as_secs_f64() * 1e3).round() as u32);
        assert_eq!(
            (millis(finish.times.prefill), millis(finish.times.decode)),
            (finish.tokens.prompt, Some(10))
        );
    }
}

#[tokio::test]
async fn loading_is_timed_apart_from_the_prefill() {
    let load = Duration::from_millis(30);
    let times = chat(Sim::ollama().load_time(load), &ask("Hi")).await.unwrap().finish.times;
    assert!(times.load == Some(load) && times.prefill < Some(load / 100), "{times:?}");
}

#[tokio::test]
async fn limits_and_sampling_are_always_sent() {
    for flavour in Flavour::ALL {
        let sim = Sim::of(flavour).always(Answer::endless()).start();
        let reply = connect(&sim).await.chat(&ask("Go on")).await.unwrap();
        assert!(reply.is_cut() && reply.finish.tokens.output == Some(100));
        let body = &sim.chats()[0].body;
        let sampling = body.get("options").unwrap_or(body);
        assert_eq!((&sampling["temperature"], &sampling["top_p"]), (&json!(0.0), &json!(1.0)));
    }
}

#[tokio::test]
async fn an_answer_that_fills_ollamas_window_ends_instead_of_shifting_it() {
    let reply = chat(Sim::ollama().window(64).always(Answer::endless()), &ask("Go on")).await.unwrap();
    let tokens = reply.finish.tokens;
    assert!(reply.is_cut());
    assert_eq!(tokens.prompt.unwrap() + tokens.output.unwrap(), 64);
}

#[tokio::test]
async fn a_cold_request_misses_the_cache_and_a_filled_one_writes_all_its_tokens() {
    for server in [Sim::llama(), Sim::vllm()] {
        let sim = server.start();
        let backend = connect(&sim).await;
        let special = ChatRequest { cold: true, fill: true, ..ask("The same prompt") };
        for request in [&ask("The same prompt"), &ask("The same prompt"), &special] {
            backend.chat(request).await.unwrap();
        }
        assert_eq!(backend.chat(&special).await.unwrap().finish.tokens.output, Some(100));
        assert_eq!(
            Vec::from_iter(sim.chats().iter().map(|chat| chat.cached_tokens > 0)),
            [false, true, false, false]
        );
    }
}

#[tokio::test]
async fn thinking_goes_off_with_each_servers_own_switch() {
    for (server, plain) in
        [(Sim::ollama(), false), (Sim::ollama(), true), (Sim::llama(), false), (Sim::vllm(), false)]
    {
        for think in [false, true] {
            let reply =
                chat(server.clone().thinking(), &ChatRequest { think, plain, ..ask("Hi") }).await.unwrap();
            assert_eq!(
                (!reply.thinking.is_empty(), reply.content.as_str()),
                (think, "Hello from the simulator.")
            );
        }
    }
}

#[tokio::test]
async fn json_that_lm_studio_files_under_reasoning_is_the_answer() {
    let server = Sim::lm_studio().always(Answer::default().thinking(r#"{"ok":true}"#));
    let reply = chat(server, &ask("Hi").with_schema(json!({"type": "object"}))).await.unwrap();
    assert_eq!(reply.content, r#"{"ok":true}"#);
}

#[tokio::test]
async fn schema_images_tools_and_history_reach_every_server() {
    let schema = json!({"type": "object", "properties": {"z": {"type": "integer"}, "a": {"type": "string"}}});
    let tool = json!({"type": "function", "function": {"name": "read", "parameters": schema}});
    let call = ToolCall { id: "c1".into(), name: "read".into(), arguments: r#"{"z":1,"a":"é"}"#.into() };
    let mut request = ask("").with_schema(schema.clone()).with_tools(&[tool]);
    request.messages = vec![
        Message::new("developer", "Be brief."),
        Message { images: vec!["data:image/png;base64,AAAA".into()], ..Message::user("Look") },
        Message { calls: vec![call.clone()], ..Message::assistant("") },
        Message::tool("c1", "A cat"),
    ];
    for flavour in Flavour::ALL {
        let sim = Sim::of(flavour).vision().start();
        let backend = connect(&sim).await;
        backend.chat(&request).await.unwrap();
        let chat = &sim.chats()[0];
        // As text, since the order of a schema's keys is the order in which the model writes them.
        assert_eq!(chat.schema.as_ref().unwrap().to_string(), schema.to_string());
        assert_eq!((chat.system(), chat.messages[1].images, chat.last()), ("Be brief.", 1, "A cat"));
        assert_eq!(
            (chat.tool_names(), &chat.messages[2].calls[0].arguments),
            (vec!["read"], &call.arguments)
        );

        backend.chat(&request).await.unwrap();
        let sent = sim.requests();
        assert_eq!(sent[sent.len() - 1].raw, sent[sent.len() - 2].raw, "a changed byte would miss the cache");
    }
}

#[tokio::test]
async fn a_broken_call_in_the_history_does_not_make_a_server_refuse_the_conversation() {
    let call = ToolCall { id: "c1".into(), name: "read".into(), arguments: r#"{"path": "a.t"#.into() };
    for (server, plain) in [(Sim::ollama(), false), (Sim::ollama(), true), (Sim::llama(), false)] {
        let mut request = ChatRequest { plain, ..ask("Read it") };
        request.messages.push(Message { calls: vec![call.clone()], ..Message::assistant("") });
        request.messages.push(Message::tool("c1", "Error: invalid arguments"));
        assert_eq!(chat(server, &request).await.unwrap().content, "Hello from the simulator.");
    }
}

#[tokio::test]
async fn calls_come_out_whole_however_they_were_streamed() {
    let (grep, read) = (json!({"pattern": r"\[(WARN|错误)"}), json!({"path": "a.txt"}));
    for flavour in Flavour::ALL {
        let server = Sim::of(flavour).always(Answer::call("grep", &grep).and_call("read", &read));
        let reply = chat(server, &ask("Find it")).await.unwrap();
        let calls: Vec<_> =
            reply.calls.iter().map(|call| (call.name.as_str(), call.arguments.clone())).collect();
        assert_eq!(calls, [("grep", grep.to_string()), ("read", read.to_string())]);
        assert_eq!(reply.finish.reason, FinishReason::ToolCalls);
        assert_ne!(reply.calls[0].id, reply.calls[1].id);
    }
}

#[tokio::test]
async fn a_call_cut_by_the_limit_is_reported_as_cut() {
    let server = Sim::llama().always(Answer::call("write", json!({"content": "word ".repeat(500)})));
    assert_eq!(chat(server, &ask("Write")).await.unwrap().finish.reason, FinishReason::Length);
}

#[tokio::test]
async fn a_gateway_may_give_every_call_index_zero_and_finish_with_stop() {
    let piece = |call| json!({"choices": [{"delta": {"tool_calls": [call]}}]});
    let answer = sse(&[
        piece(json!({"index": 0, "id": "a", "function": {"name": "read", "arguments": "{\"n\":"}})),
        piece(json!({"index": 0, "id": "a", "function": {"name": "read", "arguments": "1}"}})),
        piece(json!({"index": 0, "id": "b", "function": {"name": "read", "arguments": "{\"n\":"}})),
        piece(json!({"index": 0, "id": "", "function": {"arguments": "2}"}})),
        json!({"choices": [{"delta": {}, "finish_reason": "stop"}]}),
    ]);
    let reply = chat(Sim::openai().always(answer), &ask("Read both")).await.unwrap();
    let calls: Vec<_> =
        reply.calls.iter().map(|call| format!("{} {} {}", call.id, call.name, call.arguments)).collect();
    assert_eq!(calls, [r#"a read {"n":1}"#, r#"b read {"n":2}"#]);
    assert_eq!(reply.finish.reason, FinishReason::ToolCalls);
}

#[tokio::test]
async fn a_server_that_ignores_stream_is_understood() {
    let whole = json!({"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}], "usage": {"prompt_tokens": 7}});
    for body in [format!("{whole}"), format!("{whole:#}")] {
        let reply = chat(Sim::openai().always(Answer::raw(200, body)), &ask("Hi")).await.unwrap();
        assert_eq!((reply.content.as_str(), reply.finish.tokens.prompt), ("Hi", Some(7)));
    }
}

#[tokio::test]
async fn ollama_giving_up_on_a_repeating_model_is_a_cut_reply_not_a_broken_server() {
    let line = json!({"message": {"content": " ha"}, "done": false}).to_string() + "\n";
    let error = json!({"error": "prediction aborted, token repeat limit reached"}).to_string();
    for body in [line.repeat(31), line.repeat(101) + &error] {
        assert!(chat(Sim::ollama().always(Answer::raw(200, body)), &ask("Laugh")).await.unwrap().is_cut());
    }
    assert!(chat(Sim::ollama().always(Answer::raw(200, line.repeat(20))), &ask("Laugh")).await.is_err());
}
