//! Nothing is cut in silence.

use dsh_bench::engine::relay::CUT_NOTE;
use serde_json::json;

use super::{Served, plain, task};
use crate::sim::{Answer, Builder, Flavour, Overflow, Sim};
use crate::trim::conversation::Conversation;

fn small(flavour: Flavour) -> Builder {
    let sim = Sim::of(flavour).native(4096);
    if flavour == Flavour::LmStudio { sim.overflow(Overflow::CutToWindow) } else { sim }
}

/// About 800 tokens for each read.
fn after_reads(count: usize) -> Conversation {
    (0..count).fold(task(), |request, n| request.reads(&format!("{n}.txt"), 48))
}

#[tokio::test]
async fn ollama_gets_one_window_and_no_leave_to_cut() {
    let sim = Sim::ollama().native(16384).start();
    let proxy = Served::before(&sim);
    for request in [task(), plain("Hi"), after_reads(9)] {
        assert_eq!(proxy.ask(&request).await.finish, "stop");
    }
    for chat in sim.chats() {
        assert_eq!(
            json!([chat.body["options"]["num_ctx"], chat.body["truncate"], chat.body["shift"]]),
            json!([16384, false, false])
        );
    }
}

#[tokio::test]
async fn a_growing_conversation_overflows_while_there_is_still_room_to_compact() {
    for flavour in Flavour::ALL {
        let sim = small(flavour).start();
        let proxy = Served::configured(&sim, if flavour == Flavour::OpenAi { "context = 4096" } else { "" });
        let mut reads = 0;
        while !proxy.ask(&after_reads(reads)).await.is_overflow() {
            reads += 1;
        }
        assert!(sim.chats().last().unwrap().prompt_tokens + 850 > 3072, "{flavour:?} overflowed early");
        assert!(sim.chats().iter().all(|chat| !chat.cut && chat.prompt_tokens <= 3072), "{flavour:?}");
    }
}

#[tokio::test]
async fn the_room_needed_is_the_cap_or_a_quarter_of_the_window() {
    for flavour in [Flavour::Ollama, Flavour::Llama, Flavour::Vllm] {
        let sim = small(flavour).reserving_output().start();
        if flavour != Flavour::Vllm {
            sim.reconfigure(|_| small(flavour));
        }
        let proxy = Served::before(&sim);
        // The estimate for digits is three times the simulator's count.
        for (tokens, cap, overflows) in
            [(2900, 4096, false), (3300, 4096, true), (3300, 200, false), (9000, 1, true)]
        {
            let heard = proxy.ask(&plain(&"a12 ".repeat(tokens)).with("max_tokens", cap)).await;
            assert_eq!(
                (heard.is_overflow(), heard.status),
                (overflows, if overflows { 400 } else { 200 }),
                "{flavour:?} {tokens}"
            );
        }
    }
}

#[tokio::test]
async fn a_reply_cut_by_the_window_overflows_and_one_cut_by_its_cap_does_not() {
    for flavour in [Flavour::Ollama, Flavour::Llama, Flavour::Vllm, Flavour::LmStudio] {
        let sim = small(flavour).tokens_per_chunk(200).respond(|_| Answer::endless()).start();
        let proxy = Served::before(&sim);
        assert!(proxy.ask(&task()).await.is_overflow(), "{flavour:?}");
        assert_eq!(proxy.ask(&task().with("max_tokens", 300)).await.finish, "length");
    }
}

#[tokio::test]
async fn a_server_that_hides_its_window_is_believed_when_it_refuses_and_caught_when_it_cuts() {
    for overflow in [Overflow::Error, Overflow::CutToWindow] {
        let sim = Sim::openai().window(8192).overflow(overflow).start();
        let proxy = Served::before(&sim);
        assert_eq!(proxy.ask(&after_reads(5)).await.finish, "stop");
        assert!(proxy.ask(&after_reads(40)).await.is_overflow());
    }
}

