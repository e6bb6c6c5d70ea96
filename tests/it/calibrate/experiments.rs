//! `speed` and `recall`. Rates are checked here by the server's own clock, so that a busy machine can't fail a
//! test; benches/speed_accuracy.rs checks the client's clock.

use serde_json::{Value, json};

use super::mind;
use crate::sim::{Answer, Chat, Fault, Flavour, MODEL, Overflow, Sim};
use crate::support::Bench;

fn value(estimate: &Value) -> f64 {
    estimate["value"].as_f64().unwrap()
}

#[test]
fn rates_are_within_one_percent_despite_a_cache_thinking_and_several_tokens_a_chunk() {
    for flavour in [Flavour::Ollama, Flavour::Llama] {
        let sim = Sim::of(flavour)
            .speed(20_000.0, 2000.0)
            .tokens_per_chunk(3)
            .always(Answer::endless().thinking("Hmm, a story."))
            .start();
        let report = Bench::new(&sim).json(["speed", MODEL, "--prompt", "1000,3000"]);
        for point in report["points"].as_array().unwrap() {
            assert!((value(&point["prefillTokPerSec"]) / 20_000.0 - 1.0).abs() < 0.01, "{point}");
            assert!((value(&point["decodeTokPerSec"]) / 2000.0 - 1.0).abs() < 0.01, "{point}");
            assert!(
                (point["promptTokens"].as_f64().unwrap() / point["askedTokens"].as_f64().unwrap() - 1.0)
                    .abs()
                    < 0.03,
                "{point}"
            );
            assert!(point["cachedTtftMs"]["p50"].is_number());
        }
    }
}

#[test]
fn a_prompt_that_would_be_cut_gets_no_rate() {
    let lie = json!({"data": [{"id": MODEL, "max_model_len": 32768}]});
    for sim in [Sim::openai().route("/v1/models", 200, lie), Sim::openai()] {
        let sim = sim.overflow(Overflow::CutToWindow).speed(1e5, 1e4).always(Answer::endless()).start();
        let points =
            &Bench::new(&sim).json(["speed", MODEL, "--prompt", "500,6000", "--precision", "50"])["points"];
        assert!(points[0]["ttftMs"].is_object() && points[0]["refused"].is_null(), "{points}");
        assert!(points[1]["prefillTokPerSec"].is_null() && points[1]["refused"].is_string(), "{points}");
    }
}

#[test]
fn a_prompt_that_is_cut_by_a_tenth_gets_no_rate() {
    let lie = json!({"data": [{"id": MODEL, "max_model_len": 32768}]});
    let sim = Sim::openai().route("/v1/models", 200, lie).overflow(Overflow::CutToWindow).start();
    Bench::new(&sim).run(["speed", MODEL, "--prompt", "4500"]).ok().prints("cut the prompt to 4096 tokens");
}

#[test]
fn a_server_that_counts_nothing_gets_rates_that_say_what_they_assume() {
    let sim = Sim::openai().without_usage().speed(5000.0, 500.0).respond(mind::perfect()).start();
    let report = Bench::new(&sim).json(["speed", MODEL, "--prompt", "1500", "--precision", "50"]);
    let point = &report["points"][0];
    assert!(point["prefillTokPerSec"].is_object() && point["decodeTokPerSec"].is_object(), "{point}");
    assert_eq!(point["promptTokensAssumed"], true);
    assert!(sim.chats().last().unwrap().prompt_tokens.abs_diff(1500) < 30);
}

/// Ollama's last line for a chat, with the given nanoseconds for its prefill and for each token.
fn timed(chat: &Chat, prefill: usize, each: usize) -> Answer {
    let output = chat.max_tokens.unwrap();
    let line = json!({
        "message": {"content": "Once"}, "done": true, "done_reason": "length",
        "prompt_eval_count": chat.prompt_tokens, "prompt_eval_duration": prefill,
        "eval_count": output, "eval_duration": output * each,
    });
    Answer::raw(200, format!("{line}\n"))
}