#[tokio::test]
async fn no_answer_to_a_cut_prompt_passes_on_a_server_that_hides_its_window() {
    for overflow in [Overflow::CutToWindow, Overflow::CutToHalf, Overflow::DropThenError] {
        for (window, drops_messages) in [(2048, true), (4096, false), (8192, true), (20000, false)] {
            let sim = Sim::openai().window(window).overflow(overflow);
            let sim = if drops_messages { sim } else { sim.keeping_messages() };
            let sim = sim.respond(|chat| Answer::text(if chat.cut { "Cut" } else { "Whole" })).start();
            let case = format!("{overflow:?} at {window}");

            let just_over = after_reads(window / 780);
            assert!(
                Served::before(&sim).ask(&just_over).await.is_overflow() && sim.chats().len() < 6,
                "{case}"
            );

            let proxy = Served::before(&sim);
            let mut reads = 0;
            loop {
                let heard = proxy.ask(&after_reads(reads)).await;
                if heard.is_overflow() {
                    break;
                }
                assert_eq!(heard.text, "Whole", "{case}");
                reads += 1;
            }
            assert!((reads + 1) * 800 > window / 2, "{case}: overflowed after {reads} reads");
            assert!(proxy.ask(&after_reads(reads).compaction()).await.text.starts_with("Whole"), "{case}");
        }
    }
}

#[tokio::test]
async fn a_dropped_message_is_noticed_however_little_is_left() {
    let sim = Sim::openai().window(4096).overflow(Overflow::CutToWindow).start();
    let request = plain(&"word ".repeat(5000)).says("assistant", "Yes.").says("user", "Go on.");
    assert!(Served::before(&sim).ask(&request).await.is_overflow());
}

#[tokio::test]
async fn a_server_that_cuts_to_leave_room_for_the_cap_is_caught() {
    let sim = Sim::openai().window(8192).overflow(Overflow::CutToWindow).reserving_output();
    let sim = sim.respond(|chat| Answer::text(if chat.cut { "Cut" } else { "Whole" })).start();
    let proxy = Served::before(&sim);
    assert!(proxy.ask(&after_reads(5)).await.is_overflow());
    assert_eq!(proxy.ask(&after_reads(4)).await.text, "Whole");
}

#[tokio::test]
async fn a_server_with_room_is_probed_now_and_then_and_one_without_counts_never() {
    for counts in [true, false] {
        let sim = Sim::openai().window(32768).overflow(Overflow::CutToWindow);
        let sim = if counts { sim } else { sim.without_usage() }.start();
        let mut proxy = Served::before(&sim);
        for reads in 0..16 {
            assert_eq!(proxy.ask(&after_reads(reads)).await.finish, "stop");
        }
        let probes = sim.chats().len() - 16;
        assert!(if counts { (1..=5).contains(&probes) } else { probes == 0 }, "{probes}");
        if !counts {
            proxy.process.wait_for_match("it may have cut this");
        }
    }
}

#[tokio::test]
async fn a_server_that_counts_the_filler_as_less_is_not_taken_to_cut() {
    for width in [5, 6] {
        let sim = Sim::openai().window(32768).overflow(Overflow::CutToWindow).chars_per_token(width).start();
        let proxy = Served::before(&sim);
        for reads in [3, 8, 16, 24] {
            assert_eq!(proxy.ask(&after_reads(reads)).await.finish, "stop", "{reads} reads at {width}");
        }
        assert!(proxy.ask(&after_reads(80)).await.is_overflow());
    }
}

#[tokio::test]
async fn a_model_that_writes_no_summary_is_stood_in_for() {
    let history =
        after_reads(3).step("bash", json!({"command": "make"}), "[exit code: 2]").says("user", "别用 make。");
    for answer in [Answer::text(""), Answer::text("<think>Hm"), Answer::call("read", "{}")] {
        let sim = small(Flavour::Llama).always(answer).start();
        let proxy = Served::before(&sim);
        let first = proxy.ask(&history.clone().compaction()).await;
        let checkpoint = format!(
            "This is an automatically generated checkpoint.\n\n<compacted-summary>{}</compacted-summary>",
            first.text
        );
        let second = proxy.ask(&Conversation::new(&checkpoint).compaction()).await;
        assert_eq!((&*first.finish, &second.text), ("stop", &first.text));
        assert!(first.text.ends_with(
            "User: Fix the bug.\nDone: read {\"file_path\":\"0.txt\"}\nDone: read {\"file_path\":\"1.txt\"}\n\
             Done: read {\"file_path\":\"2.txt\"}\nFailed: bash {\"command\":\"make\"}\nUser: 别用 make。"
        ));
        let long = proxy.ask(&after_reads(300).compaction()).await.text;
        assert!(long.contains("Fix the bug.") && long.contains("299.txt") && long.len() < 4096, "{long}");
    }
}

#[tokio::test]
async fn a_summary_is_shorter_than_what_it_replaces() {
    let sim = Sim::llama().window(16384).tokens_per_chunk(200).always(Answer::endless()).start();
    let history = task().says("assistant", &"读".repeat(4000));
    let summary = Served::before(&sim).ask(&history.compaction()).await.text;
    assert!((1000..3000).contains(&summary.len()), "{}", summary.len());
}

#[tokio::test]
async fn a_compaction_outlasts_a_call_that_the_server_cannot_read() {
    let sim =
        Sim::llama().script([Answer::error(500, "Failed to parse input"), Answer::text("Summary")]).start();
    assert_eq!(Served::before(&sim).ask(&after_reads(1).compaction()).await.text, "Summary");
}

#[tokio::test]
async fn a_call_written_as_text_is_no_summary() {
    let call = Answer::text(r#"<tool_call>{"name": "read", "arguments": {"file_path": "a"}}</tool_call>"#);
    let sim = Sim::llama().script([call, Answer::text("Summary")]).start();
    assert_eq!(Served::before(&sim).ask(&after_reads(1).compaction()).await.text, "Summary");
}

#[tokio::test]
async fn a_compaction_of_any_size_is_answered() {
    for flavour in Flavour::ALL {
        // A tokenizer that is denser than the estimate makes the first attempts fail.
        let width = if flavour == Flavour::LmStudio { 4 } else { 2 };
        let sim = small(flavour)
            .chars_per_token(width)
            .tokens_per_chunk(200)
            .respond(|_| Answer::endless())
            .start();
        let proxy = Served::before(&sim);
        for reads in [1, 4, 120] {
            let heard = proxy.ask(&after_reads(reads).compaction()).await;
            assert!(
                heard.finish == "stop" && heard.text.ends_with("context window.]"),
                "{flavour:?} {:?}",
                heard.error
            );
            let chat = sim.chats().pop().unwrap();
            assert!(!chat.cut && chat.text().contains("Fix the bug.") && chat.last().ends_with("Sum up."));
        }
    }
}

#[tokio::test]
async fn a_compaction_that_fits_uses_the_cache_and_loses_its_tools_only_if_the_model_calls_one() {
    let sim = small(Flavour::Llama)
        .respond(
            |chat| if chat.tools.is_empty() { Answer::text("Summary") } else { Answer::call("read", "{}") },
        )
        .start();
    let proxy = Served::before(&sim);
    proxy.ask(&after_reads(2)).await;
    assert_eq!(proxy.ask(&after_reads(2).compaction()).await.text, "Summary");
    let chats = sim.chats();
    assert!(chats[1].cached_tokens + 10 > chats[0].prompt_tokens);
}

#[tokio::test]
async fn an_oversized_read_is_cut_at_a_line_and_stays_so() {
    let sim = Sim::llama().window(8192).start();
    let proxy = Served::before(&sim);
    let request = task().reads("big.txt", 800);
    proxy.ask(&request).await;
    proxy.ask(&request.reads("small.txt", 3)).await;
    let chats = sim.chats();
    let (lines, note) = chats[0].last().split_once(CUT_NOTE).unwrap();
    let (last, text) = lines.trim_end().lines().last().unwrap().split_once(": ").unwrap();
    assert!(text.ends_with("do."));
    assert!(
        note.contains(&format!("1-{last} of 800"))
            && note.contains(&format!("offset={}", last.parse::<u32>().unwrap() + 1))
    );
    assert_eq!(chats[1].messages[4].content, chats[0].last());
}

#[tokio::test]
async fn an_oversized_output_keeps_both_ends_even_on_a_dense_tokenizer() {
    let sim = Sim::ollama().native(8192).chars_per_token(1).start();
    let proxy = Served::before(&sim);
    let output = format!("first\n{}[exit code: 2]", "some words of output\n".repeat(2000));
    assert_eq!(proxy.ask(&task().step("bash", json!({}), &output)).await.finish, "stop");
    let chat = sim.chats().pop().unwrap();
    assert!(
        chat.last().starts_with("first\n")
            && chat.last().contains(CUT_NOTE)
            && chat.last().ends_with("[exit code: 2]")
    );
}

#[tokio::test]
async fn secrets_are_not_masked() {
    let sim = Sim::llama().start();
    let line = "password=hunter2hunter2";
    Served::before(&sim).ask(&task().step("read", json!({"file_path": ".env"}), line)).await;
    assert_eq!(sim.chats()[0].last(), line);
}