#[test]
fn once_one_rate_is_precise_only_the_other_is_sampled() {
    for (noisy, steady) in [("prefillTokPerSec", "decodeTokPerSec"), ("decodeTokPerSec", "prefillTokPerSec")]
    {
        let respond = move |chat: &Chat| {
            let time = |rate| if rate == noisy { 1000 + chat.number % 3 * 500 } else { 1000 };
            timed(chat, chat.prompt_tokens * time("prefillTokPerSec"), time("decodeTokPerSec"))
        };
        let sim = Sim::ollama().respond(respond).start();
        let point = &Bench::new(&sim).json(["speed", MODEL, "--prompt", "500"])["points"][0];
        assert_eq!(json!([point[noisy]["n"], point[steady]["n"]]), json!([12, 3]));
        let last = sim.chats().pop().unwrap();
        let is_cheap =
            if steady == "decodeTokPerSec" { last.max_tokens == Some(1) } else { last.cached_tokens > 450 };
        assert!(is_cheap, "{noisy}");
    }
}

#[test]
fn a_templates_preamble_that_ollama_takes_from_its_cache_is_not_prefill() {
    const PREAMBLE: usize = 100;
    let respond = |chat: &Chat| {
        timed(
            &Chat { prompt_tokens: chat.prompt_tokens + PREAMBLE, ..chat.clone() },
            chat.prompt_tokens * 1_000_000,
            1000,
        )
    };
    let report =
        Bench::new(&Sim::ollama().respond(respond).start()).json(["speed", MODEL, "--prompt", "400"]);
    assert_eq!(value(&report["points"][0]["prefillTokPerSec"]), 1000.0);
}

#[test]
fn the_concurrency_worth_using_goes_into_the_profile() {
    let sim = Sim::llama().slots(2).respond(mind::perfect()).start();
    let bench = Bench::new(&sim);
    let key = bench.json([MODEL])["key"].clone();
    sim.reconfigure(|sim| sim.speed(1e5, 100.0));
    assert_eq!(bench.json(["speed", MODEL, "--concurrency", "1,2", "--output", "40"])["bestConcurrency"], 2);
    assert_eq!(super::stored(&bench)["profiles"][key.as_str().unwrap()]["capacity"]["concurrency"], 2);
}

#[test]
fn recall_follows_the_models_curve_and_an_interrupted_run_resumes() {
    let curve = || mind::with_recall(5, |lines, _| if lines <= 20 { 1.0 } else { 0.5 });
    let (knows, command) = (curve(), ["recall", MODEL, "--lines", "20,60", "--strategy", "numbered"]);
    let sim = Sim::vllm()
        .respond(move |chat| if chat.number == 5 { knows(chat).fault(Fault::Die(9)) } else { knows(chat) })
        .start();
    let bench = Bench::new(&sim);
    bench.run(command).fails();
    let report = bench.json(command);
    let (small, large) = (&report["points"][0]["recall"], &report["points"][1]["recall"]);
    assert_eq!(value(small), 1.0);
    assert!(large["low"].as_f64() < Some(0.5) && large["high"].as_f64() > Some(0.5), "{large}");
    assert_eq!(sim.chats().len() as u64, small["n"].as_u64().unwrap() + large["n"].as_u64().unwrap() + 1);
}

#[test]
fn a_table_is_scored_by_its_examples_and_counts_on_a_users_corpus() {
    let table = "disk | 3 | no space left on device | 1\nslow | 1 | upstream timed out | 3\nTOTAL=4";
    let sim = Sim::vllm().always(Answer::text(table)).start();
    let bench = Bench::new(&sim);
    let csv = "\u{feff}标签;日志\r\ndisk;no space left on device\r\nDisk.;磁盘已满\r\nslow;upstream timed out\r\nslow;\"deadline; exceeded\"\r\n";
    bench.write("mine.csv", csv);
    let point = &bench.json(["recall", MODEL, "--corpus", "mine.csv", "--strategy", "table"])["points"][0];
    assert_eq!(json!([point["lines"], point["recall"]["value"], point["countError"]]), json!([4, 0.75, 0.5]));
    bench.write("bad.jsonl", "{\"line\": \"a\", \"label\": \"b\"}\n{\"line\": \"c\"}\n");
    bench.run(["recall", MODEL, "--corpus", "bad.jsonl"]).fails().says("line 2 has no label");
}
